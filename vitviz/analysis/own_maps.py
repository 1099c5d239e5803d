"""A user's own map: its numbers, and where on the picture they lie."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from einops import rearrange
from PIL import Image

from vitviz.core.grid import Grid, Map, Scene
from vitviz.core.trace import Trace
from vitviz.errors import VitvizError, tell
from vitviz.files import InputFile
from vitviz.images import open_picture
from vitviz.vocabulary import On


def map_array(values: Any) -> np.ndarray:
    """[row, col] or [row, col, 3]"""
    if isinstance(values, str | os.PathLike):
        values = InputFile.of(values)
    if isinstance(values, InputFile) and values.name.lower().endswith(".npy"):
        values = saved_array(values)
    if isinstance(values, InputFile | Image.Image):
        pixels = np.asarray(open_picture(values, with_digest=True).image)
        return pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels
    if isinstance(values, torch.Tensor):
        tensor = values.detach().cpu()
        values = tensor.float() if tensor.is_floating_point() else tensor
    try:
        array = given = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise VitvizError("A map is one array or tensor, with rows of equal length.") from error
    if array.dtype.kind not in "biuf":
        raise VitvizError(f"A map is an array or a tensor of numbers, or a file; got {type(values).__name__}.")
    while array.ndim > 2 and 1 in (len(array), array.shape[-1]):
        array = array[0] if len(array) == 1 else array[..., 0]
    if array.ndim == 3 and len(array) == 3 and array.shape[2] != 3:
        array = rearrange(array, "rgb row col -> row col rgb")
    if array.ndim < 2 or array.shape[2:] not in ((), (3,)) or not array.size:
        raise VitvizError(f"A map is shaped [row, col], or [row, col, 3] for colours; got {given.shape}.")
    if not np.isfinite(array).all():
        raise VitvizError("A map has values that are not finite; replace them, as with np.nan_to_num.")
    return array


def saved_array(file: InputFile) -> np.ndarray:
    try:
        with file.open_for_recipe() as stream:
            return np.lib.format.read_array(stream)
    except (ValueError, EOFError) as error:
        raise VitvizError(f"{file.name} holds no array of numbers; save it with np.save.") from error


def placed_map(values: np.ndarray, source: Trace | Scene, on: On | None, *, is_mask: bool) -> Map:
    scene, shape = source.scene if isinstance(source, Trace) else source, values.shape[:2]
    if isinstance(source, Trace) and on != "picture":
        for tokens in (tokens for layer in source.layers for tokens in (layer.queries, layer.keys)):
            if tokens.grid.shape == shape:
                return source.placed(values, tokens.grid)
    if (on or _surface(shape, scene, is_mask=is_mask)) == "picture":
        scene = replace(scene, seen=(0, 0, *scene.size), filled=scene.size[::-1])
        return Map(values, covering(shape, scene.filled), scene)
    return Map(values, covering(shape, scene.input.shape[1:]), scene).on_picture()


def covering(shape: tuple[int, ...], extent: tuple[int, ...]) -> Grid:
    return Grid(shape, tuple(np.divide(extent, shape).tolist()), (0, 0))


def _surface(shape: tuple[int, ...], scene: Scene, *, is_mask: bool) -> On:
    """Told by the map's size, or else by its proportions. A map on the wrong one would look right, and be wrong."""
    sizes: dict[On, tuple[int, ...]] = {"input": scene.input.shape[1:], "picture": scene.size[::-1]}
    are_the_same = scene.filled == sizes["input"] and np.allclose(scene.seen, (0, 0, *scene.size), atol=0.5)
    exact = [name for name, size in sizes.items() if size == shape]
    alike = [name for name, (rows, cols) in sizes.items() if abs(shape[0] * cols - shape[1] * rows) <= max(rows, cols)]
    if len(exact) == 1 or (alike and are_the_same):
        return (exact or alike)[0]
    if alike == ["picture"]:
        return "picture"
    what = f"A {shape[0]}×{shape[1]} map"
    if alike and not exact and not is_mask:
        tell(f'{what} is drawn on the model\'s input, which is a part of its picture; else give on="picture".')
        return "input"
    if not alike:
        wanted = " or ".join(dict.fromkeys(f"{rows}×{cols}" for rows, cols in sizes.values()))
        raise VitvizError(
            f"{what} lacks the proportions of {scene.name} ({wanted}); check its order and its axes, "
            'or stretch it with on="input" or on="picture".'
        )
    raise VitvizError(
        f"{what} could lie on the model's input or on the whole of {scene.name}, which differ; "
        'say which with on="input" or on="picture".'
    )

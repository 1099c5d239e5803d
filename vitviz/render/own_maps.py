"""The panels of a user's own maps: what each is, and where on the picture it lies."""

import os
from collections.abc import Sequence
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
from vitviz.images import PictureSource, open_picture
from vitviz.render.overlays import scene_in
from vitviz.render.panels import Panel, PanelLook, Quantity
from vitviz.vocabulary import On

NEAR_ZERO = 0.1  # of a map's maximum
MOST_CLASSES, FLAT = 48, 0.85


def scene_of(picture: PictureSource) -> Scene:
    """A picture that no model has seen. Its maps lie on the whole of it."""
    opened = open_picture(picture)
    width, height = size = opened.image.size
    return Scene(opened.name, opened.image, size, np.empty((0, height, width)), (0, 0, *size), (height, width))


def own_column(cells: list[tuple[Trace | Scene, Any]], label: str, on: On | None) -> list[Panel]:
    """Each cell is a map with the trace that it belongs to. One negative value makes the whole column signed."""
    arrays = [_array(values) for _, values in cells]
    is_binary, are_classes = all(map(_is_binary, arrays)), all(map(_are_classes, arrays))
    quantity = Quantity(label, signed=any((array < 0).any() for array in arrays))
    panels = []
    for (source, _), array in zip(cells, arrays, strict=True):
        look: PanelLook
        if array.ndim == 3:
            look, values = "rgb", _colours(array)
        elif is_binary or are_classes:
            look, values = "region", array.astype(bool if is_binary else np.uint8)
        else:
            look, values = "heatmap", array.astype(np.promote_types(array.dtype, np.float32))
        placed = _placed(values, source, on, is_mask=look == "region")
        panels.append(Panel(source, map=placed, quantity=quantity, look=look, is_own=True))
    return panels


def ranged_alike(panels: Sequence[Panel], *, shared: bool) -> list[Panel]:
    """The user's maps run from their minimum, as rollout does, if none in their column or on their scale is near 0."""
    groups = {
        panel: (panel.quantity, "" if shared else panel.title)
        for panel in panels
        if panel.is_own and panel.is_scalar and not panel.quantity.signed
    }
    near_zero = {group for panel, group in groups.items() if not NEAR_ZERO < _floor_share(panel.values) < 1}
    return [
        replace(panel, quantity=replace(panel.quantity, from_minimum=True))
        if panel in groups and groups[panel] not in near_zero
        else panel
        for panel in panels
    ]


def _floor_share(values: np.ndarray) -> float:
    return float(values.min() / (values.max() or 1))


def _array(values: Any) -> np.ndarray:
    """[row, col] or [row, col, 3]"""
    if isinstance(values, str | os.PathLike):
        values = InputFile.of(values)
    if isinstance(values, InputFile) and values.name.lower().endswith(".npy"):
        values = _saved_array(values)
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


def _saved_array(file: InputFile) -> np.ndarray:
    try:
        with file.open_for_recipe() as stream:
            return np.lib.format.read_array(stream)
    except (ValueError, EOFError) as error:
        raise VitvizError(f"{file.name} holds no array of numbers; save it with np.save.") from error


def _is_binary(array: np.ndarray) -> bool:
    """Booleans, or integers that are 0 and 1, or 0 and 255."""
    return array.ndim == 2 and array.dtype.kind in "biu" and any(np.isin(array, (0, on)).all() for on in (1, 255))


def _are_classes(array: np.ndarray) -> bool:
    """A few integers, in wide flat regions."""
    if array.ndim != 2 or array.dtype.kind not in "biu" or array.min() < 0 or array.max() > 255 or array.shape[1] < 2:
        return False
    return len(np.unique(array)) <= MOST_CLASSES and (array[:, 1:] == array[:, :-1]).mean() > FLAT


def _colours(array: np.ndarray) -> np.ndarray:
    white = 255 if array.dtype.kind in "iu" else 1
    if array.min() < -1e-3 or array.max() > white + 1e-3:
        raise VitvizError(
            "A map of colours has floats from 0 to 1, or whole numbers to 255; "
            f"got {array.min():.3g} to {array.max():.3g}."
        )
    return (array / np.float32(white)).clip(0, 1)


def _placed(values: np.ndarray, source: Trace | Scene, on: On | None, *, is_mask: bool) -> Map:
    scene, shape = scene_in(source), values.shape[:2]
    if isinstance(source, Trace) and on != "picture":
        for tokens in (tokens for layer in source.layers for tokens in (layer.queries, layer.keys)):
            if tokens.grid.shape == shape:
                return source.placed(values, tokens.grid)
    if (on or _surface(shape, scene, is_mask=is_mask)) == "picture":
        scene = replace(scene, seen=(0, 0, *scene.size), filled=scene.size[::-1])
        return Map(values, _covering(shape, scene.filled), scene)
    return Map(values, _covering(shape, scene.input.shape[1:]), scene).on_picture()


def _covering(shape: tuple[int, ...], extent: tuple[int, ...]) -> Grid:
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

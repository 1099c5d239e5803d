"""A user's own map: its numbers, and where on the picture they lie."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
from einops import rearrange
from PIL import Image

from vitviz.core.cuts import is_clip
from vitviz.core.grid import Grid, Map, Scene
from vitviz.core.trace import Trace
from vitviz.errors import VitvizError, tell
from vitviz.files import InputFile
from vitviz.images import open_picture
from vitviz.images.arrays import Array, as_numpy
from vitviz.images.npy import header_of
from vitviz.vocabulary import On


def map_array(values: Any, rank: int = 2) -> np.ndarray:
    """[row, col] or [row, col, 3]; of rank 3, with the slices first."""
    if isinstance(values, str | os.PathLike):
        values = InputFile.of(values)
    if isinstance(values, InputFile) and values.name.lower().endswith(".npy"):
        values = saved_array(values)
    if isinstance(values, InputFile | Image.Image):
        if rank == 3:
            raise VitvizError("A map of a clip or a volume is [slice, row, col]; give an array or a .npy file.")
        pixels = np.asarray(open_picture(values, with_digest=True).image)
        return pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels
    try:
        array = given = np.asarray(as_numpy(values) if isinstance(values, Array) else values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise VitvizError("A map is one array or tensor, with rows of equal length.") from error
    if array.dtype.kind not in "biuf":
        raise VitvizError(f"A map is an array or a tensor of numbers, or a file; got {type(values).__name__}.")
    while array.ndim > rank and 1 in (len(array), array.shape[-1]):
        array = array[0] if len(array) == 1 else array[..., 0]
    if array.ndim == rank + 1 and len(array) == 3 and array.shape[-1] != 3:
        array = rearrange(array, "rgb ... -> ... rgb")
    if array.ndim < rank or array.shape[rank:] not in ((), (3,)) or not array.size:
        axes = "row, col" if rank == 2 else "slice, row, col"
        raise VitvizError(f"A map is shaped [{axes}], or [{axes}, 3] for colours; got {given.shape}.")
    if not np.isfinite(array).all():
        raise VitvizError("A map has values that are not finite; replace them, as with np.nan_to_num.")
    return array


def saved_array(file: InputFile) -> np.ndarray:
    try:
        with file.open_for_recipe() as stream:
            header_of(stream, file.name)  # refuses one past the limit
            stream.seek(0)
            return np.lib.format.read_array(stream)
    except (ValueError, EOFError) as error:
        raise VitvizError(f"{file.name} holds no array of numbers; save it with np.save.") from error


def placed_map(values: np.ndarray, source: Trace | Scene, on: On | None, *, is_mask: bool) -> Map:
    scene = source.scene if isinstance(source, Trace) else source
    shape = values.shape[: len(scene.filled)]
    if isinstance(source, Trace) and on != "picture":
        for tokens in (tokens for layer in source.layers for tokens in (layer.queries, layer.keys)):
            if tokens.grid.shape == shape:
                return source.placed(values, tokens.grid)
    if scene.stack:
        _check_slices(shape, source, scene)
    if (on or _surface(shape[-2:], scene, is_mask=is_mask)) == "picture":
        scene = replace(scene, seen=(0, 0, *scene.size), filled=(*scene.filled[:-2], *scene.size[::-1]))
        return Map(values, covering(shape, scene.filled), scene)
    return Map(values, covering(shape, scene.input.shape[1:]), scene).on_picture()


def covering(shape: tuple[int, ...], extent: tuple[int, ...]) -> Grid:
    return Grid(shape, tuple(np.divide(extent, shape).tolist()), (0,) * len(shape))


def _check_slices(shape: tuple[int, ...], source: Trace | Scene, scene: Scene) -> None:
    """A clip's frames may be a few of its file's, and a scan may have been turned as it was read."""
    assert scene.stack
    counts = dict.fromkeys([scene.filled[0], *(source.grid[:1] if isinstance(source, Trace) else ())])
    if is_clip(scene) and shape[0] not in counts:
        raise VitvizError(
            f"A map of {scene.name} has {' or '.join(map(str, counts))} slices, for the frames that the model saw; "
            f"got {list(shape)}."
        )
    if scene.stack.axes and shape != scene.input.shape[1:]:
        tell(f"The map's axes are taken to run as the model's input does, {scene.stack.axes}; its file's may differ.")


def _surface(shape: tuple[int, ...], scene: Scene, *, is_mask: bool) -> On:
    """Told by the map's size, or else by its proportions. A map on the wrong one would look right, and be wrong."""
    sizes: dict[On, tuple[int, ...]] = {"input": scene.input.shape[-2:], "picture": scene.size[::-1]}
    are_the_same = scene.filled[-2:] == sizes["input"] and np.allclose(scene.seen, (0, 0, *scene.size), atol=0.5)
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

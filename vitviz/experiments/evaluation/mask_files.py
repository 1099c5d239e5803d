"""A mask's file as whole numbers: 0 and 1, or a number for each class."""

from typing import Any

import numpy as np
from PIL import Image

from vitviz.analysis.own_maps import saved_array
from vitviz.datasets import Example
from vitviz.errors import PictureError, tell
from vitviz.files import InputFile
from vitviz.images import chosen_frames
from vitviz.images.arrays import Array, as_numpy
from vitviz.options import Reading

WHITE = 250  # and above, after a JPEG's loss
MOST_CLASSES = 64  # in one mask


def stored_values(file: InputFile) -> tuple[np.ndarray, int | None]:
    """[y, x], or [y, x, 3] for colours, and the tag that set them upright. A palette of colours gives its indices."""
    if file.name.lower().endswith(".npy"):
        return saved_array(file), None
    with chosen_frames(file, Reading(), None, with_digest=True) as choice:
        turn = choice.frames.turn()
        if choice.frames.photo:
            return _of_image(choice.frames.photo(0)), turn
        deep = choice.read()
    return deep.values[..., list(deep.colours)].squeeze(), turn


def own_mask(example: Example) -> Any:
    """In a tuple, only one channel of a few whole numbers is known to be a mask, and no second view or depth map."""
    if not example.planes:
        return example.mask
    values = _of_plane(example.planes[0])
    if len(example.planes) == 1 and values.ndim == 2:
        levels = np.unique(values).astype(float)
        if len(levels) <= MOST_CLASSES and not (levels % 1).any():
            return example.planes[0]
    tell("It is unclear if an item's tuple holds a mask; to score one, give each item as {'image': ..., 'mask': ...}.")
    return None


def _of_plane(plane: Image.Image | Array) -> np.ndarray:
    if isinstance(plane, Image.Image):
        return _of_image(plane)
    return np.asarray(as_numpy(plane) if isinstance(plane, Array) else plane).squeeze()


def _of_image(image: Image.Image) -> np.ndarray:
    if image.mode in ("1", "L") or image.mode.startswith(("I", "F")):
        return np.asarray(image)
    pixels = np.asarray(image.convert("RGBA"))
    colours, alpha = pixels[..., :3], pixels[..., 3]
    is_grey = (colours == colours[..., :1]).all()
    # A program that shrinks PNG files puts greys in a palette, in any order.
    if image.mode == "P" and not is_grey:
        return np.asarray(image)
    if alpha.min() < alpha.max() and (colours == colours[0, 0]).all():
        return alpha
    return (colours[..., 0] if is_grey else colours) * (alpha > 0 if is_grey else alpha[..., None] > 0)


def mask_values(mask: InputFile | Image.Image | Array) -> tuple[np.ndarray, int | None]:
    """[y, x], and its file's Orientation tag. A soft or lossy edge is cut at half, and a colour is 0xRRGGBB."""
    values, turn = stored_values(mask) if isinstance(mask, InputFile) else (_of_plane(mask), None)
    if values.ndim < 2 or values.shape[2:] not in ((), (3,)) or values.dtype.kind not in "biuf":
        raise PictureError(f"A mask is numbers, shaped [y, x]; got {values.dtype} {values.shape}.")
    if isinstance(mask, InputFile) and mask.name.lower().endswith((".jpg", ".jpeg")):
        return np.atleast_3d(values).max(2) > 127, turn
    return _as_whole_numbers(values), turn


def _as_whole_numbers(values: np.ndarray) -> np.ndarray:
    if values.ndim == 3:
        values = values.astype(np.int32) @ [2**16, 2**8, 1]
    if values.dtype.kind == "f" and values.max() <= 1:
        return values >= 0.5
    return values > values.max() / 2 if _is_soft(values) else values.astype(np.int32)


def _is_soft(values: np.ndarray) -> bool:
    """Between black and white it has only edges, where a class would fill a region."""
    if values.max() < WHITE or not (between := (values > 0) & (values < values.max()))[1:-1, 1:-1].any():
        return False
    middle, neighbours = values[1:-1, 1:-1], (values[:-2, 1:-1], values[2:, 1:-1], values[1:-1, :-2], values[1:-1, 2:])
    is_flat = np.all([middle == other for other in neighbours], 0)
    return bool(is_flat[between[1:-1, 1:-1]].mean() < 0.5)

"""A mask's file as whole numbers: 0 and 1, or a number for each class."""

import numpy as np
import torch
from PIL import ExifTags, Image

from vitviz.analysis.own_maps import saved_array
from vitviz.errors import PictureError
from vitviz.files import InputFile
from vitviz.images import chosen_frames
from vitviz.images.photos import opened
from vitviz.options import Reading

WHITE = 250  # and above, after a JPEG's loss


def orientation_of(file: InputFile) -> int:
    """EXIF's, from the header alone."""
    with file.open() as stream:
        image = opened(stream)
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) if image else 1


def stored_values(file: InputFile) -> np.ndarray:
    """[y, x], or [y, x, 3] for colours, exactly as stored. A palette of colours gives its indices."""
    if file.name.lower().endswith(".npy"):
        return saved_array(file)
    with chosen_frames(file, Reading(), None, with_digest=True) as choice:
        if choice.frames.photo:
            return _of_image(choice.frames.photo(0))
        deep = choice.read()
    return deep.values[..., list(deep.colours)].squeeze()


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


def mask_values(mask: InputFile | Image.Image | torch.Tensor | np.ndarray) -> np.ndarray:
    """[y, x]. A soft or lossy edge is cut at half, and a colour is the number 0xRRGGBB."""
    if isinstance(mask, InputFile | Image.Image):
        values = stored_values(mask) if isinstance(mask, InputFile) else _of_image(mask)
    else:
        values = np.asarray(mask.cpu() if isinstance(mask, torch.Tensor) else mask).squeeze()
    if values.ndim < 2 or values.shape[2:] not in ((), (3,)) or values.dtype.kind not in "biuf":
        raise PictureError(f"A mask is numbers, shaped [y, x]; got {values.dtype} {values.shape}.")
    if isinstance(mask, InputFile) and mask.name.lower().endswith((".jpg", ".jpeg")):
        return np.atleast_3d(values).max(2) > 127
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

"""A tensor or an array of numbers as a picture."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from einops import rearrange
from PIL import Image

from vitviz.errors import PictureError, UnstatedError
from vitviz.files import digest_of
from vitviz.images.deep import first_colours
from vitviz.images.limits import check_values
from vitviz.images.photos import as_rgb
from vitviz.images.picture import Picture, Stack, Window

Array = np.ndarray | torch.Tensor
OVERSHOOT = 0.25  # bicubic resizing rings this far past 0 and 1


def as_numpy(array: Array) -> np.ndarray:
    """From any device, and outside any graph. It may share the caller's memory."""
    if isinstance(array, np.ndarray):
        return array
    if array.is_meta:
        raise PictureError("A tensor on the meta device holds no values; give a real one.")
    array = array.detach().as_subclass(torch.Tensor).cpu()
    return (array.float() if array.is_floating_point() else array).numpy()


def arranged(array: Array, slices: int | None) -> Array:
    """In vitviz's order of axes, where its shape tells that it has another. `slices` is how many the model takes."""
    if array.ndim == (5 if slices else 4) and len(array) == 1:  # a batch of one
        array = array[0]
    if slices and array.ndim == 3 and len(array) not in (1, 3) and array.shape[2] != 3:
        return array[None]
    if not slices or array.ndim != 4 or array.shape[1] not in (1, 3) or array.shape[1] == slices:
        return array
    has_frames_first = len(array) == slices or len(array) not in (1, 3)
    return array.swapaxes(0, 1) if has_frames_first else array


def is_8_bit(array: Array) -> bool:
    return array.dtype in (np.uint8, torch.uint8)


def is_photo(array: np.ndarray) -> bool:
    return array.dtype == np.uint8 and array.size > 0 and array.ndim > 1 and array.shape[2:] in ((), (1,), (3,), (4,))


def of_8_bits(array: np.ndarray) -> Picture | Image.Image:
    """Grey or colour has its channels last, or first as torchvision decodes it."""
    if array.ndim == 4 and array.shape[3] == 3:
        stack = Stack(array.copy(), tuple(range(len(array))), "clip")
        return Picture(stack.middle, f"clip {digest_of(array.tobytes())[:12]}", stack=stack)
    pixels = rearrange(array, "channel y x -> y x channel") if array.ndim == 3 and not is_photo(array) else array
    if not is_photo(pixels):
        return picture_of(array, None)
    if pixels.shape[2:] == (4,):  # the fourth is alpha to a model of photos, and a band to any other
        bands = picture_of(rearrange(pixels, "y x channel -> channel y x"), None)
        return replace(bands, image=as_rgb(Image.fromarray(pixels)))
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _values(array: Array, normalized: bool | None, name: str | None) -> tuple[np.ndarray, str]:
    """A checked copy in float32, and its name."""
    check_values(name or "The array", tuple(array.shape))
    values, what = as_numpy(array), name or f"The array of shape {list(array.shape)}"
    if values.dtype.kind not in "buif" or not values.size or not 2 <= values.ndim <= 5:
        raise PictureError(f"{what} is no picture; give numbers as [channel, y, x] or [channel, slice, y, x].")
    if values.dtype.kind == "f" and normalized is None:
        raise UnstatedError(
            f"{what} holds floats, which is ambiguous: give normalized=True to feed them exactly as they are, "
            "normalized=False if they run from 0 to 1 and need the model's preprocessing, or window=(black, white) "
            "if they are in their own units."
        )
    if values.ndim == 5 and len(values) > 1:
        raise PictureError(f"{what} is a batch of {len(values)}; give one of them, or survey them all.")
    values = np.array(values[0] if values.ndim == 5 else values, np.float32, order="C", ndmin=3)
    if not np.isfinite(values).all():
        raise PictureError(f"{what} holds NaN or infinity; replace those first.")
    return values, name or f"array {digest_of(values.tobytes())[:12]}"


def unshown_input(array: Array, name: str | None) -> Picture:
    """A model's input for a run that draws nothing: making it look like a picture takes most of the time to open it."""
    values, name = _values(array, True, name)
    return Picture(Image.new("RGB", (1, 1)), name, values=values, units="input")


def picture_of(array: Array, normalized: bool | None, name: str | None = None) -> Picture:
    """[channel, y, x] or [channel, slice, y, x]. Without `normalized`, integers are in their own units."""
    what = name or f"The array of shape {list(array.shape)}"
    values, name = _values(array, normalized, name)
    bands = first_colours(len(values))
    if normalized is None and is_8_bit(array):
        return Picture.of_values(values, Window(bands, (0,) * len(bands), (255,) * len(bands)), name)
    if normalized is not False:
        return Picture.of_values(values, Window.stretching(values, bands), name, "input" if normalized else "file")
    if values.min() < -OVERSHOOT or values.max() > 1 + OVERSHOOT:
        raise PictureError(
            f"{what} runs from {values.min():.3g} to {values.max():.3g}, and normalized=False is for values from 0 to "
            "1; scale them, or give normalized=True if they are the model's input."
        )
    is_colour = len(values) in (1, 3)
    window = Window(bands, (0,) * len(bands), (1,) * len(bands)) if is_colour else Window.stretching(values, bands)
    return Picture.of_values(values, window, name, "fractions")


def shown_as(picture: Picture, show: Image.Image | Array) -> Picture:
    """`show` covers the same ground: in 8 bits or from 0 to 1, with its colours first or last."""
    pixels = np.asarray(show) if isinstance(show, Image.Image) else as_numpy(show)
    given, rank = list(pixels.shape), len(picture.shape) - 1
    if pixels.ndim == rank:
        pixels = pixels[..., None]
    elif pixels.shape[-1:] not in ((1,), (3,)):
        pixels = np.moveaxis(pixels, 0, -1)
    height, width = picture.shape[-2:]
    fits = pixels.ndim == rank + 1 and pixels.shape[-1] in (1, 3) and pixels.shape[:-3] == picture.shape[1:-2]
    if not fits or not np.isclose(pixels.shape[-3] / pixels.shape[-2], height / width, rtol=0.02):
        raise PictureError(
            f"show= has the shape {given}, and the input {list(picture.shape)}; give a grey or RGB picture of the "
            "same ground, in the same proportions."
        )
    if pixels.dtype != np.uint8:
        if not -OVERSHOOT <= pixels.min() <= pixels.max() <= 1 + OVERSHOOT:
            raise PictureError("show= holds 8-bit values, or values from 0 to 1; scale it first.")
        pixels = np.rint(255 * pixels.clip(0, 1)).astype(np.uint8)
    pixels = pixels.repeat(3 // pixels.shape[-1], -1)
    stack: Any = picture.stack and replace(picture.stack, frames=pixels)
    return replace(picture, image=stack.middle if stack else Image.fromarray(pixels), window=None, stack=stack)

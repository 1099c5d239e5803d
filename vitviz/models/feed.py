"""A picture, a tensor, a clip or a volume, made ready for one model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vitviz.core.grid import Scene
from vitviz.errors import PictureError
from vitviz.images import Box, Picture
from vitviz.images.picture import Window
from vitviz.models import planes, resizing
from vitviz.models.network import Network
from vitviz.models.preprocessing import Preprocessing, crop_box, size_in_pixels
from vitviz.models.probe import Structure
from vitviz.vocabulary import Size

SPILL = 0.05  # how far past black and white a photo may come out when its normalization is undone


@dataclass(frozen=True, eq=False)
class Feed:
    pixels: np.ndarray
    seen: Box
    filled: tuple[int, ...]
    """As in `Scene`."""
    tokens: int
    notes: tuple[str, ...]

    @property
    def batch(self) -> Tensor:
        return torch.from_numpy(self.pixels)[None]

    @property
    def size(self) -> tuple[int, ...]:
        return self.pixels.shape[1:]


def stacked(feeds: Sequence[Feed], device: torch.device) -> Tensor:
    """CUDA reads pinned memory directly, and torch reuses it for the next batch."""
    shape = len(feeds), *feeds[0].pixels.shape
    batch = torch.empty(shape, dtype=torch.float32, device="cpu", pin_memory=device.type == "cuda")
    np.stack([feed.pixels for feed in feeds], out=batch.numpy())
    return batch


def feed_of(picture: Picture, size: Size, crop: Box | None, network: Network, structure: Structure) -> Feed:
    preprocessing, notes = network.preprocessing, list[str]()
    planes.check_fit(picture, preprocessing)
    picture = _upright(picture, preprocessing)
    left, top, right, bottom = box = crop_box(crop, *picture.shape[:-3:-1])
    sides = bottom - top, right - left
    if picture.values is not None and picture.units == "input":
        if size is not None and size_in_pixels(size, sides) != sides:
            raise PictureError(f"With normalized=True, {picture.name} is fed exactly as it is; leave out the size.")
        pixels = np.array(picture.values[..., top:bottom, left:right], np.float32, order="C")
        return Feed(pixels, box, pixels.shape[1:], resizing.checked_token_count(structure, pixels.shape[1:]), ())
    if size is not None:
        asked = size_in_pixels(size, sides)
        preprocessing = preprocessing.whole(snapped(asked, network, structure))
        if preprocessing.size != asked and not str(size).startswith("long:"):
            notes.append(snap_note(asked, preprocessing.size))
    preprocessing = preprocessing.for_picture(*sides)
    tokens = resizing.checked_token_count(structure, preprocessing.shape)
    if preprocessing.slices not in (None, slices := picture.shape[1]):
        notes.append(f"{picture.name}: its {slices} slices were resampled to the model's {preprocessing.slices}.")
    pixels, seen, filled = planes.prepared(picture, box, preprocessing)
    seen = seen[0] + left, seen[1] + top, seen[2] + left, seen[3] + top
    return Feed(pixels, seen, (*pixels.shape[1:-2], *filled), tokens, tuple(notes))


def scene_of(picture: Picture, feed: Feed, preprocessing: Preprocessing) -> Scene:
    picture = _unnormalised(_upright(_opaque(picture, preprocessing), preprocessing), preprocessing)
    height, width = picture.shape[-2:]
    if stack := picture.stack:
        kind = stack.kind or ("clip" if preprocessing.medium == "clip" else None)
        stack = replace(stack.resampled(feed.size[0]), kind=kind)
    image, size, shown = stack.middle if stack else picture.image, (width, height), picture.shown
    return Scene(
        picture.name, image, size, feed.pixels, feed.seen, feed.filled, stack, preprocessing.is_spectrogram, shown
    )


def _opaque(picture: Picture, preprocessing: Preprocessing) -> Picture:
    """To a model of four channels the fourth is a band, whatever its tag says."""
    if picture.values is None or picture.window is None or picture.stack or len(preprocessing.mean) != 4:
        return picture
    return replace(picture, image=Image.fromarray(picture.window.rgb(picture.values)))


def _upright(picture: Picture, preprocessing: Preprocessing) -> Picture:
    """A spectrogram comes as [time, frequency], and is shown with time across and the low frequencies at the bottom."""
    if not preprocessing.is_spectrogram or picture.values is None:
        return picture
    image = picture.image.transpose(Image.Transpose.ROTATE_90)
    return replace(picture, image=image, values=np.rot90(picture.values, axes=(1, 2)))


def _unnormalised(picture: Picture, preprocessing: Preprocessing) -> Picture:
    """An input in its own colours, if undoing the model's normalization gives a photo. Otherwise it stays stretched."""
    values, bands = picture.values, tuple(range(len(preprocessing.mean)))
    if values is None or picture.units != "input" or not picture.window or not preprocessing.takes_light:
        return picture
    if not preprocessing.knows_mean or not picture.window.is_stretch:
        return picture
    bands = bands[::-1] if preprocessing.bgr else bands
    black, white = (np.subtract(end, preprocessing.mean) / preprocessing.std for end in (0, 1))
    by_band, spill = values[list(bands)].reshape(len(bands), -1), SPILL * (white - black)
    if (by_band.min(1) < black - spill).any() or (by_band.max(1) > white + spill).any():
        return picture
    shown = Picture.of_values(values, Window(bands, tuple(black), tuple(white)), picture.name)
    stack = picture.stack and shown.stack and replace(picture.stack, frames=shown.stack.frames)
    return replace(picture, image=shown.image, stack=stack)


def snapped(size: tuple[int, int], network: Network, structure: Structure) -> tuple[int, int]:
    return size if size == network.size[-2:] else resizing.snapped(structure.layout, size)


def snap_note(asked: tuple[int, int], fitted: tuple[int, int]) -> str:
    return f"{asked[0]}×{asked[1]} was snapped to {fitted[0]}×{fitted[1]}, a whole number of patches."

"""An opened input: how it looks, and its true values where 8-bit RGB cannot hold them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from einops import rearrange
from PIL import Image

from vitviz.options import Reading

Units = Literal["input", "fractions", "file"]
"""Values are a model's input as it is, or run from 0 to 1 as a photo's do, or are those that a file holds."""
STRETCH = (0.5, 99.5)  # percentiles
MOST_SAMPLED = 2**16


@dataclass(frozen=True)
class Window:
    """Which bands are shown, as grey or as red, green and blue, and each one's values for black and white."""

    bands: tuple[int, ...]
    black: tuple[float, ...]
    white: tuple[float, ...]
    curve: Callable[[np.ndarray], np.ndarray] | None = None
    """From 0 to 1 as the values rise, where a scan's header gives no straight line."""
    is_stretch: bool = False
    """It follows from the values alone, and is only for the eye."""

    @classmethod
    def stretching(cls, values: np.ndarray, bands: tuple[int, ...]) -> Self:
        """One range for all of `bands` of [band, ...], so that their balance stays."""
        step = max(1, values[0].size // MOST_SAMPLED) | 1  # odd, so as not to fall on the same few columns
        sample = np.concatenate([values[band].flat[::step] for band in bands]).astype(float)
        sample = sample[np.isfinite(sample)]
        black, white = np.percentile(sample, STRETCH).tolist() if sample.size else (0, 1)
        if black == white:  # a small thing on an even ground
            black, white = float(np.nanmin(values[list(bands)])), float(np.nanmax(values[list(bands)]))
        return cls(bands, (black,) * len(bands), (white if white > black else black + 1,) * len(bands), is_stretch=True)

    def light(self, values: np.ndarray) -> np.ndarray:
        """[band, ...] → [shown band, ...], from 0 to 1. White may be the lower value."""
        if self.curve:
            rising = self.curve(values[list(self.bands)]).clip(0, 1).astype(np.float32)
            return rising if self.white > self.black else 1 - rising
        ends = zip(self.bands, self.black, self.white, strict=True)
        light = np.stack([(values[band].astype(np.float32) - black) / (white - black) for band, black, white in ends])
        return np.nan_to_num(light.clip(0, 1, out=light), copy=False)

    def rgb(self, values: np.ndarray) -> np.ndarray:
        """[band, y, x] → [y, x, (r, g, b)], in 8 bits."""
        levels = rearrange(np.rint(255 * self.light(values)).astype(np.uint8), "band y x -> y x band")
        return levels.repeat(3 // len(self.bands), -1)


def spread_evenly(count: int, among: int) -> np.ndarray:
    """The index at the middle of each of `count` equal parts. In whole numbers, so that no rounding moves one."""
    return (2 * np.arange(count) + 1) * among // (2 * count)


@dataclass(frozen=True, eq=False)
class Stack:
    """A clip's frames or a volume's slices, as they are shown."""

    frames: np.ndarray
    """[slice, y, x, (r, g, b)], in 8 bits."""
    numbers: tuple[int, ...]
    """Each one's number in its file, from 0."""
    kind: Literal["clip", "volume"] | None = None
    """None for an array, which does not say."""
    axes: str | None = None
    """Towards which side of the body (slice, y, x) each run, as in "RAS"."""
    spacing: tuple[float, ...] | None = None
    """Millimetres along (slice, y, x)."""

    @property
    def middle(self) -> Image.Image:
        return Image.fromarray(self.frames[len(self.frames) // 2])

    def resampled(self, count: int) -> Self:
        """That many over the same extent, each the nearest."""
        if count == len(self.frames):
            return self
        step, nearest = len(self.frames) / count, spread_evenly(count, len(self.frames))
        spacing = self.spacing and (self.spacing[0] * step, *self.spacing[1:])
        numbers = tuple(self.numbers[at] for at in nearest)
        return replace(self, frames=self.frames[nearest], numbers=numbers, spacing=spacing)


@dataclass(frozen=True, eq=False)
class Picture:
    """With no `values`, a model is fed from `stack` if there is one, and else from `image`."""

    image: Image.Image
    """Of a stack, the middle frame."""
    name: str
    notes: tuple[str, ...] = ()
    path: Path | None = None
    values: np.ndarray | None = None
    """[band, y, x] or [band, slice, y, x]"""
    units: Units = "file"
    window: Window | None = None
    """How `values` are shown. None where the user brought a picture of them."""
    stack: Stack | None = None
    shown: dict[str, str] = field(default_factory=dict)
    """For a caption: which of its "frames" and "bands" are shown, and in what "window"."""
    reading: Reading = field(default_factory=Reading)
    """What the user asked for, for a recipe."""
    turn: int | None = None
    """The Orientation tag, of EXIF or TIFF, by which it was set upright."""

    @classmethod
    def of_values(cls, values: np.ndarray, window: Window, name: str, units: Units = "file") -> Self:
        if values.ndim == 3:
            return cls(Image.fromarray(window.rgb(values)), name, values=values, units=units, window=window)
        frames = np.stack([window.rgb(values[:, at]) for at in range(values.shape[1])])
        stack = Stack(frames, tuple(range(len(frames))))
        return cls(stack.middle, name, values=values, units=units, window=window, stack=stack)

    @property
    def shape(self) -> tuple[int, ...]:
        """(band, y, x) or (band, slice, y, x)"""
        if self.values is not None:
            return self.values.shape
        return (3, *self.stack.frames.shape[:3]) if self.stack else (3, self.image.height, self.image.width)

    @property
    def nbytes(self) -> int:
        arrays = (self.values, self.stack.frames if self.stack else None)
        return 4 * self.image.width * self.image.height + sum(array.nbytes for array in arrays if array is not None)

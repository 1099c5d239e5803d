"""Values that Pillow cannot hold as they are: deeper than 8 bits, or among other bands."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from PIL import Image

from vitviz.images.brightness import Extent
from vitviz.images.limits import strips
from vitviz.vocabulary import Numbers, Range

OPAQUE = (1, 255, 4095, 65535)


def first_colours(bands: int, alpha: int | None = None) -> tuple[int, ...]:
    """The bands that are shown where nothing names any: three if there are so many, and else one."""
    others = tuple(band for band in range(bands) if band != alpha)
    return others[:3] if len(others) >= 3 else others[:1]


@dataclass(frozen=True, eq=False)
class Deep:
    values: np.ndarray
    """[y, x, band] or [frame, y, x, band]"""
    colours: tuple[int, ...] = (0,)
    """The grey band, or the red, green and blue ones."""
    alpha: int | None = None
    premultiplied: bool = False
    inverted: bool = False
    no_data: float | None = None
    fixed: Range | None = None
    """The range that its bit depth gives, which no set changes."""
    declared: Range | None = None
    """The range that its tags give. Some programs write each picture's own extremes there, so a set joins them."""
    window: Range | None = None
    """The range that the user gave, or a scanner, which no set changes."""
    curve: Callable[[np.ndarray], np.ndarray] | None = None
    """Gives the brightness from 0 to 1, where a header's is no straight line over `window`."""
    names_colours: bool = True
    """Whether three `colours` are known to be red, green and blue."""
    is_scan: bool = False
    """Its values are measurements, so no camera's usual white applies."""

    @classmethod
    def of_rgb(cls, values: np.ndarray) -> Self:
        return cls(values, colours=(0, 1, 2), fixed=(0, 255))

    @classmethod
    def of_bands(cls, values: np.ndarray) -> Self:
        """Where nothing is known of them."""
        colours = first_colours(values.shape[-1])
        return cls(values, colours, fixed=(0, 255) if values.dtype == np.uint8 else None, names_colours=False)

    @property
    def is_rgb(self) -> bool:
        """Whether it is shown exactly as it is, so that the picture holds all that the values do."""
        is_three_bytes = self.values.dtype == np.uint8 and self.values.shape[-1] == 3 and self.fixed == (0, 255)
        is_changed = self.window or self.inverted or self.no_data is not None
        return is_three_bytes and self.colours == (0, 1, 2) and not is_changed

    def each_frame(self) -> list[Self]:
        return [replace(self, values=frame) for frame in self.values] if self.values.ndim == 4 else [self]

    @property
    def numbers(self) -> Numbers:
        return "floats" if self.values.dtype.kind == "f" else "integers"

    def upright(self, orientation: int) -> Self:
        """By the Orientation tag of TIFF and EXIF."""
        values = self.values.swapaxes(-3, -2) if orientation in (5, 6, 7, 8) else self.values
        down, across = -1 if orientation in (3, 4, 7, 8) else 1, -1 if orientation in (2, 3, 6, 7) else 1
        return replace(self, values=values[..., ::down, ::across, :])

    def extent(self) -> Extent | None:
        """None where it has no bearing on a range."""
        if self.fixed or self.window:
            return None
        if self.declared:
            return Extent(self.numbers, *self.declared, declared=True)
        shown = (self._shown(one.values[rows]) for one in self.each_frame() for rows in one._strips())
        extents = [Extent.of(self.numbers, values) for values in shown if values.size]
        return replace(reduce(Extent.joined, extents), declared=self.is_scan) if extents else None

    def image(self, black: float, white: float) -> Image.Image:
        """One frame in 8-bit RGB, on white where it is transparent, and black where it has no data."""
        image, opaque = Image.new("RGB", self.values.shape[1::-1]), self._opaque()
        for rows in self._strips():
            values = self.values[rows][..., self.colours]
            light = self.curve(values) if self.curve else (values.astype(np.float64) - black) / (white - black)
            light = light.clip(0, 1)
            light = np.nan_to_num(1 - light if self.inverted else light, copy=False)
            if self.no_data is not None:
                light[self._is_no_data(values).all(-1)] = 0
            if self.alpha is not None:
                cover = np.nan_to_num(self.values[rows, :, self.alpha, None] / opaque).clip(0, 1)
                light = (light if self.premultiplied else light * cover) + 1 - cover
            pixels = (255 * light).round().clip(0, 255).astype(np.uint8)
            image.paste(Image.fromarray(pixels if len(self.colours) == 3 else pixels[..., 0]), (0, rows.start))
        return image

    def _strips(self) -> list[slice]:
        return strips(self.values.shape[1], self.values.shape[0])

    def _shown(self, strip: np.ndarray) -> np.ndarray:
        values = strip[..., self.colours]
        shown = np.isfinite(values)
        if self.no_data is not None:
            shown &= ~self._is_no_data(values)
        if self.alpha is not None:
            shown &= strip[..., self.alpha, None] > 0
        return values[shown]

    def _is_no_data(self, values: np.ndarray) -> np.ndarray:
        """The tag is text, in which some programs round a float to six digits."""
        assert self.no_data is not None
        tolerance = 1e-5 if self.numbers == "floats" else 0
        return np.isclose(values.astype(np.float64), self.no_data, rtol=tolerance, atol=0)

    def _opaque(self) -> float:
        """An alpha band may be shallower than its container, as the colours may."""
        if self.fixed or self.alpha is None:
            return self.fixed[1] if self.fixed else 1
        highest = float(np.fmax.reduce(self.values[..., self.alpha], axis=None))
        return next((top for top in OPAQUE if highest <= 1.02 * top), highest)

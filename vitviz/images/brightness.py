"""Which of a deep picture's values are black and white, where its file does not fix that."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from vitviz.vocabulary import Numbers, Range, Ranges

USUAL_WHITES = {"integers": (4095, 65535), "floats": (1, 255, 4095, 65535)}
# What 8-bit values are multiplied by when they are saved deeper.
PROMOTIONS = {"integers": (257.0, 256.0), "floats": (1 / 255, 1.0)}
FILLS = (1 / 3, 2 / 3)


@dataclass(frozen=True)
class Extent:
    """What the values of a picture, or of several, span."""

    numbers: Numbers
    low: float
    high: float
    promotions: frozenset[float] = frozenset()
    """Those of `PROMOTIONS` that explain every value."""
    declared: bool = False

    @classmethod
    def of(cls, numbers: Numbers, values: np.ndarray) -> Self:
        low, high = float(values.min()), float(values.max())
        fitting = [step for step in PROMOTIONS[numbers] if low >= 0 and high <= 255.001 * step]
        return cls(numbers, low, high, frozenset(step for step in fitting if _are_multiples(values, step)))

    def joined(self, other: "Extent") -> "Extent":
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Extent(self.numbers, low, high, self.promotions & other.promotions, self.declared and other.declared)

    def range(self) -> Range:
        """From the lowest value to the highest, widened to a usual range as the values come to fill it.

        12-bit values from 1,000 to 2,000 get just that range, and those from 500 to 3,500 get 0 to 4,095. The change
        between the two is gradual, so that pictures with nearly the same values look nearly the same.
        """
        low, high = self.low, self.high
        if self.declared and low < high:
            return low, high
        if self.promotions:
            return 0, 255 * min(self.promotions)
        fill, usual = max((self._share_of(white), white) for white in USUAL_WHITES[self.numbers])
        widening = float(np.interp(fill, FILLS, (0, 1)))
        black, white = low - widening * max(low, 0), high + widening * max(usual - high, 0)
        if self.numbers == "integers":  # never more than one grey level for a unit, so 8-bit values stay as they are
            black = min(black, max(high - 255, 0))
            return black, max(white, black + 255)
        return (black, white) if black < white else (min(low, 0), max(high, 1))

    def _share_of(self, white: float) -> float:
        """The overlap with 0 to `white`, over their union."""
        return (min(self.high, white) - max(self.low, 0)) / (max(self.high, white) - min(self.low, 0))


def ranges_of(extents: Iterable[Extent | None]) -> Ranges:
    joined: dict[Numbers, Extent] = {}
    for extent in filter(None, extents):
        joined[extent.numbers] = joined.get(extent.numbers, extent).joined(extent)
    return {numbers: extent.range() for numbers, extent in sorted(joined.items())}


def _are_multiples(values: np.ndarray, step: float) -> bool:
    levels = values.astype(np.float32) / step
    return bool(abs(levels - levels.round()).max() < 1e-3)

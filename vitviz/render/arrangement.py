"""Where a sheet's panels go on the page: of all the ways to wrap it, the one that fills the width best."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

# In ems, except where they say.
GAP, BETWEEN_BLOCKS, LABEL = 0.2, 0.7, 1.4
SMALLEST_TILE, ROOMY_TILE, LARGEST_TILE = 4.6, 7, 16
LONGEST_UNBROKEN = 5.6
"""A heading up to this long, such as "Head 11", should stay on one line."""
TALLEST = 40
"""Or as tall as it is wide."""
PANORAMA = 1 / 4
"""A lower tile, such as a spectrogram's, is only as legible as its height makes it."""


@dataclass(frozen=True)
class Arrangement:
    """A table whose columns wrap into bands, or whose rows stand side by side in blocks."""

    transposed: bool
    rows: int
    columns: int
    per_band: int
    blocks: int

    @property
    def across(self) -> int:
        return self.per_band * self.blocks

    def lines(self) -> Iterator[list[tuple[int, int]]]:
        """(row, column) of each tile, line by line."""
        for first in range(0, self.columns, self.per_band):
            for top in range(0, self.rows, self.blocks):
                yield [
                    (row, column)
                    for row in range(top, min(top + self.blocks, self.rows))
                    for column in range(first, min(first + self.per_band, self.columns))
                ]

    def tile(self, width: float, margin: float) -> float:
        """Its width, with a `margin` for the labels beside each block."""
        return (width - self.left_of(self.across - 1, 0, margin)) / self.across

    def left_of(self, place: int, tile: float, margin: float) -> float:
        block = place // self.per_band
        between = BETWEEN_BLOCKS - GAP if self.per_band > 1 else 0
        return place * (tile + GAP) + block * between + (block + 1) * margin


def even_rows(count: int, most_abreast: int) -> tuple[int, int]:
    """(rows, columns): the fewest rows, filled as evenly as they can be."""
    rows = math.ceil(count / max(1, most_abreast))
    return rows, math.ceil(count / rows)


def even_steps(count: int, most: int) -> list[int]:
    """Which of `count` things to show: evenly spread, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def arranged(
    pictures: int, columns: int, shape: float, width: float, headings: Sequence[float], transpose: bool | None
) -> Arrangement:
    """`headings` are the widths of the columns' titles, and `shape` is a tile's height ÷ width."""
    ways = [
        Arrangement(turned, down, across, per_band, blocks)
        for turned in ([False, True] if transpose is None and pictures > 1 else [bool(transpose)])
        for down, across in [(columns, pictures) if turned else (pictures, columns)]
        for per_band, blocks in [*((n, 1) for n in range(across, 0, -1)), *((across, n) for n in range(2, down + 1))]
        if not (turned and blocks > 1)
    ]

    def cost(way: Arrangement) -> float:
        tile = way.tile(width, LABEL if way.transposed else 0)
        if tile <= 1:
            return math.inf
        bands = math.ceil(way.columns / way.per_band)
        lines = bands * math.ceil(way.rows / way.blocks)
        holes = 1 - pictures * columns / (lines * way.across)
        height = lines * tile * shape
        size = tile if shape > PANORAMA else 1.3 * tile * shape
        room = tile * shape if way.transposed else tile
        breaks_a_heading = any(room < heading <= LONGEST_UNBROKEN for heading in headings)
        rearranged = bands > 1 or way.blocks > 1
        # A table that the user has laid out is rearranged only where it would not fit a page.
        return (
            10 * holes
            + 4 * max(0, math.log(SMALLEST_TILE / size))
            + 0.5 * max(0, math.log(ROOMY_TILE / size))
            + max(0, math.log(size / LARGEST_TILE))
            + 3 * max(0, math.log(height / max(width, TALLEST)))
            + (0.8 if breaks_a_heading else 0)
            + ((0.25 if transpose is None else 1.5) if rearranged else 0)
            + (0.3 if way.transposed else 0)
            + 0.05 * height / width
        )

    return min(ways, key=cost)

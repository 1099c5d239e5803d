"""How well a map agrees with a mask. docs/evaluate.md defines the scores."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vitviz.analysis.masks import DINO_MASS, mass_mask
from vitviz.core.grid import Grid, Map, Scene


class MaskScores(NamedTuple):
    mask_share: float
    pointing: float
    average_precision: float
    jaccard: float


@dataclass(frozen=True, eq=False)
class Region:
    """A mask on the part of a model's input that the picture fills."""

    inside: np.ndarray
    known: np.ndarray
    """False where the mask leaves a pixel undecided. No score counts those."""
    _counts: dict[Grid, np.ndarray] = field(default_factory=dict)

    def chance(self) -> MaskScores:
        """What a map that knows nothing scores."""
        area = float(self.inside[self.known].mean())
        return MaskScores(area, area, area, DINO_MASS * area / (DINO_MASS + area - DINO_MASS * area))

    def scores(self, values: np.ndarray, grid: Grid) -> MaskScores:
        pixels = upsampled(values, grid, self.inside.shape)
        every, hits = np.sort(pixels[self.known]), np.sort(pixels[self.inside])
        if every[0] == every[-1]:
            return self.chance()
        # For each pixel inside, those that score at least as much. Equal values thus pass a threshold together.
        ranked, right = (len(own) - own.searchsorted(hits) for own in (every, hits))
        mass = every.clip(min=0).sum(dtype=float)
        return MaskScores(
            float(hits.clip(min=0).sum(dtype=float) / mass) if mass else self.chance().mask_share,
            float((hits == every[-1]).sum() / (every == every[-1]).sum()),
            float((right / ranked).mean()),
            self.jaccard(values, grid),
        )

    def jaccard(self, values: np.ndarray, grid: Grid) -> float:
        """Of the fewest cells that hold 60% of a map (Caron et al. 2021)."""
        if values.max() <= max(values.min(), 0):
            return self.chance().jaccard
        inside, outside = self._pixels_in(grid)[:, mass_mask(values.clip(min=0)).ravel()].sum(1)
        return float(inside / (self._pixels_in(grid)[0].sum() + outside))

    def _pixels_in(self, grid: Grid) -> np.ndarray:
        """[(inside, outside), cell]"""
        if grid not in self._counts:
            cells = grid.on_pixels(np.arange(grid.count).reshape(grid.shape), self.inside.shape)
            sides = self.inside, self.known & ~self.inside
            self._counts[grid] = np.stack([np.bincount(cells[side], minlength=grid.count) for side in sides])
        return self._counts[grid]


def upsampled(values: np.ndarray, grid: Grid, size: tuple[int, ...]) -> np.ndarray:
    """Bilinear, between the cells' centres. Equal neighbours give exactly their value, so ties stay ties."""
    values = values.astype(float)
    for axis in (1, 0):
        at = ((np.arange(size[axis]) + 0.5 - grid.origin[axis]) / grid.pitch[axis] - 0.5).clip(0, grid.shape[axis] - 1)
        low, high = (values.take(cells.astype(int), axis) for cells in (np.floor(at), np.ceil(at)))
        values = low + np.expand_dims(at % 1, 1 - axis) * (high - low)
    return values


def in_input(placed: Map, scene: Scene) -> Map:
    """A map of the whole picture, or one finer than the input, as a value for each of the input's pixels."""
    if placed.scene is scene and min(placed.grid.pitch) >= 1:
        return placed
    left, top, right, bottom = placed.box
    start, end = np.array(scene.in_input(left, top)), np.array(scene.in_input(right, bottom))
    grid = Grid(placed.grid.shape, tuple((end - start) / placed.grid.shape), tuple(start))
    pixels = Grid(scene.filled, (1, 1), (0, 0))
    is_finer = min(grid.pitch) < 1
    values = grid.averaged(placed.values, pixels) if is_finer else upsampled(placed.values, grid, scene.filled)
    return Map(values, pixels, scene)


def centred_gaussian(grid: Grid, size: tuple[int, ...]) -> np.ndarray:
    """Its standard deviation is a quarter of each side."""
    return np.exp(-8 * np.square(grid.centres() / size - 0.5).sum(1)).reshape(grid.shape)

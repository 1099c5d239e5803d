"""A regular grid of cells on a model's input, and the scene that the input shows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from PIL import Image

from vitviz.images import Box
from vitviz.images.picture import Stack


@dataclass(frozen=True)
class Grid:
    """Of any rank: (row, col), or (slice, row, col). Lengths are in input pixels."""

    shape: tuple[int, ...]
    pitch: tuple[float, ...]
    """From one cell's centre to the next."""
    origin: tuple[float, ...]
    """Where the first cell starts."""

    def __str__(self) -> str:
        return "×".join(map(str, self.shape))

    @property
    def axes(self) -> str:
        return "(row, col)" if len(self.shape) == 2 else "(slice, row, col)"

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def end(self) -> np.ndarray:
        return np.add(self.origin, np.multiply(self.shape, self.pitch))

    def centres(self) -> np.ndarray:
        """[cell, axis]"""
        return (np.indices(self.shape).reshape(len(self.shape), -1).T + 0.5) * self.pitch + self.origin

    def cell_at(self, place: tuple[float, ...]) -> tuple[int, ...] | None:
        cell = np.floor(np.subtract(place, self.origin) / self.pitch)
        return tuple(cell.astype(int).tolist()) if ((cell >= 0) & (cell < self.shape)).all() else None

    def on_pixels(self, values: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        """[*shape] → [*size]: each input pixel takes the value of its cell, or of the nearest."""
        cells = (
            np.clip((np.arange(side) - origin) // pitch, 0, count - 1).astype(int)
            for side, origin, pitch, count in zip(size, self.origin, self.pitch, self.shape, strict=True)
        )
        return values[np.ix_(*cells)]

    def within(self, extent: tuple[float, ...]) -> Self:
        """Without the cells that start past `extent`."""
        reach = np.ceil(np.subtract(extent, self.origin) / self.pitch - 1e-6).astype(int)
        return replace(self, shape=tuple(np.clip(reach, 1, self.shape).tolist()))

    def spread(self, values: np.ndarray, onto: "Grid") -> np.ndarray:
        """[..., *shape] → [..., *onto.shape]. Each cell's value is shared out evenly over the area that it covers."""
        if onto == self:
            return values
        return _along_axes(values, [self._shares(onto, axis).astype(np.float32) for axis in range(len(self.shape))])

    def averaged(self, values: np.ndarray, onto: "Grid") -> np.ndarray:
        """Likewise, but each new cell is the mean of what it covers."""
        if onto == self:
            return values
        return _along_axes(values, [onto._shares(self, axis).T for axis in range(len(self.shape))])

    def _shares(self, other: "Grid", axis: int) -> np.ndarray:
        """[cell, other's cell]: the share that lies there, of its part within the other grid."""
        ours, theirs = self._edges(axis), other._edges(axis)
        overlap = (np.minimum(ours[1:, None], theirs[1:]) - np.maximum(ours[:-1, None], theirs[:-1])).clip(min=0)
        overlap[ours[1:] <= theirs[0], 0] = overlap[ours[:-1] >= theirs[-1], -1] = 1  # wholly outside: the nearest
        return overlap / overlap.sum(1, keepdims=True)

    def _edges(self, axis: int) -> np.ndarray:
        return self.origin[axis] + self.pitch[axis] * np.arange(self.shape[axis] + 1.0)


def _along_axes(values: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    """A matrix for each of the last axes."""
    for axis, matrix in enumerate(matrices, -len(matrices)):
        values = np.moveaxis(np.moveaxis(values, axis, -1) @ matrix, -1, axis)
    return values


@dataclass(frozen=True, eq=False)
class Scene:
    """A picture, and where a model's input lies on it."""

    name: str
    image: Image.Image
    size: tuple[int, int]
    """(width, height) of the picture. `image` may be a smaller copy."""
    input: np.ndarray
    """[channel, y, x] or [channel, slice, y, x]: exactly what the model was fed."""
    seen: Box
    """The part of the picture that is in the input."""
    filled: tuple[int, ...]
    """(height, width) of that part in the input, after the slices if it has any. The rest of the input is blank."""
    stack: Stack | None = None
    """A frame for each of the input's slices. `image` is the middle one."""
    is_spectrogram: bool = False
    """Time runs across, and frequency upwards."""
    shown: Mapping[str, str] = field(default_factory=dict)
    """As in `Picture`."""

    def box_of(self, grid: Grid) -> Box:
        """Where a grid lies on the picture. Its last cells may reach past the edge."""
        ends = grid.origin[-2:], grid.end[-2:]
        (top, left), (bottom, right) = ((self._corner + self._scale * at).tolist() for at in ends)
        return left, top, right, bottom

    def fractions(self, box: Box) -> Box:
        left, top, right, bottom = np.divide(box, self.size * 2).tolist()
        return left, top, right, bottom

    def in_input(self, x: float, y: float) -> tuple[float, float]:
        """(y, x) in input pixels."""
        down, across = ((np.array([y, x]) - self._corner) / self._scale).tolist()
        return down, across

    @property
    def _corner(self) -> np.ndarray:
        return np.array([self.seen[1], self.seen[0]])

    @property
    def _scale(self) -> np.ndarray:
        return (np.array([self.seen[3], self.seen[2]]) - self._corner) / self.filled[-2:]


@dataclass(frozen=True, eq=False)
class Map:
    """A value for each cell of a grid, in its place on a picture."""

    values: np.ndarray
    grid: Grid
    scene: Scene

    @property
    def box(self) -> Box:
        return self.scene.box_of(self.grid)

    def box_of_cell(self, cell: tuple[int, ...]) -> Box:
        origin = np.add(self.grid.origin, np.multiply(cell, self.grid.pitch))
        return self.scene.box_of(Grid((1,) * len(cell), self.grid.pitch, tuple(origin)))

    def on_picture(self) -> "Map":
        """Without the cells that lie wholly on a blank part of the input."""
        grid = self.grid.within(self.scene.filled)
        return Map(self.values[tuple(map(slice, grid.shape))], grid, self.scene)

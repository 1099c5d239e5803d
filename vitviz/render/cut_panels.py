"""One flat tile from a panel whose map has three axes."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageOps

from vitviz.analysis.masks import mass_mask
from vitviz.core.cuts import Cut
from vitviz.core.grid import Grid, Map, Scene
from vitviz.render.overlays import seen_box
from vitviz.render.panels import WHITE, Cells, Panel

BEFORE = 1e-6  # of a side: a place between two frames belongs to the earlier


def edges(grid: Grid, scene: Scene) -> np.ndarray:
    """[(start, end), (slice, y, x)] of a grid, in fractions of the whole clip or volume."""
    left, top, right, bottom = scene.fractions(scene.box_of(grid))
    return np.array([[grid.origin[0] / scene.filled[0], top, left], [grid.end[0] / scene.filled[0], bottom, right]])


def centre_of(map: Map, cell: tuple[int, ...] | np.ndarray) -> np.ndarray:
    """(slice, y, x), in fractions likewise."""
    start, end = edges(map.grid, map.scene)
    return start + (end - start) * np.add(cell, 0.5) / map.grid.shape


def index_at(fraction: float, count: int) -> int:
    return int(np.clip((fraction - BEFORE) * count, 0, count - 1))


@dataclass(frozen=True, eq=False)
class Plane:
    """A cut at one place, as a picture. Cuts of unlike shapes lie on a black tile that they share."""

    whole: Scene
    cut: Cut
    at: float
    """In fractions of the axis that is held fixed."""
    size: tuple[int, int]
    """(width, height) of the cut, and `tile` of the picture around it."""
    tile: tuple[int, int]

    @property
    def _corner(self) -> np.ndarray:
        return np.subtract(self.tile, self.size) // 2

    def _box(self, ends: np.ndarray) -> np.ndarray:
        """[(start, end), (slice, y, x)] → [(start, end), (x, y)] in the tile's pixels."""
        return np.sort(self.cut.place(ends), axis=0)[:, ::-1] * self.size + self._corner

    def scene(self, panel: Panel) -> Scene:
        assert self.whole.stack
        frames, (left, top) = self.whole.stack.frames, self._corner.tolist()
        image = Image.fromarray(self.cut.of(frames, index_at(self.at, frames.shape[self.cut.through])))
        if self.cut.through or self.size != self.whole.size or self.tile != self.size:
            rest = np.subtract(self.tile, self.size) - self._corner
            image = ImageOps.expand(image.resize(self.size, Image.Resampling.BILINEAR), (left, top, *rest.tolist()))
        x0, y0, x1, y1 = self.whole.fractions(seen_box(panel.source))
        seen, own = self._box(np.array([[0, y0, x0], [1, y1, x1]])), self._box(np.array([[0] * 3, [1] * 3]))
        left, top, right, bottom = np.where(np.isclose(seen, own), [(0, 0), self.tile], seen).flatten().tolist()
        return replace(self._blank, image=image, seen=(left, top, right, bottom))

    @property
    def _blank(self) -> Scene:
        """Its input pixels are the tile's."""
        filled = self.tile[::-1]
        return Scene(self.whole.name, self.whole.image, self.tile, np.empty((0, *filled)), (0, 0, *self.tile), filled)

    def map(self, whole: Map, values: np.ndarray | None = None) -> Map:
        """`values` are others on the same grid. A map that does not reach the plane is zero on it."""
        ends, through = edges(whole.grid, whole.scene), self.cut.through
        within = (self.at - ends[0, through]) / (ends[1, through] - ends[0, through])
        plane = self.cut.of(whole.values if values is None else values, index_at(within, whole.grid.shape[through]))
        start, end = self._box(ends)[:, ::-1]
        grid = Grid(plane.shape[:2], tuple((end - start) / plane.shape[:2]), tuple(start))
        return Map(plane.copy() if 0 <= within <= 1 else np.zeros_like(plane), grid, self._blank)

    def panel(self, whole: Panel, scene: Scene, *, outline: bool) -> Panel:
        """Its mask and its outline hold 60% of the whole map, not of each tile."""
        marks = [Cells(self.map(mark.map), mark.colour) for mark in whole.marks if isinstance(mark, Cells)]
        flat = replace(whole, source=scene, marks=tuple(marks), cut_from=whole)
        if not whole.map:
            return flat
        if whole.look == "masks":
            return replace(flat, map=self.map(whole.map, mass_mask(whole.values)), sinks=None)
        if outline and whole.look == "heatmap":
            marks.insert(0, Cells(self.map(whole.map, mass_mask(whole.values.clip(min=0))), WHITE))
        return replace(
            flat,
            map=self.map(whole.map),
            sinks=None if whole.sinks is None else self.map(whole.map, whole.sinks).values,
            marks=tuple(marks),
            parts=tuple(self.panel(part, scene, outline=False) for part in whole.parts),
        )

"""One tile of a sheet as data: a picture, alone or under a map."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from vitviz.core.grid import Grid, Map, Scene
from vitviz.core.trace import Trace
from vitviz.images import Box
from vitviz.render.overlays import on_picture, outline_of, scene_in

WHITE, QUERY_COLOUR = "#ffffff", "#00e5ff"

Lines = tuple[np.ndarray, str]
"""[segment, end, (x, y)] in fractions of the picture, and their colour."""
Naming = Callable[[str], str]
"""Gives a model's name as the author wants it."""
PanelLook = Literal["heatmap", "brightness", "masks", "colors", "region", "rgb"]
"""`masks` fills the top 60% of a map, and `region` is a mask as it was given: booleans, or class numbers."""


class Cells(NamedTuple):
    """Cells to outline, on a grid of any rank."""

    map: Map
    """Of booleans."""
    colour: str

    @classmethod
    def one(cls, cell: tuple[int, ...], grid: Grid, scene: Scene, colour: str) -> Self:
        mask = np.zeros(grid.shape, bool)
        mask[cell] = True
        return cls(Map(mask, grid, scene), colour)


@dataclass(frozen=True)
class Quantity:
    """What a map's values are. Only maps of one quantity can share a scale."""

    name: str
    signed: bool = False
    from_minimum: bool = False
    """Rollout gives every patch a large share; a scale from zero would spend half its colours on that."""
    own_display: tuple[tuple[str, Any], ...] = ()
    """Options of `Display` in which its column differs from the sheet."""
    is_opacity: bool = False
    """Its values are drawn as opacity, since its colours stand for classes."""


ATTENTION = Quantity("Attention")


@dataclass(frozen=True, eq=False)
class Panel:
    source: Trace | Scene
    title: str = ""
    map: Map | None = None
    """None for the picture alone."""
    quantity: Quantity = ATTENTION
    look: PanelLook = "heatmap"
    sinks: np.ndarray | None = None
    extra_share: float | None = None
    marks: tuple[Lines | Cells, ...] = ()
    parts: tuple["Panel", ...] = ()
    """For `colors`: the maps that are drawn together. `map` is the first's."""
    models: tuple[str, ...] = ()
    """Whose map it is: one model's, or the difference of two."""
    names_models: bool = False
    """In its heading, before the title."""
    is_own: bool = False
    """The user brought its values."""
    saved_as: str = ""
    """Its column's name in the numbers, where the heading would not tell what they are."""
    about: str = ""
    """For the caption, where a sheet's columns differ in kind."""
    block: int = 1
    """The side, in cells, of the squares over which a coarser grid's values were spread. Smoothing is between those."""
    cut_from: "Panel | None" = None
    """The panel of a clip or a volume, of which this is one tile."""
    letters: tuple[tuple[str, tuple[float, float]], ...] = ()
    """Words on the tile, each at (x, y) in fractions of it."""

    @property
    def trace(self) -> Trace | None:
        return self.source if isinstance(self.source, Trace) else None

    @property
    def scene(self) -> Scene:
        return scene_in(self.source)

    @property
    def values(self) -> np.ndarray:
        assert self.map
        return self.map.values

    @property
    def maps(self) -> tuple["Panel", ...]:
        return self.parts or ((self,) if self.map else ())

    @property
    def lines(self) -> list[Lines]:
        """Its marks."""
        return [
            (on_picture(outline_of(shape.values), shape.grid, shape.scene) if isinstance(shape, Map) else shape, colour)
            for shape, colour in self.marks
        ]

    @property
    def is_scalar(self) -> bool:
        return self.map is not None and self.look not in ("region", "rgb")

    def heading(self, name: Naming = str) -> str:
        if not self.names_models:
            return self.title
        if len(self.models) == 1 and not self.title:
            return self.models[0]  # a whole label, which the figure replaces or hides itself
        return ", ".join(filter(None, [" − ".join(map(name, self.models)), self.title]))

    @cached_property
    def sizes(self) -> np.ndarray:
        """What the top of a scale has to reach."""
        return abs(self.values) if self.quantity.signed else self.values

    def top(self, *, clip: bool) -> float:
        return float(self._ranked(clip=clip).max())

    def peak(self, *, clip: bool) -> Box:
        """The highest cell, on the picture."""
        assert self.map
        return self.map.box_of_cell(self.peak_cell(clip=clip))

    def peak_cell(self, *, clip: bool) -> tuple[int, ...]:
        ranked = self._ranked(clip=clip)
        return tuple(map(int, np.unravel_index(ranked.argmax(), ranked.shape)))

    def _ranked(self, *, clip: bool) -> np.ndarray:
        if not clip or self.sinks is None or self.sinks.all():
            return self.sizes
        return np.where(self.sinks, -np.inf, self.sizes)

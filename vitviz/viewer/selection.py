"""What the explorer is showing. The script reports it in this form, and an export starts from it."""

import contextlib
from typing import Self

from pydantic import Field

from vitviz.analysis.masks import sink_patches
from vitviz.core.grid import Grid
from vitviz.core.trace import Trace
from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.options import Display
from vitviz.render.maps import remembered
from vitviz.vocabulary import Direction, Head, Point, Query

FINE_ENOUGH = 100  # cells, from which a map shows the shape of an object
LIT = 0.2  # of a map's maximum: less is hardly told from black


class Selection(Options):
    layer: int | None = None
    """None leaves the choice to `fitted`."""
    head: int | None = None
    """None is the layer's mean."""
    query: Query = None
    direction: Direction = "from"
    cross: bool = False
    """Whether `layer` and `head` are those of a decoder or a pooling head."""
    cross_query: int | None = None
    """None is the surest detection, or else the first query."""
    display: Display = Display()
    starred: list[Head] = Field([], max_length=64)

    def fitted(self, trace: Trace) -> Self:
        """Without what this trace does not have, as after a change of model, and with nothing left open."""
        if self.cross and not trace.cross_layers:
            return self.changed(cross=False, layer=None, head=None).fitted(trace)
        if self.layer is None:
            return self._opened(trace).fitted(trace)
        heads, choices = self.head_counts(trace), cross_queries(trace)
        layer = self.layer % len(heads) if -len(heads) <= self.layer < len(heads) else len(heads) - 1
        return self.changed(
            layer=layer,
            head=self.head if _exists((layer, self.head), heads) else None,
            query=_pinned(trace, self.query, -1 if self.cross else layer, self.direction),
            cross_query=self.cross_query if self.cross_query in choices else next(iter(choices), None),
            starred=[head for head in self.starred if _exists(head, trace.heads)],
        )

    def head_counts(self, trace: Trace) -> tuple[int, ...]:
        """Of the layers among which `layer` counts."""
        return tuple(layer.attention.shape[0] for layer in trace.cross_layers) if self.cross else trace.heads

    def _opened(self, trace: Trace) -> Self:
        """On a layer, and if need be a query, that show something."""
        is_detector = bool(trace.detections and trace.cross_layers)
        if self.cross or (is_detector and self.query is None):
            return self.changed(cross=True, layer=-1)
        layers, last = range(trace.depth), trace.depth - 1
        if has_one_grid(trace) and not any(layer.placement.windows for layer in trace.layers):
            # Sink patches begin to show a layer before they count as such.
            sunk = [remembered(sink_patches, trace, layer).any() for layer in layers]
            return self.changed(layer=max((at for at in layers if not any(sunk[at : at + 2])), default=last))
        # Such a model mostly reads the mean of its patches, whose map shows little but the windows' edges.
        return self.changed(layer=remembered(_widest_layer, trace), query=self.query or centre(trace))


def has_one_grid(trace: Trace) -> bool:
    """Whether a (row, col) is the same place in every layer."""
    return len({tokens.grid for layer in trace.layers for tokens in (layer.queries, layer.keys)}) == 1


def cross_queries(trace: Trace) -> list[int]:
    """The surest first."""
    if trace.detections and trace.cross_layers:
        return [found.query for found in trace.detections]
    return list(range(max((layer.attention.shape[1] for layer in trace.cross_layers), default=0)))


def centre(trace: Trace) -> Point:
    grid = trace.tokens.grid.within(trace.scene.filled)
    return _place_of(trace, grid, (grid.shape[0] // 2, grid.shape[1] // 2))


def _widest_layer(trace: Trace) -> int:
    """Among those with a fine grid, the one whose map from the centre lights most of the picture."""

    def lit(layer: int) -> float:
        mean = trace.maps(layer, centre(trace)).mean(0)
        return float((mean > LIT * mean.max()).mean())

    fine = [at for at, layer in enumerate(trace.layers) if layer.keys.grid.count >= FINE_ENOUGH]
    return max(fine, key=lit, default=trace.depth - 1)


def _exists(head: Head, counts: tuple[int, ...]) -> bool:
    layer, number = head
    return 0 <= layer < len(counts) and (number is None or 0 <= number < counts[layer])


def _pinned(trace: Trace, query: Query, layer: int, direction: Direction) -> Query:
    """In a form that means the same in every layer, or None if no layer has it. A (row, col) is one of `layer`."""
    if isinstance(query, tuple):
        grid = trace.ends(layer, direction)[0].grid.within(trace.scene.filled)
        if not all(at in range(count) for at, count in zip(query, grid.shape, strict=True)):
            return None
        return query if has_one_grid(trace) else _place_of(trace, grid, query)
    for tokens in (tokens for one in trace.layers for tokens in (one.queries, one.keys)):
        with contextlib.suppress(VitvizError):
            if isinstance(query, str):
                return tokens.named(query)
            if isinstance(query, Point):
                row, col = trace.cell_of(query, tokens.grid)
                return (row, col) if has_one_grid(trace) else query
    return None


def _place_of(trace: Trace, grid: Grid, cell: tuple[int, int]) -> Point:
    """The middle of the part of a cell that the model saw."""
    (row, col), (height, width) = cell, grid.pitch
    alone = Grid((1, 1), grid.pitch, (grid.origin[0] + row * height, grid.origin[1] + col * width))
    left, top, right, bottom = trace.scene.box_of(alone)
    right, bottom = min(right, trace.scene.seen[2]), min(bottom, trace.scene.seen[3])
    return Point(float(f"{(left + right) / 2:.4g}"), float(f"{(top + bottom) / 2:.4g}"))

"""What a user has chosen in the explorer, and what that shows on a given trace."""

import contextlib
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from vitviz.analysis.changes import grids_agree, heads_correspond
from vitviz.analysis.masks import sink_patches
from vitviz.core.grid import Grid
from vitviz.core.trace import Trace
from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.images import Box
from vitviz.options import Display
from vitviz.render.maps import remembered
from vitviz.vocabulary import Direction, Head, Point, Query

FINE_ENOUGH = 100  # cells, from which a map shows the shape of an object
LIT = 0.2  # of a map's maximum: less is hardly told from black

Order = Literal["number", "distance", "slice_distance", "entropy", "region", "change"]
Voxel = tuple[int, int, int]
"""A (slice, row, col) of a trace's finest grid."""
Pin = Point | Voxel


class SharedSelection(Options):
    """What means the same for every model."""

    query: str | Pin | None = None
    """The readout, an extra token's name, a place on a picture, or a cell of a clip or a volume."""
    wants_readout: bool = False
    """Until the user asks for the readout, the picture's centre stands in for it: its map reads at a glance."""
    direction: Direction = "from"
    weighted: bool = False
    display: Display = Display()
    order: Order = "number"
    """Of each layer's thumbnails."""
    region: Box | None = None
    """Brushed on the picture, in its pixels."""
    linked: bool = True
    """Whether two models whose heads correspond show the same one."""
    similar: bool = False
    """In place of attention, the cosines between patches' features."""
    after: int | None = None
    """The layer whose features those are, or None for the last norm's."""
    cut: str | None = None
    """Of a volume, by its name. None is the first, which is axial where the orientation is known."""
    slice: int | None = None
    """Which of the input's frames is shown, or of its slices along the cut's axis. None is the query's."""


class ModelSelection(Options):
    """What belongs to one model."""

    layer: int | None = None
    """None leaves the layer and the head to `Selection.fitted`."""
    head: int | None = None
    """None is the layer's mean."""
    cross: bool = False
    """Whether `layer` and `head` are those of a decoder or a pooling head."""
    cross_query: int | None = None
    """None is the surest detection, or else the first query."""
    starred: list[Head] = Field([], max_length=64)


class Selection(SharedSelection, ModelSelection):
    def fitted(self, trace: Trace) -> Self:
        """As this trace can show it, with nothing left open. It is for drawing and exporting, never for keeping."""
        if self.cross and not trace.cross_layers:
            return self.changed(cross=False, layer=None, head=None).fitted(trace)
        if self.layer is None:
            return self._opened(trace).fitted(trace)
        heads, choices = self.head_counts(trace), cross_queries(trace)
        layer = self.layer % len(heads) if -len(heads) <= self.layer < len(heads) else len(heads) - 1
        query = _held(trace, self.query)
        return self.changed(
            layer=layer,
            head=self.head if _exists((layer, self.head), heads) else None,
            query=centre(trace) if query is None and not self.wants_readout else query,
            weighted=self.weighted and trace.has_values,
            similar=self.similar and shows_similarity(trace),
            after=self.after % trace.depth
            if self.after is not None and self.after in range(-trace.depth, trace.depth)
            else None,
            cross_query=self.cross_query if self.cross_query in choices else next(iter(choices), None),
            starred=[head for head in self.starred if _exists(head, trace.heads)],
        )

    def head_counts(self, trace: Trace) -> tuple[int, ...]:
        """Of the layers among which `layer` counts."""
        return tuple(layer.attention.shape[0] for layer in trace.cross_layers) if self.cross else trace.heads

    def _opened(self, trace: Trace) -> Self:
        """On a layer that shows something."""
        is_detector = bool(trace.detections and trace.cross_layers)
        if self.cross or (is_detector and self.query is None):
            return self.changed(cross=True, layer=-1)
        if _is_in_stages(trace):
            return self.changed(layer=remembered(_widest_layer, trace))
        # Sink patches begin to show a layer before they count as such.
        layers = range(trace.depth)
        sunk = [remembered(sink_patches, trace, layer).any() for layer in layers]
        return self.changed(layer=max((at for at in layers if not any(sunk[at : at + 2])), default=trace.depth - 1))


def fitted_together(selections: Sequence[Selection], traces: Sequence[Trace]) -> list[Selection]:
    """Each to its own trace, but with one query, which a model may then lack."""
    fitted = [selection.fitted(trace) for selection, trace in zip(selections, traces, strict=True)]
    held = [query for trace in traces if (query := _held(trace, selections[0].query)) is not None]
    shared: dict[str, Any] = {
        "query": held[0] if held else fitted[0].query,
        "weighted": all(one.weighted for one in fitted),
    }
    if len(traces) == 2 and fitted[0].linked and not fitted[0].cross and heads_correspond(*traces):
        shared |= {"cross": False, "layer": fitted[0].layer, "head": fitted[0].head}
    return [one.changed(**shared) for one in fitted]


def check_side_by_side(first: Trace, second: Trace) -> None:
    """One slider, and a pin that is a cell, need the same cells on the same slices."""
    if first is second or not (first.scene.stack or second.scene.stack):
        return
    ours, theirs = first.scene.stack, second.scene.stack
    is_alike = first.tokens.grid == second.tokens.grid and first.scene.filled == second.scene.filled
    if not (
        ours and theirs and is_alike and grids_agree(first.scene, first.tokens.grid, second.scene, second.tokens.grid)
    ):
        raise VitvizError(
            f"{first.model_name} and {second.model_name} divide {first.name} into different patches, so one slider "
            "cannot serve both; explore each alone."
        )
    if ours.frames is not theirs.frames and not np.array_equal(ours.frames, theirs.frames):
        raise VitvizError("One slider needs one clip or volume, and these traces are of two; trace the same with both.")


def shows_similarity(trace: Trace) -> bool:
    return bool(trace.outputs) and not trace.scene.stack


def has_one_grid(trace: Trace) -> bool:
    return len({tokens.grid for layer in trace.layers for tokens in (layer.queries, layer.keys)}) == 1


def _is_in_stages(trace: Trace) -> bool:
    return not has_one_grid(trace) or any(layer.placement.windows for layer in trace.layers)


def cross_name(trace: Trace) -> str:
    return "Decoder" if trace.detections or len(trace.cross_layers) > 1 else "Pooling"


def cross_queries(trace: Trace) -> list[int]:
    """The surest first."""
    if trace.detections and trace.cross_layers:
        return [found.query for found in trace.detections]
    return list(range(max((layer.attention.shape[1] for layer in trace.cross_layers), default=0)))


def centre(trace: Trace) -> Pin:
    grid = trace.tokens.grid.within(trace.scene.filled)
    return place_of(trace, grid, tuple(cells // 2 for cells in grid.shape))


def query_on(trace: Trace, query: str | Pin | None, grid: Grid) -> Query:
    """As a layer with that grid takes it."""
    return _moved(query, trace.tokens.grid, grid) if isinstance(query, tuple) else query


def _moved(cell: tuple[int, ...], source: Grid, onto: Grid) -> Voxel:
    """The cell that holds its middle, or the nearest."""
    middle = np.add(source.origin, np.multiply(np.add(cell, 0.5), source.pitch))
    at, row, col = ((middle - onto.origin) // onto.pitch).clip(0, np.subtract(onto.shape, 1)).astype(int).tolist()
    return at, row, col


def place_of(trace: Trace, grid: Grid, cell: tuple[int, ...]) -> Pin:
    """The middle of the part of a cell that the model saw."""
    if trace.scene.stack:
        return _moved(cell, grid, trace.tokens.grid.within(trace.scene.filled))
    (row, col), (height, width) = cell, grid.pitch
    alone = Grid((1, 1), grid.pitch, (grid.origin[0] + row * height, grid.origin[1] + col * width))
    left, top, right, bottom = trace.scene.box_of(alone)
    right, bottom = min(right, trace.scene.seen[2]), min(bottom, trace.scene.seen[3])
    return Point(float(f"{(left + right) / 2:.4g}"), float(f"{(top + bottom) / 2:.4g}"))


def _widest_layer(trace: Trace) -> int:
    """Among those with a fine grid, the one whose map from the centre lights most of the picture."""

    def lit(layer: int) -> float:
        mean = trace.maps(layer, query_on(trace, centre(trace), trace.layers[layer].queries.grid)).mean(0)
        return float((mean > LIT * mean.max()).mean())

    fine = [at for at, layer in enumerate(trace.layers) if layer.keys.grid.count >= FINE_ENOUGH]
    return max(fine, key=lit, default=trace.depth - 1)


def _exists(head: Head, counts: tuple[int, ...]) -> bool:
    layer, number = head
    return 0 <= layer < len(counts) and (number is None or 0 <= number < counts[layer])


def _held(trace: Trace, query: str | Pin | None) -> str | Pin | None:
    """None if no layer has it."""
    if isinstance(query, tuple):
        shape = trace.tokens.grid.within(trace.scene.filled).shape
        return query if len(shape) == 3 and all(at in range(n) for at, n in zip(query, shape, strict=True)) else None
    for tokens in (tokens for one in trace.layers for tokens in (one.queries, one.keys)):
        with contextlib.suppress(VitvizError):
            if isinstance(query, str):
                return tokens.named(query)
            if isinstance(query, Point):
                trace.cell_of(query, tokens.grid)
                return query
    return None

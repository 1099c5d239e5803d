"""The explorer as one HTML file that needs no network: for Jupyter, or a paper's supplement."""

import base64
import html
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict, Unpack

from vitviz.core.tokens import Tokens
from vitviz.core.trace import Trace, checked_index
from vitviz.errors import VitvizError
from vitviz.files import write_whole
from vitviz.images import Box
from vitviz.options import DisplayKeywords
from vitviz.viewer import assets, payload, similar
from vitviz.viewer.selection import (
    ModelSelection,
    Order,
    Pin,
    Selection,
    SharedSelection,
    centre,
    check_side_by_side,
    cross_queries,
    fitted_together,
    place_of,
)
from vitviz.viewer.side import Side
from vitviz.viewer.slices import cuts_shown
from vitviz.vocabulary import Direction, Head, Query


@dataclass(frozen=True)
class ExplorerFile:
    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole({Path(path): self.html.encode()})

    def _repr_html_(self) -> str:
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" title="vitviz" '
            'style="width:100%;height:720px;border:0"></iframe>'
        )


class ModelKeywords(TypedDict, total=False):
    layer: int | None
    head: int | None
    cross: bool
    cross_query: int | None
    starred: Sequence[Head]


class SelectionKeywords(ModelKeywords, total=False):
    query: Query
    direction: Direction
    weighted: bool
    display: DisplayKeywords
    order: Order
    region: Box | None
    similar: bool
    after: int | None
    cut: str | None
    slice: int | None
    beside: ModelKeywords


def view(traces: Trace | Sequence[Trace], **start: Unpack[SelectionKeywords]) -> ExplorerFile:
    """The explorer of one trace, or of two models' traces of one picture under one pointer.

    `start` is what it opens on. A (row, col), a layer, a head and stars are the first model's, and `beside` gives the
    second's layer, head, cross, cross_query and starred. With `similar`, it shows the cosines between patches'
    features `after` a layer, and two traces are one model's, of two pictures. A clip or a volume takes a
    (slice, row, col), and a volume's `cut` is "axial", "coronal" or "sagittal".
    """
    traces = _checked([traces] if isinstance(traces, Trace) else traces, is_one_picture=not start.get("similar"))
    asked: dict[str, Any] = {"wants_readout": "query" in start or start.get("layer") is not None} | dict(start)
    if (beside := asked.pop("beside", None)) is not None and len(traces) == 1:
        raise VitvizError("There is no second model for beside; give two traces, as in view([a, b]).")
    selections = [_strictly_fitted(traces[0], asked | {"linked": beside is None})]
    if start.get("similar"):
        if any(trace.scene.stack for trace in traces):
            raise VitvizError("The explorer shows similarity on pictures only; use vitviz.figures.similarity here.")
        traces[0].features_of(start.get("after"))  # says why, if it has no such features
        return _in_a_file(similar.pack(traces, selections[0]))
    if len(traces) == 2:
        shared = {name: getattr(selections[0], name) for name in SharedSelection.model_fields}
        own = _strictly_fitted(traces[1], dict(ModelSelection.checked(beside or {})) | {"weighted": shared["weighted"]})
        selections.append(own.changed(**shared))
    sides = [Side(*pair) for pair in zip(traces, fitted_together(selections, traces), strict=True)]
    return _in_a_file(payload.pack(sides))


def _in_a_file(packed: bytes) -> ExplorerFile:
    return ExplorerFile(base64.b64encode(packed).decode().join(assets.PAGE))


def _checked(traces: Sequence[Trace], *, is_one_picture: bool) -> Sequence[Trace]:
    if not (isinstance(traces, Sequence) and len(traces) in (1, 2) and all(isinstance(one, Trace) for one in traces)):
        raise VitvizError("The explorer shows one trace, or a list of two; make each with model.trace(picture).")
    first, last = traces[0].image, traces[-1].image
    if is_one_picture:
        check_side_by_side(traces[0], traces[-1])
    if is_one_picture and first is not last and (first.size != last.size or first.tobytes() != last.tobytes()):
        raise VitvizError(
            "One pointer needs one picture, and these traces are of two; trace the same with both models."
        )
    return traces


def _strictly_fitted(trace: Trace, start: dict[str, Any]) -> Selection:
    """What the trace lacks is an error here, where the app would pass over it."""
    cell = start["query"] if isinstance(start.get("query"), tuple | list) else None
    asked = Selection.checked(start if cell is None else start | {"query": centre(trace)})
    if (asked.cross or asked.cross_query is not None) and not trace.cross_layers:
        raise VitvizError(f"{trace.model_name} has no decoder or pooling head; leave out cross and cross_query.")
    if asked.weighted:
        trace.require_values()
    fitted = asked.fitted(trace)
    heads = fitted.head_counts(trace)
    layer = checked_index((fitted.layer or 0) if asked.layer is None else asked.layer, len(heads), "Layer")
    among = trace.ends(-1 if fitted.cross else layer, asked.direction)[0]
    if cell is not None:
        fitted = fitted.changed(query=_place_on_picture(trace, among, cell))
    elif asked.query not in (None, fitted.query):
        trace.mix(asked.query, among)  # it says why, unless only a name's case differs
    if asked.head is not None:
        fitted = fitted.changed(head=checked_index(asked.head, heads[layer], "Head"))
    if asked.cross_query is not None:
        fitted = fitted.changed(cross_query=checked_index(asked.cross_query, len(cross_queries(trace)), "Query"))
    if asked.cut is not None and asked.cut not in (cuts := cuts_shown(trace.scene)):
        remedy = f"choose {', '.join(map(repr, cuts))}" if len(cuts) > 1 else "it is no volume, so leave out cut"
        raise VitvizError(f"{trace.name} has no cut named {asked.cut!r}; {remedy}.")
    return fitted


def _place_on_picture(trace: Trace, among: Tokens, cell: tuple[int, ...]) -> Pin:
    among.index(cell)
    grid = among.grid.within(trace.scene.filled)
    if any(at >= cells for at, cells in zip(cell, grid.shape, strict=True)):
        raise VitvizError(f"Patch {cell} lies on a blank part of the input; choose one on the picture.")
    return place_of(trace, grid, cell)

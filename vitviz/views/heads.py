"""Every head of one layer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

from pydantic import Field

from vitviz.declaration import Spelled, read_pair
from vitviz.views.sheet import SheetKeywords, SheetView, TraceRows, of_one_model
from vitviz.vocabulary import Direction, Point, Query

if TYPE_CHECKING:
    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.sheets import Sheet


LAST_LAYER = -1


def _read_query(text: str) -> Query:
    if place := re.fullmatch(r"x=(\d+\.?\d*), ?y=(\d+\.?\d*)", text):
        return Point(float(place[1]), float(place[2]))
    return read_pair(text, "ROW,COL") if re.match(r"[-(\d]", text) else text or None


class QueryView(SheetView):
    """A sheet of one query's attention."""

    query: Annotated[Query, Spelled(read=_read_query)] = Field(
        None,
        title="Query",
        description="A patch as ROW,COL, pixels as x=120,y=80, or a token such as cls. By default the readout.",
    )
    direction: Direction = Field(
        "from", title="Direction", description="Where the query looks, or which patches look at it."
    )


class Heads(QueryView):
    kind: Literal["heads"] = "heads"
    layer: int = Field(LAST_LAYER, title="Layer", description="Layers count from 0, and -1 is the last.")

    def sheet_of(self, traces: TraceRows, *, bare: bool) -> Sheet:
        from vitviz.render.maps import layer_sheet

        return layer_sheet(of_one_model(traces), self.layer, self.query, self.direction, self.display)


class QueryKeywords(SheetKeywords, total=False):
    query: Query
    direction: Direction


def heads(traces: Trace | Sequence[Trace], layer: int = LAST_LAYER, **options: Unpack[QueryKeywords]) -> PrintFigure:
    """Every head of one layer, and their mean."""
    return Heads.figure_of(traces, {"layer": layer, **options})

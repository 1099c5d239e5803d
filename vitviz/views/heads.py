"""Every head of one layer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from pydantic import Field

from vitviz.declaration import Spelled, read_pair
from vitviz.views.sheet import AttentionSheet, SheetKeywords, TraceRows, of_one_model
from vitviz.vocabulary import Direction, Head, HeadLook, Point, Query

if TYPE_CHECKING:
    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.maps import Asked
    from vitviz.render.sheets import Sheet


LAST_LAYER = -1


def _read_query(text: str) -> Query:
    if place := re.fullmatch(r"x=(\d+\.?\d*), ?y=(\d+\.?\d*)", text):
        return Point(float(place[1]), float(place[2]))
    if cell := re.fullmatch(r"\(?(\d+), ?(\d+), ?(\d+)\)?", text):
        return int(cell[1]), int(cell[2]), int(cell[3])
    return read_pair(text, "ROW,COL") if re.match(r"[-(\d]", text) else text or None


QueryOption = Annotated[Query, Spelled(read=_read_query)]
DIRECTION: Any = Field("from", title="Direction", description="Where the query looks, or which patches look at it.")
WEIGHTED = Field(
    False,
    title="Weighted by value",
    description="Each weight times the size of the value that it carries, so that sinks fade.",
)


class QueryView(AttentionSheet):
    """A sheet of one query's attention."""

    query: QueryOption = Field(
        None,
        title="Query",
        description="A patch as ROW,COL or SLICE,ROW,COL, pixels as x=120,y=80, or a token such as cls. "
        "By default the readout.",
    )
    direction: Direction = DIRECTION
    weighted: bool = WEIGHTED
    look: HeadLook = Field(
        "heatmap",
        title="Look",
        description="masks fills each head's top 60%, and colors gives each head a colour on one picture, as in DINO.",
    )

    @property
    def asked(self) -> Asked:
        from vitviz.render.maps import Asked

        return Asked(self.query, self.direction, self.weighted)


class Heads(QueryView):
    kind: Literal["heads"] = "heads"
    layer: int = Field(LAST_LAYER, title="Layer", description="Layers count from 0, and -1 is the last.")

    def sheet_of(self, traces: TraceRows, *, bare: bool) -> Sheet:
        from vitviz.render.maps import attention_words, heads_row, query_marks
        from vitviz.render.panels import Panel
        from vitviz.render.sheets import Sheet

        first, *_ = own = of_one_model(traces)
        layer = first.layer_index(self.layer)
        titles: list[tuple[Head, str]] = [] if self.look == "colors" else [((layer, None), "Mean")]
        titles += [((layer, head), f"Head {head}") for head in range(first.heads[layer])]
        rows = [
            [
                Panel(trace, "Input", marks=query_marks(trace, layer, self.query, self.direction)),
                *heads_row(trace, titles, self.asked, self.look),
            ]
            for trace in own
        ]
        words = attention_words(first, layer, self.asked)
        return Sheet(rows, f"{words} in each head of layer {layer}, counting from 0.", self.display)


class QueryKeywords(SheetKeywords, total=False):
    query: Query
    direction: Direction
    weighted: bool
    look: HeadLook


def heads(traces: Trace | Sequence[Trace], layer: int = LAST_LAYER, **options: Unpack[QueryKeywords]) -> PrintFigure:
    """Every head of one layer, and their mean."""
    return Heads.figure_of(traces, {"layer": layer, **options})

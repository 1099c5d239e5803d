"""Cross-attention onto the patches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from pydantic import Field

from vitviz.errors import VitvizError
from vitviz.views.heads import WEIGHTED
from vitviz.views.sheet import SheetKeywords, SheetView, TraceRows, of_one_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.sheets import Sheet


class Cross(SheetView):
    """Where a detector's queries look, each with its box; or each head of a pooling head."""

    kind: Literal["cross"] = "cross"
    layer: int = Field(-1, title="Layer", description="Of the decoder, from 0; -1 is the last.")
    queries: list[int] = Field([], max_length=64, description="A query's number; by default the sure detections.")
    head: int | None = Field(None, title="Head", description="Only this head. By default their mean.")
    weighted: bool = WEIGHTED

    def sheet_of(self, traces: TraceRows, *, bare: bool) -> Sheet:
        from vitviz.render.cross_maps import cross_sheet

        if len(traces) > 1:
            raise VitvizError(f"This figure shows one picture; name one, not {len(traces)}.")
        return cross_sheet(
            of_one_model(traces)[0], self.layer, self.queries, self.head, self.display, weighted=self.weighted
        )


class CrossKeywords(SheetKeywords, total=False):
    layer: int
    queries: Sequence[int]
    head: int | None
    weighted: bool


@overload
def cross(trace: Trace, *, ax: Axes, **options: Unpack[CrossKeywords]) -> Axes: ...
@overload
def cross(trace: Trace, **options: Unpack[CrossKeywords]) -> PrintFigure: ...
def cross(trace: Trace, *, ax: Axes | None = None, **options: Any) -> Any:
    """Where a detector's queries look, each with its box; or each head of a pooling head."""
    return Cross.figure_of(trace, options, ax)

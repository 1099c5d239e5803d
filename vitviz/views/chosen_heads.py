"""Some heads, from any layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Unpack

from pydantic import Field

from vitviz.views.heads import QueryKeywords, QueryView
from vitviz.views.sheet import TraceRows, of_one_model
from vitviz.vocabulary import Head

if TYPE_CHECKING:
    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.sheets import Sheet


class ChosenHeads(QueryView):
    kind: Literal["chosen_heads"] = "chosen_heads"
    heads: list[Head] = Field(min_length=1, max_length=1024, description="Each as (layer, head).")

    def sheet_of(self, traces: TraceRows, *, bare: bool) -> Sheet:
        from vitviz.render.maps import chosen_sheet

        return chosen_sheet(of_one_model(traces), self.heads, self.query, self.direction, self.display)


def chosen_heads(
    traces: Trace | Sequence[Trace], heads: Sequence[Head], **options: Unpack[QueryKeywords]
) -> PrintFigure:
    """A row for each picture and a column for each (layer, head). A head of None is the layer's mean."""
    return ChosenHeads.figure_of(traces, {"heads": heads, **options})

"""Some heads, from any layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from pydantic import Field

from vitviz.errors import VitvizError
from vitviz.views.heads import QueryKeywords, QueryView
from vitviz.views.sheet import TraceRows, of_one_model
from vitviz.vocabulary import Head

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.sheets import Sheet

MOST_NAMED = 6


class ChosenHeads(QueryView):
    kind: Literal["chosen_heads"] = "chosen_heads"
    heads: list[Head] = Field(min_length=1, max_length=1024, description="Each as (layer, head).")

    def sheet_of(self, traces: TraceRows, *, bare: bool) -> Sheet:
        """As in the explorer, a shared scale is shared with every head of the model."""
        from vitviz.render.maps import attention_words, head_name, heads_row, highest_of_all_heads
        from vitviz.render.panels import Panel
        from vitviz.render.sheets import Sheet

        first, *_ = own = of_one_model(traces)
        layers, display = [first.layer_index(layer) for layer, _ in self.heads], self.display
        if isinstance(self.query, tuple) and len({first.ends(layer, self.direction)[0].grid for layer in layers}) > 1:
            raise VitvizError(
                f"Those layers have different grids, so patch {self.query} is no one place; give a vitviz.Point."
            )
        titles = [(head, head_name(first, head)) for head in self.heads]
        rows = [heads_row(trace, titles, self.asked, self.look) for trace in own]
        if self.look == "colors" and not bare:
            rows = [[Panel(row[0].source, "Input"), *row] for row in rows]
        is_shared = display.scale == "shared"
        top = highest_of_all_heads(own, layers[0], self.asked, clip=display.clip) if is_shared else None
        names = [title.lower() for _, title in titles]
        which = "; ".join(names) if len(names) <= MOST_NAMED else "the layers and heads named"
        words = attention_words(first, layers[0], self.asked)
        return Sheet(rows, f"{words} in {which} (counting from 0).", display, shared_top=top)


@overload
def chosen_heads(traces: Trace, heads: Sequence[Head], *, ax: Axes, **options: Unpack[QueryKeywords]) -> Axes: ...
@overload
def chosen_heads(
    traces: Trace | Sequence[Trace], heads: Sequence[Head], **options: Unpack[QueryKeywords]
) -> PrintFigure: ...
def chosen_heads(traces: Any, heads: Sequence[Head], *, ax: Axes | None = None, **options: Any) -> Any:
    """A row for each picture and a column for each (layer, head). A head of None is the layer's mean."""
    return ChosenHeads.figure_of(traces, {"heads": heads, **options}, ax)

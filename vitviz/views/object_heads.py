"""Which heads find the object: each one's Jaccard with the masks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from vitviz.options import Page, PageKeywords
from vitviz.views.of_an_evaluation import OfAnEvaluation
from vitviz.views.plot import OwnAxes, plotted
from vitviz.views.view import Origin

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.experiments.evaluation.run import Evaluation
    from vitviz.render.canvas import PrintFigure
    from vitviz.views.sources import Sources


class ObjectHeads(OfAnEvaluation):
    kind: Literal["object_heads"] = "object_heads"

    def table_of(self, run: Evaluation, names: list[str]) -> pd.DataFrame:
        return run.heads(names)

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        from vitviz.render.score_plots import ObjectHeadsPlot

        return ObjectHeadsPlot(self.table(sources)).figure(page)


@overload
def object_heads(table: pd.DataFrame, *, ax: None = None, **options: Unpack[PageKeywords]) -> PrintFigure: ...
@overload
def object_heads(table: pd.DataFrame, *, ax: OwnAxes, **options: Unpack[PageKeywords]) -> OwnAxes: ...
def object_heads(table: pd.DataFrame, *, ax: Any = None, **options: Unpack[PageKeywords]) -> Any:
    """The table of `Evaluation.heads`, as layers by heads."""
    from vitviz.render.score_plots import ObjectHeadsPlot

    return plotted(ObjectHeadsPlot(table), Page.from_keywords(options), ax, options, Origin(ObjectHeads(), table=table))

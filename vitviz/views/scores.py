"""An evaluation's summary: each method's mean scores, with intervals and paired differences."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from pydantic import Field

from vitviz.options import Page, PageKeywords
from vitviz.views.of_an_evaluation import OfAnEvaluation
from vitviz.views.plot import OwnAxes, plotted
from vitviz.views.view import Origin, with_page

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.experiments.evaluation.run import Evaluation
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.score_plots import ScoresPlot
    from vitviz.views.sources import Sources


class Scores(OfAnEvaluation):
    kind: Literal["scores"] = "scores"
    against: str | None = Field(
        None, title="Differences from", description="A method or a model. By default centre, the centred Gaussian."
    )
    differences: bool = Field(True, title="Paired differences", description="In a second row of panels.")

    def table_of(self, run: Evaluation, names: list[str]) -> pd.DataFrame:
        return run.table(names)

    def plot_of(self, table: pd.DataFrame) -> ScoresPlot:
        from vitviz.render.score_plots import ScoresPlot
        from vitviz.render.score_words import ScoreSummary

        return ScoresPlot(ScoreSummary(table, self.against), differences=self.differences)

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        return self.plot_of(self.table(sources)).figure(page)


class ScoreKeywords(PageKeywords, total=False):
    against: str | None
    differences: bool


@overload
def scores(table: pd.DataFrame, *, ax: None = None, **options: Unpack[ScoreKeywords]) -> PrintFigure: ...
@overload
def scores(table: pd.DataFrame, *, ax: OwnAxes, **options: Unpack[ScoreKeywords]) -> OwnAxes: ...
def scores(table: pd.DataFrame, *, ax: Any = None, **options: Unpack[ScoreKeywords]) -> Any:
    """The table of `vitviz.evaluate`. `vitviz.save` adds `score_table` to its LaTeX."""
    view, page = with_page(Scores, options)
    return plotted(view.plot_of(table), page, ax, options, Origin(view, table=table))


def score_table(table: pd.DataFrame, *, against: str | None = None) -> str:
    """The same summary as LaTeX, for the booktabs package."""
    from vitviz.render.score_words import ScoreSummary

    return ScoreSummary(table, against).booktabs()

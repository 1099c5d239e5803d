"""The average map of each class, which shows a shortcut that always sits in one place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, Unpack

from pydantic import Field

from vitviz.options import Display
from vitviz.views.of_an_evaluation import OfAnEvaluation
from vitviz.views.sheet import SheetKeywords, SheetView, drawn
from vitviz.views.view import Origin, with_page

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.experiments.evaluation.run import Evaluation
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.sheets import Sheet
    from vitviz.views.sources import Sources


class Averages(OfAnEvaluation, SheetView):
    kind: Literal["averages"] = "averages"
    numbers_suffix: ClassVar[str] = ".npz"
    display: Display = Display(scale="shared", smooth=False, opacity=1)
    labels: tuple[str, ...] = Field((), title="Classes", description="By default the twelve with the most pictures.")

    def table_of(self, run: Evaluation, names: list[str]) -> pd.DataFrame:
        return run.averages(names)

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        from vitviz.render.evaluation_sheets import averages_sheet

        return averages_sheet(self.table(sources), self.labels, self.display)


class AverageKeywords(SheetKeywords, total=False):
    labels: Sequence[str]


def averages(table: pd.DataFrame, **options: Unpack[AverageKeywords]) -> PrintFigure:
    """The table of `Evaluation.averages`: a map for each class, model and method."""
    from vitviz.render.evaluation_sheets import averages_sheet

    view, page = with_page(Averages, options)
    return drawn(averages_sheet(table, view.labels, view.display), page, options, None, Origin(view, table=table))

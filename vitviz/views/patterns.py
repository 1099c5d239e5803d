"""Each head's average pattern around its query, over many pictures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from pydantic import Field

from vitviz.options import Page, PageKeywords
from vitviz.views.plot import OwnAxes, plotted
from vitviz.views.streamed import Streamed
from vitviz.views.view import Origin, with_page

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.experiments.patterns import PatternRun
    from vitviz.files import InputFile
    from vitviz.render.canvas import PrintFigure
    from vitviz.views.sources import Sources


class Patterns(Streamed):
    """Each head's average pattern around its query, over many pictures: local, strided or at a fixed offset."""

    kind: Literal["patterns"] = "patterns"
    reach: int = Field(7, ge=1, title="Reach", description="Patches that a tile shows each way from the query.")

    def measured(self, sources: Sources, files: list[InputFile], **options: Any) -> pd.DataFrame:
        from vitviz.experiments.patterns import patterns

        return patterns(sources.model, files, **options)

    def new_run(self, sources: Sources) -> PatternRun:
        """For a caller that may leave it, and go on later."""
        from vitviz.experiments.patterns import PatternRun
        from vitviz.experiments.survey_feed import Feeder

        reading: Any = sources.settings.reading.keywords()
        return PatternRun(sources.model.name, sources.settings.size, Feeder(reading=reading, shows=False))

    def blank_table(self, sources: Sources) -> pd.DataFrame:
        from vitviz.experiments.patterns import blank_patterns

        return blank_patterns(sources.model, len(sources.pictures))

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        from vitviz.render.pattern_plot import PatternPlot

        return PatternPlot(self.table(sources), self.reach).figure(page)


class PatternKeywords(PageKeywords, total=False):
    reach: int


@overload
def patterns(table: pd.DataFrame, *, ax: None = None, **options: Unpack[PatternKeywords]) -> PrintFigure: ...
@overload
def patterns(table: pd.DataFrame, *, ax: OwnAxes, **options: Unpack[PatternKeywords]) -> OwnAxes: ...
def patterns(table: pd.DataFrame, *, ax: Any = None, **options: Unpack[PatternKeywords]) -> Any:
    """The table of `vitviz.patterns`, as a tile for each head."""
    from vitviz.render.pattern_plot import PatternPlot

    view, page = with_page(Patterns, options)
    return plotted(PatternPlot(table, view.reach), page, ax, options, Origin(view, table=table))

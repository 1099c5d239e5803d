"""A statistic of each head, by depth."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal, Unpack

from pydantic import Field

from vitviz.options import Page, PageKeywords
from vitviz.views.view import View, with_page
from vitviz.vocabulary import Layout, Statistic

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.depth import DepthPlot
    from vitviz.views.sources import Sources


class Depth(View):
    kind: Literal["depth"] = "depth"
    numbers_suffix: ClassVar[str] = ".csv"
    statistic: Statistic | None = Field(
        None,
        title="Statistic",
        description="Extra tokens are those that are not patches, such as CLS. The ViT paper drops attention to CLS "
        "without renormalising, so a head that rests on CLS looks local. Renormalised distance counts patches alone. "
        "The default does as the paper does, unless a model has registers.",
    )
    layout: Layout = Field(
        "shared", title="Layout", description="Models share one plot, or each has a panel or a heatmap of its own."
    )
    relative_depth: bool = Field(
        False, title="Depth as a fraction", description="Depth from 0 to 1, to compare models of different depth."
    )
    relative_distance: bool = Field(
        False, title="Distance as a fraction", description="Distance as a fraction of the input's side."
    )
    from_trace: bool = False
    """One picture, as the other views see it, in place of a survey."""

    def plot_of(self, table: pd.DataFrame) -> DepthPlot:
        from vitviz.render.depth import DepthPlot

        return DepthPlot(table, self.statistic, self.relative_depth, self.relative_distance)

    def plot(self, sources: Sources) -> DepthPlot:
        import pandas as pd

        from vitviz.analysis.tables import table_of
        from vitviz.render.maps import remembered

        if not self.from_trace:
            return remembered(_survey_plot, sources, self.changed(layout="shared"))  # every layout has the same plot
        tables = [remembered(table_of, trace) for row in sources.traces for trace in row]
        return self.plot_of(pd.concat(tables, ignore_index=True))

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        from vitviz.render.print_plots import draw_depth

        return draw_depth(self.plot(sources), self.layout, page)


def _survey_plot(sources: Sources, view: Depth) -> DepthPlot:
    return view.plot_of(sources.table())


class DepthKeywords(PageKeywords, total=False):
    statistic: Statistic | None
    layout: Layout
    relative_depth: bool
    relative_distance: bool


def distance(table: pd.DataFrame | Trace, **options: Unpack[DepthKeywords]) -> PrintFigure:
    """Heads by depth (Fig. 7, right), from a survey or a trace. `layout="panels"` is Fig. 11."""
    from vitviz.analysis.tables import table_of
    from vitviz.core.trace import Trace
    from vitviz.render.print_plots import draw_depth

    view, page = with_page(Depth, options)
    return draw_depth(view.plot_of(table_of(table) if isinstance(table, Trace) else table), view.layout, page)

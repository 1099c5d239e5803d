"""The tokens' norms, as maps or as a distribution by layer: the registers paper's Figs. 3 and 4."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from pydantic import Field

from vitviz.errors import VitvizError
from vitviz.options import Display, Page, PageKeywords
from vitviz.views.of_features import BY_DEPTH, FeatureSheet, columns_of
from vitviz.views.plot import OwnAxes, plotted
from vitviz.views.sheet import SheetKeywords, TraceRows, Traces, of_one_model, trace_rows
from vitviz.views.view import Origin

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.panels import Panel
    from vitviz.render.sheets import Sheet
    from vitviz.views.sources import Sources


class Norms(FeatureSheet):
    """The norm of each patch token, as a sheet of pictures by models."""

    kind: Literal["norms"] = "norms"
    display: Display = Display(smooth=False, scale="shared")
    layer: int = Field(-1, title="Layer", description="Whose output to take.")
    by_depth: bool = BY_DEPTH
    distribution: bool = Field(False, description="In place of maps, the distribution of norms in each layer.")

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        from vitviz.render.feature_plots import NormsPlot

        return NormsPlot(sources.feature_traces).figure(page) if self.distribution else super().draw(sources, page)

    def sheet_of(self, traces: TraceRows, *, bare: bool) -> Sheet:
        from vitviz.render.feature_maps import layer_words
        from vitviz.render.panels import Panel
        from vitviz.render.sheets import Sheet

        if self.by_depth:
            of_one_model(traces)
        rows = [[] if bare else [Panel(row[0], "Input")] for row in traces]
        for panels, row in zip(rows, traces, strict=True):
            panels += [panel for trace in row for panel in self._panels(trace, "Norm" if len(row) == 1 else "")]
        where = "after each layer" if self.by_depth else layer_words(traces[0], self.layer)
        return Sheet(rows, f"The L2 norm of each patch token {where} (Darcet et al., 2023).", self.display)

    def _panels(self, trace: Trace, title: str) -> list[Panel]:
        from vitviz.analysis.features import token_norms
        from vitviz.render.feature_maps import NORM, placed
        from vitviz.render.panels import Panel

        blank = Panel(trace, quantity=NORM, models=(trace.model_name,), names_models=not title)
        return [
            replace(blank, title=name, map=placed(trace, layer, token_norms(trace, layer)))
            for name, layer in columns_of(trace, self.layer, title, by_depth=self.by_depth).items()
        ]


def _by_picture(traces: Traces) -> TraceRows:
    """A plain list of several models' traces is one picture's."""
    rows = trace_rows(traces)
    if len({row[0].model_name for row in rows}) == 1:
        return rows
    if any(row[0].scene.image != rows[0][0].scene.image for row in rows):
        raise VitvizError("These traces differ in both model and picture; give a list of models for each picture.")
    return [[trace for (trace,) in rows]]


class NormsKeywords(SheetKeywords, total=False):
    layer: int
    by_depth: bool


@overload
def norms(traces: Trace, *, ax: Axes, **options: Unpack[NormsKeywords]) -> Axes: ...
@overload
def norms(traces: Traces, **options: Unpack[NormsKeywords]) -> PrintFigure: ...
def norms(traces: Traces, *, ax: Axes | None = None, **options: Any) -> Any:
    """Each picture beside its tokens' norms. Give a list for each picture to compare models."""
    return Norms.figure_of(_by_picture(traces), options, ax)


@overload
def norms_by_layer(traces: Traces, *, ax: None = None, **options: Unpack[PageKeywords]) -> PrintFigure: ...
@overload
def norms_by_layer(traces: Traces, *, ax: OwnAxes, **options: Unpack[PageKeywords]) -> OwnAxes: ...
def norms_by_layer(traces: Traces, *, ax: Any = None, **options: Unpack[PageKeywords]) -> Any:
    """The distribution of norms in each layer, over all the pictures, with a panel for each model."""
    from vitviz.render.feature_plots import NormsPlot

    rows = _by_picture(traces)
    return plotted(NormsPlot(rows), Page.from_keywords(options), ax, options, Origin(Norms(distribution=True), rows))

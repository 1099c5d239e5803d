"""A statistic of each head: by depth, sorted, or over training."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, Unpack, overload

from pydantic import Field, field_validator, model_validator

from vitviz.declaration import Spelled
from vitviz.errors import VitvizError
from vitviz.options import Page, PageKeywords
from vitviz.views.plot import OwnAxes, plotted
from vitviz.views.view import Origin, View, with_page
from vitviz.vocabulary import Layout

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.depth import DepthPlot
    from vitviz.render.depth_lines import Chart
    from vitviz.render.print_axes import Plot
    from vitviz.views.sources import Sources

OF_CHOSEN_LAYERS = ("sorted", "steps")
"""The layouts with a line for each of a few layers. The others have depth along x."""


def read_numbers(text: str) -> list[str]:
    return text.replace(",", " ").split()


class Depth(View):
    kind: Literal["depth"] = "depth"
    numbers_suffix: ClassVar[str] = ".csv"
    statistic: str | None = Field(
        None,
        title="Statistic",
        description="distance, distance_renormalized, entropy, extra_share, or any other column of numbers. The ViT "
        "paper drops attention to CLS without renormalising, so a head that rests on CLS looks local. Renormalised "
        "distance counts patches alone. The default does as the paper does, unless a model has registers.",
    )
    layout: Layout | None = Field(
        None,
        title="Layout",
        description="A dot for each head, in one plot (shared) or a plot for each model (panels); a heatmap; a line "
        "and band for each model (lines); heads in order (sorted); or against training step (steps). By default "
        "shared for up to three models, and lines for more.",
    )
    layers: Annotated[Sequence[int], Spelled(read=read_numbers)] = Field(
        (), title="Layers", description="Those of the sorted or the steps layout, as 0,1,-1. By default four."
    )
    steps: Annotated[Sequence[float], Spelled(read=read_numbers)] = Field(
        (),
        title="Training steps",
        description="One for each model, in their order, as 0,500,1000; or give the table a column 'step'.",
    )
    relative_depth: bool = Field(
        False, title="Depth as a fraction", description="Depth from 0 to 1, to compare models of different depth."
    )
    relative_distance: Annotated[bool | None, Spelled("--relative-distance/--pixels")] = Field(
        None,
        title="Distance as a fraction",
        description="Distance as a fraction of the input's side, or in pixels. By default a fraction if sizes differ.",
    )
    by_label: bool = Field(
        False, title="Split by label", description="A series for each class folder, or for each label of a table."
    )
    from_trace: bool = False
    """One picture, as the other views see it, in place of a survey."""

    @field_validator("layers", "steps", mode="before")
    @classmethod
    def _as_tuple(cls, numbers: Any) -> Any:
        """An array will do, and the view can be hashed."""
        return tuple(numbers) if isinstance(numbers, Iterable) and not isinstance(numbers, str | dict) else numbers

    @model_validator(mode="after")
    def _suits_its_layout(self) -> Self:
        if self.layers and not self.has_chosen_layers:
            raise VitvizError(
                "Only the layouts sorted and steps take layers; choose one of those, or leave layers out."
            )
        if self.relative_depth and self.has_chosen_layers:
            raise VitvizError("The layouts sorted and steps have no axis of depth; leave relative_depth out.")
        return self

    @property
    def has_chosen_layers(self) -> bool:
        return self.layout in OF_CHOSEN_LAYERS if self.layout else bool(self.steps)

    def plot_of(self, table: pd.DataFrame) -> DepthPlot:
        from vitviz.render.depth import DepthPlot

        axes = self.relative_depth, self.relative_distance
        return DepthPlot(table, self.statistic, *axes, tuple(self.steps), self.by_label)

    def plot(self, sources: Sources) -> DepthPlot:
        import pandas as pd

        from vitviz.analysis.tables import table_of
        from vitviz.render.maps import remembered

        if not self.from_trace:
            # Every layout has the same plot.
            return remembered(_survey_plot, sources, self.model_copy(update={"layout": None, "layers": ()}))
        tables = [remembered(table_of, trace) for row in sources.traces for trace in row]
        return self.plot_of(pd.concat(tables, ignore_index=True))

    def chart(self, plot: DepthPlot) -> Chart | None:
        """None for heatmaps, which have no lines."""
        from vitviz.render.depth_lines import chart_of

        return None if self.layout == "heatmap" else chart_of(plot, self.layout or plot.usual_layout, self.layers)

    def for_print(self, plot: DepthPlot) -> Plot:
        from vitviz.render.print_depth import Heatmaps, Lines

        return Lines(chart) if (chart := self.chart(plot)) else Heatmaps(plot)

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        return self.for_print(self.plot(sources)).figure(page)


def _survey_plot(sources: Sources, view: Depth) -> DepthPlot:
    return view.plot_of(sources.table())


class DepthKeywords(PageKeywords, total=False):
    statistic: str | None
    layout: Layout | None
    layers: Sequence[int]
    steps: Sequence[float]
    relative_depth: bool
    relative_distance: bool | None
    by_label: bool


@overload
def distance(table: pd.DataFrame | Trace, *, ax: None = None, **options: Unpack[DepthKeywords]) -> PrintFigure: ...
@overload
def distance(table: pd.DataFrame | Trace, *, ax: OwnAxes, **options: Unpack[DepthKeywords]) -> OwnAxes: ...
def distance(table: pd.DataFrame | Trace, *, ax: Any = None, **options: Unpack[DepthKeywords]) -> Any:
    """Heads by depth (Fig. 7, right), from a survey or a trace. `layout="panels"` is Fig. 11."""
    from vitviz.analysis.tables import table_of
    from vitviz.core.trace import Trace

    view, page = with_page(Depth, options)
    if isinstance(table, Trace):
        origin, table = Origin(view.changed(from_trace=True), traces=[[table]]), table_of(table)
    else:
        origin = Origin(view, table=table)
    return plotted(view.for_print(view.plot_of(table)), page, ax, options, origin)

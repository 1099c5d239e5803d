"""What the first layer has learned: the ViT paper's Fig. 7."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack, overload

from pydantic import Field

from vitviz.declaration import Spelled
from vitviz.options import Page, PageKeywords
from vitviz.views.depth import Depth
from vitviz.views.plot import OwnAxes, plotted
from vitviz.views.view import Origin, View
from vitviz.vocabulary import Part

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.models.model import Model
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.depth import DepthPlot
    from vitviz.render.print_axes import Plot
    from vitviz.views.sources import Sources


class Embeddings(View):
    kind: Literal["embeddings"] = "embeddings"
    parts: Annotated[list[Part], Spelled("--only", lambda part: [part])] = Field(
        ["filters", "positions"], min_length=1, max_length=2, description="filters or positions. By default both."
    )
    depth: Depth | None = None
    """A third panel."""

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        return self.for_print(sources.model, self.depth.plot(sources) if self.depth else None).figure(page)

    def for_print(self, model: Model, plot: DepthPlot | None = None) -> Plot:
        from vitviz.render.print_embeddings import Inspection

        return Inspection(model, self.parts, plot)


def _plotted(view: Embeddings, model: Model, table: pd.DataFrame | None, ax: Any, options: PageKeywords) -> Any:
    plot = view.for_print(model, view.depth.plot_of(table) if view.depth else None)
    return plotted(plot, Page.from_keywords(options), ax, options, Origin(view, model=model, table=table))


@overload
def embedding_filters(model: Model, *, ax: None = None, **options: Unpack[PageKeywords]) -> PrintFigure: ...
@overload
def embedding_filters(model: Model, *, ax: OwnAxes, **options: Unpack[PageKeywords]) -> OwnAxes: ...
def embedding_filters(model: Model, *, ax: Any = None, **options: Unpack[PageKeywords]) -> Any:
    """Fig. 7, left."""
    return _plotted(Embeddings(parts=["filters"]), model, None, ax, options)


@overload
def position_similarity(model: Model, *, ax: None = None, **options: Unpack[PageKeywords]) -> PrintFigure: ...
@overload
def position_similarity(model: Model, *, ax: OwnAxes, **options: Unpack[PageKeywords]) -> OwnAxes: ...
def position_similarity(model: Model, *, ax: Any = None, **options: Unpack[PageKeywords]) -> Any:
    """Fig. 7, centre."""
    return _plotted(Embeddings(parts=["positions"]), model, None, ax, options)


def inspection(model: Model, table: pd.DataFrame, **options: Unpack[PageKeywords]) -> PrintFigure:
    """The three panels of Fig. 7, with the distances of a survey's table."""
    return _plotted(Embeddings(depth=Depth()), model, table, None, options)

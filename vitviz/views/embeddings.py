"""What the first layer has learned: the ViT paper's Fig. 7."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal, Unpack

from pydantic import Field

from vitviz.declaration import Spelled
from vitviz.options import Page, PageKeywords
from vitviz.views.depth import Depth
from vitviz.views.view import View
from vitviz.vocabulary import Part

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.models.model import Model
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.depth import DepthPlot
    from vitviz.views.sources import Sources


class Embeddings(View):
    kind: Literal["embeddings"] = "embeddings"
    parts: Annotated[list[Part], Spelled("--only", lambda part: [part])] = Field(
        ["filters", "positions"], min_length=1, max_length=2, description="filters or positions. By default both."
    )
    depth: Depth | None = None
    """A third panel."""

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        return self.draw_model(sources.model, page, self.depth.plot(sources) if self.depth else None)

    def draw_model(self, model: Model, page: Page, plot: DepthPlot | None = None) -> PrintFigure:
        from vitviz.render.print_embeddings import draw_embeddings

        return draw_embeddings(model, self.parts, plot, page)


def embedding_filters(model: Model, **options: Unpack[PageKeywords]) -> PrintFigure:
    """Fig. 7, left."""
    return Embeddings(parts=["filters"]).draw_model(model, Page.from_keywords(options))


def position_similarity(model: Model, **options: Unpack[PageKeywords]) -> PrintFigure:
    """Fig. 7, centre."""
    return Embeddings(parts=["positions"]).draw_model(model, Page.from_keywords(options))


def inspection(model: Model, table: pd.DataFrame, **options: Unpack[PageKeywords]) -> PrintFigure:
    """The three panels of Fig. 7, with the distances of a survey's table."""
    return Embeddings().draw_model(model, Page.from_keywords(options), Depth().plot_of(table))

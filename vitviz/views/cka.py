"""How alike the layers of two models are, over many pictures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from pydantic import Field

from vitviz.errors import VitvizError
from vitviz.options import Page, PageKeywords
from vitviz.views.plot import OwnAxes, plotted
from vitviz.views.streamed import Streamed
from vitviz.views.view import Origin

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.files import InputFile
    from vitviz.models.model import Model
    from vitviz.render.canvas import PrintFigure
    from vitviz.views.sources import Sources


class Cka(Streamed):
    """CKA between the layers of two models, or of one with itself, over many pictures."""

    kind: Literal["cka"] = "cka"
    batch: int = Field(16, ge=4, description="Pictures whose features are held at a time.")

    def measured(self, sources: Sources, files: list[InputFile], **options: Any) -> pd.DataFrame:
        from vitviz.experiments.cka import cka

        return cka(*_pair(sources), files, batch=self.batch, **options)

    def blank_table(self, sources: Sources) -> pd.DataFrame:
        from vitviz.experiments.cka import cka_table

        return cka_table(*_pair(sources), 0, len(sources.pictures), self.batch)

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        from vitviz.render.feature_plots import CkaPlot

        return CkaPlot(self.table(sources)).figure(page)


def _pair(sources: Sources) -> tuple[Model, Model]:
    if not 1 <= len(sources.models) <= 2:
        raise VitvizError(f"CKA compares two models, or one with itself; got {len(sources.models)}.")
    return sources.models[0][1], sources.models[-1][1]


@overload
def cka(table: pd.DataFrame, *, ax: None = None, **options: Unpack[PageKeywords]) -> PrintFigure: ...
@overload
def cka(table: pd.DataFrame, *, ax: OwnAxes, **options: Unpack[PageKeywords]) -> OwnAxes: ...
def cka(table: pd.DataFrame, *, ax: Any = None, **options: Unpack[PageKeywords]) -> Any:
    """The table of `vitviz.cka`, as Raghu et al.'s heatmap."""
    from vitviz.render.feature_plots import CkaPlot

    return plotted(CkaPlot(table), Page.from_keywords(options), ax, options, Origin(Cka(), table=table))

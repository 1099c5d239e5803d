"""Which patches are like one token, in its own picture and in others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from pydantic import Field

from vitviz.errors import VitvizError
from vitviz.options import Display
from vitviz.views.heads import QueryOption
from vitviz.views.of_features import BY_DEPTH, OUTPUT_OR_LAYER, FeatureSheet, columns_of
from vitviz.views.sheet import SheetKeywords, TraceRows, of_one_model
from vitviz.vocabulary import Query

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.sheets import Sheet


class Similarity(FeatureSheet):
    """The cosine between one token of the first picture and every patch of every picture."""

    kind: Literal["similarity"] = "similarity"
    display: Display = Display(scale="shared")
    """Or a picture that holds nothing like the query would seem to."""
    query: QueryOption = Field(
        None,
        title="Query",
        description="In the first picture: a patch as ROW,COL or SLICE,ROW,COL, pixels as x=120,y=80, or a token such "
        "as cls. By default the readout.",
    )
    layer: int | None = OUTPUT_OR_LAYER
    by_depth: bool = BY_DEPTH

    def sheet_of(self, traces: TraceRows, *, bare: bool) -> Sheet:
        from vitviz.render.feature_maps import layer_words, similarity_panel
        from vitviz.render.panels import Panel
        from vitviz.render.sheets import Sheet

        first, *others = of_one_model(traces)
        layers = columns_of(first, self.layer, "Similarity", by_depth=self.by_depth)
        if isinstance(self.query, tuple) and len({first.features_of(own).tokens.grid for own in layers.values()}) > 1:
            raise VitvizError(
                f"The layers have different grids, so patch {self.query} is no one place; give a vitviz.Point, "
                "or x=…,y=… in the command."
            )
        rows = [
            ([] if bare else [Panel(trace, "Input")])
            + [similarity_panel(first, self.query, trace, layer, title) for title, layer in layers.items()]
            for trace in (first, *others)
        ]
        query = first.query_name(self.query, first.features_of(self.layer).tokens)
        where = "after each layer" if self.by_depth else layer_words([first], self.layer)
        words = f"Cosine similarity of each patch to {query}{' of the first image' if others else ''}, {where}."
        return Sheet(rows, f"{words} White squares mark the best match." if others else words, self.display)


class SimilarityKeywords(SheetKeywords, total=False):
    layer: int | None
    by_depth: bool


@overload
def similarity(traces: Trace, query: Query = None, *, ax: Axes, **options: Unpack[SimilarityKeywords]) -> Axes: ...
@overload
def similarity(
    traces: Trace | Sequence[Trace], query: Query = None, **options: Unpack[SimilarityKeywords]
) -> PrintFigure: ...
def similarity(traces: Trace | Sequence[Trace], query: Query = None, *, ax: Axes | None = None, **options: Any) -> Any:
    """How like `query`, a token of the first trace, each patch of each trace is."""
    return Similarity.figure_of(traces, {"query": query, **options}, ax)

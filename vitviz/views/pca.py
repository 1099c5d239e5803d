"""The patches' principal components as colours: DINOv2's Fig. 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from pydantic import Field

from vitviz.views.of_features import BY_DEPTH, OUTPUT_OR_LAYER, FeatureSheet, columns_of
from vitviz.views.sheet import SheetKeywords, TraceRows, Traces, of_one_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.panels import Panel
    from vitviz.render.sheets import Sheet

FOREGROUND: Any = Field(
    False,
    title="Remove the background",
    description="Black out the side of the first component that touches the border more, and fit again.",
)


class Pca(FeatureSheet):
    """The patches' first three principal components, in the same colours for all the pictures."""

    kind: Literal["pca"] = "pca"
    layer: int | None = OUTPUT_OR_LAYER
    foreground: bool = FOREGROUND
    by_depth: bool = BY_DEPTH

    def sheet_of(self, traces: TraceRows, *, bare: bool) -> Sheet:
        from vitviz.render.feature_maps import layer_words
        from vitviz.render.panels import Panel
        from vitviz.render.sheets import Sheet

        models = [of_one_model(traces)] if self.by_depth else list(map(list, zip(*traces, strict=True)))
        columns = [] if bare else [[Panel(row[0], "Input") for row in traces]]
        for own in models:
            layers = columns_of(own[0], self.layer, "PCA" if len(models) == 1 else "", by_depth=self.by_depth)
            columns += [self._column(own, layer, title) for title, layer in layers.items()]
        where = "after each layer" if self.by_depth else layer_words(traces[0], self.layer)
        words = f"The first three principal components of the patch features {where}, as red, green and blue"
        words += ", fitted over all images together." if len(traces) > 1 else "."
        if self.foreground:
            words += (
                " The background, found by the first component, is black and left out (after Oquab et al., 2023); "
                "both fits are to the variation within images."
            )
        if self.by_depth or len(models) > 1:
            words += f" Each {'layer' if self.by_depth else 'model'} has colours of its own."
        return Sheet(list(map(list, zip(*columns, strict=True))), words, self.display)

    def _column(self, traces: Sequence[Trace], layer: int | None, title: str) -> list[Panel]:
        from vitviz.analysis.features import pca
        from vitviz.render.feature_maps import placed
        from vitviz.render.panels import Panel

        model = (traces[0].model_name,)
        return [
            Panel(trace, title, placed(trace, layer, colours), look="rgb", models=model, names_models=not title)
            for trace, colours in zip(traces, pca(traces, layer, self.foreground), strict=True)
        ]


class PcaKeywords(SheetKeywords, total=False):
    layer: int | None
    foreground: bool
    by_depth: bool


@overload
def pca(traces: Trace, *, ax: Axes, **options: Unpack[PcaKeywords]) -> Axes: ...
@overload
def pca(traces: Traces, **options: Unpack[PcaKeywords]) -> PrintFigure: ...
def pca(traces: Traces, *, ax: Axes | None = None, **options: Any) -> Any:
    """Each picture beside its patches' principal components. Give a list for each picture to compare models."""
    return Pca.figure_of(traces, options, ax)

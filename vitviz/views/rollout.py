"""Attention rollout, at its end or building up by depth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack, overload

from pydantic import Field

from vitviz.declaration import Spelled, read_pair
from vitviz.views.heads import QueryOption
from vitviz.views.sheet import AttentionSheet, SheetKeywords, TraceRows, Traces, of_one_model
from vitviz.vocabulary import Fusion, Look, Query

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes

    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.panels import Panel
    from vitviz.render.sheets import Sheet

FIRST_AND_LAST = Spelled(read=partial(read_pair, form="FIRST,LAST"))


class Rollout(AttentionSheet):
    """Attention rollout, as a sheet of pictures by models."""

    kind: Literal["rollout"] = "rollout"
    look: Look = Field("heatmap", title="Look", description="brightness is the ViT paper's look.")
    layers: Annotated[tuple[int, int], FIRST_AND_LAST] = Field(
        (0, -1), title="Layers", description="The first and last layer."
    )
    fusion: Fusion = Field("mean", title="Join heads by", description="How a layer's heads are joined.")
    discard: float = Field(
        0,
        ge=0,
        lt=1,
        title="Discard each row's weakest weights",
        description="The share of each row's weakest weights to drop.",
    )
    query: QueryOption = Field(
        None, title="Query", description="Where it starts, as for heads. By default the readout."
    )
    by_depth: bool = Field(False, title="By depth", description="Show it building up, layer by layer.")

    def sheet_of(self, traces: TraceRows, *, bare: bool) -> Sheet:
        from vitviz.render.maps import rollout_words
        from vitviz.render.panels import Panel
        from vitviz.render.sheets import Sheet

        words = rollout_words(traces[0], self.layers, self.fusion, self.discard, self.query)
        if self.by_depth:
            rows = [self._by_depth(trace) for trace in of_one_model(traces)]
            return Sheet(rows, f"{words}. Each panel stops at the layer named.", self.display)
        rows = [([] if bare else [Panel(row[0], "Input")]) + self._of_models(row) for row in traces]
        return Sheet(rows, f"{words}.", self.display)

    def _rolled(self, function: Callable[..., np.ndarray], trace: Trace) -> np.ndarray:
        from vitviz.render.maps import remembered

        return remembered(
            function, trace, layers=self.layers, fusion=self.fusion, discard=self.discard, query=self.query
        )

    def _of_models(self, traces: Sequence[Trace]) -> list[Panel]:
        from vitviz.analysis.rollout import rollout
        from vitviz.render.maps import rollout_panel

        panels = [
            rollout_panel(trace, self._rolled(rollout, trace), self.layers, self.query, self.look) for trace in traces
        ]
        if len(panels) == 1:
            return [replace(panels[0], title="Attention", saved_as="Rollout")]
        return [
            replace(panel, models=(trace.model_name,), names_models=True)
            for panel, trace in zip(panels, traces, strict=True)
        ]

    def _by_depth(self, trace: Trace) -> list[Panel]:
        from vitviz.analysis.rollout import rollout_by_depth
        from vitviz.render.maps import rollout_panel

        first = trace.layer_index(self.layers[0])
        return [
            rollout_panel(trace, values, (first, last), self.query, self.look, f"To layer {last}")
            for last, values in enumerate(self._rolled(rollout_by_depth, trace), first)
        ]


class RolloutKeywords(SheetKeywords, total=False):
    look: Look
    layers: tuple[int, int]
    fusion: Fusion
    discard: float
    query: Query


@overload
def rollout(traces: Trace, *, ax: Axes, **options: Unpack[RolloutKeywords]) -> Axes: ...
@overload
def rollout(traces: Traces, **options: Unpack[RolloutKeywords]) -> PrintFigure: ...
def rollout(traces: Traces, *, ax: Axes | None = None, **options: Any) -> Any:
    """Each picture beside its rollout (Fig. 6). Give a list for each picture to compare models."""
    return Rollout.figure_of(traces, options, ax)


def buildup(traces: Trace | Sequence[Trace], **options: Unpack[RolloutKeywords]) -> PrintFigure:
    """Rollout up to each layer."""
    return Rollout.figure_of(traces, {**options, "by_depth": True})

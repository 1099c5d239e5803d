"""Attention rollout, at its end or building up by depth."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

from pydantic import Field

from vitviz.declaration import Spelled, read_pair
from vitviz.views.sheet import SheetKeywords, SheetView, TraceRows, Traces, of_one_model
from vitviz.vocabulary import Fusion, Look

if TYPE_CHECKING:
    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.sheets import Sheet


class Rollout(SheetView):
    """Attention rollout, as a sheet of pictures by models."""

    kind: Literal["rollout"] = "rollout"
    look: Look = Field("heatmap", title="Look", description="brightness is the ViT paper's look.")
    layers: Annotated[tuple[int, int], Spelled(read=partial(read_pair, form="FIRST,LAST"))] = Field(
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
    by_depth: bool = Field(False, title="By depth", description="Show it building up, layer by layer.")

    def sheet_of(self, traces: TraceRows, *, bare: bool) -> Sheet:
        from vitviz.render.maps import buildup_sheet, rollout_sheet

        options = (self.look, self.layers, self.fusion, self.discard, self.display)
        if self.by_depth:
            return buildup_sheet(of_one_model(traces), *options)
        return rollout_sheet(traces, *options, with_input=not bare)


class RolloutKeywords(SheetKeywords, total=False):
    look: Look
    layers: tuple[int, int]
    fusion: Fusion
    discard: float


def rollout(traces: Traces, **options: Unpack[RolloutKeywords]) -> PrintFigure:
    """Each picture beside its rollout (Fig. 6). Give a list for each picture to compare models."""
    return Rollout.figure_of(traces, options)


def buildup(traces: Trace | Sequence[Trace], **options: Unpack[RolloutKeywords]) -> PrintFigure:
    """Rollout up to each layer."""
    return Rollout.figure_of(traces, {**options, "by_depth": True})

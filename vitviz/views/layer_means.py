"""One layer's mean of heads, for pictures by models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from vitviz.views.heads import LAST_LAYER
from vitviz.views.sheet import SheetView, TraceRows

if TYPE_CHECKING:
    from vitviz.render.sheets import Sheet


class LayerMeans(SheetView):
    kind: Literal["layer_means"] = "layer_means"
    layer: int = LAST_LAYER

    def sheet_of(self, traces: TraceRows, *, bare: bool) -> Sheet:
        from vitviz.render.maps import models_sheet

        return models_sheet(traces, self.layer, self.display)

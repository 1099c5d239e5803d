"""What the sheets of features share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import Field

from vitviz.views.sheet import SheetView

if TYPE_CHECKING:
    from vitviz.core.trace import Trace
    from vitviz.render.sheets import Sheet
    from vitviz.views.sources import Sources

Chosen = TypeVar("Chosen", bound=int | None)

OUTPUT_OR_LAYER: Any = Field(
    None, title="Layer", description="Whose output to take. By default the last one's, after the model's last norm."
)
BY_DEPTH: Any = Field(False, title="By depth", description="A panel for each layer.")


class FeatureSheet(SheetView):
    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        return self.sheet_of(sources.feature_traces, bare=bare)


def columns_of(trace: Trace, layer: Chosen, title: str, *, by_depth: bool) -> dict[str, Chosen | int]:
    """Each column's layer, by its title."""
    return {f"Layer {own}": own for own in range(trace.depth)} if by_depth else {title: layer}

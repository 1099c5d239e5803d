"""What the explorer is showing. The script reports it in this form, and an export starts from it."""

import contextlib
from typing import Self

from pydantic import Field

from vitviz.analysis.masks import sink_patches
from vitviz.core.trace import Trace
from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.figures.maps import remembered
from vitviz.options import Display
from vitviz.vocabulary import Direction, Head, Query


class Selection(Options):
    layer: int | None = None
    """None is the last layer clear of sink patches, which begin to show a layer before they count as such."""
    head: int | None = None
    """None is the layer's mean."""
    query: Query = None
    direction: Direction = "from"
    display: Display = Display()
    starred: list[Head] = Field([], max_length=64)

    def fitted(self, trace: Trace) -> Self:
        """Without what this trace does not have, as after a change of model."""
        if self.layer is None:
            sunk = [remembered(sink_patches, trace, layer).any() for layer in range(trace.depth)]
            layer = max((at for at in range(trace.depth) if not any(sunk[at : at + 2])), default=trace.depth - 1)
        else:
            layer = self.layer % trace.depth if -trace.depth <= self.layer < trace.depth else trace.depth - 1

        def exists(layer: int, head: int | None) -> bool:
            return 0 <= layer < trace.depth and (head is None or 0 <= head < trace.heads[layer])

        query = None
        with contextlib.suppress(VitvizError):
            trace.mix(self.query, trace.tokens)
            query = trace.tokens.named(self.query) if isinstance(self.query, str) else self.query
        starred = [head for head in self.starred if exists(*head)]
        head = self.head if exists(layer, self.head) else None
        return self.model_copy(update={"layer": layer, "head": head, "query": query, "starred": starred})

"""A model's layers at one input size, and which attention operations make up each."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from vitviz.capture.interventions import HeadsOff
from vitviz.core.attention import Attention, join_heads
from vitviz.core.layer import Layer, Placement, finest_of
from vitviz.core.tokens import Tokens
from vitviz.core.trace import checked_index
from vitviz.errors import VitvizError
from vitviz.models.features import Output
from vitviz.models.network import Passed


@dataclass(frozen=True, eq=False)
class Layout:
    """A model's attention at one input size."""

    layers: tuple[Placement, ...]
    calls: tuple[tuple[int, ...], ...]
    """The numbers of each layer's attention operations: one, or one for each head."""
    cross: dict[int, Tokens]
    """The keys of each cross-attention, by its operation's number."""
    unplaced: bool
    """Whether there is more cross-attention, whose keys lie on no one grid."""
    block_inputs: tuple[Tokens | None, ...]
    shapes: tuple[tuple[int, ...], ...]
    """(queries, keys) of every operation."""
    entries: tuple[int, ...]
    """The layer at which each extra token enters."""
    outputs: tuple[Output, ...]
    """Each block's, and then the last norm's, or the last block's again. None of them, unless all are known."""

    @property
    def finest(self) -> Tokens:
        return finest_of(self.layers)

    @property
    def is_plain(self) -> bool:
        return all(layer.is_plain and layer.keys is self.layers[0].keys for layer in self.layers)

    @property
    def own_calls(self) -> int:
        """How many operations have run by the end of the last layer."""
        return self.calls[-1][-1] + 1

    @property
    def windowed_calls(self) -> set[int]:
        return {calls[0] for calls, layer in zip(self.calls, self.layers, strict=True) if layer.windows}

    def layer(self, index: int, attention_of: Callable[[int], Attention], value_norms: Tensor | None = None) -> Layer:
        """Of one picture, from the attention of each operation by its number."""
        placement, parts = self.layers[index], list(map(attention_of, self.calls[index]))
        return Layer(placement, placement.placed(join_heads(parts)), value_norms)

    def checked_head(self, head: tuple[int, int]) -> tuple[int, int]:
        if np.shape(head) != (2,):
            raise VitvizError(f"Heads are a list of (layer, head) pairs, as in [(11, 3)]; got {head!r} in it.")
        layer = checked_index(head[0], len(self.layers), "Layer")
        return layer, checked_index(head[1], self.layers[layer].heads, "Head")

    def switched_off(self, heads: Iterable[tuple[int, int]]) -> HeadsOff:
        off: dict[int, list[int]] = defaultdict(list)
        for layer, head in map(self.checked_head, heads):
            if len(calls := self.calls[layer]) > 1:
                off[calls[head]] = [0]
            else:
                off[calls[0]] += self.layers[layer].folded[head].tolist()
        return HeadsOff(off)

    def was_followed(self, passed: Passed) -> bool:
        """Whether a pass attended over these tokens, as far as it went."""
        shapes = [shape[1:] for shape in passed.shapes]
        expected = self.shapes if passed.output is not None else self.shapes[: len(shapes)]
        reached = (calls[0] for calls in self.calls if calls[0] < len(shapes))
        return len(shapes) == len(expected) and all(shapes[call] == expected[call] for call in reached)

"""One layer: its own queries and keys, and its attention between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vitviz.core.attention import Attention
from vitviz.core.tokens import Tokens
from vitviz.core.windows import PADDING, Windowed, Windows


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a layer's tokens are. It is the same for every picture of one size."""

    queries: Tokens
    keys: Tokens
    heads: int
    windows: Windows | None = None
    visible: Tensor | None = None
    """[window, query slot, key slot], where a mask hides some keys from some queries."""

    @property
    def is_plain(self) -> bool:
        """Every token attends to every token."""
        return self.queries is self.keys and self.windows is None and self.visible is None

    @property
    def finest(self) -> Tokens:
        return max(self.queries, self.keys, key=lambda tokens: tokens.grid.count)

    @property
    def folded(self) -> Tensor:
        """[head, window]"""
        return self.windows.folded if self.windows else torch.arange(self.heads, device="cpu")[:, None]

    def placed(self, attention: Attention) -> Attention:
        """Attention as the model computed it, between this layer's tokens."""
        return Windowed(attention, self.windows) if self.windows else attention

    def window_of(self, query: int) -> np.ndarray | None:
        """[row, col] of the keys: True where that query may look. None where it may look everywhere."""
        if self.windows is None or query in self.queries.extras.values():
            return None
        window, slot = (int(home[query]) for home in self.windows.homes)
        keys = self.windows.keys[window]
        keys = keys if self.visible is None else keys[self.visible[window, slot]]
        return self.keys.on_grid(np.isin(np.arange(self.keys.count), keys[keys != PADDING].numpy()))


@dataclass(frozen=True, eq=False)
class Layer:
    placement: Placement
    attention: Attention
    value_norms: Tensor | None = None
    """[folded, key slot], which is [head, key] without windows. None where the values could not be seen."""

    @property
    def queries(self) -> Tokens:
        return self.placement.queries

    @property
    def keys(self) -> Tokens:
        return self.placement.keys


@dataclass(frozen=True, eq=False)
class Features:
    """What a block puts out, or the last norm."""

    tokens: Tokens
    values: np.ndarray
    """[token, channel]"""

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    def on_grid(self) -> np.ndarray:
        """[row, col, channel]"""
        return self.values[self.tokens.patches].reshape(*self.tokens.grid.shape, -1)


@dataclass(frozen=True, eq=False)
class CrossLayer:
    """Queries that have no place of their own, looking at the patches: a decoder's, or a pooling head's."""

    keys: Tokens
    attention: Attention
    value_norms: Tensor | None = None


def finest_of(placements: Sequence[Placement]) -> Tokens:
    """The first, unless it has no extra tokens and another on its grid has, as with attention divided in time."""
    finest = max((placement.finest for placement in placements), key=lambda tokens: tokens.grid.count)
    shared = (one.queries for one in placements if one.windows and one.queries.extras)
    return next((tokens for tokens in shared if tokens.grid == finest.grid), finest)


def stream(placements: Sequence[Placement], tokens: Tokens) -> Tokens:
    """With the extra tokens that go round some layers, as TimeSformer's CLS goes round its attention in time."""
    return tokens.with_extras(dict.fromkeys(name for one in placements if one.windows for name in one.queries.extras))


def feeding(placements: Sequence[Placement], layer: int) -> Tokens:
    """The tokens that go into a layer."""
    return placements[layer - 1].queries if layer else placements[0].finest

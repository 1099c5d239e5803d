"""The part of a layer that the browser gets: no padding, no blank cells, and windows kept as windows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from einops import einsum
from torch import Tensor

from vitviz.core.attention import ALL
from vitviz.core.grid import Grid, Scene
from vitviz.core.layer import Layer
from vitviz.core.tokens import Tokens
from vitviz.core.windows import PADDING, Windowed
from vitviz.precision import full_precision


@dataclass(frozen=True)
class SentTokens:
    """The patches that lie on the picture, row by row, and then the extra tokens."""

    tokens: Tokens
    scene: Scene

    @property
    def grid(self) -> Grid:
        return self.tokens.grid.within(self.scene.filled)

    @cached_property
    def order(self) -> np.ndarray:
        """The model's index of each."""
        return np.array([*self.tokens.patches_within(self.scene.filled), *self.tokens.extras.values()])

    @property
    def place(self) -> str:
        """Tells this grid from the trace's others."""
        return repr(self.grid)

    def renumbered(self, slots: Tensor) -> np.ndarray:
        """The model's indices as ours, with PADDING for a token that is not sent."""
        ours = np.full(self.tokens.count + 1, PADDING)  # PADDING picks the one at the end
        ours[self.order] = np.arange(len(self.order))
        return ours[slots.numpy()]

    def described(self) -> dict[str, Any]:
        return {
            "name": str(self.tokens.grid),
            "place": self.place,
            "shape": self.grid.shape,
            "pitch": np.asarray(self.grid.pitch).tolist(),
            "origin": np.asarray(self.grid.origin).tolist(),
            "box": self.scene.fractions(self.scene.box_of(self.grid)),
            "extras": list(self.tokens.extras),
        }


class SentLayer:
    """A layer without windows is sent as one window that holds every token."""

    def __init__(self, layer: Layer, scene: Scene) -> None:
        self.layer, self.attention = layer, layer.attention
        self.queries, self.keys = SentTokens(layer.queries, scene), SentTokens(layer.keys, scene)
        if windows := layer.placement.windows:
            self.query_slots = self.queries.renumbered(windows.queries)
            self.key_slots = self.keys.renumbered(windows.keys)
        else:
            self.query_slots = np.arange(len(self.queries.order))[None]
            self.key_slots = np.arange(len(self.keys.order))[None]

    @property
    def matrix_bytes(self) -> int:
        """Of one head, in float16."""
        return 2 * self.query_slots.size * self.key_slots.shape[1]

    @full_precision()
    def matrices(self) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray] | None]:
        """[head, window, query slot, key slot], and their `value_factors` if the values were seen."""
        computed = self._computed(ALL)
        if self.layer.value_norms is None:
            return self._trimmed(computed), None
        norms, totals = value_factors(computed, self.layer.value_norms[self.layer.placement.folded])
        if not isinstance(self.attention, Windowed):
            norms, totals = norms[..., self.keys.order], totals[..., self.queries.order]
        return self._trimmed(computed), (norms.numpy(), totals.numpy())

    def mean_matrix(self, heads: list[int]) -> np.ndarray:
        """A head at a time, since those of one layer of SAM take 800 MB together."""
        total = self._computed(slice(0, 1)).zero_()
        for head in heads:
            total.add_(self._computed(slice(head, head + 1)), alpha=1 / len(heads))
        return self._trimmed(total)[0]

    @full_precision()
    def _computed(self, heads: slice) -> Tensor:
        if isinstance(self.attention, Windowed):
            return self.attention.of_windows(heads=heads)
        return self.attention.weights(heads=heads)[:, None]

    def _trimmed(self, computed: Tensor) -> np.ndarray:
        if isinstance(self.attention, Windowed):
            return computed.numpy()
        return computed[..., torch.from_numpy(self.queries.order)[:, None], torch.from_numpy(self.keys.order)].numpy()


def value_factors(weights: Tensor, value_norms: Tensor) -> tuple[Tensor, Tensor]:
    """(norm of each key, total of each query), at most 1. Weighted by value, a weight is weight × norm ÷ total."""
    norms = (value_norms / value_norms.amax(-1, keepdim=True)).nan_to_num_(0)
    return norms, einsum(weights, norms, "... query key, ... key -> ... query")

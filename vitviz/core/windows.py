"""Attention within windows: the model's own small matrices, and which token stands in each of their slots."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from einops import einsum
from torch import Tensor

from vitviz.core.attention import ALL, Attention, Heads

PADDING = -1


@dataclass(frozen=True, eq=False)
class Windows:
    """Each patch is a query in just one window, and may be a key in several.

    An extra token comes after the patches and is in every window. Its attention is the mean of its copies'.
    """

    folded: Tensor
    """[head, window] → its place on the axis into which the model folds heads and windows."""
    queries: Tensor
    """[window, slot] → token, or PADDING."""
    keys: Tensor

    @cached_property
    def homes(self) -> tuple[Tensor, Tensor]:
        """Each query token's first window, and its slot there."""
        tokens, first = np.unique(self.queries.numpy(), return_index=True)
        order = torch.from_numpy(first[tokens != PADDING])
        return order // self.queries.shape[1], order % self.queries.shape[1]

    @cached_property
    def copies(self) -> Tensor:
        """In how many windows each query token is."""
        return self.queries[self.queries != PADDING].bincount()


@dataclass(frozen=True, eq=False)
class Windowed(Attention):
    """Weight on padding is left out, so a row may sum to less than 1."""

    within: Attention
    windows: Windows

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        return len(self.windows.folded), len(self.windows.homes[0]), int(self.windows.keys.max()) + 1

    @property
    def device(self) -> torch.device:
        return self.within.device

    @property
    def nbytes(self) -> int:
        return self.within.nbytes

    def weighted_by(self, value_norms: Tensor) -> Attention:
        return Windowed(self.within.weighted_by(value_norms), self.windows)

    def of_windows(self, windows: Tensor | slice = ALL, heads: Heads = ALL) -> Tensor:
        """[head, window, query slot, key slot]"""
        folded = self.windows.folded[heads][:, windows]
        return self.within.weights(heads=folded.flatten()).unflatten(0, folded.shape)

    def weights(self, rows: slice = ALL, heads: Heads = ALL) -> Tensor:
        window, slot = (home[rows] for home in self.windows.homes)
        needed, place = window.unique(return_inverse=True)
        weights = self.of_windows(needed, heads)[:, place, slot]
        keys = self.windows.keys[window].to(self.device).remainder(self.shape[2] + 1).expand_as(weights)
        whole = weights.new_zeros(*weights.shape[:2], self.shape[2] + 1).scatter_add_(-1, keys, weights)[..., :-1]
        tokens = torch.arange(self.shape[1], device="cpu")[rows]
        if (is_shared := self.windows.copies[tokens] > 1).any():
            whole[:, is_shared] = self.looks_at(F.one_hot(tokens[is_shared], self.shape[1]).float())[heads]
        return whole

    def looks_at(self, mix: Tensor) -> Tensor:
        return self._through(mix, lambda weights: weights)

    def fused_looks_at(self, mix: Tensor, fuse: Callable[[Tensor], Tensor]) -> Tensor:
        return self._through(mix, lambda weights: fuse(weights)[None])[0]

    def looked_at_by(self, mix: Tensor) -> Tensor:
        by_slot = einsum(self.of_windows(), F.pad(mix, (0, 1))[self.windows.keys], "h w q k, w k -> h w q")
        queries = self.windows.queries.flatten().remainder(self.shape[1] + 1)
        totals = by_slot.new_zeros(len(by_slot), self.shape[1] + 1).index_add_(1, queries, by_slot.flatten(1))
        return totals[:, :-1] / self.windows.copies

    def _through(self, mix: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
        mix = mix.to(self.device) / self.windows.copies.to(self.device)
        by_slot = F.pad(mix, (0, 1))[..., self.windows.queries]  # PADDING picks the zero at the end
        used = by_slot.nonzero()[:, -2].unique().cpu()
        moved = einsum(by_slot[..., used, :], change(self.of_windows(used)), "... w q, h w q k -> h ... w k")
        keys = self.windows.keys[used].flatten().remainder(self.shape[2] + 1).to(self.device)
        return moved.new_zeros(*moved.shape[:-2], self.shape[2] + 1).index_add_(-1, keys, moved.flatten(-2))[..., :-1]

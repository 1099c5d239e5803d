"""One attention operation, as a model calls it."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from vitviz.core.attention import Attention, Dense, Factored


@dataclass(frozen=True)
class Scores:
    """What goes into fused attention: softmax(scale · query · key + mask)."""

    query: Tensor
    key: Tensor
    mask: Tensor | None
    scale: float


@dataclass(frozen=True)
class Einsum:
    """The product of weights and values, where the model names their axes and so may order them as it likes."""

    weight_axes: str
    value_axes: str
    values: Tensor


@dataclass(eq=False)
class Call:
    """It has `weights` if the model computed them, and else `scores`."""

    number: int
    values: Tensor
    """[..., key, channel]"""
    scores: Scores | None = None
    weights: Tensor | None = None
    einsum: Einsum | None = None
    result: Tensor = field(init=False)
    """[..., query, ·]: the weights if there are any, and else the output."""

    @property
    def fused(self) -> bool:
        return self.weights is None

    @cached_property
    def lead(self) -> torch.Size:
        """The axes of pictures, windows and heads, in the model's own order."""
        if self.scores is not None:
            return torch.broadcast_shapes(self.scores.query.shape[:-2], self.scores.key.shape[:-2])
        assert self.weights is not None
        return self.weights.shape[:-2]

    @property
    def shape(self) -> tuple[int, int, int]:
        """(all leading axes folded into one, query, key)"""
        if self.scores is not None:
            return self.lead.numel(), self.scores.query.shape[-2], self.scores.key.shape[-2]
        assert self.weights is not None
        return self.lead.numel(), self.weights.shape[-2], self.weights.shape[-1]

    @cached_property
    def attention(self) -> Attention:
        if self.weights is not None:
            return Dense(fold(self.weights.detach().float()))
        assert self.scores is not None
        return _kept(self.scores, self.lead)

    def value_norms(self) -> Tensor | None:
        """[folded, key]. None where a key's value differs from one query to the next."""
        if self.einsum is None:
            norms = torch.linalg.vector_norm(self.values.detach(), dim=-1, dtype=torch.float32)
            return norms.expand(*self.lead, -1).reshape(self.shape[0], -1)
        squares, axes = self.einsum.values.detach().float().square(), self.einsum.weight_axes
        one_row = squares.new_ones(*self.lead, 1, self.shape[2])
        totals = fold(torch.einsum(f"{axes},{self.einsum.value_axes}->{axes}", one_row, squares))
        return totals[:, 0].sqrt() if totals.shape == (self.shape[0], 1, self.shape[2]) else None

    def weight_gradient(self, gradient: Tensor, heads: slice | Tensor, rows: slice) -> Tensor:
        """∂/∂weights for one block, from the gradient of `result`."""
        gradient = fold(gradient)[heads, rows]
        return gradient @ fold(self.values.detach())[heads].mT if self.fused else gradient


def fold(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, *tensor.shape[-2:])


def _kept(scores: Scores, lead: torch.Size) -> Attention:
    # Copies, because a view would keep the whole of qkv alive.
    query, key = (
        fold(part.detach().expand(*lead, -1, -1).to(torch.float32, memory_format=torch.contiguous_format, copy=True))
        for part in (scores.query, scores.key)
    )
    query.mul_(scores.scale)
    if (mask := scores.mask) is None:
        return Factored(query, key)
    bias = torch.where(mask, 0.0, -torch.inf) if mask.dtype == torch.bool else mask.detach().float()
    has_blind_rows = bool(bias.amax(-1).isneginf().any())
    bias = fold(bias.expand(*lead, query.shape[-2], key.shape[-2]))
    if has_blind_rows:  # torch gives such a query no weight at all
        return Dense(Factored(query, key, bias).weights().nan_to_num_(0))
    return Factored(query, key, bias)

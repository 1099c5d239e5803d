"""One layer's attention, kept in its smallest form and read in blocks of rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor

ALL = slice(None)
BLOCK_WEIGHTS = {"cpu": 2**20}  # 4 MB stays in cache; half or twice that measured slower
GPU_BLOCK_WEIGHTS = 2**26


@dataclass(frozen=True, eq=False)
class Attention(ABC):
    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """(head, query, key)"""

    @abstractmethod
    def weights(self, rows: slice = ALL, heads: slice = ALL) -> Tensor:
        """[head, query, key], a new tensor that the caller may overwrite."""

    def _tensors(self) -> dict[str, Tensor]:
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None}

    @property
    def device(self) -> torch.device:
        return next(iter(self._tensors().values())).device

    @property
    def nbytes(self) -> int:
        return sum(tensor.untyped_storage().nbytes() for tensor in self._tensors().values())

    def cpu(self) -> Self:
        return replace(self, **{name: tensor.cpu() for name, tensor in self._tensors().items()})

    def blocks(self, rows: slice = ALL, *, all_heads: bool = False) -> Iterator[tuple[slice, slice, Tensor]]:
        """(heads, rows, their weights), in pieces that fit in cache."""
        heads, queries, keys = self.shape
        first, last, _ = rows.indices(queries)
        budget = BLOCK_WEIGHTS.get(self.device.type, GPU_BLOCK_WEIGHTS)
        # Tall blocks of few heads multiply faster than flat blocks of many.
        head_step = heads if all_heads else min(heads, max(2, budget // (keys * (last - first))))
        row_step = max(1, budget // (keys * head_step))
        for row in range(first, last, row_step):
            for head in range(0, heads, head_step):
                some_heads, some_rows = slice(head, head + head_step), slice(row, min(row + row_step, last))
                yield some_heads, some_rows, self.weights(some_rows, some_heads)

    def looks_at(self, mix: Tensor) -> Tensor:
        """[head, ..., key] from mixes of queries, [..., query]. Only the rows that they span are computed."""
        mix = mix.to(self.device)
        result = mix.new_zeros(self.shape[0], *mix.shape[:-1], self.shape[2])
        for heads, rows, weights in self.blocks(span(mix)):
            result[heads] += mix[..., rows] @ weights
        return result

    def mean_looks_at(self, mix: Tensor, heads: list[int]) -> Tensor:
        return self.looks_at(mix)[heads].mean(0)

    def looked_at_by(self, mix: Tensor) -> Tensor:
        """[head, query]: the weight that each query gives to a mix of keys."""
        mix = mix.to(self.device)
        result = mix.new_empty(self.shape[:2])
        for heads, rows, weights in self.blocks():
            result[heads, rows] = weights @ mix
        return result


def span(mix: Tensor) -> slice:
    """The shortest run of tokens that holds all of a mix's weight."""
    used = mix.nonzero()[:, -1]
    return slice(int(used.min()), int(used.max()) + 1)


@dataclass(frozen=True, eq=False)
class Factored(Attention):
    """softmax(query · key + bias), with the scale already in `query`."""

    query: Tensor
    key: Tensor
    bias: Tensor | None = None
    mean: Tensor | None = None
    """[query, key] over heads, where it was kept."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.query.shape[0], self.query.shape[1], self.key.shape[1]

    def weights(self, rows: slice = ALL, heads: slice = ALL) -> Tensor:
        scores = self.query[heads, rows] @ self.key[heads].mT
        if self.bias is not None:
            scores += self.bias[heads, rows]
        return torch.softmax(scores, -1, out=scores)

    def applied_keeping_mean(self, values: Tensor) -> tuple[Tensor, Self]:
        """weights · values. The mean costs little while the weights are at hand, and spares rollout a second walk."""
        output, total = values.new_empty(*self.shape[:2], values.shape[-1]), values.new_zeros(self.shape[1:])
        for heads, rows, weights in self.blocks():
            output[heads, rows] = weights @ values[heads]
            for head in weights:
                total[rows] += head
        return output, replace(self, mean=total.div_(self.shape[0]))

    def mean_looks_at(self, mix: Tensor, heads: list[int]) -> Tensor:
        if self.mean is None or len(heads) < self.shape[0]:
            return super().mean_looks_at(mix, heads)
        return mix @ self.mean


@dataclass(frozen=True, eq=False)
class Dense(Attention):
    matrix: Tensor

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.matrix.shape[0], self.matrix.shape[1], self.matrix.shape[2]

    def weights(self, rows: slice = ALL, heads: slice = ALL) -> Tensor:
        return self.matrix[heads, rows].clone()


def join_heads(parts: list[Attention]) -> Attention:
    """One layer from the heads that a model computes one by one."""
    return parts[0] if len(parts) == 1 else Dense(torch.cat([part.weights() for part in parts]))

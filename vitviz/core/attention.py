"""One layer's attention, kept in its smallest form and read in blocks of rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from vitviz.fast import shortcuts

Heads = slice | Tensor
ALL = slice(None)
BLOCK_WEIGHTS = {"cpu": 2**20}  # 4 MB stays in cache
GPU_BLOCK_WEIGHTS = 2**26
LARGE_HEAD = 2**19  # weights, from which a product of one head repays oneDNN's set-up
TILE_SIDE = 768
VECTOR = 16  # long cuts are a multiple of it, so that rows fill whole SIMD registers
LOG2_E = math.log2(math.e)  # torch takes powers of 2 twice as fast as powers of e


@dataclass(frozen=True, eq=False)
class Attention(ABC):
    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """(head, query, key)"""

    @abstractmethod
    def weights(self, rows: slice = ALL, heads: Heads = ALL) -> Tensor:
        """[head, query, key], a new tensor that the caller may overwrite."""

    def weights_and_logs(self, rows: slice, heads: slice) -> tuple[Tensor, Tensor]:
        """The weights, but for a factor in each row that makes its largest 1 or just less, and their log₂."""
        weights = self.weights(rows, heads)
        return weights, weights.clamp(min=torch.finfo(weights.dtype).tiny).log2_()  # a masked one's is very slow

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

    def of_picture(self, at: int, count: int) -> Self:
        """From that of a batch, whose pictures come first in the folded axis."""
        return replace(self, **{name: tensor.chunk(count)[at] for name, tensor in self._tensors().items()})

    def weighted_by(self, value_norms: Tensor) -> "Attention":
        return ValueWeighted(self, value_norms)

    def head_by_head(self, weights_each: int) -> bool:
        return weights_each >= LARGE_HEAD and self.device.type == "cpu" and shortcuts.head_by_head()

    def times(self, left: Tensor, right: Tensor) -> Tensor:
        """left @ right, where `left` or the result is a block of weights."""
        size = left.shape[1] * max(right.shape[1:])
        is_plain = len(left) == 1 and left.dtype == right.dtype == torch.float32
        # The last of a head's blocks may be half the size of the others.
        return shortcuts.head_product(left, right) if is_plain and self.head_by_head(2 * size) else left @ right

    def cuts(self, rows: slice = ALL, *, all_heads: bool = False) -> Iterator[tuple[slice, slice]]:
        """(heads, rows), in pieces whose weights fit in cache."""
        heads, queries, keys = self.shape
        first, last, _ = rows.indices(queries)
        budget = BLOCK_WEIGHTS.get(self.device.type, GPU_BLOCK_WEIGHTS)
        weights_each = keys * (last - first)
        if all_heads:
            head_step = heads
        elif self.head_by_head(weights_each):
            head_step = 1
        else:  # tall blocks of few heads multiply faster than flat blocks of many
            head_step = min(heads, max(2, budget // weights_each))
        for some_rows in even_parts(first, last, max(1, budget // (keys * head_step))):
            for some_heads in even_parts(0, heads, head_step):
                yield some_heads, some_rows

    def blocks(self, rows: slice = ALL, *, all_heads: bool = False) -> Iterator[tuple[slice, slice, Tensor]]:
        """(heads, rows, their weights)"""
        for some_heads, some_rows in self.cuts(rows, all_heads=all_heads):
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

    def fused_looks_at(self, mix: Tensor, fuse: Callable[[Tensor], Tensor]) -> Tensor:
        """[..., key] through one matrix that `fuse` makes of all heads' rows, [head, ..., key]."""
        result = mix.new_zeros(*mix.shape[:-1], self.shape[2])
        for _, rows, weights in self.blocks(span(mix), all_heads=True):
            result += mix[..., rows] @ fuse(weights)
        return result

    def looked_at_by(self, mix: Tensor) -> Tensor:
        """[head, query]: the weight that each query gives to a mix of keys."""
        mix = mix.to(self.device)
        result = mix.new_empty(self.shape[:2])
        for heads, rows, weights in self.blocks():
            result[heads, rows] = weights @ mix
        return result


def even_parts(start: int, stop: int, about: int) -> list[slice]:
    step = math.ceil((stop - start) / math.ceil((stop - start) / about))
    step += -step % VECTOR if step > 4 * VECTOR else 0
    return [slice(at, min(at + step, stop)) for at in range(start, stop, step)]


def span(mix: Tensor) -> slice:
    """The shortest run of tokens that holds all of a mix's weight."""
    used = mix.nonzero()[:, -1]
    return slice(int(used.min()), int(used.max()) + 1) if len(used) else slice(0, 1)


@dataclass(frozen=True, eq=False)
class Factored(Attention):
    """softmax(query · key + bias), with the scale already in `query`."""

    query: Tensor
    key: Tensor
    bias: Tensor | None = None
    mean: Tensor | None = None
    """[query, key] over heads, where it was kept."""
    log_totals: Tensor | None = None
    """[head, query]: the log of softmax's denominator, where it was kept. There is then no bias."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.query.shape[0], self.query.shape[1], self.key.shape[1]

    def weights(self, rows: slice = ALL, heads: Heads = ALL) -> Tensor:
        scores = self._scores(rows, heads)
        return torch.softmax(scores, -1, out=scores)

    def weights_and_logs(self, rows: slice, heads: slice) -> tuple[Tensor, Tensor]:
        scores = self._scores(rows, heads)
        logs = scores.sub_(scores.amax(-1, keepdim=True)).mul_(LOG2_E)
        return logs.exp2(), logs

    def _scores(self, rows: slice, heads: Heads) -> Tensor:
        scores = self.times(self.query[heads, rows], self.key[heads].mT)
        return scores if self.bias is None else scores.add_(self.bias[heads, rows])

    def looks_at(self, mix: Tensor) -> Tensor:
        used, (heads, _, keys) = span(mix), self.shape
        if self.log_totals is None or used.stop - used.start < TILE_SIDE:
            return super().looks_at(mix)
        # With the totals known, no row need be whole, and square tiles multiply much faster than long rows.
        # As one more channel, the totals are taken off within the product.
        query = torch.cat([self.query, -self.log_totals[..., None]], -1).mul_(LOG2_E)
        key = F.pad(self.key, (0, 1), value=1.0)
        result = mix.new_zeros(heads, *mix.shape[:-1], keys)
        tiles = even_parts(0, heads, 2), even_parts(used.start, used.stop, TILE_SIDE), even_parts(0, keys, TILE_SIDE)
        for pair, rows, columns in product(*tiles):
            result[pair, ..., columns] += mix[..., rows] @ (query[pair, rows] @ key[pair, columns].mT).exp2_()
        return result

    def applied(self, values: Tensor, *, keep_mean: bool) -> tuple[Tensor, Self]:
        """weights · values. The mean costs little while the weights are at hand, and spares rollout a second walk."""
        output, values = values.new_empty(*self.shape[:2], values.shape[-1]), values.contiguous()
        mean = values.new_zeros(self.shape[1:]) if keep_mean else None
        for heads, rows, weights in self.blocks():
            output[heads, rows] = self.times(weights, values[heads])
            if mean is not None:
                for head in weights:
                    mean[rows].add_(head, alpha=1 / self.shape[0])
        return output, replace(self, mean=mean)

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

    def weights(self, rows: slice = ALL, heads: Heads = ALL) -> Tensor:
        return self.matrix[heads, rows].clone()


@dataclass(frozen=True, eq=False)
class ValueWeighted(Attention):
    """Each weight times the norm of its key's value, as a share of its row (after Kobayashi et al., 2020)."""

    plain: Attention
    value_norms: Tensor
    """[head, key]"""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.plain.shape

    def weights(self, rows: slice = ALL, heads: Heads = ALL) -> Tensor:
        carried = self.plain.weights(rows, heads).mul_(self.value_norms[heads, None])
        return carried.div_(carried.sum(-1, keepdim=True)).nan_to_num_(0)  # a row may carry nothing at all


LEFT_OUT = Dense(torch.empty(0, 0, 0, device="cpu"))
"""In place of a layer's attention, where it was not kept."""


def join_heads(parts: list[Attention]) -> Attention:
    """One layer from the heads that a model computes one by one."""
    return parts[0] if len(parts) == 1 else Dense(torch.cat([part.weights() for part in parts]))

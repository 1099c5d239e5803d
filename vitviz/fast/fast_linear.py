"""Linear layers on a CPU, by whichever kernel this machine runs fastest."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from vitviz.fast import kernels
from vitviz.fast.fastest import UNPACKED, ranking

# Multiplications, below which a kernel's set-up costs more than it saves.
SMALLEST_PACKED, SMALLEST_UNPACKED = 2**22, 2**25
MOST_PACKED_BYTES = 2**29
MOST_PACKED_TOKENS = 4000  # past this, laying the weight out anew is a small part of the product
MOST_LONE_ROWS = 8


class FastLinear:
    """F.linear. It keeps a packed copy of each of its `own` weights, and would miss a write to their `.data`."""

    def __init__(self, own: Iterable[Tensor] = ()) -> None:
        self._own = {weight.data_ptr(): weight for weight in own if weight.is_cpu and weight.ndim == 2}
        if sum(weight.nbytes for weight in self._own.values()) > MOST_PACKED_BYTES:
            self._own = {}
        self._packed: dict[Any, tuple[Any, kernels.Product | None]] = {}

    @property
    def most_bytes(self) -> int:
        """Once it has run forward and back."""
        return 2 * sum(weight.nbytes for weight in self._own.values())

    def __call__(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        work = input.numel() * len(weight)
        suits = (
            work >= SMALLEST_PACKED
            and input.is_cpu
            and type(weight) in (Tensor, torch.nn.Parameter)
            and weight.ndim == 2
            and input.dtype == weight.dtype == torch.float32
            and (bias is None or (bias.shape == weight.shape[:1] and not bias.requires_grad))
            and not torch.is_autocast_enabled("cpu")  # the model's own
        )
        if (
            suits
            and input.shape[:-1].numel() <= MOST_PACKED_TOKENS
            and weight.data_ptr() in self._own
            and ranking()[0] not in UNPACKED
        ):
            if input.requires_grad:
                return _Frozen.apply(input, self, weight, bias)
            return self.packed_product(input, weight, bias)
        name = next(name for name in ranking() if name in UNPACKED) if suits and work >= SMALLEST_UNPACKED else "stock"
        return UNPACKED[name](input, weight, bias)

    def packed_product(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """A packed weight is kept from its second use: fresh memory costs more than packing, and one use may be all."""
        key, tokens = (weight.data_ptr(), weight.shape, weight.stride()), input.shape[:-1].numel()
        packed_for, kept = self._packed.get(key, (None, None))
        is_repeat = packed_for == (tokens, weight._version)
        product = kept if is_repeat and kept else kernels.packers()[ranking()[0]](weight, tokens)
        self._packed[key] = (tokens, weight._version), product if is_repeat else None
        return product(input, bias)


class _Frozen(torch.autograd.Function):
    """A linear layer with a gradient for its input alone."""

    @staticmethod
    def forward(context: Any, input: Tensor, linear: FastLinear, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.linear, context.weight = linear, weight
        return linear.packed_product(input, weight, bias).detach()  # not a view, so that the model may write to it

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, width = context.weight, context.weight.shape[1]
        rows = gradient.flatten(0, -2)
        if not rows[len(rows) // 2].any() and len(used := rows.any(1).nonzero()[:, 0]) <= MOST_LONE_ROWS:
            # A head that reads CLS alone gives the last block's other tokens no gradient.
            result = rows.new_zeros(len(rows), width).index_copy_(0, used, rows[used] @ weight)
            return result.view(*gradient.shape[:-1], width), None, None, None
        # Where attention is held constant, only the values' third of a joint q, k and v has a gradient.
        first = 2 * width if len(weight) == 3 * width and not gradient[..., : 2 * width].count_nonzero() else 0
        return context.linear.packed_product(gradient[..., first:], weight[first:].T, None), None, None, None

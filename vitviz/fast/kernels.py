"""The private CPU kernels of torch that vitviz uses. None is used before it has agreed with its public twin."""

import math
from collections.abc import Callable
from functools import cache, reduce

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

Product = Callable[[Tensor, Tensor | None], Tensor]
"""(input [..., channel], bias) → input · weightᵀ + bias, for one weight."""
Packer = Callable[[Tensor, int], Product]
"""Lays a weight out for a number of tokens. With another number, the product is right but may be much slower."""

ONE_BY_ONE = ([0, 0], [1, 1], [1, 1])  # padding, stride, dilation
NO_ACTIVATION: tuple[str, list[float], str] = ("none", [], "")
LONGEST_FILTER = 1536  # past this, oneDNN may fit its cache with a kernel of one register, at a third of the speed


def as_filters(weight: Tensor) -> tuple[Tensor, int]:
    """Filters of one pixel, and in how many groups: each takes a part of a long row, and their results are summed."""
    groups = math.gcd(weight.shape[1], 2 ** ((weight.shape[1] - 1) // LONGEST_FILTER).bit_length())
    return rearrange(weight, "out (group part) -> (group out) part 1 1", group=groups).contiguous(), groups


def on_pixels(tokens: Tensor, bias: Tensor | None, groups: int, convolve: Product) -> Tensor:
    """Tokens as one row of channels-last pixels: the same memory, so nothing is copied."""
    pixels = tokens.reshape(1, 1, -1, tokens.shape[-1]).contiguous().permute(0, 3, 1, 2)
    bias = bias if bias is None or groups == 1 else F.pad(bias, (0, (groups - 1) * len(bias)))
    parts = convolve(pixels, bias).permute(0, 2, 3, 1).reshape(*tokens.shape[:-1], -1)
    return reduce(torch.add, parts.chunk(groups, -1) if groups > 1 else [parts]).contiguous()


def packed_convolution(weight: Tensor, tokens: int) -> Product:
    filters, groups = as_filters(weight)
    packed = torch.ops.mkldnn._reorder_convolution_weight(filters, *ONE_BY_ONE, groups, [1, weight.shape[1], 1, tokens])

    def convolve(pixels: Tensor, bias: Tensor | None) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise(pixels, packed, bias, *ONE_BY_ONE, groups, *NO_ACTIVATION)

    return lambda input, bias: on_pixels(input, bias, groups, convolve)


def packed_product(weight: Tensor, tokens: int) -> Product:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), tokens)
    return lambda input, bias: torch.ops.mkldnn._linear_pointwise(input.contiguous(), packed, bias, *NO_ACTIVATION)


def head_product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right, where both are [1, ·, ·]."""
    dense = right if right.mT.is_contiguous() else right.contiguous()  # with gaps, oneDNN is 1,000 times slower
    return torch.ops.mkldnn._linear_pointwise(left.contiguous(), dense[0].T, None, *NO_ACTIVATION)


def attention_and_log_totals(query: Tensor, key: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """softmax(query · key) · values, and each row's log Σ exp(query · key). All are [head, token, ...]."""
    flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    output, log_totals = flash(query[None], key[None], values.contiguous()[None], scale=1.0)
    return output[0], log_totals[0].contiguous()


@cache
def packers() -> dict[str, Packer]:
    input, weight, bias = _noise(50, 64), _noise(96, 64), _noise(96)
    known = {"packed convolution": packed_convolution, "packed product": packed_product}
    expected = F.linear(input, weight, bias)
    return {name: pack for name, pack in known.items() if _gives(expected, lambda: pack(weight, 50)(input, bias))}  # noqa: B023 - called at once


@cache
def has_head_product() -> bool:
    left, right = _noise(1, 50, 16), _noise(1, 16, 24)
    return _gives(left @ right @ right.mT, lambda: head_product(head_product(left, right), right.mT))


@cache
def has_log_totals() -> bool:
    query, key, values = _noise(3, 2, 50, 16)
    return _gives((query @ key.mT).logsumexp(-1), lambda: attention_and_log_totals(query, key, values)[1])


def _noise(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.float32, device="cpu", generator=torch.Generator().manual_seed(sum(shape)))


def _gives(expected: Tensor, kernel: Callable[[], Tensor]) -> bool:
    try:
        return torch.allclose(kernel(), expected, atol=1e-4)
    except (AttributeError, RuntimeError):  # another build of torch, such as Apple's, or a later one
        return False

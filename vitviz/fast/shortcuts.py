"""The seam: all that the rest of vitviz uses of this folder. With VITVIZ_STOCK_KERNELS set, it is torch's own."""

import os
from collections.abc import Callable, Iterable

import torch.nn.functional as F
from torch import Tensor

from vitviz.fast import fastest, kernels
from vitviz.fast.fast_linear import FastLinear
from vitviz.fast.fastest import bfloat16_pays
from vitviz.fast.kernels import attention_and_log_totals
from vitviz.fast.rounded_linear import RoundedLinear

__all__ = [
    "RoundedLinear",
    "attention_and_log_totals",
    "bfloat16_pays",
    "has_log_totals",
    "head_by_head",
    "head_product",
    "linear_for",
]


def _is_on() -> bool:
    return not os.environ.get("VITVIZ_STOCK_KERNELS")


def linear_for(unchanging: Iterable[Tensor] = ()) -> Callable[..., Tensor]:
    """F.linear, which may keep a packed copy of the `unchanging` weights."""
    return FastLinear(unchanging) if _is_on() else F.linear


def head_by_head() -> bool:
    return _is_on() and fastest.head_by_head()


def head_product(left: Tensor, right: Tensor) -> Tensor:
    return kernels.head_product(left, right)


def has_log_totals() -> bool:
    return _is_on() and kernels.has_log_totals()

"""Linear layers in bfloat16, with everything around them in float32."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class RoundedLinear:
    """F.linear as W·(x − μ) in bfloat16, plus W·μ + b in float32, where μ is the mean of a weight's first input.

    Tokens share a large constant part. Rounded, it would shift every picture alike, and no average would remove that.
    """

    def __init__(self) -> None:
        self._known: dict[Any, tuple[Tensor, Tensor, Tensor, Tensor]] = {}

    def __call__(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        # A weight that the model computes is a new tensor in each pass, and cannot be kept.
        if type(weight) is not torch.nn.Parameter or weight.ndim != 2 or input.dtype != torch.float32:
            return F.linear(input, weight, bias)
        key = weight.data_ptr(), weight.shape, weight.stride()
        if key not in self._known:
            centre = input.reshape(-1, input.shape[-1]).mean(0)
            self._known[key] = weight, weight.bfloat16(), centre, weight @ centre  # held, so no other takes its address
        _, rounded, centre, constant = self._known[key]
        output = F.linear((input - centre).bfloat16(), rounded).float()
        return output.add_(constant if bias is None else constant + bias)

"""LibraGrad (Mehri et al. 2025, arXiv 2411.16760): gradients with gates, norms and attention held constant."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vitviz.capture.calls import Call, Scores
from vitviz.capture.mode import Intervention, Operation

GATED_ACTIVATIONS = {F.gelu, F.silu, F.mish, F.hardswish}
# What hand-written gates and norms are made of.
CONSTANTS = {
    getattr(home, name)
    for home in (torch, Tensor)
    for name in ("sigmoid", "tanh", "erf", "rsqrt", "sqrt", "std", "norm")
}
MULTIPLICATIONS = {torch.mul, Tensor.mul, Tensor.__mul__, Tensor.__rmul__}


class LibraRules(Intervention):
    def __init__(self, after_calls: int = 0) -> None:
        """They change no value, so they can wait for as many attentions as `Gradients` does."""
        self._after_calls, self._calls = after_calls, 0

    def stand_in(self, operation: Operation) -> Operation | None:
        if self._calls < self._after_calls:
            return None
        if operation is F.layer_norm:
            return _layer_norm
        if operation in (F.rms_norm, torch.rms_norm):
            return _rms_norm
        if operation is F.normalize:
            return _normalize
        if operation in GATED_ACTIVATIONS:
            return partial(_with_constant_gate, operation)
        if operation in CONSTANTS:
            return lambda *args, **kwargs: operation(*args, **kwargs).detach()
        return partial(_shared_product, operation) if operation in MULTIPLICATIONS else None

    def prepare(self, call: Call) -> None:
        self._calls += 1
        if scores := call.scores:
            mask = None if scores.mask is None else scores.mask.detach()
            call.scores = Scores(scores.query.detach(), scores.key.detach(), mask, scores.scale)
        elif call.weights is not None:
            call.weights = call.weights.detach()

    def outcome(self, call: Call, result: Tensor) -> Tensor:
        """A constant passes no gradient on, but may be asked for its own."""
        return result.requires_grad_() if call.number >= self._after_calls else result


def _with_constant_gate(activation: Operation, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    value = input.detach()
    kwargs.pop("inplace", None)
    return input * activation(value, **kwargs).div_(value).nan_to_num_(0.5)


def _shared_product(multiply: Operation, *factors: Any) -> Tensor:
    """Each factor would otherwise claim all of the product."""
    product = multiply(*factors)
    return (
        torch.lerp(product, product.detach(), 0.5)
        if all(getattr(one, "requires_grad", False) for one in factors)
        else product
    )


def _layer_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    axes = tuple(range(-len(normalized_shape), 0))
    normed = _rms_norm(input - input.mean(axes, keepdim=True), normalized_shape, weight, eps)
    return normed if bias is None else normed + bias


def _rms_norm(input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    power = input.detach().square().mean(tuple(range(-len(normalized_shape), 0)), keepdim=True)
    normed = input * (power + (torch.finfo().eps if eps is None else eps)).rsqrt()
    return normed if weight is None else normed * weight


def _normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12, out: None = None) -> Tensor:
    return input / input.detach().norm(p, dim, keepdim=True).clamp_min(eps)

"""Libra FullGrad+ (Mehri et al. 2025): a backward pass in which gates, norms and attention are constants."""

import re
from typing import Any
from weakref import WeakSet

import torch
import torch.nn.functional as F
from torch import Tensor

from vitviz.capture.mode import Operation
from vitviz.errors import UnsupportedModelError
from vitviz.experiments.residual import ResidualWatcher
from vitviz.models.model import Model

GATED_ACTIVATIONS = {F.gelu, F.silu, F.mish, F.hardswish}
# What hand-written gates and norms are made of.
CONSTANTS = {
    getattr(home, name)
    for home in (torch, Tensor)
    for name in ("sigmoid", "tanh", "erf", "rsqrt", "sqrt", "std", "norm")
}
MULTIPLICATIONS = {torch.mul, Tensor.mul, Tensor.__mul__, Tensor.__rmul__}

_passed: WeakSet[Model] = WeakSet()


class Libra(ResidualWatcher):
    gradients = constant_weights = unfuses = True

    def compute(self, operation: Operation, *args: Any, **kwargs: Any) -> Any:
        if operation is F.layer_norm:
            return _layer_norm(*args, **kwargs)
        if operation in (F.rms_norm, torch.rms_norm):
            return _rms_norm(*args, **kwargs)
        if operation in GATED_ACTIVATIONS:
            value = args[0].detach()
            kwargs.pop("inplace", None)
            return args[0] * operation(value, **kwargs).div_(value).nan_to_num_(0.5)
        result = super().compute(operation, *args, **kwargs)
        if operation in CONSTANTS:
            return result.detach()
        if operation in MULTIPLICATIONS and all(getattr(part, "requires_grad", False) for part in args):
            return torch.lerp(result, result.detach(), 0.5)  # each factor would otherwise claim all of the product
        return result

    def scores(self, logit: Tensor, depth: int) -> Tensor:
        """[layer, token]: Σ_channel x ⊙ ∂logit/∂x at each block's input."""
        inputs = self.block_inputs[:depth]
        if len(inputs) < depth or not logit.requires_grad:
            raise _refused()
        gradients = torch.autograd.grad(logit, inputs, retain_graph=True, materialize_grads=True)
        return torch.stack([(x.detach() * g).sum(-1).flatten() for x, g in zip(inputs, gradients, strict=True)])


def check_sum_rule(model: Model) -> None:
    """With every bias zeroed, each block's scores must add up to the logit, or some operation was missed."""
    if model in _passed:
        return
    unbiased = model.with_zeros(
        name for name, _ in model.network.module.named_parameters() if re.search(r"bias|beta$", name)
    )
    watcher = Libra()
    logits = unbiased.output(model.network.noise(), watcher)[0]
    logit = logits[logits.abs().argmax()]
    totals = watcher.scores(logit, len(model.heads)).sum(1)
    if not torch.allclose(totals, logit.detach(), rtol=5e-3, atol=1e-6):
        raise _refused()
    _passed.add(model)


def _refused() -> UnsupportedModelError:
    return UnsupportedModelError(
        "Libra FullGrad+ does not add up to the logit on this model, so its map would be wrong; "
        "use gradient-weighted rollout."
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

"""Libra FullGrad+ (Mehri et al. 2025): a backward pass in which gates, norms and attention are constants."""

import re
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vitviz.capture.calls import Call, Scores
from vitviz.capture.interventions import Gradients
from vitviz.capture.mode import Intervention, Operation
from vitviz.capture.observers import BlockInputs
from vitviz.errors import UnsupportedModelError
from vitviz.models.layout import Layout
from vitviz.models.model import Model

GATED_ACTIVATIONS = {F.gelu, F.silu, F.mish, F.hardswish}
# What hand-written gates and norms are made of.
CONSTANTS = {
    getattr(home, name)
    for home in (torch, Tensor)
    for name in ("sigmoid", "tanh", "erf", "rsqrt", "sqrt", "std", "norm")
}
MULTIPLICATIONS = {torch.mul, Tensor.mul, Tensor.__mul__, Tensor.__rmul__}


class LibraRules(Intervention):
    def stand_in(self, operation: Operation) -> Operation | None:
        if operation is F.layer_norm:
            return _layer_norm
        if operation in (F.rms_norm, torch.rms_norm):
            return _rms_norm
        if operation in GATED_ACTIVATIONS:
            return partial(_with_constant_gate, operation)
        if operation in CONSTANTS:
            return lambda *args, **kwargs: operation(*args, **kwargs).detach()
        return partial(_shared_product, operation) if operation in MULTIPLICATIONS else None

    def prepare(self, call: Call) -> None:
        if scores := call.scores:
            mask = None if scores.mask is None else scores.mask.detach()
            call.scores = Scores(scores.query.detach(), scores.key.detach(), mask, scores.scale)
        elif call.weights is not None:
            call.weights = call.weights.detach()


class Libra:
    """One forward pass, from which any logit can be explained."""

    def __init__(self, model: Model, pixels: Tensor, *more: Intervention) -> None:
        self._inputs: list[Tensor] = []
        inputs = BlockInputs(lambda stream, *_: self._inputs.append(stream))
        self.logits = model.output(pixels, LibraRules(), Gradients(), inputs, *more)[0]
        self._layout: Layout = model.layout_at((pixels.shape[2], pixels.shape[3]))

    def scores(self, logit: Tensor) -> list[Tensor]:
        """For each layer, [token]: Σ_channel x ⊙ ∂logit/∂x at its block's input."""
        inputs = self._inputs[: len(self._layout.layers)]
        if len(inputs) < len(self._layout.layers) or not logit.requires_grad:
            raise _refused()
        gradients = torch.autograd.grad(logit, inputs, retain_graph=True, materialize_grads=True)
        return [(x.detach() * gradient).sum(-1).flatten().cpu() for x, gradient in zip(inputs, gradients, strict=True)]

    def evidence(self, logit: Tensor) -> np.ndarray:
        """[row, col] on the finest grid."""
        finest = self._layout.finest.grid
        total = np.zeros(finest.shape, np.float32)
        for tokens, scores in zip(self._layout.block_inputs, self.scores(logit), strict=True):
            if tokens is None:
                raise _refused()
            total += tokens.grid.spread(tokens.on_grid(scores.numpy()), finest)
        return total


def check_sum_rule(model: Model) -> None:
    """With every bias zeroed, each block's scores must add up to the logit, or some operation was missed."""
    if model.obeys_sum_rule:
        return
    unbiased = model.with_prompts([]).with_zeros(
        name for name, _ in model.network.module.named_parameters() if re.search(r"bias|beta$", name)
    )
    libra = Libra(unbiased, model.network.noise())
    logit = libra.logits[libra.logits.abs().argmax()]
    totals = torch.stack([scores.sum() for scores in libra.scores(logit)])
    if not torch.allclose(totals, logit.detach().cpu(), rtol=5e-3, atol=1e-6):
        raise _refused()
    model.obeys_sum_rule = True


def _refused() -> UnsupportedModelError:
    return UnsupportedModelError(
        "Libra FullGrad+ does not add up to the logit on this model, so its map would be wrong; "
        "use gradient-weighted rollout."
    )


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

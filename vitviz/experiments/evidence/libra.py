"""Layer-wise Input×Gradient under Libra's rules, and the check that those rules cover a model."""

import re
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vitviz.errors import UnsupportedModelError
from vitviz.experiments.evidence.gradients import GradientPass, gradients_of
from vitviz.experiments.evidence.libra_rules import LibraRules
from vitviz.experiments.evidence.request import Explanation, Request
from vitviz.models.model import Model


def libra(request: Request) -> Explanation:
    require_sum_rule(request.model)
    run, layers = request.run(LibraRules()), request.layers or range(request.depth)
    maps = [summed(run, layers, scores(run, one.score(run.passed), layers)) for one in request.settled(run)]
    return Explanation(np.stack(maps), layers)


def scores(run: GradientPass, score: Tensor, layers: Sequence[int]) -> list[Tensor]:
    inputs = [run.block(layer).input for layer in layers]
    return input_times_gradient(inputs, gradients_of(score, inputs))


def input_times_gradient(inputs: Sequence[Tensor], gradients: Sequence[Tensor]) -> list[Tensor]:
    """For each block, [token]: Σ_channel x ⊙ ∂score/∂x."""
    return [(x.detach() * gradient).sum(-1).flatten() for x, gradient in zip(inputs, gradients, strict=True)]


def summed(run: GradientPass, layers: Sequence[int], by_layer: Sequence[Tensor]) -> np.ndarray:
    return np.sum([run.on_finest(run.stream(layer), one) for layer, one in zip(layers, by_layer, strict=True)], 0)


def obeys_sum_rule(model: Model) -> bool:
    if model.network.obeys_sum_rule is None:
        model.network.obeys_sum_rule = _adds_up(model.with_prompts([]))
    return model.network.obeys_sum_rule


def _adds_up(model: Model) -> bool:
    """With every bias zeroed, each block's scores must add up to the output, or some operation was missed."""
    biases = (name for name in model.network.module.state_dict() if re.search(r"bias|beta$|running_mean$", name))
    run = GradientPass(model.with_zeros(biases), model.network.noise(), LibraRules())
    output = run.output.flatten()[run.output.abs().argmax()]
    if not (run.has_blocks and output.requires_grad):
        return False
    # A decoder of maps also reads the earlier blocks, so only the first lies on every path.
    layers = range(len(model.heads) if run.output.ndim < 3 else 1)
    totals = torch.stack([one.sum() for one in scores(run, output, layers)])
    return torch.allclose(totals, output.detach(), rtol=5e-3, atol=1e-6)


def require_sum_rule(model: Model) -> None:
    if not obeys_sum_rule(model):
        raise UnsupportedModelError(
            "Libra's scores do not add up to the output on this model, so its map would be wrong; "
            "use the default method, or gradient-weighted rollout."
        )

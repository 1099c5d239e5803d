"""Libra FullGrad+ (Mehri et al. 2025, arXiv 2411.16760): layer-wise Input×Gradient, and the same for every bias."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from vitviz.capture.calls import Call
from vitviz.capture.mode import Observer, Operation
from vitviz.core.windows import PADDING
from vitviz.errors import UnsupportedModelError
from vitviz.experiments.evidence.gradients import GradientPass, gradients_of
from vitviz.experiments.evidence.libra import input_times_gradient, require_sum_rule, summed
from vitviz.experiments.evidence.libra_rules import LibraRules
from vitviz.experiments.evidence.request import Explanation, Request

PLACE_OF_BIAS: dict[Operation, int] = {F.linear: 2, F.layer_norm: 3}


class _BiasProbes(LibraRules, Observer):
    """Adds each bias once more, times a zero for each token. That zero's gradient is Σ bias ⊙ ∂score/∂output."""

    def __init__(self, linear: Operation, own_calls: int) -> None:
        super().__init__()
        self._linear, self._own_calls, self._in_decoder = linear, own_calls, False
        self.probes: list[Tensor] = []
        self.probes_before = WeakIdKeyDictionary()
        """For each tensor, how many probes there were at its first use."""

    def before(self, operation: Operation, args: tuple[Any, ...]) -> None:
        if args and isinstance(args[0], Tensor):
            self.probes_before.setdefault(args[0], len(self.probes))

    def heard(self, call: Call) -> None:
        self._in_decoder = call.number >= self._own_calls

    def stand_in(self, operation: Operation) -> Operation | None:
        ruled = super().stand_in(operation)
        if operation not in PLACE_OF_BIAS or self._in_decoder:
            return ruled
        return partial(self._probed, ruled or self._linear, PLACE_OF_BIAS[operation])

    def _probed(self, operation: Operation, place: int, *args: Any, **kwargs: Any) -> Tensor:
        output, bias = operation(*args, **kwargs), args[place] if len(args) > place else kwargs.get("bias")
        if bias is None:
            return output
        self.probes.append(output.new_zeros(*output.shape[:-1], 1).requires_grad_())
        return output + self.probes[-1] * bias


def libra_fullgrad(request: Request) -> Explanation:
    model, layers = request.model, request.layers or range(request.depth)
    require_sum_rule(model)
    biases = _BiasProbes(model.network.linear, model.structure.layout.own_calls)
    run = request.run(biases)
    inputs = [run.block(layer).input for layer in range(request.depth)]
    spans = list(pairwise([*(biases.probes_before[x] for x in inputs), len(biases.probes)]))
    maps = []
    for question in request.settled(run):
        gradients = gradients_of(question.score(run.passed), [*biases.probes, *inputs])
        of_inputs = input_times_gradient(inputs, gradients[len(biases.probes) :])
        total = summed(run, layers, [of_inputs[layer] for layer in layers])
        for layer in layers:
            of_biases = gradients[slice(*spans[layer])]
            placed = [(term, values) for term in of_biases if (values := _placed(run, layer, term)) is not None]
            if layer + 1 < request.depth:
                _check_complete(of_inputs[layer], [term for term, _ in placed], of_inputs[layer + 1])
            total = sum((values for _, values in placed), total)
        maps.append(total)
    return Explanation(np.stack(maps), layers)


def _placed(run: GradientPass, layer: int, term: Tensor) -> np.ndarray | None:
    """A block's layers work on its tokens, on its windows, or on the next block's tokens, where it merges its own."""
    placement = run.layout.layers[layer]
    if placement.windows:
        slots = placement.windows.queries
        if (len(term), term.numel()) == (len(slots), slots.numel()) and len(slots) > 1:
            by_token = term.new_zeros(placement.queries.count)
            by_token[slots[slots != PADDING]] = term.view(slots.shape)[slots != PADDING]
            return run.on_finest(placement.queries, by_token)
    streams = run.layout.block_inputs[layer : layer + 2]
    return next((run.on_finest(one, term) for one in streams if one and one.count == term.numel()), None)


def _check_complete(before: Tensor, biases: list[Tensor], after: Tensor) -> None:
    """What enters a block and what its biases add must make what enters the next."""
    terms = torch.cat([before, *(term.flatten() for term in biases), -after])
    if terms.sum().abs() > 1e-4 * terms.abs().sum():
        raise UnsupportedModelError(
            "This model has biases outside the linear layers and norms of its tokens, which Libra FullGrad+ would "
            "miss; use the method libra, which needs none."
        )

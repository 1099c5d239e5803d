"""The named ways in which vitviz changes a pass."""

from collections.abc import Mapping
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from vitviz.capture.calls import Call, fold
from vitviz.capture.mode import Intervention, Operation
from vitviz.core.attention import Factored
from vitviz.fast import shortcuts

MOST_UNFUSED_WEIGHTS = 2**21  # 8 MB a layer
MOST_TOKENS_WITH_MEAN = 1600  # 10 MB a layer
MOST_LOG_TOTAL = 500  # the rounding of a larger one would show in the weights


class PassEnded(Exception):
    """Raised by `EndsAfter`, to skip the rest of the pass."""


class EndsAfter(Intervention):
    def __init__(self, calls: int) -> None:
        self._calls = calls

    def outcome(self, call: Call, result: Tensor) -> Tensor:
        if call.number + 1 == self._calls:
            raise PassEnded
        return result


class HeadsOff(Intervention):
    def __init__(self, off: Mapping[int, list[int]]) -> None:
        """`off` gives, for a call's number, the places on its folded axis whose output is zeroed."""
        self._off = off

    def outcome(self, call: Call, result: Tensor) -> Tensor:
        if call.number not in self._off:
            return result
        on = result.new_ones(call.shape[0])
        on[self._off[call.number]] = 0
        return result * on.view(*result.shape[:-2], 1, 1)


class LinearLayers(Intervention):
    """Hands linear layers to another kernel, once `after_calls` attentions have run."""

    def __init__(self, linear: Operation, after_calls: int = 0) -> None:
        self._linear, self._waits_for = linear, after_calls

    def prepare(self, call: Call) -> None:
        self._waits_for -= 1

    def stand_in(self, operation: Operation) -> Operation | None:
        return self._linear if operation is F.linear and self._waits_for <= 0 else None


class Gradients(Intervention):
    """Follows gradients from the input, or only once `after_calls` attentions have run.

    Small weights are kept whole; fused attention would compute them again.
    """

    follows_gradients = True

    def __init__(self, after_calls: int = 0) -> None:
        self._after_calls = after_calls

    def input(self, pixels: Tensor) -> Tensor:
        return pixels if self._after_calls else pixels.requires_grad_().clone()

    def outcome(self, call: Call, result: Tensor) -> Tensor:
        return result.detach().requires_grad_().clone() if call.number + 1 == self._after_calls else result

    def prepare(self, call: Call) -> None:
        if call.number < self._after_calls:
            return
        if (scores := call.scores) and scores.mask is None and torch.Size(call.shape).numel() <= MOST_UNFUSED_WEIGHTS:
            call.weights = (scores.query * scores.scale @ scores.key.mT).softmax(-1)


class RolloutShortcuts(Intervention):
    """Keeps what will shorten rollout's walk over the weights: their mean, or else their rows' totals."""

    def __init__(self, windowed_calls: set[int]) -> None:
        self._windowed = windowed_calls

    def attend(self, call: Call) -> Tensor | None:
        attention, values = call.attention, fold(call.values)
        suits = values.is_cpu and values.dtype == torch.float32 and call.number not in self._windowed
        if not (suits and isinstance(attention, Factored)):
            return None
        _, queries, keys = attention.shape
        keep_mean = max(queries, keys) <= MOST_TOKENS_WITH_MEAN
        if keep_mean or attention.head_by_head(queries * keys):
            output, call.attention = attention.applied(values, keep_mean=keep_mean)
            return output
        if attention.bias is not None or values.shape != attention.query.shape or not shortcuts.has_log_totals():
            return None
        output, log_totals = shortcuts.attention_and_log_totals(attention.query, attention.key, values)
        if log_totals.abs().max() < MOST_LOG_TOTAL:
            call.attention = replace(attention, log_totals=log_totals)
        return output

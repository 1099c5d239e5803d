"""Which tokens a model's head reads, and what its extra tokens are called."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vitviz.capture.calls import Call, fold
from vitviz.capture.mode import Intervention, Observer, Operation
from vitviz.core.attention import Attention
from vitviz.core.tokens import CLS, DISTILLATION, Tokens
from vitviz.core.trace import Readout
from vitviz.models.layout import Layout
from vitviz.models.network import Network

AVERAGES = {
    torch.mean,
    Tensor.mean,
    torch.sum,
    Tensor.sum,
    F.adaptive_avg_pool1d,
    F.avg_pool1d,
    F.adaptive_avg_pool2d,
    F.adaptive_avg_pool3d,
}
MAXIMA = {torch.amax, Tensor.amax, torch.max, Tensor.max, F.adaptive_max_pool1d, F.adaptive_max_pool2d}
NOT_A_MEAN = "This model's head is not a plain mean of tokens; their mean stands in for its readout."
MEAN_OF_PATCHES = "mean of patches"


@dataclass(frozen=True)
class ReadoutRule:
    """It holds at any size."""

    name: str
    extras: tuple[str, ...] = ()
    on_patches: float | None = 1
    """The patches' share. With None, each patch counts as much as each of `extras`."""
    pooling: tuple[int, tuple[int, ...]] | None = None
    """Under attention pooling, that operation's number and the queries that the head reads."""

    def weights(self, tokens: Tokens) -> np.ndarray:
        patches = tokens.grid.count
        share = patches / (patches + len(self.extras)) if self.on_patches is None else self.on_patches
        weights = np.zeros(tokens.count, np.float32)
        weights[tokens.patches] = share / patches
        weights[[tokens.extras[name] for name in self.extras]] = (1 - share) / max(len(self.extras), 1)
        return weights

    def of(self, layout: Layout, attention_of: Callable[[int], Attention]) -> Readout:
        """Attention pooling reads other tokens in each picture."""
        if self.pooling is None:
            each = (layer.queries for layer in reversed(layout.layers))
            tokens = next(tokens for tokens in each if tokens.extras.keys() >= set(self.extras))
            return Readout(self.name, tokens, self.weights(tokens))
        call, queries = self.pooling
        weights = attention_of(call).weights()[:, queries].mean((0, 1))
        return Readout(self.name, layout.cross[call], weights.cpu().numpy())


class Reductions(Observer):
    """The means and maxima of a pass."""

    def __init__(self) -> None:
        self._seen: list[tuple[int, Operation, torch.Size, torch.Size]] = []
        self._calls = 0

    def heard(self, call: Call) -> None:
        self._calls += 1

    def after(self, operation: Operation, args: tuple[Any, ...], result: Any) -> None:
        if (operation in AVERAGES or operation in MAXIMA) and args:
            reduced = result if isinstance(result, Tensor) else result[0]
            self._seen.append((self._calls, operation, args[0].shape, reduced.shape))

    def pool(self, operations: set[Any], size: int, after_call: int, before_call: float = math.inf) -> bool:
        return any(
            after_call < calls <= before_call and operation in operations and before.count(size) > after.count(size)
            for calls, operation, before, after in self._seen
        )


class _FromOneCall(Intervention):
    """Follows gradients from one attention's result. What comes before it does not matter, and is not computed."""

    follows_gradients = True

    def __init__(self, number: int) -> None:
        self._number = number
        self.result: Tensor | None = None

    def stand_in(self, operation: Operation) -> Operation | None:
        return _any_linear if operation is F.linear and self.result is None else None

    def attend(self, call: Call) -> Tensor | None:
        return call.values.new_ones(*call.shape[:2], call.values.shape[-1]) if self.result is None else None

    def outcome(self, call: Call, result: Tensor) -> Tensor:
        if call.number == self._number:
            self.result = result.detach().requires_grad_()
            return self.result.clone()
        return result


def _any_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return weight[..., 0].expand(*input.shape[:-1], -1).clone()


def rows_read(network: Network, call: int) -> np.ndarray | None:
    """Which queries of an attention reach the output. NaN gets through a head of zeros; a gradient does not."""
    output = network.run(network.noise(), start := _FromOneCall(call)).output
    if output is None or start.result is None or not output.requires_grad:
        return None
    (taint,) = torch.autograd.grad(output, start.result, torch.full_like(output, torch.nan), allow_unused=True)
    rows = None if taint is None else fold(taint).isnan().any(2).any(0).cpu().numpy()
    return rows if rows is not None and rows.any() else None


def extra_names(module: nn.Module, layout: Layout, read: set[int]) -> list[str]:
    """From the names of its weights. `read` numbers the extra tokens that the head reads."""
    weights = " ".join(name for name, weight in module.named_parameters() if weight.numel())
    kinds = {
        "register": r"reg(ister)?s?(_token|\b)|storage_token",
        "detection": "det(ection)?_token",
        "prompt": "prompt",
    }
    kind = next((kind for kind, pattern in kinds.items() if re.search(pattern, weights)), "extra")
    first = [number for number, layer in enumerate(layout.entries) if layer == 0]
    if len(read) <= 2 and not read >= set(first):
        first.sort(key=lambda number: number not in read)  # CLS is the one that the head reads, wherever it stands
    names = [CLS] if re.search(r"cls|class_?(tok|emb)", weights) or kind == "extra" else []
    names += [DISTILLATION] if re.search(r"dist(illation)?_token", weights) else []
    by_number = dict(zip(first, names + [f"{kind} {number}" for number in range(len(first))], strict=False))
    if not first and layout.entries and "cls" in weights:  # as in PVT and CvT, it joins for the last stage
        by_number[0] = CLS
    counts = Counter[int]()
    for number, layer in enumerate(layout.entries):
        if number not in by_number:
            by_number[number] = f"{kind} {counts[layer]} of layer {layer}"
            counts[layer] += 1
    return [by_number[number] for number in range(len(layout.entries))]


def rule_for(
    tokens: Tokens, read: np.ndarray, output: Tensor, reductions: Reductions, last_call: int
) -> tuple[ReadoutRule, list[str]]:
    """The readout of a head that reads those of the last layer's `tokens`, and a note if it is only a stand-in."""
    names = tuple(name for name, index in tokens.extras.items() if read[index])
    if not read[tokens.patches].any():
        together = " and ".join(names) if len(names) < 4 else f"{len(names)} {names[-1].split()[0]} tokens"
        return ReadoutRule(names[0] if len(names) == 1 else f"mean of {together}", names, 0), []
    if output.ndim > 2:  # a map, or the tokens themselves
        if CLS in names and tokens.count in output.shape[:2]:
            return ReadoutRule(CLS, (CLS,), 0), []
        return ReadoutRule("mean of tokens", names, None) if names else ReadoutRule(MEAN_OF_PATCHES), []

    def pools(operations: set[Any], *sizes: int) -> bool:
        return any(reductions.pool(operations, size, last_call) for size in sizes)

    of_patches, of_all = pools(AVERAGES, tokens.grid.count, tokens.grid.shape[0]), pools(AVERAGES, int(read.sum()))
    is_mean = (of_patches or of_all) and read[tokens.patches].all() and not pools(MAXIMA, int(read.sum()))
    notes = [] if is_mean or tokens.grid.count == 1 else [NOT_A_MEAN]
    if not names:
        return ReadoutRule(MEAN_OF_PATCHES), notes
    if of_patches and not of_all:
        return ReadoutRule(f"{' and '.join(names)} + {MEAN_OF_PATCHES}", names, 0.5), notes
    return ReadoutRule("mean of tokens", names, None), notes

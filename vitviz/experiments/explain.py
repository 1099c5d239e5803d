"""Evidence for a class, patch by patch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vitviz.capture.calls import Call
from vitviz.capture.interventions import Gradients
from vitviz.capture.mode import Intervention
from vitviz.capture.observers import EachCall
from vitviz.core.attention import ALL, Attention, Heads, join_heads
from vitviz.core.layer import feeding
from vitviz.core.trace import Readout
from vitviz.errors import VitvizError
from vitviz.experiments.libra import Libra, check_sum_rule
from vitviz.images import Box, PictureSource, open_picture
from vitviz.models.labels import class_index
from vitviz.models.model import Model, uses_device
from vitviz.vocabulary import Method, Size

Target = int | str | None
"""A class by number or name; None is the one predicted, or a regression's first value."""

METHOD_NAMES = {"libra": "Libra FullGrad+", "gradient_rollout": "gradient-weighted rollout"}


class AttentionGradients:
    """One forward pass that keeps each attention operation, and any logit's gradient at their results."""

    def __init__(self, model: Model, pixels: Tensor, *more: Intervention) -> None:
        self.calls: list[Call] = []
        self.logits = model.output(pixels, Gradients(), EachCall(self.calls.append), *more)[0]
        self.layout = model.layout_at((pixels.shape[2], pixels.shape[3]))

    def by_layer(self, logit: Tensor) -> list[list[tuple[Call, Tensor]]]:
        results = [self.calls[call].result for calls in self.layout.calls for call in calls]
        gradients = iter(torch.autograd.grad(logit, results, retain_graph=True, materialize_grads=True))
        return [[(self.calls[call], next(gradients)) for call in calls] for calls in self.layout.calls]


@dataclass(frozen=True, eq=False)
class _Relevance(Attention):
    """max(0, A ⊙ ∂logit/∂A), in the place of A."""

    call: Call
    gradient: Tensor

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.call.shape

    @property
    def device(self) -> torch.device:
        return self.gradient.device

    def weights(self, rows: slice = ALL, heads: Heads = ALL) -> Tensor:
        weights = self.call.attention.weights(rows, heads)
        return weights.mul_(self.call.weight_gradient(self.gradient, heads, rows)).clamp_min_(0)


def explain(
    model: Model,
    image: PictureSource,
    target: Target = None,
    *,
    method: Method = "libra",
    size: Size = None,
    crop: Box | None = None,
    heads_off: Iterable[tuple[int, int]] = (),
) -> np.ndarray:
    """[row, col]: evidence for a class. Libra FullGrad+ is signed; gradient-weighted rollout is not."""
    return explain_each(model, image, [target], method=method, size=size, crop=crop, heads_off=heads_off)[0]


@uses_device
def explain_each(
    model: Model,
    image: PictureSource,
    targets: Sequence[Target],
    *,
    method: Method = "libra",
    size: Size = None,
    crop: Box | None = None,
    heads_off: Iterable[tuple[int, int]] = (),
) -> np.ndarray:
    """[target, row, col], from one forward pass."""
    model.require_labels()
    if method not in METHOD_NAMES:
        raise VitvizError(f"There is no method {method!r}; choose {' or '.join(METHOD_NAMES)}.")
    feed = model.feed(open_picture(image), size, crop)
    off = model.switched_off(model.layout_at(feed.size), heads_off)
    if method == "libra":
        check_sum_rule(model)
        libra = Libra(model, feed.batch, off)
        return np.stack([libra.evidence(logit_of(model, libra.logits, target)) for target in targets])
    passed = AttentionGradients(model, feed.batch, off)
    readout = model.readout(passed.layout, lambda call: passed.calls[call].attention)
    return np.stack([_rolled_out(passed, logit_of(model, passed.logits, target), readout) for target in targets])


def logit_of(model: Model, logits: Tensor, target: Target) -> Tensor:
    return logits[target_index(model, logits, target)]


def target_index(model: Model, logits: Tensor, target: Target) -> int:
    if target is None:
        return 0 if model.task == "regression" else int(logits.argmax())
    return class_index(target, model.require_labels())


def _rolled_out(passed: AttentionGradients, logit: Tensor, readout: Readout) -> np.ndarray:
    """readout · (R − I), for R = (I + Ā_last) ⋯ (I + Ā_0) and Ā = mean_head(max(0, A ⊙ ∂logit/∂A))."""
    layers = passed.layout.layers
    tokens = layers[-1].queries
    start, gained = tokens.received(readout.weights, readout.tokens), np.zeros(tokens.count, np.float32)
    for index, calls in reversed(list(enumerate(passed.by_layer(logit)))):
        layer, tokens = layers[index], feeding(layers, index)
        relevance = layer.placed(join_heads([_Relevance(call, gradient) for call, gradient in calls]))
        moved = relevance.looks_at(torch.from_numpy(start + gained)).mean(0).cpu().numpy()
        start = tokens.received(start, layer.queries)
        gained = tokens.received(gained, layer.queries) + tokens.received(moved, layer.keys)
    return tokens.grid.spread(tokens.on_grid(gained), passed.layout.finest.grid)

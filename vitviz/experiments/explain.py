"""Evidence for a class, patch by patch."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vitviz.capture.mode import Call, Capture
from vitviz.errors import VitvizError
from vitviz.experiments.libra import Libra, check_sum_rule
from vitviz.images import Box, PictureSource, open_picture
from vitviz.models.labels import class_index
from vitviz.models.model import Model, uses_device
from vitviz.vocabulary import Method, Size

Target = int | str | None
"""A class by number or name; None is the one predicted, or a regression's first value."""

METHOD_NAMES = {"libra": "Libra FullGrad+", "gradient_rollout": "gradient-weighted rollout"}


class KeepCalls(Capture):
    gradients = unfuses = True

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.calls: list[Call] = []

    def heard(self, call: Call) -> None:
        self.calls.append(call)

    def gradients_of(self, logit: Tensor) -> list[tuple[Call, Tensor]]:
        """Each call, with the logit's gradient at its result."""
        found = torch.autograd.grad(
            logit, [call.result for call in self.calls], retain_graph=True, materialize_grads=True
        )
        return list(zip(self.calls, found, strict=True))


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
    feed, off = model.feed(open_picture(image), size, crop), model.off_by_call(heads_off)
    if method == "libra":
        check_sum_rule(model)
        libra = Libra(off)
        logits = model.output(feed.batch, libra)[0]
        scores = [libra.scores(logit_of(model, logits, target), len(model.heads)).sum(0) for target in targets]
    else:
        kept = KeepCalls(off)
        logits = model.output(feed.batch, kept)[0]
        readout = torch.tensor(model.with_readout(feed.tokens, kept.calls[-1].attention).readout, device=logits.device)
        scores = [_rolled_out(model.by_layer(kept.gradients_of(logit_of(model, logits, t))), readout) for t in targets]
    return feed.tokens.on_grid(torch.stack(scores).cpu().numpy())


def logit_of(model: Model, logits: Tensor, target: Target) -> Tensor:
    if target is None:
        return logits[0 if model.task == "regression" else int(logits.argmax())]
    return logits[class_index(target, model.require_labels())]


def _rolled_out(layers: list[list[tuple[Call, Tensor]]], readout: Tensor) -> Tensor:
    """readout · (R − I), for R = (I + Ā_last) ⋯ (I + Ā_0) and Ā = mean_head(max(0, A ⊙ ∂logit/∂A))."""
    gained = torch.zeros_like(readout)
    for layer in reversed(layers):
        vector, head_count = readout + gained, sum(call.attention.shape[0] for call, _ in layer)
        for call, gradient in layer:
            for heads, rows, weights in call.attention.blocks():
                relevance = weights.mul_(call.weight_gradient(gradient, heads, rows)).clamp_min_(0)
                gained += (vector[rows] @ relevance).sum(0) / head_count
    return gained

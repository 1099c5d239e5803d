"""Grad-CAM (Selvaraju et al. 2017, arXiv 1610.02391), on the tokens that go into a block's attention.

A block's output would not do for the last: a head that reads CLS gives its patches no gradient.
"""

from typing import Any

import numpy as np
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from vitviz.capture.mode import Observer, Operation
from vitviz.experiments.evidence.gradients import GradientPass, gradients_of
from vitviz.experiments.evidence.request import Explanation, Request


class Norms(Observer):
    def __init__(self) -> None:
        self._seen: list[tuple[Tensor, Tensor]] = []

    def after(self, operation: Operation, args: tuple[Any, ...], result: Any) -> None:
        if operation in (F.layer_norm, F.rms_norm) and result.requires_grad:
            self._seen.append((args[0], result))

    def of(self, tokens: Tensor) -> Tensor:
        """A block that norms after its attention takes them as they are."""
        return next((normed for before, normed in self._seen if before is tokens), tokens)


def gradcam(request: Request) -> Explanation:
    layers = request.layers or request.last(1)
    run = request.run(norms := Norms(), since=layers[0])
    activations = [norms.of(run.block(layer).input) for layer in layers]
    maps = []
    for question in request.settled(run):
        gradients = gradients_of(question.score(run.passed), activations)
        maps.append(np.sum([cam(run, *each) for each in zip(layers, activations, gradients, strict=True)], 0))
    return Explanation(np.stack(maps), layers)


def cam(run: GradientPass, layer: int, activations: Tensor, gradient: Tensor) -> np.ndarray:
    """[row, col], from one picture's tokens."""
    tokens = run.stream(layer)
    weights = rearrange(gradient, "... channel -> (...) channel")[tokens.patches.tolist()].mean(0)
    return run.on_finest(tokens, (activations @ weights).relu())

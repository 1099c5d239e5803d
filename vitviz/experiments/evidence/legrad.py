"""LeGrad (Bousselham et al. 2024, arXiv 2404.03214): each late layer's output is scored by the model's own head."""

from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from einops import reduce
from torch import Tensor

from vitviz.capture.calls import Call
from vitviz.capture.mode import Intervention, Operation
from vitviz.capture.moments import zero_linear
from vitviz.capture.observers import ADDITIONS, BlockInputs, EachCall, summands
from vitviz.errors import UnsupportedModelError, VitvizError
from vitviz.experiments.evidence.gradients import GradientPass, Relevance, gradients_of
from vitviz.experiments.evidence.request import Explanation, Request
from vitviz.experiments.evidence.targets import Question
from vitviz.models.network import Passed

DEFAULT_LAYERS = 2  # as in the authors' code


class _BlockOutputs(Intervention):
    """A block ends where its MLP's result is added to the sum that its attention left."""

    def __init__(self) -> None:
        self.found: dict[int, Tensor] = {}
        self._middles: list[Tensor] = []
        self.observer = BlockInputs(lambda _, __, middle: self._middles.append(middle))

    def stand_in(self, operation: Operation) -> Operation | None:
        is_open = self._middles and len(self._middles) - 1 not in self.found
        return partial(self._add, operation) if is_open and operation in ADDITIONS else None

    def ended(self, layer: int, output: Tensor) -> Tensor:
        return output

    def _add(self, add: Operation, *args: Any, **kwargs: Any) -> Any:
        total, layer, middle = add(*args, **kwargs), len(self._middles) - 1, self._middles[-1]
        if any(part.data_ptr() == middle.data_ptr() and part.numel() == middle.numel() for part in summands(add, args)):
            total = self.found[layer] = self.ended(layer, total)
        return total


class _HeadAlone(_BlockOutputs):
    """Puts other tokens in the place of the last block's output. What comes before it is not computed."""

    follows_gradients = True

    def __init__(self, last: int, tokens: Tensor) -> None:
        super().__init__()
        self._last, self._tokens = last, tokens

    def stand_in(self, operation: Operation) -> Operation | None:
        return zero_linear if operation is F.linear and self._last not in self.found else super().stand_in(operation)

    def attend(self, call: Call) -> Tensor | None:
        return None if self._last in self.found else call.values.new_zeros(*call.shape[:2], call.values.shape[-1])

    def ended(self, layer: int, output: Tensor) -> Tensor:
        return self._tokens.clone() if layer == self._last else output


def legrad(request: Request) -> Explanation:
    blocks = _BlockOutputs()
    run = request.run(blocks, blocks.observer)
    outputs, last = blocks.found, request.depth - 1
    if not (
        run.has_blocks and outputs.keys() >= set(range(request.depth)) and _reads_only(request, run, outputs[last])
    ):
        raise UnsupportedModelError(
            "LeGrad needs blocks that end by adding to their tokens, and a head that reads the last block alone; "
            "this model has not, so use the default method."
        )
    first = min(layer for layer in range(request.depth) if _fits(outputs[layer], outputs[last]))
    layers = request.layers or request.last(min(DEFAULT_LAYERS, request.depth - first))
    if layers[0] < first:
        raise VitvizError(f"LeGrad needs tokens that fit the model's head; choose layers from {first} to {last}.")
    one_layer = _through_pool if request.model.structure.readout.pooling else _through_mean
    questions = request.settled(run)
    return Explanation(np.sum([one_layer(request, run, outputs, layer, questions) for layer in layers], 0), layers)


def _fits(tokens: Tensor, last: Tensor) -> bool:
    return tokens.shape[-1] == last.shape[-1] and tokens.numel() == last.numel()


def _head(request: Request, tokens: Tensor) -> tuple[Passed, list[Call]]:
    calls: list[Call] = []
    alone = _HeadAlone(request.depth - 1, tokens)
    return request.model.run(request.pixels, alone, alone.observer, EachCall(calls.append)), calls


def _reads_only(request: Request, run: GradientPass, tokens: Tensor) -> bool:
    alone, whole = _head(request, tokens.detach())[0].output, run.output.detach()
    assert alone is not None
    return torch.allclose(alone[0], whole, rtol=1e-3, atol=1e-3 * float(whole.abs().max()))


def _through_mean(
    request: Request, run: GradientPass, outputs: dict[int, Tensor], layer: int, questions: list[Question]
) -> list[np.ndarray]:
    """Whichever tokens the head reads, it gets the mean of all."""
    mean = reduce(outputs[layer], "... channel -> channel", "mean")
    passed, _ = _head(request, mean.expand_as(outputs[request.depth - 1]).contiguous())
    gradients = [run.at_attention(question.score(passed), [layer])[0] for question in questions]
    return [run.by_key(layer, each, weighted=False) for each in gradients]


def _through_pool(
    request: Request, run: GradientPass, outputs: dict[int, Tensor], layer: int, questions: list[Question]
) -> list[np.ndarray]:
    """Under attention pooling, the weights are the pool's."""
    assert request.model.structure.readout.pooling
    number, queries = request.model.structure.readout.pooling
    passed, calls = _head(request, outputs[layer].detach().reshape_as(outputs[request.depth - 1]).requires_grad_())
    pool, keys = calls[number], run.layout.cross[number]
    gradients = [gradients_of(question.score(passed), [pool.result])[0] for question in questions]
    return [run.on_finest(keys, Relevance(pool, each).weights()[:, queries].mean((0, 1))) for each in gradients]

"""LeGrad (Bousselham et al. 2024, arXiv 2404.03214): each late layer's output is scored by the model's own head."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from vitviz.capture.calls import Call
from vitviz.capture.moments import AtMoments, StartsAt
from vitviz.capture.observers import EachCall
from vitviz.errors import UnsupportedModelError, VitvizError
from vitviz.experiments.evidence.gradients import GradientPass, Relevance, gradients_of
from vitviz.experiments.evidence.request import Explanation, Request
from vitviz.experiments.evidence.targets import Question
from vitviz.models.network import Passed

DEFAULT_LAYERS = 2  # as in the authors' code


def legrad(request: Request) -> Explanation:
    ends, last = request.layout.outputs[:-1], request.depth - 1
    outputs: dict[int, Tensor] = {}

    def keep(layer: int, tokens: Tensor) -> None:
        outputs[layer] = tokens.clone()

    run = request.run(AtMoments({end.moment: partial(keep, layer) for layer, end in enumerate(ends)}))
    if len(outputs) < request.depth or not _reads_only(request, run, outputs[last]):
        raise UnsupportedModelError(
            "LeGrad needs blocks that each put out tokens, and a head that reads the last block alone; "
            "this model has not, so use the default method."
        )
    first = min(layer for layer, tokens in outputs.items() if tokens.shape == outputs[last].shape)
    layers = request.layers or request.last(min(DEFAULT_LAYERS, request.depth - first))
    if layers[0] < first:
        raise VitvizError(f"LeGrad needs tokens that fit the model's head; choose layers from {first} to {last}.")
    one_layer = _through_pool if request.model.structure.readout.pooling else _through_mean
    questions = request.settled(run)
    return Explanation(
        np.sum([one_layer(request, run, layer, outputs[layer], questions) for layer in layers], 0), layers
    )


def _head(request: Request, run: GradientPass, tokens: Tensor) -> tuple[Passed, list[Call]]:
    """The rest of the model, with `tokens` in the place of the last block's output."""
    calls: list[Call] = []
    start = StartsAt(run.layout.outputs[-2].moment, tokens.clone())
    return request.model.run(request.pixels, start, EachCall(calls.append)), calls


def _reads_only(request: Request, run: GradientPass, tokens: Tensor) -> bool:
    alone, whole = _head(request, run, tokens.detach())[0].output, run.output.detach()
    assert alone is not None
    return torch.allclose(alone[0], whole, rtol=1e-3, atol=1e-3 * float(whole.abs().max()))


def _through_mean(
    request: Request, run: GradientPass, layer: int, tokens: Tensor, questions: list[Question]
) -> list[np.ndarray]:
    """Whichever tokens the head reads, it gets the mean of all."""
    channels = run.layout.outputs[layer].channel_axis % tokens.ndim
    mean = tokens.mean([axis for axis in range(tokens.ndim) if axis != channels], keepdim=True)
    passed, _ = _head(request, run, mean.expand_as(tokens))
    gradients = [run.at_attention(question.score(passed), [layer])[0] for question in questions]
    return [run.by_key(layer, each, weighted=False) for each in gradients]


def _through_pool(
    request: Request, run: GradientPass, layer: int, tokens: Tensor, questions: list[Question]
) -> list[np.ndarray]:
    """Under attention pooling, the weights are the pool's."""
    assert request.model.structure.readout.pooling
    number, queries = request.model.structure.readout.pooling
    passed, calls = _head(request, run, tokens.detach().requires_grad_())
    pool, keys = calls[number], run.layout.cross[number]
    gradients = [gradients_of(question.score(passed), [pool.result])[0] for question in questions]
    return [run.on_finest(keys, Relevance(pool, each).weights()[:, queries].mean((0, 1))) for each in gradients]

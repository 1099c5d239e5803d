"""vitviz's own method: Libra's Input×Gradient and LeGrad's gradient at the attention weights, from three looks.

Libra's scores add up to the output but are spiky. The gradient at the weights knows the class but spills over its
surroundings, and times the weights it outlines objects but confuses them. All three come from one backward pass.
A model leans on a few patches, so it is shown the picture again without the best, and then the best alone.
"""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from einops import reduce
from scipy.ndimage import gaussian_filter, maximum_filter

from vitviz.experiments.evidence.gradients import GradientPass, Relevance, calls_before, gradients_of
from vitviz.experiments.evidence.libra import input_times_gradient, obeys_sum_rule, summed
from vitviz.experiments.evidence.libra_rules import LibraRules
from vitviz.experiments.evidence.request import Explanation, Request
from vitviz.experiments.evidence.targets import Question

# These were chosen on the photos that docs/evidence.md sets apart for it.
LEGRAD_WEIGHT, LEGRAD_WEIGHT_OF_A_POOL = 0.5, 3
MOST_ABOVE_NEIGHBOURS = 2
BLUR = 0.5  # patches
LOOKS = (((0.65, 0.75), (1, 0)), ((0.55, 0.65), (0, 1)))
"""Between which quantiles a patch fades, and from what to what. A hard cut would let rounding change the map."""


class Parts(NamedTuple):
    libra: np.ndarray
    legrad: np.ndarray
    weighted: np.ndarray

    def joined(self, legrad_weight: float) -> np.ndarray:
        return _softened(self.libra) + legrad_weight * _standard(self.legrad) + _softened(self.weighted)


def combined(request: Request) -> Explanation:
    layers = request.layers or range(request.depth // 3, request.depth)
    with_libra = obeys_sum_rule(request.model)
    if all(question.is_about_a_class for question in request.questions):
        request = replace(request, model=request.model.contrasted())
    first = _run(request, layers, with_libra=with_libra)
    questions, grid = request.settled(first), first.layout.finest.grid
    blur = BLUR * np.divide(first.layout.layers[layers[0]].finest.grid.pitch, grid.pitch)
    first_looks = [_parts(first, question, layers, with_libra=with_libra) for question in questions]
    del first  # or its graph would double the memory of the next pass
    legrad_weight = LEGRAD_WEIGHT_OF_A_POOL if request.model.structure.readout.pooling else LEGRAD_WEIGHT
    maps = []
    for question, parts in zip(questions, first_looks, strict=True):
        seen = np.ones(grid.shape, np.float32)
        for quantiles, ends in LOOKS:
            so_far = parts.joined(legrad_weight)
            shown = np.interp(so_far, np.quantile(so_far, quantiles), ends).astype(np.float32)
            pixels = request.pixels * torch.from_numpy(grid.on_pixels(shown, request.pixels.shape[2:]))
            run = _run(replace(request, pixels=pixels), layers, with_libra=with_libra)
            again = _parts(run, question, layers, with_libra=with_libra, with_weighted=False)
            del run
            seen += shown
            # Attention goes to whatever is left, so the weighted part stays that of the whole picture.
            parts = parts._replace(
                libra=parts.libra + shown / seen * (again.libra - parts.libra),
                legrad=parts.legrad + shown / seen * (again.legrad - parts.legrad),
            )
        maps.append(gaussian_filter(_without_spikes(parts.joined(legrad_weight)), blur, mode="nearest"))
    return Explanation(np.stack(maps), layers, without_libra=not with_libra)


def _run(request: Request, layers: range, *, with_libra: bool) -> GradientPass:
    """A model that obeys the sum rule is a chain of blocks, so those before `layers` need no graph."""
    if not with_libra:
        return request.run()
    return request.run(LibraRules(calls_before(request.layout, layers[0])), since=layers[0])


def _parts(
    run: GradientPass, question: Question, layers: range, *, with_libra: bool, with_weighted: bool = True
) -> Parts:
    """x ⊙ ∂/∂x, max(0, ∂/∂A) and max(0, A ⊙ ∂/∂A), each [row, col]."""
    inputs = [run.block(layer).input for layer in layers] if with_libra else []
    own, cross = run.results(layers), [run.calls[call] for call in run.layout.cross]
    gradients = iter(gradients_of(question.contrast(run.passed), [*inputs, *own, *(call.result for call in cross)]))
    at_inputs, at_own, at_cross = (list(islice(gradients, len(group))) for group in (inputs, own, cross))
    by_layer = list(zip(layers, run.by_layer(layers, at_own), strict=True))
    weighted = np.sum([run.by_key(*layer, weighted=True) for layer in by_layer if with_weighted], 0)
    if any(gradient.any() for gradient in at_cross):  # a pooling head or a decoder reads the patches through these
        each = zip(run.layout.cross.values(), map(Relevance, cross, at_cross), strict=True)
        legrad = np.sum([run.on_finest(keys, reduce(one.weights(), "h q k -> k", "mean")) for keys, one in each], 0)
    else:
        legrad = np.sum([run.by_key(*layer, weighted=False) for layer in by_layer[len(layers) // 4 :]], 0)
    libra = summed(run, layers, input_times_gradient(inputs, at_inputs)) if with_libra else np.zeros_like(legrad)
    return Parts(libra, legrad, weighted)


def _standard(values: np.ndarray) -> np.ndarray:
    centred = values - np.median(values)
    return centred / (abs(centred).mean() or 1)


def _softened(values: np.ndarray) -> np.ndarray:
    """A sink can score a hundred times the subject. This keeps the order, and takes most of that lead away."""
    return _standard(np.arcsinh(_standard(values)))


def _without_spikes(values: np.ndarray) -> np.ndarray:
    around = np.pad(np.zeros((1,) * values.ndim), 1, constant_values=1)
    neighbours = maximum_filter(values, footprint=around, mode="mirror")
    return np.minimum(values, neighbours + MOST_ABOVE_NEIGHBOURS)

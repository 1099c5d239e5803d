"""Gradient-weighted rollout (Chefer et al. 2021, arXiv 2103.15679)."""

from collections.abc import Sequence

import numpy as np
import torch

from vitviz.core.layer import feeding, stream
from vitviz.core.trace import Readout
from vitviz.experiments.evidence.gradients import GradientPass, relevance
from vitviz.experiments.evidence.request import Explanation, Request


def gradient_rollout(request: Request) -> Explanation:
    run = request.run()
    layers = request.layers or range(request.depth)
    readout = request.model.structure.readout.of(run.layout, lambda call: run.calls[call].attention)
    maps = [_rolled_out(run, one.score(run.passed), readout, layers) for one in request.settled(run)]
    return Explanation(np.stack(maps), layers)


def _rolled_out(run: GradientPass, score: torch.Tensor, readout: Readout, layers: Sequence[int]) -> np.ndarray:
    """readout · (R − I), for R = (I + Ā_last) ⋯ (I + Ā_first) and Ā = mean_head(max(0, A ⊙ ∂score/∂A))."""
    placements = run.layout.layers
    tokens = stream(placements, placements[layers[-1]].queries)
    start, gained = tokens.received(readout.weights, readout.tokens), np.zeros(tokens.count, np.float32)
    for index, gradients in reversed(list(zip(layers, run.at_attention(score, layers), strict=True))):
        layer, tokens = placements[index], stream(placements, feeding(placements, index))
        mix, outputs = torch.from_numpy(start + gained)[: layer.queries.count], stream(placements, layer.queries)
        moved = relevance(layer, gradients, weighted=True).looks_at(mix).mean(0)
        start = tokens.received(start, outputs)
        gained = tokens.received(gained, outputs) + tokens.received(moved.cpu().numpy(), layer.keys)
    return run.on_finest(tokens, torch.from_numpy(gained))

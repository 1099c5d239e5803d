"""Attention rollout (Abnar and Zuidema 2020), as one vector passed from the last layer to the first."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from vitviz.core.trace import Trace, layer_range
from vitviz.errors import VitvizError
from vitviz.precision import full_precision
from vitviz.vocabulary import Fusion, Query

FUSE: dict[Fusion, Callable[..., Tensor]] = {"mean": torch.mean, "max": torch.amax, "min": torch.amin}


def rollout(
    trace: Trace,
    *,
    query: Query = None,
    layers: tuple[int, int] = (0, -1),
    fusion: Fusion = "mean",
    discard: float = 0,
) -> np.ndarray:
    """[row, col]: the share of the query that comes from each cell of the finest grid.

    The defaults are the ViT paper's. `layers` is the first and last layer, both included. `fusion` joins the heads.
    `discard` is the share of each row's weights, the weakest, that is dropped.
    """
    first, last = _checked(trace, layers, fusion, discard)
    vector = trace.mix(query, trace.stream(trace.layers[last].queries))[None]
    for layer in range(last, first - 1, -1):
        vector = _through(trace, layer, vector, fusion, discard)
    return _on_finest_grid(trace, first, vector)[0]


def rollout_by_depth(
    trace: Trace,
    *,
    query: Query = None,
    layers: tuple[int, int] = (0, -1),
    fusion: Fusion = "mean",
    discard: float = 0,
) -> np.ndarray:
    """[layer, row, col]: the rollout up to each layer of the range, all from one walk over the weights."""
    first, last = _checked(trace, layers, fusion, discard)
    top = trace.stream(trace.layers[last].queries)
    start = trace.mix(query, top)[None]
    vectors = start[:0]
    for layer in range(last, first - 1, -1):
        own_start = trace.stream(trace.layers[layer].queries).received(start, top)
        vectors = _through(trace, layer, np.concatenate([own_start, vectors]), fusion, discard)
    return _on_finest_grid(trace, first, vectors)


def _on_finest_grid(trace: Trace, first: int, vectors: np.ndarray) -> np.ndarray:
    tokens = trace.feeding(first)
    return tokens.grid.spread(tokens.on_grid(vectors), trace.tokens.grid)


def _checked(trace: Trace, layers: tuple[int, int], fusion: Fusion, discard: float) -> tuple[int, int]:
    chosen = layer_range(layers, trace.depth)
    if fusion not in FUSE:
        raise VitvizError(f"Heads are fused by mean, max or min; got {fusion!r}.")
    if not 0 <= discard < 1:
        raise VitvizError(f"The share to discard is at least 0 and below 1; got {discard}.")
    return chosen[0], chosen[-1]


@full_precision()
def _through(trace: Trace, index: int, vectors: np.ndarray, fusion: Fusion, discard: float) -> np.ndarray:
    """vectors · (½ fused attention + ½ I), from a layer's queries to the tokens that went into it."""
    layer, live, inputs = trace.layers[index], trace.live_heads(index), trace.stream(trace.feeding(index))
    outputs = trace.stream(layer.queries)
    kept = inputs.received(vectors, outputs)
    if not live:
        return kept

    def fuse(weights: Tensor) -> Tensor:
        fused = FUSE[fusion](weights[live], 0)
        if dropped := int(discard * fused.shape[-1]):
            weakest_kept = np.partition(fused.numpy(), dropped, axis=-1)[..., dropped, None]
            fused[fused < torch.from_numpy(weakest_kept)] = 0
        return fused / fused.sum(-1, keepdim=True).clamp_min(torch.finfo(torch.float32).tiny)

    mix, attention = torch.tensor(vectors[:, : layer.queries.count]), layer.attention
    moved = (
        attention.mean_looks_at(mix, live) if fusion == "mean" and not discard else attention.fused_looks_at(mix, fuse)
    )
    mixed = (kept + inputs.received(moved.numpy(), layer.keys)) / 2
    around = [inputs.extras[name] for name in outputs.extras.keys() - layer.queries.extras.keys()]
    mixed[:, around] = kept[:, around]
    return mixed

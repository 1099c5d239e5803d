"""Attention rollout (Abnar and Zuidema 2020), as one vector passed from the last layer to the first."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from vitviz.core.attention import span
from vitviz.core.trace import Trace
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
    """[row, col]: the share of the query that comes from each patch. The defaults are the ViT paper's.

    `layers` is the first and last layer, both included. `fusion` joins the heads. `discard` is the
    share of each row's weights, the weakest, that is dropped.
    """
    first, last = _checked(trace, layers, fusion, discard)
    vector = torch.tensor(trace.tokens.mix(query))[None]
    for layer in range(last, first - 1, -1):
        vector = _through(trace, layer, vector, fusion, discard)
    return trace.tokens.on_grid(vector[0].numpy())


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
    start = torch.tensor(trace.tokens.mix(query))[None]
    vectors = start[:0]
    for layer in range(last, first - 1, -1):
        vectors = _through(trace, layer, torch.cat([start, vectors]), fusion, discard)
    return trace.tokens.on_grid(vectors.numpy())


def _checked(trace: Trace, layers: tuple[int, int], fusion: Fusion, discard: float) -> tuple[int, int]:
    if np.shape(layers) != (2,):
        raise VitvizError(f"The layers are a range, (first, last); got {layers!r}.")
    first, last = map(trace.layer_index, layers)
    if first > last:
        raise VitvizError(f"The layer range runs backwards, from {first} to {last}; give the earlier layer first.")
    if fusion not in FUSE:
        raise VitvizError(f"Heads are fused by mean, max or min; got {fusion!r}.")
    if not 0 <= discard < 1:
        raise VitvizError(f"The share to discard is at least 0 and below 1; got {discard}.")
    return first, last


@full_precision()
def _through(trace: Trace, layer: int, vectors: Tensor, fusion: Fusion, discard: float) -> Tensor:
    """vectors · (½ fused attention + ½ I)"""
    attention, live = trace.layers[layer], trace.live_heads(layer)
    if not live:
        return vectors
    if fusion == "mean" and not discard:
        return (vectors + attention.mean_looks_at(vectors, live)) / 2
    moved = torch.zeros_like(vectors)
    for _, rows, weights in attention.blocks(span(vectors), all_heads=True):
        fused = FUSE[fusion](weights[live], 0)
        if dropped := int(discard * fused.shape[1]):
            weakest_kept = np.partition(fused.numpy(), dropped, axis=1)[:, dropped, None]
            fused[fused < torch.from_numpy(weakest_kept)] = 0
        moved += vectors[:, rows] @ (fused / fused.sum(1, keepdim=True).clamp_min(torch.finfo().tiny))
    return (vectors + moved) / 2

"""How far, how widely and how much at extra tokens each head looks."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from vitviz.attention import Attention
from vitviz.tokens import Tokens
from vitviz.trace import Trace

STATISTICS = ("distance", "distance_renormalized", "entropy", "extra_share")


def head_stats(trace: Trace) -> pd.DataFrame:
    """A row for each head. Distances are in input pixels and entropy in nats; see docs/methods.md."""
    meter = HeadMeter(trace.tokens, torch.device("cpu"))
    values = torch.cat([meter.measure(layer) for layer in trace.layers]).double().numpy()
    return pd.DataFrame(head_columns(trace.heads) | dict(zip(STATISTICS, values.T, strict=True)))


def head_columns(heads: Sequence[int]) -> dict[str, np.ndarray]:
    return {
        "layer": np.repeat(np.arange(len(heads)), heads),
        "head": np.concatenate([np.arange(n) for n in heads]),
    }


class HeadMeter:
    def __init__(self, tokens: Tokens, device: torch.device) -> None:
        centres, is_patch = np.zeros((tokens.count, 2), np.float32), np.zeros(tokens.count, np.float32)
        centres[tokens.patches], is_patch[tokens.patches] = tokens.centres(), 1
        self._centres, self._is_patch = (torch.from_numpy(array).to(device) for array in (centres, is_patch))
        self._kinds = torch.stack([self._is_patch, 1 - self._is_patch], 1)
        self._rows, self._distances = slice(0), torch.empty(0)

    def measure(self, attention: Attention) -> Tensor:
        """[head, statistic]"""
        per_query = self._centres.new_empty(*attention.shape[:2], len(STATISTICS))
        for heads, rows, weights in attention.blocks():
            on_patches, on_extras = (weights @ self._kinds).unbind(-1)
            distance = (weights * self._distances_from(rows)).sum(-1)
            entropy = -weights.clamp_min(1e-30).log_().mul_(weights).sum(-1)
            per_query[heads, rows] = torch.stack([distance, distance / on_patches, entropy, on_extras], -1)
        # A query with no weight at all on patches has no renormalised distance; any other NaN must show.
        of_patches = per_query[:, self._is_patch > 0]
        means = of_patches.mean(1)
        means[:, 1] = of_patches[..., 1].nanmean(1)
        return means

    def _distances_from(self, rows: slice) -> Tensor:
        if rows != self._rows:
            y, x = self._centres.T
            self._rows, self._distances = (
                rows,
                torch.hypot(y[rows, None] - y, x[rows, None] - x) * self._is_patch,
            )
        return self._distances


def patch_distance(trace: Trace, layer: int, patch: tuple[int, int]) -> np.ndarray:
    """[head]: one patch's mean attention distance in input pixels, renormalised over the patches."""
    maps = trace.maps(layer, patch).reshape(-1, len(trace.tokens.patches)).astype(float)
    centres = trace.tokens.centres()
    distances = np.linalg.norm(centres - centres[patch[0] * trace.grid[1] + patch[1]], axis=1)
    return maps @ distances / maps.sum(1).clip(min=1e-300)


@lru_cache(64)
def uniform_distance(grid: tuple[int, int], patch: tuple[float, float]) -> float:
    """The renormalised distance of a head that attends to all patches alike."""
    down, across = (np.arange(1 - cells, cells) for cells in grid)
    pairs = np.outer(grid[0] - abs(down), grid[1] - abs(across))
    return float(np.average(np.hypot(down[:, None] * patch[0], across * patch[1]), weights=pairs))

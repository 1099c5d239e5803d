"""How far, how widely and how much at extra tokens each head looks."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from vitviz.core.attention import LOG2_E, Attention
from vitviz.core.tokens import Tokens
from vitviz.core.trace import Trace
from vitviz.precision import full_precision

STATISTICS = ("distance", "distance_renormalized", "entropy", "extra_share")


def head_stats(trace: Trace) -> pd.DataFrame:
    """A row for each head. Distances are in input pixels and entropy in nats; see docs/methods.md."""
    meter = HeadMeter(trace.tokens, torch.device("cpu"))
    values = torch.cat([meter.measure(layer)[0] for layer in trace.layers]).double().numpy()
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
        self._patches, self._extras = (torch.nonzero(self._is_patch == kind)[:, 0] for kind in (1, 0))
        self._rows, self._distances = slice(0), torch.empty(0)

    @full_precision()
    def measure(self, attention: Attention, values: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """[head, statistic]; and, given values, weights · values from the same walk."""
        weighted_logs, on_extras, on_patches, distance = self._centres.new_empty(4, *attention.shape[:2])
        output = None if values is None else values.new_empty(*attention.shape[:2], values.shape[-1])
        for heads, rows in attention.cuts():
            logs = attention.log2_weights(rows, heads)
            weights = logs.exp2()  # rows are divided by their totals at the end
            if output is not None and values is not None:
                output[heads, rows] = attention.times(weights, values[heads])
            weighted_logs[heads, rows] = logs.mul_(weights).nansum(-1)  # 0 · log 0 is 0
            on_extras[heads, rows] = weights.index_select(-1, self._extras).sum(-1)
            on_patches[heads, rows] = weights.index_fill_(-1, self._extras, 0).sum(-1)
            distance[heads, rows] = weights.mul_(self._distances_from(rows)).sum(-1)
        total = on_extras + on_patches
        entropy = total.log() - weighted_logs / total / LOG2_E
        of_patches = torch.stack([distance / total, distance / on_patches, entropy, on_extras / total], -1)[
            :, self._patches
        ]
        # A query with no weight at all on patches has no renormalised distance; any other NaN must show.
        means = of_patches.mean(1)
        means[:, 1] = of_patches[..., 1].nanmean(1)
        return means, None if output is None else output.div_(total[..., None])

    def _distances_from(self, rows: slice) -> Tensor:
        if rows != self._rows:
            y, x = self._centres.T
            self._rows, self._distances = (
                rows,
                torch.hypot(y[rows, None] - y, x[rows, None] - x),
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

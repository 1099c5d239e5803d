"""How far, how widely and how much at extra tokens each head looks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from vitviz.core.attention import LOG2_E, Attention, Factored
from vitviz.core.layer import Placement
from vitviz.core.tokens import NO_CELL, Tokens
from vitviz.core.trace import Trace
from vitviz.core.windows import Windowed
from vitviz.precision import full_precision
from vitviz.vocabulary import Point

STATISTICS = ("distance", "distance_renormalized", "entropy", "extra_share")
SLICE_AXES = {"slice_distance": 0}
SPECTROGRAM_AXES = {"frequency_distance": 0, "time_distance": 1}


def own_axes(rank: int, *, is_spectrogram: bool) -> dict[str, int]:
    """The axes that are not like the others, by the name of the distance along each."""
    return SLICE_AXES if rank == 3 else SPECTROGRAM_AXES if is_spectrogram else {}


def head_stats(trace: Trace) -> pd.DataFrame:
    """A row for each head. Distances are in input pixels and entropy in nats; see docs/methods.md."""
    axes = own_axes(len(trace.grid), is_spectrogram=trace.scene.is_spectrogram)
    meter_for = cache(lambda placement: HeadMeter(placement, trace.scene.filled, torch.device("cpu"), axes.values()))
    computed = [
        layer.attention.within if isinstance(layer.attention, Windowed) else layer.attention for layer in trace.layers
    ]
    measured = [meter_for(layer.placement).measure(own)[0] for layer, own in zip(trace.layers, computed, strict=True)]
    values = torch.cat(measured).double().numpy()
    return pd.DataFrame(head_columns(trace.heads) | dict(zip((*STATISTICS, *axes), values.T, strict=True)))


def head_columns(heads: Sequence[int]) -> dict[str, np.ndarray]:
    return {
        "layer": np.repeat(np.arange(len(heads)), heads),
        "head": np.concatenate([np.arange(n) for n in heads]),
    }


class HeadMeter:
    """Padding, and cells on a blank part of the input, are no queries; as keys they count as extra tokens."""

    def __init__(
        self, placement: Placement, filled: tuple[int, ...], device: torch.device, axes: Iterable[int] = ()
    ) -> None:
        """The distance along each of `axes` alone comes after the other statistics."""
        self._axes = list(axes)
        windows = self._windows = placement.windows
        self._queries, is_query = _slots(placement.queries, windows.queries if windows else None, filled, device)
        self._keys, self._is_key = _slots(placement.keys, windows.keys if windows else None, filled, device)
        # Indices, found once: at each use of a mask, Python would wait for the GPU.
        self._query_windows, self._query_slots = torch.nonzero(is_query, as_tuple=True)
        self._extras = torch.nonzero(~self._is_key[0])[:, 0]
        self._windows_are_alike = bool((self._is_key == self._is_key[0]).all())
        self._rows, self._distances = slice(0), list[Tensor]()

    @full_precision()
    def measure(
        self, attention: Attention, values: Tensor | None = None, pictures: int = 1
    ) -> tuple[Tensor, Tensor | None]:
        """[picture × head, statistic] of attention as the model computed it; given values, weights · values too."""
        sums = self._keys.new_empty(4 + len(self._axes), *attention.shape[:2])
        weighted_logs, on_extras, on_patches, distance, *along = sums
        output = None if values is None else values.new_empty(*attention.shape[:2], values.shape[-1])
        window_of = self._window_of(attention.shape[0] // pictures, pictures)
        for heads, rows in attention.cuts():
            weights, logs = attention.weights_and_logs(rows, heads)  # rows are divided by their totals at the end
            if output is not None and values is not None:
                output[heads, rows] = attention.times(weights, values[heads])
            weighted_logs[heads, rows] = logs.mul_(weights).nansum(-1)  # 0 · log 0 is 0
            if window_of is None or self._windows_are_alike:
                on_extras[heads, rows] = weights.index_select(-1, self._extras).sum(-1)
                weights.index_fill_(-1, self._extras, 0)
            else:
                is_key = self._is_key[window_of[heads], None]
                on_extras[heads, rows] = (weights * ~is_key).sum(-1)
                weights.mul_(is_key)
            windows = slice(None) if window_of is None else window_of[heads]
            distances, *apart = (one[windows] for one in self._distances_from(rows))
            for own, lengths in zip(along, apart, strict=True):
                own[heads, rows] = (weights * lengths).sum(-1)
            on_patches[heads, rows] = weights.sum(-1)
            distance[heads, rows] = weights.mul_(distances).sum(-1)
        total = on_extras + on_patches
        entropy = total.log() - weighted_logs / total / LOG2_E
        usual = distance / total, distance / on_patches, entropy, on_extras / total
        each = torch.stack([*usual, *(own / total for own in along), total], -1)
        each = each.unflatten(0, (pictures, -1))
        each = (each[:, :, None] if self._windows is None else each[:, self._windows.folded]).flatten(0, 1)
        each = each[:, self._query_windows, self._query_slots]
        each, counts = each[..., :-1], each[..., -1:] != 0  # a fully masked query attends to nothing
        means = each.where(counts, 0).sum(1) / counts.sum(1)
        # A query with no weight at all on patches has no renormalised distance; any other NaN must show.
        means[:, 1] = each[..., 1].nanmean(1)
        return means, None if output is None else output.div_(total[..., None])

    def _window_of(self, folded: int, pictures: int) -> Tensor | None:
        if self._windows is None:
            return None
        window_of = torch.zeros(folded, dtype=torch.long, device="cpu")
        window_of[self._windows.folded] = torch.arange(self._windows.folded.shape[1], device="cpu")
        return window_of.repeat(pictures)

    def _distances_from(self, rows: slice) -> list[Tensor]:
        """[window, query, key] within the frame, and then along each of its own axes."""
        if rows != self._rows:
            places = zip(self._queries[:, rows, None].unbind(-1), self._keys[:, None].unbind(-1), strict=True)
            apart = [query - key for query, key in places]
            self._rows, self._distances = rows, [torch.hypot(*apart[-2:]), *(apart[axis].abs() for axis in self._axes)]
        return self._distances


def _slots(
    tokens: Tokens, slots: Tensor | None, filled: tuple[int, ...], device: torch.device
) -> tuple[Tensor, Tensor]:
    """[window, slot, axis] in input pixels, and which slots hold a patch of the picture."""
    cells, is_patch = slot_cells(tokens, slots, filled)
    centres = tokens.grid.centres()[cells].astype(np.float32)
    return torch.from_numpy(centres).to(device), torch.from_numpy(is_patch).to(device)


def slot_cells(tokens: Tokens, slots: Tensor | None, filled: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """[window, slot]: its cell, and whether that is a patch of the picture."""
    cells = tokens.cells[None] if slots is None else np.append(tokens.cells, NO_CELL)[slots.numpy()]
    starts = tokens.grid.centres()[cells] - np.divide(tokens.grid.pitch, 2)
    return cells, (cells >= 0) & (starts < filled).all(-1)


@lru_cache(256)
def uniform_stats(placement: Placement, filled: tuple[int, ...]) -> np.ndarray:
    """The statistics of a head that attends alike to every key that each query may see."""
    windows, visible = placement.windows, placement.visible
    shape = (
        (*windows.queries.shape, windows.keys.shape[1])
        if windows
        else (1, placement.queries.count, placement.keys.count)
    )
    one_head = replace(
        placement, windows=windows and replace(windows, folded=torch.arange(shape[0], device="cpu")[None])
    )
    query, key = (torch.zeros(shape[0], count, 1, dtype=torch.float32, device="cpu") for count in shape[1:])
    bias = None if visible is None else torch.where(visible, 0.0, -1e4)
    return HeadMeter(one_head, filled, torch.device("cpu")).measure(Factored(query, key, bias))[0][0].double().numpy()


def patch_distance(trace: Trace, layer: int, query: tuple[int, int] | tuple[int, int, int] | Point) -> np.ndarray:
    """[head]: one patch's mean distance in input pixels, within the frame and renormalised over the patches."""
    queries, keys = (tokens.grid for tokens in trace.ends(layer, "from"))
    maps = trace.maps(layer, query).reshape(-1, keys.count).astype(float)
    centre = queries.centres().reshape(*queries.shape, -1)[trace.cell_of(query, queries)]
    return maps @ np.linalg.norm((keys.centres() - centre)[:, -2:], axis=1) / maps.sum(1).clip(min=1e-300)


@lru_cache(64)
def uniform_distance(grid: tuple[int, int], patch: tuple[float, float]) -> float:
    """The renormalised distance of a head that attends to all patches alike."""
    down, across = (np.arange(1 - cells, cells) for cells in grid)
    pairs = np.outer(grid[0] - abs(down), grid[1] - abs(across))
    return float(np.average(np.hypot(down[:, None] * patch[0], across * patch[1]), weights=pairs))

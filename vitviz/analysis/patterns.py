"""A head's pattern around its query: its mean weight at each offset from the query to the key."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from vitviz.analysis.columns import check_table
from vitviz.analysis.head_stats import slot_cells
from vitviz.core.attention import Attention
from vitviz.core.layer import Placement
from vitviz.core.tokens import Tokens
from vitviz.errors import VitvizError
from vitviz.precision import full_precision

OFFSET = ["row", "col"]
COLUMNS = ("model", "layer", "head", *OFFSET, "weight", "pairs", "images")
NOWHERE = 2**30
ROWS_AT_A_TIME = 256


class OffsetMeter:
    """Offsets are in cells of the keys, from the one in which the query lies. Only patches of the picture count.

    Places are numbered along rows twice as long as the grid's, so each offset is one difference of two places.
    """

    def __init__(self, placement: Placement, filled: tuple[int, ...], device: torch.device) -> None:
        self._placement, queries, keys, windows = placement, placement.queries, placement.keys, placement.windows
        rows, cols = keys.grid.shape[-2:]
        self._shape = (2 * rows - 1, 2 * cols - 1)
        self._count = self._shape[0] * self._shape[1]
        places = (queries.grid.centres() - keys.grid.origin)[:, -2:] / keys.grid.pitch[-2:]
        homes = np.floor(places + 1e-6).clip(0, [rows - 1, cols - 1]).astype(int)
        # A pooled query lies between its keys.
        self._shift = np.round(2 * (homes + 0.5 - places).mean(0)) / 2 + 0.0
        along = [self._shape[1], 1]
        of_keys = np.indices(keys.grid.shape).reshape(-1, keys.grid.count)[-2:].T @ along + self._count // 2
        self._queries = _by_slot(homes @ along, -NOWHERE, queries, windows.queries if windows else None, filled).to(
            device
        )
        self._keys = _by_slot(of_keys, NOWHERE, keys, windows.keys if windows else None, filled).to(device)

    @full_precision()
    def sums(self, attention: Attention, heads: int) -> Tensor:
        """[head, offset], over all the pictures and windows of attention as the model computed it."""
        folded = self._placement.folded.flatten().argsort()
        places = torch.arange(attention.shape[0], device="cpu")
        count = len(self._keys)
        is_windowed = self._placement.windows is not None
        head_of = folded // count if is_windowed else places % heads
        sums = torch.zeros(heads, self._count + 1, dtype=torch.float64, device="cpu")
        for some, rows, weights in attention.blocks():
            offsets = self._offsets(folded[some] % count if is_windowed else slice(None), rows)
            each = weights.new_zeros(len(weights), self._count + 1)
            each.scatter_add_(1, offsets.expand_as(weights).flatten(1), weights.flatten(1))
            sums.index_add_(0, head_of[some], each.cpu().double())
        return sums[:, :-1]

    def _offsets(self, windows: Tensor | slice, rows: slice) -> Tensor:
        """[window, query slot, key slot]. One past the last stands for none."""
        return (self._keys[windows, None] - self._queries[windows, rows, None]).clamp_(max=self._count)

    def _pairs(self) -> np.ndarray:
        """[offset]: how many queries of one picture may look at a key there."""
        pairs, visible = np.zeros(self._count + 1, int), self._placement.visible
        for start in range(0, self._queries.shape[1], ROWS_AT_A_TIME):
            rows = slice(start, start + ROWS_AT_A_TIME)
            offsets = self._offsets(slice(None), rows).cpu()
            pairs += np.bincount((offsets if visible is None else offsets[visible[:, rows]]).ravel(), None, len(pairs))
        return pairs[:-1]

    def table(self, sums: Tensor, pictures: int) -> pd.DataFrame:
        """head, row, col, and the sums of weight and of pairs."""
        pairs = self._pairs()
        (used,) = pairs.nonzero()
        offsets = np.column_stack(np.unravel_index(used, self._shape)) - np.array(self._shape) // 2 + self._shift
        one_head = dict(zip(OFFSET, offsets.T, strict=True)) | {"pairs": pairs[used] * pictures}
        columns = {name: np.tile(values, len(sums)) for name, values in one_head.items()}
        heads = np.arange(len(sums)).repeat(len(used))
        return pd.DataFrame({"head": heads, **columns, "weight": sums[:, used].flatten().numpy()})


def _by_slot(places: np.ndarray, blank: int, tokens: Tokens, slots: Tensor | None, filled: tuple[int, ...]) -> Tensor:
    """[window, slot], from a number for each cell."""
    cells, is_patch = slot_cells(tokens, slots, filled)
    return torch.from_numpy(np.where(is_patch, places[cells], blank))


def relative_patterns(table: pd.DataFrame) -> pd.DataFrame:
    """With `ratio`: a head's weight at an offset, over its mean weight on a patch. 1 is no preference."""
    check_table(table, COLUMNS, "vitviz.patterns")
    if table.duplicated(["layer", "head", *OFFSET]).any():
        raise VitvizError("This plot shows one model's heads, and the table has several; select one's rows.")
    heads = table.assign(total=table["weight"] * table["pairs"]).groupby(["layer", "head"])
    return table.assign(ratio=table["weight"] * heads["pairs"].transform("sum") / heads["total"].transform("sum"))

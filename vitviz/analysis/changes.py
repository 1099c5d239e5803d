"""How the attention of two models differs on one picture."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from vitviz.analysis.head_stats import head_columns
from vitviz.core.grid import Grid, Scene
from vitviz.core.layer import Layer
from vitviz.core.trace import Trace
from vitviz.errors import VitvizError
from vitviz.precision import full_precision

TOLERANCE = 0.05  # of a cell: two libraries round one crop differently
WEIGHTS_AT_A_TIME = 2**22


def grids_agree(first: Scene, first_grid: Grid, second: Scene, second_grid: Grid) -> bool:
    """Whether each cell of one grid lies where the other's does on the picture."""
    ours, theirs = first_grid.within(first.filled), second_grid.within(second.filled)
    if first.size != second.size or ours.shape != theirs.shape:
        return False
    left, top, right, bottom = box = first.box_of(ours)
    cell = (right - left) / ours.shape[-1], (bottom - top) / ours.shape[-2]
    return bool((abs(np.subtract(box, second.box_of(theirs))) <= TOLERANCE * np.array(cell * 2)).all())


def heads_correspond(first: Trace, second: Trace) -> bool:
    """Whether each head has its counterpart, on the same cells of the picture."""
    return first.heads == second.heads and all(
        grids_agree(first.scene, ours.grid, second.scene, theirs.grid)
        for one, other in zip(first.layers, second.layers, strict=True)
        for ours, theirs in ((one.queries, other.queries), (one.keys, other.keys))
    )


@full_precision()
def head_changes(first: Trace, second: Trace) -> pd.DataFrame:
    """A row for each head: the share of a patch's attention that moved, from 0 to 1, as a mean over the patches.

    That is the total variation distance between the two rows, with all that is not a patch counted as one key.
    """
    if not heads_correspond(first, second):
        raise VitvizError(
            f"{first.model_name} and {second.model_name} differ in their layers, their heads or where their patches "
            "lie; compare a model with its own fine-tune, on one picture at one size."
        )
    changes = []
    for one, other in zip(first.layers, second.layers, strict=True):
        heads, _, keys = one.attention.shape
        count = one.queries.grid.within(first.scene.filled).count
        moved = torch.zeros(heads, dtype=torch.float32, device="cpu")
        step = max(1, WEIGHTS_AT_A_TIME // (heads * keys))
        for cells in (slice(start, start + step) for start in range(0, count, step)):
            difference = _among_patches(other, second.scene, cells) - _among_patches(one, first.scene, cells)
            moved += (difference.abs().sum(-1) + difference.sum(-1).abs()).sum(-1) / 2
        changes.append(moved / count)
    return pd.DataFrame(head_columns(first.heads) | {"change": torch.cat(changes).double().numpy()})


def _among_patches(layer: Layer, scene: Scene, cells: slice) -> Tensor:
    """[head, some of the queries' cells, key cell]"""
    queries, keys = (torch.from_numpy(tokens.patches_within(scene.filled)) for tokens in (layer.queries, layer.keys))
    first, last = int(queries[cells].min()), int(queries[cells].max())
    return layer.attention.weights(slice(first, last + 1))[:, queries[cells, None] - first, keys]

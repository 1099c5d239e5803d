"""What a model's first layer has learned: the left and centre panels of the ViT paper's Fig. 7."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from vitviz.capture.interventions import EndsAfter
from vitviz.capture.mode import Observer, Operation
from vitviz.errors import VitvizError
from vitviz.models.model import Model, uses_device
from vitviz.models.positions import find_table

ABSENT = {
    "filters": "does not embed its patches with one linear layer, so it has no such filters",
    "positions": "has no learned position embeddings",
}


@uses_device
def position_similarity(model: Model) -> np.ndarray:
    """[row, col, row, col]: the cosine between each two patches' position embeddings."""
    model.require_pictures("Position similarity")
    tokens = model.structure.layout.finest
    table = find_table(model.network.module, tokens, model.network.table_grid(tokens), learned=True)
    if table is None:
        raise VitvizError(f"{model.name} {ABSENT['positions']}.")
    unit = F.normalize(table.on_grid().cpu(), dim=-1)
    return torch.einsum("abd,yxd->abyx", unit, unit).clamp(-1, 1).numpy()


@uses_device
def embedding_filters(model: Model, count: int = 28) -> np.ndarray:
    """[component, y, x, channel] from 0 to 1: the patch filters' first principal components.

    Each has its largest entry positive and drawn as 1, and 0 drawn as ½.
    """
    model.require_pictures("Drawing patch filters")
    filters = _patch_filters(model)
    if filters is None:
        raise VitvizError(f"{model.name} {ABSENT['filters']}.")
    if model.network.preprocessing.is_spectrogram:  # shown with the low frequencies at the bottom
        filters = filters.flip(-2)
    flat = filters.flatten(1).cpu().double()
    components = torch.linalg.svd(flat - flat.mean(0), full_matrices=False).Vh[: min(count, len(flat) - 1)]
    components /= components.gather(1, components.abs().argmax(1, keepdim=True))
    pictures = (0.5 + components / 2).unflatten(1, filters.shape[1:]).float().numpy()
    return rearrange(pictures, "component channel y x -> component y x channel")


def _patch_filters(model: Model) -> Tensor | None:
    """Feeds pixels that hold their own place in the patch, to read the order in which a model flattens them."""
    grid, (height, width) = model.structure.layout.finest.grid, model.network.size
    shape = (len(model.network.preprocessing.mean), *map(round, grid.pitch))
    places = torch.arange(math.prod(shape), dtype=torch.float32, device="cpu").view(1, *shape)
    model.run(
        places.tile(grid.shape[0] + 1, grid.shape[1] + 1)[..., :height, :width],
        first := _FirstLayer(grid.shape, shape),
        EndsAfter(1),
    )
    return first.filters


class _FirstLayer(Observer):
    def __init__(self, grid: tuple[int, ...], patch: tuple[int, ...]) -> None:
        self._grid, self._patch, self._has_run = grid, patch, False
        self._order: Tensor | None = None
        self.filters: Tensor | None = None

    def after(self, operation: Operation, args: tuple[Any, ...], result: Any) -> None:
        if self._has_run:
            return
        if operation is F.conv2d:
            self._has_run, self.filters = True, args[1] if result.shape[-2:] == self._grid else None
        elif operation in (F.layer_norm, F.linear) and args[0].shape[-1] == math.prod(self._patch):
            if self._order is None:
                self._order = args[0].flatten(0, -2)[0].argsort()
            if operation is F.linear:
                self._has_run, self.filters = True, args[1][:, self._order].unflatten(1, self._patch)

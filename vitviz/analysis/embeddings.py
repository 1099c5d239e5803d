"""What a model's first layer has learned: the left and centre panels of the ViT paper's Fig. 7."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from vitviz.capture.mode import Call, Capture, Enough, Operation
from vitviz.errors import VitvizError
from vitviz.models.model import Model, uses_device
from vitviz.models.positions import find_table


@uses_device
def position_similarity(model: Model) -> np.ndarray:
    """[row, col, row, col]: the cosine between each two patches' position embeddings."""
    tokens = model.structure.tokens
    table = find_table(model.network.module, tokens, model.network.table_grid(tokens), learned=True)
    if table is None:
        raise VitvizError(f"{model.name} has no learned position embeddings.")
    unit = F.normalize(table.on_grid().cpu(), dim=-1)
    return torch.einsum("abd,yxd->abyx", unit, unit).clamp(-1, 1).numpy()


@uses_device
def embedding_filters(model: Model, count: int = 28) -> np.ndarray:
    """[component, y, x, channel] from 0 to 1: the patch filters' first principal components.

    Each has its largest entry positive and drawn as 1, and 0 drawn as ½.
    """
    filters = _FilterFinder(model).filters
    if filters is None:
        raise VitvizError(f"{model.name} does not embed its patches with one linear layer, so it has no such filters.")
    flat = filters.flatten(1).cpu().double()
    components = torch.linalg.eigh(flat.T.cov()).eigenvectors.T.flip(0)[: min(count, len(flat) - 1)]
    components /= components.gather(1, components.abs().argmax(1, keepdim=True))
    pictures = (0.5 + components / 2).unflatten(1, filters.shape[1:]).float().numpy()
    return rearrange(pictures, "component channel y x -> component y x channel")


class _FilterFinder(Capture):
    """Feeds pixels that hold their own place in the patch, to read the order in which a model flattens them."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        tokens, (height, width) = model.structure.tokens, model.network.size
        self._grid = tokens.grid
        self._shape = (len(model.network.preprocessing.mean), round(tokens.patch[0]), round(tokens.patch[1]))
        self._order: Tensor | None = None
        self.filters: Tensor | None = None
        places = torch.arange(math.prod(self._shape)).float().view(1, *self._shape)
        model.run(places.tile(tokens.grid[0] + 1, tokens.grid[1] + 1)[..., :height, :width], self)

    def heard(self, call: Call) -> None:
        raise Enough

    def apply(self, operation: Operation, *args: Any, **kwargs: Any) -> Any:
        result = operation(*args, **kwargs)
        if operation is F.conv2d:
            self.filters = args[1] if result.shape[-2:] == self._grid else None
            raise Enough
        if operation in (F.layer_norm, F.linear) and args[0].shape[-1] == math.prod(self._shape):
            if self._order is None:
                self._order = args[0].flatten(0, -2)[0].argsort()
            if operation is F.linear:
                self.filters = args[1][:, self._order].unflatten(1, self._shape)
                raise Enough
        return result

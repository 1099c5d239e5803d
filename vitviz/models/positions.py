"""A model's table of position embeddings: finding it, and fitting it to another grid."""

import re
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from vitviz.core.tokens import Tokens
from vitviz.errors import VitvizError
from vitviz.models.private_copy import replace_weight

TABLE_NAME = re.compile(r"(?<!rel_)(?<!relative_)pos(ition|itional)?_?(emb|enc)|(^|\.)(pos|pe|positions?)$", re.I)


@dataclass(frozen=True, eq=False)
class PositionTable:
    name: str
    tensor: Tensor
    grid: tuple[int, ...]
    patches: np.ndarray
    """Each patch's entry, row by row."""

    @property
    def entries(self) -> Tensor:
        return self.tensor.reshape(-1, self.tensor.shape[-1])

    def on_grid(self) -> Tensor:
        """[row, col, channel], without the extra tokens' entries."""
        return self.entries[self.patches.tolist()].unflatten(0, self.grid)


def tables_of(module: nn.Module, *, learned: bool) -> dict[str, Tensor]:
    """Every tensor that is named like a position table; with `learned`, among the parameters alone."""
    tensors: dict[str, Tensor] = dict(module.named_parameters())
    if not learned:
        tensors |= dict(module.named_buffers())
        for owner, part in module.named_modules():
            tensors |= {f"{owner}.{name}".lstrip("."): t for name, t in vars(part).items() if isinstance(t, Tensor)}
    return {name: t for name, t in tensors.items() if TABLE_NAME.search(name) and t.ndim > 1 and t.is_floating_point()}


def find_table(module: nn.Module, tokens: Tokens, grid: tuple[int, ...], *, learned: bool) -> PositionTable | None:
    count = grid[0] * grid[1]
    for name, tensor in tables_of(module, learned=learned).items():
        spare = tensor.shape[:-1].numel() - count
        if grid == tokens.grid.shape and spare == len(tokens.extras):
            return PositionTable(name, tensor, grid, tokens.patches)
        if 0 <= spare <= len(tokens.extras):  # registers often have no entry
            order = tokens.patches.argsort().argsort() if grid == tokens.grid.shape else np.arange(count)
            return PositionTable(name, tensor, grid, spare + order)
    return None


def resample_table(module: nn.Module, old: Tokens, new: tuple[int, int]) -> None:
    table = find_table(module, old, old.grid.shape, learned=False)
    if table is None:
        raise VitvizError(
            "This model does not take that size as it is, and vitviz finds no position table to interpolate in it; "
            "run it at its own size."
        )
    if (np.diff(old.patches) != 1).any():
        raise VitvizError("This model orders its patches its own way, so it runs only at its own size.")
    picture = rearrange(table.on_grid(), "row col channel -> 1 channel row col")
    picture = F.interpolate(picture.float().cpu(), new, mode="bicubic", antialias=True).to(table.tensor)
    first, last = table.patches[0], table.patches[-1]
    entries = torch.cat(
        [
            table.entries[:first],
            rearrange(picture, "1 channel row col -> (row col) channel"),
            table.entries[last + 1 :],
        ]
    )
    shape: list[int] = [1 if size == 1 else -1 for size in table.tensor.shape[:-1]]
    if shape.count(-1) == 2:
        shape[-2:] = new
    replace_weight(module, table.name, entries.reshape(*shape, entries.shape[-1]))

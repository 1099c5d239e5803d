"""Which token is what, by index."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vitviz.core.grid import Grid
from vitviz.errors import VitvizError

MAX_TOKENS = 16_384
CLS, DISTILLATION = "CLS", "distillation"
NO_CELL = -1


@dataclass(frozen=True, eq=False)
class Tokens:
    """Each cell of `grid` has one token. A token with no cell and no name is padding."""

    grid: Grid
    cells: np.ndarray
    """Each token's cell, counted row by row, or NO_CELL."""
    extras: dict[str, int]

    def __post_init__(self) -> None:
        self.cells.flags.writeable = False

    @property
    def count(self) -> int:
        return len(self.cells)

    @cached_property
    def patches(self) -> np.ndarray:
        """Each cell's token."""
        patches = self.cells.argsort()[self.count - self.grid.count :]
        patches.flags.writeable = False
        return patches

    @property
    def registers(self) -> int:
        return len(self.extras.keys() - {CLS, DISTILLATION})

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        """[..., token] → [..., row, col]"""
        return values[..., self.patches].reshape(*values.shape[:-1], *self.grid.shape)

    def patches_within(self, extent: tuple[int, ...]) -> np.ndarray:
        """The tokens of `grid.within(extent)`, row by row."""
        return self.on_grid(np.arange(self.count))[*map(slice, self.grid.within(extent).shape)].flatten()

    def index(self, query: str | tuple[int, ...]) -> int:
        if isinstance(query, str):
            return self.extras[self.named(query)]
        shape = self.grid.shape
        if np.shape(query) == (len(shape),) and all(at in range(n) for at, n in zip(query, shape, strict=True)):
            return int(self.patches[np.ravel_multi_index(tuple(map(int, query)), shape)])
        raise VitvizError(f"Patch {query} is not on the {self.grid} grid; give {self.grid.axes}, counting from 0.")

    def named(self, name: str) -> str:
        """An extra token's name, as it is spelled here."""
        for own in self.extras:
            if own.lower() == name.lower():
                return own
        choices = ", ".join([*list(self.extras)[:8], f"a patch as {self.grid.axes}"])
        raise VitvizError(f"There is no token named {name!r} here; choose {choices}.")

    def with_extras(self, names: Collection[str]) -> "Tokens":
        """With those that it lacks at the end."""
        if not (more := [name for name in names if name not in self.extras]):
            return self
        extras = self.extras | {name: index for index, name in enumerate(more, self.count)}
        return Tokens(self.grid, np.append(self.cells, [NO_CELL] * len(more)), extras)

    def received(self, shares: np.ndarray, source: "Tokens") -> np.ndarray:
        """[..., token of `source`] → [..., token]: by area between grids, and by name between extra tokens."""
        if source is self:
            return shares
        result = np.zeros((*shares.shape[:-1], self.count), shares.dtype)
        result[..., self.patches] = source.grid.spread(source.on_grid(shares), self.grid).reshape(
            *shares.shape[:-1], -1
        )
        for name in self.extras.keys() & source.extras.keys():
            result[..., self.extras[name]] = shares[..., source.extras[name]]
        return result


@dataclass(frozen=True, eq=False)
class ReadTokens(Tokens):
    """Tokens, with the mix of them that the model's head reads."""

    readout: np.ndarray
    readout_name: str

    def __post_init__(self) -> None:
        self.readout.flags.writeable = False


def too_many_tokens(count: int, limit: int = MAX_TOKENS) -> VitvizError:
    return VitvizError(f"That size makes {count:,} tokens and the limit is {limit:,}; choose a smaller size.")

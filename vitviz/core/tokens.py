"""Which token is what, by index."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from vitviz.errors import VitvizError
from vitviz.vocabulary import Query

MAX_TOKENS = 16_384
CLS, DISTILLATION = "CLS", "distillation"


@dataclass(frozen=True, eq=False)
class Tokens:
    grid: tuple[int, int]
    patch: tuple[float, float]
    """From one patch's centre to the next, down and across, in input pixels."""
    patches: np.ndarray
    """Each patch's token index, row by row."""
    extras: dict[str, int]
    readout: np.ndarray
    """The weight that the model's head gives each token."""
    readout_name: str

    @property
    def count(self) -> int:
        return len(self.patches) + len(self.extras)

    @property
    def registers(self) -> int:
        return len(self.extras.keys() - {CLS, DISTILLATION})

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        """[..., token] → [..., row, col]"""
        return values[..., self.patches].reshape(*values.shape[:-1], *self.grid)

    def centres(self) -> np.ndarray:
        """[patch, (y, x)] in input pixels."""
        return (np.indices(self.grid).reshape(2, -1).T + 0.5) * self.patch

    def mix(self, query: Query) -> np.ndarray:
        """A query as a weight for each token."""
        if query is None:
            return self.readout
        weights = np.zeros(self.count, np.float32)
        weights[self.index(query)] = 1
        return weights

    def index(self, query: str | tuple[int, int]) -> int:
        if isinstance(query, str):
            return self.extras[self.query_name(query)]
        rows, cols = self.grid
        if np.shape(query) == (2,) and query[0] in range(rows) and query[1] in range(cols):
            return int(self.patches[int(query[0] * cols + query[1])])
        raise VitvizError(f"Patch {query} is not on the {rows}×{cols} grid; give (row, col), counting from 0.")

    def query_name(self, query: Query) -> str:
        if query is None:
            return self.readout_name
        if not isinstance(query, str):
            return f"patch ({query[0]}, {query[1]})"
        for name in self.extras:
            if name.lower() == query.lower():
                return name
        choices = ", ".join([*self.extras, "a patch as (row, col)"])
        raise VitvizError(f"This model has no token named {query!r}; choose {choices}.")

    def resized(self, grid: tuple[int, int]) -> Self:
        """The same arrangement around another number of patches."""
        first, old, new = int(self.patches[0]), len(self.patches), grid[0] * grid[1]
        if new + len(self.extras) > MAX_TOKENS:
            raise too_many_tokens(new + len(self.extras))
        if not np.array_equal(self.patches, np.arange(first, first + old)):
            raise VitvizError("This model orders its patches its own way, so it runs only at its own size.")
        share = np.full(new, self.readout[self.patches].sum() / new, np.float32)
        readout = np.concatenate([self.readout[:first], share, self.readout[first + old :]])
        if np.ptp(self.readout) == 0:
            readout[:] = 1 / len(readout)
        extras = {name: index if index < first else index - old + new for name, index in self.extras.items()}
        return replace(self, grid=grid, patches=np.arange(first, first + new), extras=extras, readout=readout)


def too_many_tokens(count: int) -> VitvizError:
    return VitvizError(f"That size makes {count:,} tokens and the limit is {MAX_TOKENS:,}; choose a smaller size.")

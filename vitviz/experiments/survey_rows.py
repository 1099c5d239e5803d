"""A survey's numbers as they come, and the table that they make."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from vitviz.analysis.columns import COUNTS, GEOMETRY, UNIFORM
from vitviz.analysis.head_stats import STATISTICS, head_columns
from vitviz.experiments.batched import Kept


class Rows(Kept):
    """Each picture has [head, number] in float64, with the heads of one model after those of another."""

    def __init__(self, heads: Mapping[str, tuple[int, ...]], *, with_uniform: bool, own: Sequence[str] = ()) -> None:
        """`heads` gives, by a model's name, its heads in each layer. `own` names further statistics."""
        self._heads = heads
        self._columns = (*STATISTICS, *own, *GEOMETRY, *(UNIFORM if with_uniform else ()))
        super().__init__((sum(map(sum, heads.values())), len(self._columns)))

    def table(self, names: Sequence[str]) -> pd.DataFrame:
        ends = np.cumsum([sum(heads) for heads in self._heads.values()])
        parts = []
        for (model, heads), own in zip(self._heads.items(), np.split(self.numbers(names), ends[:-1], 1), strict=True):
            columns = {"model": model, "image": pd.Index(names).repeat(sum(heads))}
            columns |= {name: np.tile(column, len(names)) for name, column in head_columns(heads).items()}
            for at, name in enumerate(self._columns):
                columns[name] = own[..., at].astype(int if name in COUNTS else float).ravel()
            parts.append(pd.DataFrame(columns, copy=False))
        return pd.concat(parts, ignore_index=True)

"""The user's own statistics of each head, as further columns of a survey."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from vitviz.analysis.columns import LABEL, NAMES, NUMBERS, STEP
from vitviz.core.trace import Trace
from vitviz.errors import VitvizError
from vitviz.images.arrays import Array, as_numpy

Statistics = Mapping[str, Callable[[Trace], Any]]
"""By a column's name, a function from one picture's trace to [layer][head]."""


def check_statistics(statistics: Statistics) -> None:
    if not isinstance(statistics, Mapping) or not all(map(callable, statistics.values())):
        raise VitvizError("statistics= gives each column's name and its function, as in {'mine': function}.")
    for name in statistics:
        if not isinstance(name, str) or name in (*NAMES, *NUMBERS, LABEL, STEP):
            raise VitvizError(f"A survey cannot have a column {name!r} of your own; give it another name.")


def own_numbers(statistics: Statistics, trace: Trace) -> np.ndarray:
    """[head, statistic], with the heads of one layer after those of another."""
    return np.stack([_by_head(name, function(trace), trace.heads) for name, function in statistics.items()], 1)


def _by_head(name: str, values: Any, heads: tuple[int, ...]) -> np.ndarray:
    wanted = f"The statistic {name!r} must give a number for each layer and head, in rows of {list(heads)}"
    try:
        rows = [np.asarray(as_numpy(row) if isinstance(row, Array) else list(map(float, row)), float) for row in values]
    except (TypeError, ValueError) as error:
        raise VitvizError(f"{wanted}; got a {type(values).__name__} without such rows.") from error
    if [row.shape for row in rows] != [(count,) for count in heads]:
        raise VitvizError(f"{wanted}; got rows of the shapes {[row.shape for row in rows[:32]]}.")
    return np.concatenate(rows)

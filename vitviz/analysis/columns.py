"""The columns of a table of head statistics."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from vitviz.analysis.head_stats import STATISTICS
from vitviz.errors import VitvizError

EXTENT = ["rows", "cols", "patch_height", "patch_width"]
GEOMETRY = (*EXTENT, "extra_tokens", "registers")
DISTANCES = ("distance", "distance_renormalized")
STEP = "step"
"""A column that the user may add: how long each model had been trained."""
LABEL = "label"
"""A column of a survey whose pictures have labels."""
NAMES = ("model", "image")
REQUIRED = ("layer", "head", *STATISTICS)
UNIFORM = tuple(f"uniform_{name}" for name in STATISTICS)
"""Only where the geometry does not tell them, as with windows."""
NUMBERS = (*REQUIRED, *GEOMETRY, *UNIFORM)
MAY_BE_BLANK = ("distance_renormalized", *UNIFORM)
COUNTS = ("layer", "head", "rows", "cols", "extra_tokens", "registers")


def check_table(table: object, columns: Collection[str], maker: str) -> None:
    """For a table that the user may have built or changed. `maker` is the function that makes such tables."""
    if not isinstance(table, pd.DataFrame):
        raise VitvizError(f"This plot takes the table of {maker}; got {type(table).__name__}.")
    if missing := [column for column in columns if column not in table]:
        raise VitvizError(f"The table has no column {missing[0]!r}; use one that {maker} made.")
    if table.empty:
        raise VitvizError(f"The table has no rows; use one that {maker} made of at least one picture.")
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise VitvizError(f"The table has two columns named {twice!r}; delete or rename one.")
    for column in (*NUMBERS, "fraction", "gap"):
        if column in table and table[column].dtype.kind not in ("iu" if column in ("layer", "head") else "iuf"):
            raise VitvizError(f"The table has a blank or text in its column {column!r}; use it as {maker} made it.")


def check_statistic(table: pd.DataFrame, statistic: str) -> None:
    if statistic not in table:
        names = [name for name in STATISTICS if name in table] + own_statistics(table)
        remedy = f"choose one of {', '.join(names[:12])}" if names else "use one that vitviz made"
        raise VitvizError(f"The table has no column {statistic!r}; {remedy}.")
    if not is_numeric(table, statistic):
        raise VitvizError(f"The column {statistic!r} has text in it; leave only numbers and blanks, or plot another.")
    if not np.isfinite(table[statistic].agg(["min", "max"]).to_numpy(float, na_value=np.nan)).all():
        raise VitvizError(f"The column {statistic!r} is all blank or has an infinity; mend it, or plot another.")


def own_statistics(table: pd.DataFrame) -> list[str]:
    """The columns of numbers that the user added."""
    return [str(name) for name in table if name not in (*NUMBERS, STEP, LABEL) and is_numeric(table, name)]


def is_numeric(table: pd.DataFrame, column: str) -> bool:
    return column in table and table[column].dtype.kind in "iuf"

"""The columns of a table of head statistics."""

from collections.abc import Collection

import pandas as pd

from vitviz.analysis.head_stats import STATISTICS
from vitviz.errors import VitvizError

GEOMETRY = ("rows", "cols", "patch_height", "patch_width", "extra_tokens", "registers")
NAMES = ("model", "image")
REQUIRED = ("layer", "head", *STATISTICS)
UNIFORM = tuple(f"uniform_{name}" for name in STATISTICS)
"""Only where the geometry does not tell them, as with windows."""
NUMBERS = (*REQUIRED, *GEOMETRY, *UNIFORM)
MAY_BE_BLANK = ("distance_renormalized", *UNIFORM)
COUNTS = ("layer", "head", "rows", "cols", "extra_tokens", "registers")


def check_table(table: pd.DataFrame) -> None:
    """For a table that the user may have built or changed."""
    check_columns(table, "The table")
    if table.empty:
        raise VitvizError("The table has no rows; survey at least one picture.")
    for column in NUMBERS:
        if column in table and table[column].dtype.kind not in ("iu" if column in ("layer", "head") else "iuf"):
            raise VitvizError(f"The table has a blank or text in its column {column!r}; use it as a survey made it.")


def check_columns(columns: Collection[str], name: str) -> None:
    if missing := [column for column in REQUIRED if column not in columns]:
        raise VitvizError(f"{name} has no column {missing[0]!r}; use a table that a survey wrote.")

"""Several saved tables as one. What two of them share, such as a baseline, counts once."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from vitviz.analysis.columns import GEOMETRY, NAMES
from vitviz.analysis.tables import read_table
from vitviz.errors import VitvizError
from vitviz.files import InputFile

SAME_ROW = (*NAMES, "step", "layer", "head", *GEOMETRY)
SAME_DISTANCE = 0.02  # relative: two runs differ by rounding, or by bfloat16


def read_tables(files: Sequence[InputFile]) -> pd.DataFrame:
    joined = read_table(files[0])
    for file in files[1:]:
        table = read_table(file)
        joined = pd.concat([joined, table[_is_new(table, joined, file.name)]], ignore_index=True)
    return joined


def _is_new(table: pd.DataFrame, earlier: pd.DataFrame, name: str) -> np.ndarray:
    keys = [column for column in SAME_ROW if column in table and column in earlier]
    if not set(NAMES) <= set(keys):
        return np.ones(len(table), bool)
    known = earlier.loc[earlier["model"].isin(table["model"].unique()), [*keys, "distance"]].drop_duplicates(keys)
    before = table[keys].merge(known, how="left", on=keys)["distance"].to_numpy()
    is_new = np.isnan(before)
    differs = ~is_new & ~np.isclose(table["distance"], before, rtol=SAME_DISTANCE, atol=0.5)
    if differs.any():
        model, image = table[differs].iloc[0][list(NAMES)]
        raise VitvizError(
            f"{name} has other numbers than an earlier table for the model {model!r} on {image!r}; "
            "rename the model or the picture in one of them."
        )
    return is_new

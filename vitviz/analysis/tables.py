"""Tables of head statistics: one row for each model, picture and head; saved, read back and summed up."""

import io
import os
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from vitviz.analysis.head_stats import STATISTICS, head_stats, uniform_distance
from vitviz.errors import VitvizError, first_line
from vitviz.files import InputFile
from vitviz.tokens import Tokens
from vitviz.trace import Trace

GEOMETRY = ("rows", "cols", "patch_height", "patch_width", "extra_tokens", "registers")
RUNS_IN_A_SPREADSHEET = re.compile(r"^(?=[=+\-@\t\r'])")
HOLLOW_SHARE = 0.5


def geometry(tokens: Tokens) -> dict[str, float]:
    """What a plot needs besides the statistics, so that a saved table needs no model."""
    return dict(
        zip(
            GEOMETRY,
            (*tokens.grid, *map(float, tokens.patch), len(tokens.extras), tokens.registers),
            strict=True,
        )
    )


def table_of(trace: Trace) -> pd.DataFrame:
    """One picture's statistics in a survey's form."""
    table = head_stats(trace).assign(image=trace.name, model=trace.model_name, **geometry(trace.tokens))
    return table[["model", "image", "layer", "head", *STATISTICS, *GEOMETRY]]


def to_csv(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` removes."""
    text = table.select_dtypes(exclude=["number", "bool"])
    safe = {name: column.str.replace(RUNS_IN_A_SPREADSHEET, "'", regex=True) for name, column in text.items()}
    return table.assign(**safe).to_csv(index=False, lineterminator="\n").encode()


def read_table(path: str | os.PathLike[str] | InputFile) -> pd.DataFrame:
    """A survey's table from its CSV file."""
    file = InputFile.of(path)
    try:
        table = pd.read_csv(
            io.BytesIO(file.read()),
            dtype={"model": str, "image": str},
            keep_default_na=False,
            na_values={"distance_renormalized": [""]},
        )
    except ValueError as error:
        raise VitvizError(
            f"{file.name} is not a UTF-8 CSV table ({first_line(error)}); use the one that vitviz wrote."
        ) from error
    for name in {"model", "image"} & set(table):
        table[name] = table[name].str.removeprefix("'")
    return _checked(table, file.name)


def _checked(table: pd.DataFrame, name: str) -> pd.DataFrame:
    if missing := [column for column in ("layer", "head", *STATISTICS) if column not in table]:
        raise VitvizError(f"{name} has no column {missing[0]!r}; use a comma-separated table that a survey wrote.")
    if table.empty:
        raise VitvizError(f"{name} has no rows; survey at least one picture.")
    for column in ("layer", "head", *STATISTICS, *GEOMETRY):
        if column in table and table[column].dtype.kind not in ("iu" if column in ("layer", "head") else "iuf"):
            raise VitvizError(
                f"{name} has a blank or text in its column {column!r}; use the table as a survey wrote it."
            )
    return table


@dataclass(frozen=True, eq=False)
class Summary:
    """One model's heads, averaged over its pictures."""

    model: str
    pictures: int
    heads: pd.DataFrame
    """layer, head, value, margin (half the 95% interval; NaN for one picture) and hollow."""
    uniform: float | None
    """The value for a head that attends to every token alike."""

    @property
    def depth(self) -> int:
        return int(self.heads["layer"].max()) + 1


def default_statistic(table: pd.DataFrame) -> str:
    """The paper's convention misleads where registers take much of the attention."""
    return "distance_renormalized" if "registers" in table and table["registers"].any() else "distance"


def summarise(table: pd.DataFrame, statistic: str, *, relative: bool = False) -> list[Summary]:
    """`relative` gives distances as a fraction of the input's side, √(height × width)."""
    if statistic not in STATISTICS:
        raise VitvizError(f"There is no statistic {statistic!r}; choose {', '.join(STATISTICS)}.")
    table = _checked(table, "The table")
    table = table.assign(model=table.get("model", ""), image=table.get("image", ""))
    if table.duplicated(["model", "image", "layer", "head"]).any():
        raise VitvizError(
            "The table has one model and picture twice; give each model its own name, and each picture its own."
        )
    known = set(GEOMETRY) <= set(table)
    if relative and not known:
        raise VitvizError("This table does not give the input's size; use one from vitviz.survey for fractions.")
    table = table.assign(value=table[statistic], uniform=_uniform(table, statistic) if known else np.nan)
    if relative and statistic.startswith("distance"):
        side = np.sqrt(table["rows"] * table["patch_height"] * table["cols"] * table["patch_width"])
        table[["value", "uniform"]] = table[["value", "uniform"]].div(side, axis=0)
    summaries = []
    for model, rows in table.groupby("model", sort=False):
        by_head = rows.groupby(["layer", "head"])
        pictures = int(by_head.size().max())
        heads = pd.DataFrame(
            {
                "value": by_head["value"].mean(),
                "margin": by_head["value"].sem() * _student_975(pictures - 1),
                "hollow": statistic.startswith("distance") & (by_head["extra_share"].mean() > HOLLOW_SHARE),
            }
        )
        summaries.append(
            Summary(model, pictures, heads.reset_index(), float(rows["uniform"].mean()) if known else None)
        )
    return summaries


def _uniform(table: pd.DataFrame, statistic: str) -> pd.Series:
    patches = table["rows"] * table["cols"]
    tokens = patches + table["extra_tokens"]
    if not statistic.startswith("distance"):
        return np.log(tokens) if statistic == "entropy" else 1 - patches / tokens
    shapes = table.groupby(list(GEOMETRY[:4]), sort=False)
    distances = np.array([uniform_distance(shape[:2], shape[2:]) for shape in shapes.size().index])[shapes.ngroup()]
    return distances * (patches / tokens if statistic == "distance" else 1)


def _student_975(freedom: int) -> float:
    """The 97.5% point of Student's t, by integrating its density: a handful of pictures is far from normal."""
    if freedom < 1:
        return np.nan
    step = 1e-3
    points = torch.arange(0, 13, step, dtype=torch.float64)
    density = torch.distributions.StudentT(torch.tensor(float(freedom), dtype=torch.float64)).log_prob(points).exp()
    return float(np.interp(0.475, torch.cumulative_trapezoid(density, dx=step), points[1:]))

"""A table's heads, averaged over its pictures."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from vitviz.analysis.columns import GEOMETRY, check_table
from vitviz.analysis.head_stats import STATISTICS, uniform_distance
from vitviz.errors import VitvizError

HOLLOW_SHARE = 0.5
ROWS_TOGETHER = 2_000


@dataclass(frozen=True, eq=False)
class Summary:
    """One model's heads, averaged over its pictures."""

    model: str
    pictures: int
    heads: pd.DataFrame
    """layer, head, value, margin (half the 95% interval; NaN for one picture) and hollow."""
    uniform: np.ndarray | None
    """For each of `layers`, the value of a head that attends alike to every key that it may see."""

    @property
    def layers(self) -> np.ndarray:
        return self.heads["layer"].unique()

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
    check_table(table)
    if relative and not set(GEOMETRY) <= set(table):
        raise VitvizError("This table does not give the input's size; use one from vitviz.survey for fractions.")
    table = table.assign(**{name: "" for name in ("model", "image") if name not in table})
    return [_summary(table, model, statistic, relative) for model in table["model"].dropna().unique()]


def _summary(table: pd.DataFrame, model: str, statistic: str, relative: bool) -> Summary:
    """A few layers at a time, since a copy of a large table would not fit in memory."""
    is_distance, known = statistic.startswith("distance"), set(GEOMETRY) <= set(table)
    own = (table["model"] == model).to_numpy(bool, na_value=False)
    layers = sorted(table["layer"][own].unique())
    together = max(1, ROWS_TOGETHER * len(layers) // own.sum())
    uniform: list[float] = []
    parts = []
    for start in range(0, len(layers), together):
        rows = table[own & table["layer"].isin(layers[start : start + together]).to_numpy()]
        if rows.duplicated(["image", "layer", "head"]).any():
            raise VitvizError(
                "The table has one model and picture twice; give each model its own name, and each picture its own."
            )
        side = 1
        if relative and is_distance:
            side = np.sqrt(rows["rows"] * rows["patch_height"] * rows["cols"] * rows["patch_width"])
        if known:
            uniform.extend((_uniform(rows, statistic) / side).groupby(rows["layer"].to_numpy()).mean())
        by_head = rows.assign(value=rows[statistic] / side).groupby(["layer", "head"])
        parts.append(by_head["value"].agg(["mean", "sem", "size"]).assign(extra=by_head["extra_share"].mean()))
    found = pd.concat(parts)
    pictures = int(found["size"].max())
    heads = pd.DataFrame(
        {
            "value": found["mean"],
            "margin": found["sem"] * stdtrit(pictures - 1, 0.975),
            "hollow": is_distance & (found["extra"] > HOLLOW_SHARE),
        }
    )
    return Summary(model, pictures, heads.reset_index(), np.array(uniform) if known else None)


def _uniform(table: pd.DataFrame, statistic: str) -> pd.Series:
    if (own := table.get(f"uniform_{statistic}")) is not None and own.notna().all():
        return own
    patches = table["rows"] * table["cols"]
    tokens = patches + table["extra_tokens"]
    if not statistic.startswith("distance"):
        return np.log(tokens) if statistic == "entropy" else 1 - patches / tokens
    shapes = table.groupby(list(GEOMETRY[:4]), sort=False)
    distances = np.array([uniform_distance(shape[:2], shape[2:]) for shape in shapes.size().index])[shapes.ngroup()]
    return pd.Series(distances, table.index) * (patches / tokens if statistic == "distance" else 1)

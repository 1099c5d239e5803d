"""A table's heads, averaged over its pictures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy
from scipy.special import stdtrit

from vitviz.analysis.columns import DISTANCES, EXTENT, GEOMETRY, check_statistic
from vitviz.analysis.head_stats import STATISTICS, uniform_distance
from vitviz.analysis.series import Series, each_series, input_shapes
from vitviz.errors import VitvizError

HOLLOW_SHARE = 0.5
ROWS_TOGETHER = 2_000


@dataclass(frozen=True, eq=False)
class Summary:
    """The heads of one series, averaged over its pictures."""

    series: Series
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

    def uniform_at(self, layer: int) -> float | None:
        return None if self.uniform is None else float(self.uniform[self.layers == layer][0])

    def over_heads(self) -> pd.DataFrame:
        """By layer, the mean of its heads as `value` and their standard deviation as `margin`."""
        values = self.heads.groupby("layer")["value"]
        return pd.DataFrame({"value": values.mean(), "margin": values.std(ddof=0)})


def default_statistic(table: pd.DataFrame) -> str:
    """The paper's convention misleads where registers take much of the attention."""
    return "distance_renormalized" if "registers" in table and table["registers"].any() else "distance"


def mean_with_interval(values: SeriesGroupBy) -> pd.DataFrame:
    """value, margin (half of Student's 95% interval) and count, for each group."""
    count = values.count()
    return pd.DataFrame({"value": values.mean(), "margin": values.sem() * stdtrit(count - 1, 0.975), "count": count})


def summarise(
    table: pd.DataFrame,
    statistic: str,
    *,
    relative: bool | None = False,
    steps: Sequence[float] = (),
    by_label: bool = False,
) -> list[Summary]:
    """`relative` gives distances as a fraction of the input's side, √(height × width); None, if the sizes differ."""
    check_statistic(table, statistic)
    if relative and not set(EXTENT) <= set(table):
        raise VitvizError("This table does not give the input's size; use one from vitviz.survey for fractions.")
    table = table.assign(**{name: "" for name in ("model", "image") if name not in table})
    found = list(each_series(table, steps, by_label=by_label))
    if relative is None:
        relative = sizes_differ([series for series, _ in found])
    if all(series.step is not None for series, _ in found):
        found.sort(key=lambda one: one[0].step or 0)
    return [_summary(table, own, series, statistic, relative) for series, own in found]


def sizes_differ(every: Sequence[Series]) -> bool:
    return len({series.side for series in every}) > 1


def _summary(table: pd.DataFrame, own: np.ndarray, series: Series, statistic: str, relative: bool) -> Summary:
    """A few layers at a time, since a copy of a large table would not fit in memory."""
    is_distance, has_uniform = statistic in DISTANCES, statistic in STATISTICS and set(GEOMETRY) <= set(table)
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
        side = np.sqrt(input_shapes(rows).prod(1)) if relative and is_distance else 1
        if has_uniform:
            uniform.extend((_uniform(rows, statistic) / side).groupby(rows["layer"].to_numpy()).mean())
        by_head = rows.assign(value=rows[statistic].astype(float) / side).groupby(["layer", "head"])
        hollow = by_head["extra_share"].mean() > HOLLOW_SHARE if is_distance and "extra_share" in rows else False
        parts.append(mean_with_interval(by_head["value"]).assign(hollow=hollow))
    heads = pd.concat(parts).reset_index()
    return Summary(series, int(heads.pop("count").max()), heads, np.array(uniform) if has_uniform else None)


def _uniform(table: pd.DataFrame, statistic: str) -> pd.Series:
    if (own := table.get(f"uniform_{statistic}")) is not None and own.notna().all():
        return own
    patches = table["rows"] * table["cols"]
    tokens = patches + table["extra_tokens"]
    if statistic not in DISTANCES:
        return np.log(tokens) if statistic == "entropy" else 1 - patches / tokens
    shapes = table.groupby(EXTENT, sort=False)
    distances = np.array([uniform_distance(shape[:2], shape[2:]) for shape in shapes.size().index])[shapes.ngroup()]
    return pd.Series(distances, table.index) * (patches / tokens if statistic == "distance" else 1)

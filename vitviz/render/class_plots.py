"""Deletion curves and head effects as data: means over a table's pictures, with their words. Nothing is drawn here."""

import math
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from vitviz.analysis.columns import check_statistic, check_table
from vitviz.analysis.summary import mean_with_interval
from vitviz.errors import VitvizError, listed
from vitviz.experiments.deletion import ORDERS
from vitviz.render.canvas import COLOURS
from vitviz.render.depth_lines import padded
from vitviz.render.formulas import typed
from vitviz.render.panels import Naming
from vitviz.render.plot_words import input_size
from vitviz.render.score_words import method_name
from vitviz.vocabulary import MAP_NAMES

LOW = 0.5
"""Probabilities that stay below it get an axis of their own height."""
MOST_DIGITS = 6


@dataclass(frozen=True, eq=False)
class OfOneModel:
    """The joined tables of one or more pictures. A table may lack the columns that say what it is of."""

    table: pd.DataFrame
    model: str = ""
    target: str = ""
    """These two are as the author typed them, and take the place of the table's own."""

    def __post_init__(self) -> None:
        if len(models := self._all("model")) > 1:
            raise VitvizError(f"This plot shows one model, and the table has {listed(models)}; select one's rows.")

    def _all(self, column: str) -> list[str]:
        return [str(value) for value in self.table[column].dropna().unique()] if column in self.table else []

    @property
    def one_target(self) -> str:
        """Empty if the pictures have different ones."""
        targets = [typed(self.target)] if self.target else self._all("target")
        return targets[0] if len(targets) == 1 else ""

    def samples(self, count: int) -> str:
        """What the means are over. Tables of different classes under one name may well be of one picture."""
        has_repeats = len(self._all("target")) > 1 and 0 < len(self._all("image")) < count
        return "pairs of image and class" if has_repeats else "images"

    def subject(self, pictures: int, name: Naming) -> str:
        facts = f"{pictures:,} {self.samples(pictures)}" if pictures > 1 else "1 image"
        if {"input_height", "input_width"} <= set(self.table):
            shapes = self.table[["input_height", "input_width"]].drop_duplicates().dropna().astype(int)
            facts += f" at {input_size(list(shapes.itertuples(index=False)))}"
        model = typed(self.model) or next(iter(self._all("model")), "")
        return f"{name(model) or 'One model'}; {facts}."


class Curves(OfOneModel):
    def __post_init__(self) -> None:
        check_table(self.table, ("method", "order", "fraction"), "vitviz.faithfulness")
        check_table(self.table, (self.score,), "vitviz.faithfulness")
        check_statistic(self.table, self.score)
        super().__post_init__()
        if set(self.table["order"]) != set(ORDERS):
            raise VitvizError(
                f"Deletion curves need the orders {ORDERS[0]!r} and {ORDERS[1]!r}; keep the rows of both."
            )

    @property
    def score(self) -> str:
        return "value" if "value" in self.table else "probability"

    @cached_property
    def points(self) -> pd.DataFrame:
        """value, margin and count, by method, order and fraction."""
        return mean_with_interval(self.table.groupby(["method", "order", "fraction"])[self.score])

    @property
    def pictures(self) -> int:
        return int(self.points["count"].max())

    @property
    def methods(self) -> dict[str, int]:
        """Each with its number among the colours, the same in every figure as long as the colours suffice."""
        present = self.table["method"].unique()
        fixed = {method: at for at, method in enumerate(dict.fromkeys([*MAP_NAMES, *present])) if method in present}
        return fixed if max(fixed.values()) < len(COLOURS) else {method: at for at, method in enumerate(fixed)}

    @property
    def y_range(self) -> tuple[float, float]:
        """With room for a dot at either end."""
        value, margin = self.points["value"], self.points["margin"].fillna(0)
        if self.score == "probability":
            top = (value + margin).max()
            return padded(0, top if 0 < top < LOW else 1)
        return padded((value - margin).min(), (value + margin).max())

    def curve(self, method: str, order: str) -> pd.DataFrame:
        points = self.points.reset_index()
        return points[(points["method"] == method) & (points["order"] == order)]

    def legend(self, method: str, name: Naming = str) -> str:
        highest, lowest = (self.curve(method, order)["value"].mean() for order in ORDERS)
        digits = min(max(2, 1 - math.floor(math.log10(self.points["value"].abs().max() or 1))), MOST_DIGITS)
        gap = f"{lowest - highest:z.{digits}f}".replace("-", "−")
        if self.pictures > 1 and "gap" in self.table:
            # A picture's gap is in each of its rows, so those of any one point have each picture's once.
            margins = mean_with_interval(self.table.groupby(["method", "order", "fraction"])["gap"])["margin"]
            gap += f" ± {margins[method].iloc[0]:.{digits}f}"
        return f"{name(method_name(str(method)))}, gap {gap}"

    def quantity(self, name: Naming = str) -> str:
        if self.score == "value":
            return f"Predicted {name(self.one_target) or 'value'}"
        return f"Probability of {name(self.one_target) or 'the target class'}"

    def caption(self, name: Naming) -> str:
        parts = [
            f"{self.quantity(name)} as patches of the normalised input are set to zero, those that a method scores "
            "highest first, or lowest first. A method's gap is the mean of its lowest-first curve less that of its "
            "highest-first curve; higher is better, and chance is 0.",
            self.subject(self.pictures, name),
        ]
        if self.pictures > 1:
            over = self.samples(self.pictures)
            parts.append(f"Points are means over {over}, set slightly apart; bars and ± are 95% intervals.")
        return " ".join(parts)


class HeadEffects(OfOneModel):
    def __post_init__(self) -> None:
        check_table(self.table, ("layer", "head", "effect"), "vitviz.head_effects")
        check_statistic(self.table, "effect")
        super().__post_init__()

    @cached_property
    def heads(self) -> pd.DataFrame:
        """layer, head, value, margin and count."""
        return mean_with_interval(self.table.groupby(["layer", "head"])["effect"]).reset_index()

    @property
    def top(self) -> float:
        return float(self.heads["value"].abs().max()) or 1

    @property
    def _output(self) -> str:
        return "value" if self._all("task") == ["regression"] else "logit"

    @property
    def _is_exact(self) -> bool:
        return self._all("exact") == ["True"]

    @property
    def quantity(self) -> str:
        return f"Fall in {self._output}" if self._is_exact else f"Fall in {self._output} (estimate)"

    def caption(self, name: Naming) -> str:
        pictures = int(self.heads["count"].max())
        target = name(self.one_target) or "the target class"
        mean = f", averaged over {self.samples(pictures)}" if pictures > 1 else ""
        how = "How" if self._is_exact else "First-order estimate, from one backward pass, of how"
        return (
            f"{how} far the {self._output} of {target} falls when each head is switched off{mean}. "
            f"{self.subject(pictures, name)}"
        )

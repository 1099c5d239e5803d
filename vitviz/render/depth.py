"""A plot of heads by depth as data: its points, its words and its numbers. Nothing is drawn here."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from vitviz.analysis.summary import Summary, default_statistic, summarise
from vitviz.render.sheets import counted
from vitviz.vocabulary import Layout, Statistic

HOLLOW = "Mostly on extra tokens"
UNIFORM = "Uniform attention"
MEANINGS = {
    "distance": "Mean attention distance of each head, over patches only and without renormalising, "
    "as in Dosovitskiy et al. (2021).",
    "distance_renormalized": "Mean attention distance of each head, with each row renormalised over the patches.",
    "entropy": "Entropy of each head's attention, averaged over the patch queries.",
    "extra_share": "Share of each head's attention that patches give to tokens that are not patches.",
}


@dataclass(frozen=True, eq=False)
class DepthPlot:
    table: pd.DataFrame
    chosen: Statistic | None = None
    """None: the paper's convention, or the renormalised one if a model has registers."""
    relative_depth: bool = False
    relative_distance: bool = False

    @property
    def statistic(self) -> str:
        return self.chosen or default_statistic(self.table)

    @cached_property
    def models(self) -> list[Summary]:
        return summarise(self.table, self.statistic, relative=self.relative_distance)

    @property
    def x_label(self) -> str:
        return "Depth (fraction)" if self.relative_depth else "Layer"

    @property
    def y_label(self) -> tuple[str, str]:
        """The quantity, and its convention."""
        distance = f"Mean distance ({'÷ input side' if self.relative_distance else 'px'})"
        return {
            "distance": (distance, "not renormalised"),
            "distance_renormalized": (distance, "renormalised"),
            "entropy": ("Entropy (nats)", ""),
            "extra_share": ("Share on extra tokens", ""),
        }[self.statistic]

    def title(self, models: list[Summary]) -> str:
        counts = " and ".join(dict.fromkeys(f"{model.pictures:,}" for model in models))
        pictures = "1 picture" if counts == "1" else f"{counts} pictures"
        return f"{models[0].model}, {pictures}" if len(models) == 1 and models[0].model else pictures

    def step(self, model: Summary) -> float:
        """From one layer to the next, along x."""
        return 1 / max(1, model.depth - 1) if self.relative_depth else 1

    def x(self, model: Summary, among: list[Summary]) -> np.ndarray:
        """Each head's place: its layer, spread a little so that models and heads do not hide each other."""
        heads, lane = model.heads, 0.72 / len(among)
        within = (heads["head"] + 0.5) / heads.groupby("layer")["head"].transform("size") - 0.5
        offset = (among.index(model) - (len(among) - 1) / 2 + 0.6 * within) * lane
        return np.asarray(heads["layer"] * self.step(model) + offset * min(map(self.step, among)))

    def layer_means(self, model: Summary) -> tuple[np.ndarray, np.ndarray]:
        means = model.heads.groupby("layer")["value"].mean()
        return means.index.to_numpy() * self.step(model), means.to_numpy()

    def uniform_line(self, model: Summary) -> tuple[np.ndarray, np.ndarray]:
        """(x, y): level across each layer, and stepping where the keys that a query may see change."""
        assert model.uniform is not None
        return (model.layers[:, None] + [-0.5, 0.5]).ravel() * self.step(model), model.uniform.repeat(2)

    @property
    def top(self) -> float:
        highest = [np.nanmax(m.heads["value"] + m.heads["margin"].fillna(0)) for m in self.models]
        return (
            1.05 * float(max(highest + [model.uniform.max() for model in self.models if model.uniform is not None]))
            or 1
        )

    def caption(self, layout: Layout) -> str:
        models = "; ".join(
            f"{model.model or 'One model'}, {counted(model.pictures, 'picture')}" for model in self.models
        )
        parts = [MEANINGS[self.statistic], f"{models}."]
        if self.relative_distance and self.statistic.startswith("distance"):
            parts.append("Distances are fractions of the input's side.")
        if layout != "heatmap":
            parts.append("Each dot is a head, and the line is their mean.")
            if any(model.pictures > 1 for model in self.models):
                parts.append("Bars are 95% intervals over pictures.")
        if any(model.heads["hollow"].any() for model in self.models):
            parts.append("Hollow dots mark heads that give over half of their attention to extra tokens.")
        return " ".join(parts)

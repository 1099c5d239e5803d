"""A statistic of heads as data: its series, its range and its layout. Nothing is drawn here."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from vitviz.analysis.columns import DISTANCES, check_table
from vitviz.analysis.head_stats import SLICE_AXES, SPECTROGRAM_AXES, STATISTICS
from vitviz.analysis.summary import Summary, default_statistic, sizes_differ, summarise
from vitviz.vocabulary import Layout

MOST_DOTTED = 3
"""Series whose dots can be told apart in one plot."""
CONVENTIONS = {"distance": "not renormalised", "distance_renormalized": "renormalised"}


@dataclass(frozen=True, eq=False)
class DepthPlot:
    table: pd.DataFrame
    chosen: str | None = None
    """None: the paper's convention, or the renormalised one if a model has registers."""
    relative_depth: bool = False
    relative_distance: bool | None = None
    """None: if the input sizes differ."""
    steps: tuple[float, ...] = ()
    by_label: bool = False

    def __post_init__(self) -> None:
        check_table(self.table, ("layer", "head"), "vitviz.survey")

    @property
    def statistic(self) -> str:
        return self.chosen or default_statistic(self.table)

    @property
    def convention(self) -> str:
        """For the page, which has no caption to state it."""
        return CONVENTIONS.get(self.statistic, "")

    @property
    def has_slices(self) -> bool:
        return SLICE_AXES.keys() <= set(self.table)

    @property
    def is_of_spectrograms(self) -> bool:
        return SPECTROGRAM_AXES.keys() <= set(self.table)

    @cached_property
    def models(self) -> list[Summary]:
        """A model is here once for each training step, input size and label."""
        return summarise(
            self.table, self.statistic, relative=self.relative_distance, steps=self.steps, by_label=self.by_label
        )

    @property
    def sizes_differ(self) -> bool:
        return sizes_differ([model.series for model in self.models])

    @property
    def in_fractions(self) -> bool:
        wanted = self.sizes_differ if self.relative_distance is None else self.relative_distance
        return wanted and self.statistic in DISTANCES

    @property
    def has_hollow_dots(self) -> bool:
        return any(model.heads["hollow"].any() for model in self.models)

    @property
    def usual_layout(self) -> Layout:
        steps_of = steps_by_name(self.models)
        several_runs = len(steps_of) > 1 and min(steps_of.values()) > 1  # one ramp of colours could not tell them apart
        if self.steps or (several_runs and not self.relative_depth):
            return "steps"
        return "shared" if len(self.models) <= MOST_DOTTED else "lines"

    def layer_width(self, model: Summary) -> float:
        """From one layer to the next, along x."""
        return 1 / max(1, model.depth - 1) if self.relative_depth else 1

    def span(self, values: np.ndarray) -> tuple[float, float]:
        """A range that holds the values. That of vitviz's own statistics starts at 0."""
        low = 0 if self.statistic in (*STATISTICS, *SLICE_AXES, *SPECTROGRAM_AXES) else float(np.nanmin(values))
        high = float(np.nanmax(values))
        return low, high if high > low else low + 1

    @property
    def cell_span(self) -> tuple[float, float]:
        """Of the colours of all heatmaps."""
        return self.span(np.concatenate([model.heads["value"] for model in self.models]))


def steps_by_name(models: list[Summary]) -> Counter[str]:
    """How many training steps each has."""
    return Counter(name for name, _ in {(model.series.model, model.series.step) for model in models})

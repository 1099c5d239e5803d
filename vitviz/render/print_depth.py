"""A statistic of heads, set for print: as lines and dots, or as heatmaps."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from vitviz.render.depth import DepthPlot
from vitviz.render.depth_lines import Chart, ChartPanel, Line
from vitviz.render.depth_words import HOLLOW, UNIFORM, DepthWords
from vitviz.render.lettering import Lettering
from vitviz.render.print_axes import LABELS, MARKERS, Frame, Legend, Plot, own_colour, set_titles

DASHES = ("-", ":", "-.")  # a fine-tuned model's line lies right on its baseline's
PALEST = 0.82  # of viridis, whose yellow end is lost on paper
BASELINE: dict[str, Any] = {"color": "0.45", "lw": 0.6, "ls": (0, (4, 3)), "zorder": 0}
HOLLOW_DOT: dict[str, Any] = {"ls": "", "marker": "o", "mew": 0.6, "mfc": "white", "mec": "0.3"}


class Lines(Plot):
    def __init__(self, chart: Chart) -> None:
        self.chart, self.panels, self.numbers = chart, len(chart.panels), chart.plot.table

    def caption(self, letters: Lettering) -> str:
        return DepthWords(self.chart.plot, letters.name).caption(self.chart)

    def draw(self, frames: Sequence[Frame]) -> Legend:
        chart, words = self.chart, DepthWords(self.chart.plot, frames[0].letters.name)
        for frame, panel in zip(frames, chart.panels, strict=True):
            self._panel(frame, panel)
            frame.label(x=words.x_label(chart), y=words.quantity)
        set_titles(frames, words.panel_titles([panel.models for panel in chart.panels]))
        # Any panel has all the lines that need a name.
        named = [line for line in chart.panels[0].lines if len(chart.panels[0].lines) > 1 or isinstance(line.of, str)]
        legend = [(words.legend(line), Line2D([], [], **self._style(line))) for line in named]
        if any(line.uniform for line in chart.lines):
            legend.append((UNIFORM, Line2D([], [], **BASELINE)))
        if chart.has_hollow_dots:
            legend.append((HOLLOW, Line2D([], [], **HOLLOW_DOT)))
        return legend

    def _style(self, line: Line) -> dict[str, Any]:
        chart, shade = self.chart, self.chart.shade(line)
        is_marked = chart.count <= len(MARKERS) or line.dots is not None or len(line.x) == 1
        return {
            "color": own_colour(line.number)
            if shade is None
            else matplotlib.colormaps["viridis"](PALEST * (1 - shade)),
            "marker": MARKERS[line.number % len(MARKERS)] if is_marked else "",
            "ls": DASHES[line.number % len(DASHES)] if chart.layout == "shared" else "-",
        }

    def _panel(self, frame: Frame, panel: ChartPanel) -> None:
        axes = frame.axes
        for line in panel.lines:
            style = self._style(line)
            if line.band is not None:
                axes.fill_between(
                    line.x, line.y - line.band, line.y + line.band, color=style["color"], alpha=0.16, lw=0
                )
            if line.dots is None:
                axes.plot(line.x, line.y, **style)
            else:
                axes.plot(line.x, line.y, color=style["color"], ls=style["ls"])
                _dots(frame, line.dots, style, self._dot_size(frame, panel))
        for owner, (x, y) in panel.baselines():
            axes.plot(x, y, **BASELINE | ({"color": self._style(owner)["color"]} if owner else {}))
        axes.set(xlim=panel.x_range, ylim=self.chart.y_range)
        frame.x_ticks(whole=self.chart.has_whole_x)
        axes.yaxis.set_major_locator(
            MaxNLocator(int(np.clip(frame.height / frame.letters.page.em / 2, 4, 7)), steps=[1, 2, 2.5, 5, 10])
        )
        if self.chart.layout == "steps" and _are_crowded(steps := panel.lines[0].x):
            first = steps[steps > 0][0]
            axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(first)), linscale=0.5)
            axes.set_xlim(steps[0] / 1.3 or -first / 20, steps[-1] * 1.3)
        if panel.x_range[1] >= 10_000 or axes.get_xscale() == "symlog":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))

    def _dot_size(self, frame: Frame, panel: ChartPanel) -> float:
        """In points: smaller where layers or models crowd."""
        usual, lanes = rcParams["lines.markersize"], len(panel.models) ** 0.5 * max(len(line.x) for line in panel.lines)
        return float(np.clip(0.24 * 72 * frame.width / lanes, 0.55 * usual, usual))


def _are_crowded(steps: np.ndarray) -> bool:
    """Checkpoints saved at ever longer intervals need a log axis."""
    return len(steps) > 3 and steps[0] >= 0 and np.median(steps) < steps[-1] / 10


def _dots(frame: Frame, dots: pd.DataFrame, style: dict[str, Any], size: float) -> None:
    x, value, margin, hollow = (dots[name].to_numpy() for name in ("x", "value", "margin", "hollow"))
    colour = style["color"]
    marks = {"ls": "", "marker": style["marker"], "color": colour, "ms": size, "mew": 0.18 * size, "zorder": 3}
    if not np.isnan(margin).all():
        frame.axes.vlines(x, value - margin, value + margin, color=colour, lw=0.15 * size, alpha=0.6)
    for chosen, face in ((~hollow, colour), (hollow, "white")):
        frame.axes.plot(x[chosen], value[chosen], mfc=face, **marks)


class Heatmaps(Plot):
    beside = 2 * LABELS

    def __init__(self, plot: DepthPlot) -> None:
        self.plot, self.panels, self.numbers = plot, len(plot.models), plot.table
        self.shares_y = len({model.heads["head"].max() for model in plot.models}) == 1

    def caption(self, letters: Lettering) -> str:
        return DepthWords(self.plot, letters.name).caption(None)

    def draw(self, frames: Sequence[Frame]) -> Legend:
        models, words = self.plot.models, DepthWords(self.plot, frames[0].letters.name)
        low, high = self.plot.cell_span
        for frame, heads in zip(frames, (model.heads for model in models), strict=True):
            frame.head_grid(heads, words.quantity, cmap="viridis", vmin=low, vmax=high)
            frame.axes.plot(*heads.loc[heads["hollow"], ["layer", "head"]].to_numpy().T, **HOLLOW_DOT)
        set_titles(frames, words.panel_titles([[model] for model in models]))
        return [(HOLLOW, Line2D([], [], **HOLLOW_DOT))] if self.plot.has_hollow_dots else []

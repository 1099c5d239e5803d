"""An evaluation's summary and its heads, set for print."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from vitviz.analysis.columns import check_table
from vitviz.render.arrangement import even_rows
from vitviz.render.canvas import PrintFigure
from vitviz.render.lettering import Lettering
from vitviz.render.plot_words import in_a_list
from vitviz.render.print_axes import LABELS, Frame, Legend, Plot, add_legend, own_style, set_titles
from vitviz.render.score_words import ScoreSummary, method_name
from vitviz.render.sheets import counted
from vitviz.vocabulary import CENTRE, CHANCE, SCORE_NAMES

NARROWEST_PANEL, WIDEST_NAME, BETWEEN_NUMBERS = 6.5, 12, 1  # ems
GREY = "#777777"


class ScoresPlot(Plot):
    """A panel for each score, and with `differences` another below it."""

    def __init__(self, scores: ScoreSummary, *, differences: bool) -> None:
        self.scores, self.numbers = scores, scores.table
        self._columns = ["value", "difference"] if differences else ["value"]
        self.panels = len(scores.names) * len(self._columns)

    def caption(self, letters: Lettering) -> str:
        below = f" Below, {self.scores.difference_words(letters.name)}." if len(self._columns) > 1 else ""
        return f"{self.scores.caption(letters.name)}{below}"

    def fill(self, figure: PrintFigure) -> None:
        em, count, kinds = figure.page.em, len(self.scores.names), len(self._columns)
        names = min(max(figure.width_of(method_name(one)) for one in self.scores.methods), WIDEST_NAME * em) + em
        bands, across = even_rows(count, int((figure.page.inches - names) / (NARROWEST_PANEL * em)))
        width = (figure.page.inches - names) / across - em
        height = (len(self.scores.methods) * (1 + 0.45 * len(self.scores.models)) + 0.4) * em
        figure.set_layout_engine("constrained", w_pad=0.3 * em, h_pad=0.2 * em, wspace=0.04, hspace=0.02)
        grid, frames = figure.add_gridspec(bands * kinds, across), []
        for kind in range(kinds):
            for band, at in (divmod(place, across) for place in range(count)):
                axes = figure.add_subplot(grid[band * kinds + kind, at])
                frames.append(Frame(axes, figure, width, height, ("bottom",) if at else ("left", "bottom")))
        below = add_legend(figure, self.draw(frames), "outside lower center")
        words = [(frame.axes.get_title(), frame.axes.get_xlabel()) for frame in frames]
        heights = sum(max(map(figure.height_of, own)) for own in zip(*words, strict=True))
        figure.latex_table = f"\n{self.scores.booktabs(figure.name)}"
        above = figure.height_of(figure.get_suptitle())
        figure.set_figheight(above + bands * (heights + kinds * (height + 2.2 * em)) + below)

    def draw(self, frames: Sequence[Frame]) -> Legend:
        scores, each = self.scores, iter(frames)
        for column in self._columns:
            for score in scores.names:
                self._panel(next(each), scores.summary[scores.summary["score"] == score], column)
        set_titles(frames[: len(scores.names)], [SCORE_NAMES[score] for score in scores.names])
        marks = [(model, Line2D([], [], ls="", **own_style(number))) for number, model in enumerate(scores.models)]
        return marks if len(marks) > 1 else []

    def _panel(self, frame: Frame, rows: pd.DataFrame, column: str) -> None:
        axes, methods, models = frame.axes, self.scores.methods, self.scores.models
        if column == "difference":  # a method has no difference from itself
            methods = [one for one in methods if one != self.scores.summary["against"].iloc[0]] or methods
            rows = rows[rows["method"].isin(methods)]
        margin = "margin" if column == "value" else "difference_margin"
        for number, model in enumerate(models):
            for row in rows[rows["model"] == model].to_dict("records"):
                y = methods.index(row["method"]) + 0.7 * ((number + 0.5) / len(models) - 0.5)
                style = own_style(number)
                if row["method"] in (CENTRE, CHANCE):
                    style["color"] = GREY
                axes.plot([row[column] - row[margin], row[column] + row[margin]], [y, y], color=style["color"], lw=0.8)
                axes.plot(row[column], y, **style)
        if column == "difference":
            axes.axvline(0, color=GREY, lw=0.5, zorder=0)
            frame.label(x=f"Minus {self.scores.against(frame.letters.name)}", y="")
        elif (rows["score"] != "deletion_gap").all():
            axes.set_xlim(0, 1)
            for line in axes.lines:
                line.set_clip_on(line.get_marker() == "None")
        room = WIDEST_NAME * frame.letters.page.em
        names = frame.letters.say_apart(list(map(method_name, methods)), room, 1)
        axes.set_yticks(range(len(methods)), names if "left" in frame.outer else [])
        axes.set_ylim(len(methods) - 0.5, -0.5)
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="y", lw=0.3, color="#dddddd")
        _tick_scores(frame)


def _tick_scores(frame: Frame) -> None:
    """Where their numbers would touch, every other tick goes without; of two, the zero."""
    axis, letters, (low, high) = frame.axes.xaxis, frame.letters, frame.axes.get_xlim()
    axis.set_major_locator(MaxNLocator(max(2, int(frame.width / letters.page.em / 3)), steps=[1, 2, 5]))
    every = axis.get_majorticklocs()
    ticks = [tick for tick in every if low <= tick <= high]
    room = frame.width * (every[1] - every[0]) / (high - low) - BETWEEN_NUMBERS * letters.page.em
    touch = any(sum(letters.width_of(_number(tick)) for tick in pair) / 2 > room for pair in pairwise(ticks))
    bare = set(map(_number, ticks[1::2] if len(ticks) > 2 else [0])) if touch else ()
    axis.set_major_formatter(lambda value, _: "" if _number(value) in bare else _number(value))


def _number(value: float) -> str:
    return f"{round(value, 6):zg}".replace("-", "−")


class ObjectHeadsPlot(Plot):
    """A panel for each model, with its best head outlined."""

    beside = 2 * LABELS
    shares_y = False

    def __init__(self, table: pd.DataFrame) -> None:
        check_table(table, ("model", "layer", "head", "jaccard", "images", CENTRE, CHANCE), "Evaluation.heads")
        self.numbers = self.table = table
        self.models = dict(list(table.dropna(subset="jaccard").groupby("model", sort=False)))
        self.best = {model: rows.iloc[np.argmax(rows["jaccard"])] for model, rows in self.models.items()}
        self.panels = len(self.models)

    def caption(self, letters: Lettering) -> str:
        best = [
            f"{own['layer']}.{own['head']} of {letters.name(model)} ({own['jaccard']:.2f} over "
            f"{counted(own['images'], 'image')}; centred Gaussian {own[CENTRE]:.2f}, chance {own[CHANCE]:.2f})"
            for model, own in self.best.items()
        ]
        return (
            "Mean Jaccard similarity between the mask and the patches that hold 60% of each head's attention from the "
            f"readout (Caron et al., 2021). The best on these images is outlined, as layer.head: {in_a_list(best)}."
        )

    def draw(self, frames: Sequence[Frame]) -> Legend:
        ends = {"vmin": self.table["jaccard"].min(), "vmax": self.table["jaccard"].max()}
        for frame, (model, rows) in zip(frames, self.models.items(), strict=True):
            frame.head_grid(rows.assign(value=rows["jaccard"]), "Jaccard with the mask", cmap="viridis", **ends)
            corner = self.best[model]["layer"] - 0.5, self.best[model]["head"] - 0.5
            frame.axes.add_patch(Rectangle(corner, 1, 1, fill=False, ec="black", lw=1, clip_on=False))
        set_titles(frames, list(self.models))
        return []

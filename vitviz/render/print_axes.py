"""What the plots with axes share: a figure of their own, or the user's axes in the user's style."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import QuadMesh
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from vitviz.errors import VitvizError
from vitviz.options import Page
from vitviz.render.arrangement import even_rows
from vitviz.render.canvas import COLOURS, Numbers, PrintFigure, print_style
from vitviz.render.lettering import Lettering

MARKERS = "os^DvPX"
NARROWEST_PLOT = 14  # ems
LABELS = 4.5  # ems beside a plot for its ticks and label, and above and below it
OVERHANG = 2  # ems by which a title or an upright label may be longer than its axes
FEW_PANELS = 4
LEGEND_MARK = 3  # ems
LEGEND_SPACING: dict[str, Any] = {"handlelength": 1.4, "handletextpad": 0.4, "columnspacing": 1.1, "labelspacing": 0.25}
LEGEND_ROWS = 6
"""Inside the user's axes."""

Legend = list[tuple[str, Line2D]]


@contextlib.contextmanager
def plot_style(page: Page) -> Iterator[None]:
    """Plots take their colours and weights from Matplotlib's settings, which in the user's axes are the user's."""
    colours = cycler(color=COLOURS)
    with print_style(page):
        matplotlib.rcParams.update({"axes.prop_cycle": colours, "lines.linewidth": 1.1, "lines.markersize": 3})
        yield


def own_colour(number: int) -> str:
    return matplotlib.colors.to_hex(f"C{number}")


def own_style(number: int) -> dict[str, Any]:
    return {"color": own_colour(number), "marker": MARKERS[number % len(MARKERS)]}


@dataclass(frozen=True)
class Frame:
    """One plot's axes, and about how large they are, in inches."""

    axes: Axes
    letters: Lettering
    width: float
    height: float
    outer: tuple[str, ...] = ("left", "right", "bottom")
    """The sides with no other plot of the same kind beyond them."""

    def label(self, *, x: str, y: str) -> None:
        if "bottom" in self.outer:
            self.axes.set_xlabel(self.letters.say(x, self.width))
        if "left" in self.outer:
            self.axes.set_ylabel(self.letters.say(y, self.height + OVERHANG * self.letters.page.em))

    def x_ticks(self, *, whole: bool = True) -> None:
        room = max(2, int(self.width / self.letters.page.em / (2.2 if whole else 3.5)))
        steps = [1, 2, 4, 5, 10] if whole else [1, 2, 5, 10]
        self.axes.xaxis.set_major_locator(MaxNLocator(min(room, 12), integer=whole, steps=steps, min_n_ticks=1))

    def colour_bar(self, colours: ScalarMappable, quantity: str, ends: tuple[float, float] | None = None) -> None:
        """It is part of the axes, so it adds nothing to the user's figure and moves nothing there.

        With `ends`, those are its only ticks, and the label goes between them.
        """
        label = self.letters.say(quantity, self.height + OVERHANG * self.letters.page.em)
        if self.letters.page.bare or "right" not in self.outer:
            return
        em = self.letters.page.em / self.width
        bar = self.axes.figure.colorbar(colours, self.axes.inset_axes((1 + 0.5 * em, 0, 0.7 * em, 1)), ticks=ends)
        bar.set_label(label, labelpad=-self.letters.page.font_size if ends else None)
        bar.outline.set_linewidth(0)

    def cells(self, values: pd.DataFrame, **colours: Any) -> QuadMesh:
        """Each is centred on its row's and its column's number. A number that the table lacks leaves a gap."""
        rows, columns = (np.arange(own.min(), own.max() + 2) for own in (values.index, values.columns))
        values = values.reindex(index=rows[:-1], columns=columns[:-1])
        return self.axes.pcolormesh(columns - 0.5, rows - 0.5, values, edgecolors="face", lw=0.1, **colours)

    def head_grid(self, heads: pd.DataFrame, quantity: str, **colours: Any) -> None:
        """A cell for each layer, head and value."""
        cells = self.cells(heads.pivot(index="head", columns="layer", values="value"), **colours)
        self.colour_bar(cells, quantity)
        (left, top), (right, bottom) = np.asarray(cells.get_coordinates())[[0, -1], [0, -1]]
        self.axes.set(xlim=(left, right), ylim=(bottom, top))
        self.axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        self.x_ticks()
        self.label(x="Layer", y="Head")


def set_titles(frames: Sequence[Frame], titles: Sequence[str]) -> None:
    letters = frames[0].letters
    room = frames[0].width + (OVERHANG * letters.page.em if len(frames) == 1 else 0)
    for frame, title in zip(frames, letters.say_apart(titles, room), strict=True):
        if title:
            frame.axes.set_title(title)


class Plot(ABC):
    """A plot of one or more panels."""

    numbers: Numbers
    panels = 1
    beside = LABELS
    """Ems of a panel's width that are not its axes."""
    shares_y = True

    @abstractmethod
    def draw(self, frames: Sequence[Frame]) -> Legend: ...

    @abstractmethod
    def caption(self, letters: Lettering) -> str: ...

    def figure(self, page: Page) -> PrintFigure:
        if page.inches < NARROWEST_PLOT * page.em:
            raise VitvizError(
                f"{page.font_size:g} pt type leaves no room for a plot at that width; widen it or use smaller type."
            )
        with plot_style(page):
            figure = PrintFigure(page)
            if title := figure.title(page.inches):
                figure.suptitle(title)
            self.fill(figure)
        figure.caption, figure.numbers = self.caption(figure), self.numbers
        return figure

    def fill(self, figure: PrintFigure) -> None:
        """With as many panels abreast as fit."""
        em, inches = figure.page.em, figure.page.inches
        narrowest = 10.5 if self.panels <= FEW_PANELS else 8.5  # ems
        rows, columns = even_rows(self.panels, int((inches / em - self.beside) / narrowest))
        width = (inches - self.beside * em) / columns - (em if self.shares_y else 3 * em) * (columns - 1) / columns
        height = float(np.clip(0.66 * width, (11 if rows == 1 else 7) * em, 18 * em))
        figure.set_layout_engine("constrained", w_pad=0.25 * em, h_pad=0.2 * em, wspace=0.03, hspace=0.02)
        frames = []
        for at in range(self.panels):
            is_outer = {
                "left": at % columns == 0,
                "right": at % columns == columns - 1,
                "bottom": at + columns >= self.panels,
            }
            axes = figure.add_subplot(rows, columns, at + 1)
            axes.tick_params(labelleft=is_outer["left"] or not self.shares_y)
            frames.append(Frame(axes, figure, width, height, tuple(side for side in is_outer if is_outer[side])))
        below = add_legend(figure, self.draw(frames), "outside lower center")
        titles = max(figure.height_of(frame.axes.get_title()) for frame in frames)
        above = figure.height_of(figure.get_suptitle())
        figure.set_figheight(above + rows * (titles + height + 2.2 * em) + 1.5 * em + below)

    def draw_into(self, axes: Sequence[Axes], page: Page) -> Lettering:
        """Gives the words that it used."""
        letters = Lettering.of_axes(axes[0], page)
        frames = [Frame(one, letters, *np.divide(one.bbox.size, one.figure.dpi)) for one in axes]
        legend = self.draw(frames)
        self.caption(letters)  # a replacement that suits the whole figure suits its axes too
        if title := letters.title(frames[0].width):
            axes[0].set_title(title)
        _legend_of_axes(frames[-1], legend)
        return letters


def _arranged(letters: Lettering, legend: Legend, width: float) -> tuple[Legend, int]:
    """The entries as they are shown, and the columns that give the fewest rows in that width."""
    mark_width = LEGEND_MARK * letters.page.em
    texts = letters.say_apart([words for words, _ in legend], width - mark_width, 2)
    entries = [(text, mark) for text, (_, mark) in zip(texts, legend, strict=True) if text]
    widths = np.array([letters.width_of(text) + mark_width for text, _ in entries])
    counts = (math.ceil(len(entries) / rows) for rows in range(1, len(entries)))
    return entries, next((n for n in counts if sum(part.max() for part in np.array_split(widths, n)) < width), 1)


def add_legend(figure: PrintFigure, legend: Legend, place: Any) -> float:
    """Gives its height in inches."""
    entries, columns = _arranged(figure, legend, figure.page.inches - 0.5 * figure.page.em)
    if not entries:
        return 0
    texts, marks = zip(*entries, strict=True)
    figure.legend(marks, texts, loc=place, ncols=columns, borderpad=0, borderaxespad=0.15, **LEGEND_SPACING)
    heights = np.array([figure.height_of(text) for text in texts])
    return max(part.sum() for part in np.array_split(heights, columns)) + 0.4 * figure.page.em


def _legend_of_axes(frame: Frame, legend: Legend) -> None:
    """Below the plot if the user's figure makes room for that by itself, and otherwise inside."""
    axes, em = frame.axes, frame.letters.page.em
    entries, columns = _arranged(frame.letters, legend, frame.width + LABELS * em)
    if not entries:
        return
    for text, mark in entries:
        axes.add_line(mark).set_label(text)  # so that the user's own `legend()` finds it
    figure, place = axes.get_figure(root=True), dict[str, Any]()
    if figure and figure.get_layout_engine():
        below = axes.transAxes + ScaledTranslation(0, -3 * em, figure.dpi_scale_trans)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    elif len(entries) <= LEGEND_ROWS:
        columns = 1
    axes.legend(ncols=columns, **place, **LEGEND_SPACING)

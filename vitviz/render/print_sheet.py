"""Sets a sheet of maps for print. It is laid out in inches, so the width and the type size are exact."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.image import AxesImage

from vitviz.core.trace import Trace
from vitviz.options import Page
from vitviz.render import overlays
from vitviz.render.canvas import PrintFigure, print_style
from vitviz.render.lettering import LINE
from vitviz.render.sheets import Panel, Sheet

NARROWEST_PANEL = 5.6  # ems: room for "max 0.012"
ROOMY_PANEL = 7.5
TALLEST_PANEL = 1.6  # of its width
GAP = 0.35


class _Photo(AxesImage):
    """A PDF stores an image once if every panel hands it the very same array."""

    def __init__(self, axes: Axes, pixels: np.ndarray, shared: dict[Any, np.ndarray]) -> None:
        super().__init__(axes, interpolation="none", extent=(0, 1, 1, 0), clip_on=False)
        self.set_data(pixels)
        self._key, self._shared = (pixels.shape, pixels.tobytes()), shared

    def make_image(self, renderer: Any, magnification: float = 1.0, unsampled: bool = False) -> Any:
        pixels, *placing = super().make_image(renderer, magnification, unsampled)
        return self._shared.setdefault(self._key, pixels) if unsampled else pixels, *placing


def draw_sheet(sheet: Sheet, page: Page) -> PrintFigure:
    with print_style(page):
        return _Typesetter(sheet, page).figure


def arranged(rows: list[list[Panel]], ems: float) -> list[tuple[list[Panel], bool]]:
    """(panels, whether they get titles) for each line of a figure that many ems wide."""
    count = len(rows[0])
    per_line = math.ceil(count / math.ceil(count / max(1, int(ems / (NARROWEST_PANEL + GAP)))))
    if per_line < count:
        return [(row[at : at + per_line], row is rows[0]) for at in range(0, count, per_line) for row in rows]
    # Many pictures go side by side, in as few lines as fit with the fewest gaps.
    most = max(1, min(int(ems / ROOMY_PANEL) // count, len(rows) // 2))
    abreast = math.ceil(len(rows) / math.ceil(len(rows) / most))
    return [
        ([panel for row in rows[at : at + abreast] for panel in row], at == 0) for at in range(0, len(rows), abreast)
    ]


class _Typesetter:
    """Works down the page; `y` is in inches from the top, and the height is known only at the end."""

    def __init__(self, sheet: Sheet, page: Page) -> None:
        self.sheet, self.page, self.figure = sheet, page, PrintFigure(page)
        self.figure.caption, self.figure.numbers = sheet.caption(), sheet.numbers()
        self.y = 0.0
        self._texts: list[tuple[float, float, str, dict[str, Any]]] = []
        self._boxes: list[tuple[Axes, float, float, float, float]] = []
        self._photos: dict[Trace, np.ndarray] = {}
        self._embedded: dict[Any, np.ndarray] = {}
        gap, middle = GAP * page.em, page.inches / 2
        self._line([(middle, self.figure.title(page.inches))], after=gap)
        lines = arranged(sheet.rows, page.inches / page.em)
        # Pictures that stand side by side are parted by a wider gap.
        places = np.arange(len(lines[0][0]))
        gaps = gap * (places + 2 * (places // len(sheet.rows[0])) * (len(sheet.rows[0]) > 1))
        width = (page.inches - gaps[-1]) / len(places)
        middles = (gaps + width * (places + 0.5)).tolist()
        for number, (panels, titled) in enumerate(lines):
            self.y += gap * (number > 0) * (2 if titled and not page.bare else 1)
            self._panels(panels, middles[: len(panels)], width, titled=titled)
        if not page.bare:
            self._colour_bar()
        # Even a bare figure must say that heads were off.
        self._line([(middle, self.figure.wrapped(sheet.footnote(), page.inches, 12))], before=gap)
        self._finish()

    def _line(self, texts: list[tuple[float, str]], before: float = 0, after: float = 0, **style: Any) -> None:
        if height := max(self.figure.height_of(text) for _, text in texts):
            self._texts += [(x, self.y + before + 0.12 * self.page.em, text, style) for x, text in texts if text]
            self.y += before + height + after

    def _panels(self, panels: list[Panel], middles: list[float], width: float, *, titled: bool) -> None:
        say, gap = self.figure.say, GAP * self.page.em
        if titled:
            self._line(
                [(x, say(panel.title, width)) for x, panel in zip(middles, panels, strict=True)],
                after=gap / 3,
            )
        shapes = [down / across for across, down in (panel.trace.scene.size for panel in panels)]
        height = width * min(max(shapes), TALLEST_PANEL)
        for x, panel, shape in zip(middles, panels, shapes, strict=True):
            own = min(width, height / shape)
            axes = self._axes(x - own / 2, self.y + height - own * shape, own, own * shape)
            self._draw_panel(axes, panel, max(own, own * shape))
        self.y += height
        notes = [self.sheet.notes(panel) for panel in panels]
        joined = all(self.figure.width_of(", ".join(parts)) <= width for parts in notes)
        notes = [[", ".join(parts)] for parts in notes] if joined else notes
        texts = ["\n".join(filter(None, (say(part, width, 2) for part in parts))) for parts in notes]
        self._line(list(zip(middles, texts, strict=True)), before=gap / 2, color="0.3")

    def _axes(self, *box: float) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[], xlim=(0, 1), ylim=(1, 0))
        axes.set_axis_off()
        self._boxes.append((axes, box[0], box[1], box[2], box[3]))
        return axes

    def _draw_panel(self, axes: Axes, panel: Panel, longer_side: float) -> None:
        trace = panel.trace
        if trace not in self._photos:
            self._photos[trace] = np.asarray(overlays.photo(trace, math.ceil(longer_side * self.page.dpi)))
        axes.add_image(_Photo(axes, self._photos[trace], self._embedded))
        if panel.map and (pixels := self.sheet.overlay(panel)) is not None:
            left, top, right, bottom = trace.scene.fractions(panel.map.box)
            overhangs = min(left, top) < -1e-3 or max(right, bottom) > 1 + 1e-3
            axes.imshow(
                pixels, extent=(left, right, bottom, top), interpolation="none", aspect="auto", clip_on=overhangs
            )
        for segments, colour in self.sheet.lines(panel):
            lines = LineCollection(list(segments), colors=colour, linewidths=0.6, capstyle="projecting", clip_on=False)
            axes.add_collection(lines, autolim=False)

    def _colour_bar(self) -> None:
        if not (bar := self.sheet.bar()):
            return
        (scale, label), em, full = bar, self.page.em, self.page.inches
        ticks = scale.ticks()
        widest = max(self.figure.width_of(text) for _, text in ticks)
        length = max(min(full - 1.1 * widest, 26 * em), full / 4)
        ticks = ticks if length / (len(ticks) - 1) > 1.1 * widest else [ticks[0], ticks[-1]]
        left, self.y = (full - length) / 2, self.y + 0.7 * em
        axes = self._axes(left, self.y, length, 0.9 * em)
        axes.imshow(
            overlays.colour_table(self.sheet.cmap)[None],
            extent=(0, 1, 0.7, 0),
            aspect="auto",
            interpolation="none",
        )
        axes.vlines([at for at, _ in ticks], 0.7, 1, color="0.2", linewidth=0.5, clip_on=False)
        self.y += em
        self._line([(left + at * length, text) for at, text in ticks])
        self._line([(full / 2, self.figure.say(label, full, 6))])

    def _finish(self) -> None:
        width, height = self.page.inches, self.y
        self.figure.set_size_inches(width, height)
        for axes, x, y, across, down in self._boxes:
            axes.set(
                position=(x / width, 1 - (y + down) / height, across / width, down / height),
                xlim=(0, 1),
                ylim=(1, 0),
            )
        for x, y, text, style in self._texts:
            for number, line in enumerate(text.splitlines()):
                baseline = y + self.page.em * (0.8 + LINE * number)
                self.figure.text(x / width, 1 - baseline / height, line, ha="center", va="baseline", **style)

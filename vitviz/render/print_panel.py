"""Draws one panel of a sheet in Matplotlib axes, whose coordinates become the picture's pixels."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from vitviz.errors import VitvizError
from vitviz.options import Page
from vitviz.render import overlays, painting
from vitviz.render.cut_sheets import flattened
from vitviz.render.lettering import Lettering, check_replacements
from vitviz.render.panels import WHITE, Panel
from vitviz.render.sheets import Sheet

OWN_AXES_PIXELS = 1200
TIME, FREQUENCY = "Time (frames)", "Mel bin"
SMALL, INSET = 0.8, 1.2  # of the type size; points


class _Photo(AxesImage):
    """A PDF stores an image once if every panel hands it the very same array."""

    def __init__(self, axes: Axes, pixels: np.ndarray, extent: Any, shared: dict[int, np.ndarray]) -> None:
        super().__init__(axes, interpolation="none", extent=extent, clip_on=False)
        self.set_data(pixels)
        self._key, self._shared = id(pixels), shared

    def make_image(self, renderer: Any, magnification: float = 1.0, unsampled: bool = False) -> Any:
        pixels, *placing = super().make_image(renderer, magnification, unsampled)
        return self._shared.setdefault(self._key, pixels) if unsampled else pixels, *placing


class Painter:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self._photos: dict[Any, np.ndarray] = {}
        self._embedded: dict[int, np.ndarray] = {}

    def paint(self, axes: Axes, panel: Panel, pixels_wide: float) -> None:
        sheet, pixels = self.sheet, math.ceil(pixels_wide)
        left, top, right, bottom = window = sheet.tiles.windows[panel]
        greyed = painting.is_greyed(sheet, panel)
        if (key := (panel.source, window, greyed)) not in self._photos:
            photo = overlays.part_shown(panel.source, window, pixels)
            self._photos[key] = np.asarray(overlays.greyed(photo) if greyed else photo)
        axes.add_image(_Photo(axes, self._photos[key], (left, right, bottom, top), self._embedded))
        if panel.map:
            box = panel.map.box
            side = math.ceil(pixels * max(box[2] - box[0], box[3] - box[1]) / (right - left))
            overlay = painting.overlay_of(sheet, panel, side)
            axes.imshow(overlay, extent=(box[0], box[2], box[3], box[1]), interpolation="none", aspect="auto")
        for segments, colour in painting.lines_of(sheet, panel):
            lines = LineCollection(
                list(segments * panel.scene.size),
                colors=colour,
                linewidths=0.4 if colour == WHITE else 0.7,
                capstyle="round",
            )
            axes.add_collection(lines, autolim=False)
        axes.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[], frame_on=False)


def letter(axes: Axes, panel: Panel, lettering: Lettering, width: float) -> None:
    """A tile's own words, just inside its edges."""
    for words, (x, y) in panel.letters:
        axes.annotate(
            lettering.say(words, width / SMALL, 1),
            (x, 1 - y),
            (INSET * (1 - 2 * x), INSET * (2 * y - 1)),
            "axes fraction",
            "offset points",
            ha=("left", "center", "right")[round(2 * x)],
            va=("top", "center", "bottom")[round(2 * y)],
            color=WHITE,
            size=SMALL * lettering.page.font_size,
            bbox={"boxstyle": "square,pad=0.1", "fc": (0, 0, 0, 0.6), "lw": 0},
        )


def tick_spectrogram(axes: Axes, panel: Panel, lettering: Lettering, ems: tuple[float, float], sides: str) -> None:
    """Along the `sides` x and y of a tile that is `ems` wide and high. No number reaches past its end."""
    (left, right), (bottom, top), bins = axes.get_xlim(), axes.get_ylim(), panel.scene.size[1]
    axes.set_axis_on()
    axes.tick_params(labelsize=SMALL * lettering.page.font_size, pad=1)
    if "x" in sides:
        frames = _round_numbers(left, right, ems[0] / 4, 1.2 / ems[0])
        axes.set_xticks(frames, map(str, frames))
    if "y" in sides:
        heights = _round_numbers(bins - bottom, bins - top, ems[1] / 1.25, 0.5 / ems[1])
        axes.set_yticks(bins - heights, map(str, heights))


def _round_numbers(low: float, high: float, most: float, spare: float) -> np.ndarray:
    high, steps = high - spare * (high - low), max(1, int(most))
    locator = MaxNLocator(steps, integer=True, steps=[1, 2, 4, 5, 10], min_n_ticks=min(2, steps))
    ticks = np.asarray(locator.tick_values(low, high))
    return ticks[(low <= ticks) & (ticks <= high)].astype(int)


def key_mark(colour: str | None) -> dict[str, Any]:
    """A head's colour, or a sink's ring."""
    look = {"marker": "s", "mfc": colour, "mew": 0} if colour else {"marker": "o", "mfc": "none", "mew": 0.6}
    return {"ls": "", "mec": "0.2", **look}


def draw_in(axes: Axes, sheet: Sheet, page: Page) -> None:
    """A sheet's one map in the user's own axes, with its colour bar to the right."""
    if len(sheet.maps) != 1:
        raise VitvizError(f"ax takes one map, and this figure has {len(sheet.maps)}; draw each in its own axes.")
    sheet = flattened(replace(sheet, rows=[sheet.maps], row_labels=()))
    if len(sheet.maps) != 1:
        raise VitvizError(f"ax takes one tile, and this map has {len(sheet.maps)}; choose one, as with slices=[0].")
    lettering = Lettering.of_axes(axes, page)
    width = lettering.page.inches
    title, footnote = lettering.title(width), lettering.wrapped(sheet.footnote(), width, 6)
    bars = [(bar, lettering.say(bar.label, math.inf)) for bar in sheet.bars()]
    keys = {text: colour for words, colour in sheet.keys().items() if (text := lettering.say(words, math.inf))}
    letter(axes, sheet.maps[0], lettering, width)
    has_axes = sheet.maps[0].scene.is_spectrogram and not page.bare
    across, up = (lettering.say(words, math.inf) if has_axes else "" for words in (TIME, FREQUENCY))
    check_replacements(page, list(lettering.words))
    Painter(sheet).paint(axes, sheet.maps[0], OWN_AXES_PIXELS)
    axes.set_aspect("equal")
    if title:
        axes.set_title(title)
    if has_axes:
        ems = width / lettering.page.em
        tick_spectrogram(axes, sheet.maps[0], lettering, (ems, ems * sheet.tiles.shape), "xy")
        axes.set_ylabel(up)
    if across or footnote:
        axes.set_xlabel("\n".join(filter(None, [across, footnote])))
    for bar, label in [] if page.bare else bars:
        beside = axes.inset_axes((1.03, 0, 0.05, 1), xticks=[], frame_on=False)
        beside.imshow(bar.colours[:, None], extent=(0, 1, 0, 1), origin="lower", aspect="auto", interpolation="none")
        beside.set_yticks([0, 1], [lettering.wrapped(end, math.inf, 1) for end in bar.ends])
        beside.set_ylabel(label)
        beside.yaxis.set(ticks_position="right", label_position="right")
        if lettering.width_of(label) + lettering.page.em < width * sheet.tiles.shape:  # it fits between the ends
            beside.yaxis.set_label_coords(1.5, 0.5)
        beside.grid(visible=False)
    if keys:
        marks = [Line2D([], [], **key_mark(colour)) for colour in keys.values()]
        spacing: dict[str, Any] = {"handletextpad": 0, "columnspacing": 0.4, "borderaxespad": 0, "frameon": False}
        axes.legend(marks, keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=min(len(keys), 3), **spacing)

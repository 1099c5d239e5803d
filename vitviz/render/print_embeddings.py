"""The ViT paper's Fig. 7: embedding filters, position similarity and distance by depth, singly or together."""

import contextlib
import math
from collections.abc import Sequence

import matplotlib
import numpy as np
from einops import rearrange
from matplotlib.axes import Axes

from vitviz.analysis.embeddings import ABSENT, embedding_filters, position_similarity
from vitviz.errors import VitvizError
from vitviz.models.model import Model
from vitviz.render.canvas import LAYOUT_DPI, PrintFigure
from vitviz.render.depth import DepthPlot
from vitviz.render.depth_lines import chart_of
from vitviz.render.lettering import Lettering
from vitviz.render.print_axes import LABELS, Frame, Legend, Plot, add_legend, set_titles
from vitviz.render.print_depth import Lines
from vitviz.vocabulary import Part

TITLES = {"filters": "Embedding filters", "positions": "Position similarity"}
SHAPES = {"filters": 1.77, "positions": 1.0, "depth": 1.45}
"""Width ÷ height."""
BESIDE = {"filters": 0.5, "positions": 6.5, "depth": LABELS}
"""Ems for labels and colour bars."""
LOWEST_ROW = 6  # ems
GAP = 1  # ems
PLACES = {
    (1,): [""],
    (2,): ["Left", "Right"],
    (3,): ["Left", "Centre", "Right"],
    (1, 1): ["Top", "Bottom"],
    (2, 1): ["Top left", "Top right", "Bottom"],
    (1, 1, 1): ["Top", "Middle", "Bottom"],
}
"""By the count of panels in each row."""
FILTERS_ABREAST = 7
MOST_TILES = 16


def bands_words(filters: np.ndarray) -> str:
    """Nothing for those that grey or colour shows whole."""
    bands = filters.shape[-1]
    return "" if bands in (1, 3) else f" Each is drawn in the strongest of its {bands} bands."


def filter_mosaic(filters: np.ndarray) -> np.ndarray:
    """RGBA, with clear gaps between the filters."""
    if bands_words(filters):
        strongest = np.square(filters - 0.5).sum((1, 2), keepdims=True).argmax(-1, keepdims=True)
        filters = np.take_along_axis(filters, strongest, -1)
    tiles = np.concatenate([np.broadcast_to(filters, (*filters.shape[:3], 3)), np.ones((*filters.shape[:3], 1))], -1)
    gap = max(1, filters.shape[1] // 8)
    tiles = np.pad(tiles, ((0, -len(tiles) % FILTERS_ABREAST), (0, gap), (0, gap), (0, 0)))
    mosaic = rearrange(tiles, "(row col) y x rgba -> (row y) (col x) rgba", col=FILTERS_ABREAST)
    return np.rint(255 * mosaic[:-gap, :-gap]).astype(np.uint8)


def position_mosaic(similarity: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """The tiles with NaN between them, and the steps between those shown: a fine grid's would be specks."""
    rows, cols = similarity.shape[:2]
    down, across = (math.ceil(side / MOST_TILES / min(1, min(rows, cols) / side)) for side in (rows, cols))
    gap = max(1, min(similarity.shape[2:]) // 7)
    tiles = np.pad(similarity[::down, ::across], ((0, 0), (0, 0), (0, gap), (0, gap)), constant_values=np.nan)
    return rearrange(tiles, "row col y x -> (row y) (col x)")[:-gap, :-gap], (down, across)


def thinning_words(steps: tuple[int, int]) -> str:
    """Nothing if every patch has a tile."""
    if steps[0] != steps[1]:
        return " and ".join(f"one {axis} in {n}" for axis, n in zip(("row", "column"), steps, strict=True) if n > 1)
    return f"one patch in {steps[0]} each way" if steps[0] > 1 else ""


def position_picture(similarity: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """The mosaic as RGBA."""
    mosaic, steps = position_mosaic(similarity)
    return matplotlib.colormaps["viridis"]((mosaic + 1) / 2, bytes=True), steps


class Inspection(Plot):
    def __init__(self, model: Model, parts: Sequence[Part], depth: DepthPlot | None) -> None:
        if not isinstance(model, Model):
            raise VitvizError(f"This figure takes a model from vitviz.load; got {type(model).__name__}.")
        model.require_pictures("The figure of embeddings")
        self.model, self.parts = model, parts
        self.depth = Lines(chart_of(depth, depth.usual_layout)) if depth else None
        self.kinds: list[str] = [*parts, "depth"] if depth else [*parts]
        self.panels = len(self.kinds)
        self._found: dict[str, np.ndarray] = {}
        for part in parts:
            with contextlib.suppress(VitvizError):  # the model lacks it
                self._found[part] = embedding_filters(model) if part == "filters" else position_similarity(model)
        columns = depth.table.items() if depth else []
        self.numbers = self._found | {str(name): np.array(column.tolist()) for name, column in columns}

    def draw(self, frames: Sequence[Frame]) -> Legend:
        for part, frame in zip(self.parts, frames, strict=False):
            if part in self._found:
                (_filters if part == "filters" else _positions)(frame, self._found[part])
                set_titles([frame], [TITLES[part]])
            else:
                words = frame.letters.wrapped(self._meaning(part, frame.letters), frame.width, 8)
                frame.axes.text(0.5, 0.5, words, ha="center", va="center", color="0.3", transform=frame.axes.transAxes)
                frame.axes.set_axis_off()
        return self.depth.draw(frames[-1:]) if self.depth else []

    def _meaning(self, part: Part, letters: Lettering) -> str:
        name = letters.name(self.model.name)
        if part not in self._found:
            return f"{name} {ABSENT[part]}."
        if part == "filters":
            filters = self._found[part]
            words = f"The first {len(filters)} principal components of the patch-embedding filters of {name}."
            return words + bands_words(filters)
        thinned = thinning_words(position_mosaic(self._found[part])[1])
        which = f"Each tile, for {thinned}," if thinned else "Each tile"
        return f"{which} shows the cosine similarity of that patch's position embedding in {name} to every patch's."

    def caption(self, letters: Lettering) -> str:
        parts = [self._meaning(part, letters) for part in self.parts]
        parts += [self.depth.caption(letters)] if self.depth else []
        places = PLACES[tuple(map(len, self._rows(letters)))]
        return " ".join(f"{place}: {part}" if place else part for place, part in zip(places, parts, strict=True))

    def _rows(self, letters: Lettering) -> list[list[str]]:
        """As many abreast as leave the panels high enough."""
        kinds = self.kinds
        for abreast in range(len(kinds), 1, -1):
            if _row_height(kinds[:abreast], letters) >= LOWEST_ROW * letters.page.em:
                return [kinds[:abreast], *([kind] for kind in kinds[abreast:])]
        return [[kind] for kind in kinds]

    def fill(self, figure: PrintFigure) -> None:
        rows = []
        for kinds in self._rows(figure):
            height = _row_height(kinds, figure)
            rows.append(
                [Frame(figure.add_axes((0, 0, 1, 1)), figure, _shape(kind, kinds) * height, height) for kind in kinds]
            )
        legend = self.draw([frame for row in rows for frame in row])
        _fit(figure, rows, below=add_legend(figure, legend, "lower right" if len(rows) == 1 else "lower center"))


def _shape(kind: str, row: list[str]) -> float:
    return 1.7 if row == ["depth"] else SHAPES[kind]


def _row_height(kinds: list[str], letters: Lettering) -> float:
    beside = sum(BESIDE[kind] for kind in kinds) + GAP * (len(kinds) - 1)
    return (letters.page.inches - beside * letters.page.em) / sum(_shape(kind, kinds) for kind in kinds)


def _fit(figure: PrintFigure, rows: list[list[Frame]], below: float) -> None:
    """Each row fills the width with panels of one height, which Matplotlib's layouts cannot do for pictures."""
    em, inches, dpi = figure.page.em, figure.page.inches, figure.dpi
    figure.set_dpi(LAYOUT_DPI)
    boxes, floor = {}, below + 0.2 * em
    for row in reversed(rows):
        left, bottom, right, top = np.array([_margins(frame) for frame in row]).T
        shapes = np.array([frame.width / frame.height for frame in row])
        height = (inches - (left + right).sum() - (GAP * (len(row) - 1) + 0.4) * em) / shapes.sum()
        edge = 0.2 * em
        for frame, before, width, after in zip(row, left, shapes * height, right, strict=True):
            boxes[frame.axes] = np.array([edge + before, floor + bottom.max(), width, height])
            edge += before + width + after + GAP * em
        floor += bottom.max() + height + top.max() + 0.5 * em
    whole = floor + figure.height_of(figure.get_suptitle())
    figure.set_dpi(dpi)
    figure.set_figheight(whole)
    for axes, box in boxes.items():
        axes.set_position(tuple((box / [inches, whole, inches, whole]).round(4)))
    for title in figure.texts:
        title.set_y(1 - 0.2 * em / whole)


def _margins(frame: Frame) -> np.ndarray:
    """The inches that its words take to the left, below, to the right and above."""
    axes: Axes = frame.axes
    width, height = np.divide(axes.figure.bbox.size, LAYOUT_DPI)
    axes.set_position((0, 0, frame.width / width, frame.height / height))
    outer = axes.get_tightbbox()
    assert outer is not None
    return (np.array([-outer.x0, -outer.y0, outer.x1, outer.y1]) / LAYOUT_DPI - [0, 0, frame.width, frame.height]).clip(
        0
    )


def _filters(frame: Frame, filters: np.ndarray) -> None:
    frame.axes.imshow(filter_mosaic(filters), interpolation="none", origin="upper", aspect="equal")
    frame.axes.set_anchor("N")
    frame.axes.set_axis_off()


def _positions(frame: Frame, similarity: np.ndarray) -> None:
    axes, (mosaic, steps) = frame.axes, position_mosaic(similarity)
    shown = [range(0, cells, step) for cells, step in zip(similarity.shape[:2], steps, strict=True)]
    pitch = [
        round(pixels / len(tiles)) if len(tiles) > 1 else pixels
        for pixels, tiles in zip(mosaic.shape, shown, strict=True)
    ]
    image = axes.imshow(mosaic, cmap="viridis", vmin=-1, vmax=1, interpolation="none", origin="upper", aspect="equal")
    every = math.ceil(max(map(len, shown)) / max(2, min(frame.width, frame.height) / frame.letters.page.em / 2))
    for axis, tiles, apart, cells in zip((axes.yaxis, axes.xaxis), shown, pitch, similarity.shape[2:], strict=True):
        axis.set_ticks((apart * np.arange(len(tiles)) + (cells - 1) / 2)[::every], [str(n) for n in tiles[::every]])
    axes.set_anchor("N")
    axes.grid(visible=False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    frame.label(x="Patch column", y="Patch row")
    frame.colour_bar(image, "Cosine", ends=(-1, 1))
    if frame.letters.page.bare:
        axes.set_axis_off()

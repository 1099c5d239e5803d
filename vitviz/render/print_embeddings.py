"""The ViT paper's Fig. 7: embedding filters, position similarity and distance by depth, singly or together."""

import math
from collections.abc import Sequence

import matplotlib
import numpy as np
from einops import rearrange
from matplotlib.axes import Axes

from vitviz.analysis.embeddings import embedding_filters, position_similarity
from vitviz.errors import VitvizError
from vitviz.models.model import Model
from vitviz.options import Page
from vitviz.render.canvas import PrintFigure, print_style
from vitviz.render.depth import DepthPlot
from vitviz.render.print_plots import add_legend, draw_dots, label, plot_figure, upright
from vitviz.vocabulary import Part

FILTERS_ABREAST = 7
MOST_TILES = 16


def filter_mosaic(filters: np.ndarray) -> np.ndarray:
    """RGBA, with clear gaps between the filters."""
    tiles = np.concatenate([np.broadcast_to(filters, (*filters.shape[:3], 3)), np.ones((*filters.shape[:3], 1))], -1)
    gap = max(1, filters.shape[1] // 8)
    tiles = np.pad(tiles, ((0, -len(tiles) % FILTERS_ABREAST), (0, gap), (0, gap), (0, 0)))
    mosaic = rearrange(tiles, "(row col) y x rgba -> (row y) (col x) rgba", col=FILTERS_ABREAST)
    return np.rint(255 * mosaic[:-gap, :-gap]).astype(np.uint8)


def position_mosaic(similarity: np.ndarray) -> tuple[np.ndarray, int]:
    """The tiles with NaN between them, and the step between those shown: a fine grid's would be specks."""
    step = math.ceil(max(similarity.shape[:2]) / MOST_TILES)
    gap = max(1, min(similarity.shape[2:]) // 7)
    tiles = np.pad(similarity[::step, ::step], ((0, 0), (0, 0), (0, gap), (0, gap)), constant_values=np.nan)
    return rearrange(tiles, "row col y x -> (row y) (col x)")[:-gap, :-gap], step


def position_picture(similarity: np.ndarray) -> tuple[np.ndarray, int]:
    """The mosaic as RGBA."""
    mosaic, step = position_mosaic(similarity)
    return matplotlib.colormaps["viridis"]((mosaic + 1) / 2, bytes=True), step


def draw_embeddings(model: Model, parts: Sequence[Part], plot: DepthPlot | None, page: Page) -> PrintFigure:
    count = len(parts) + (plot is not None)
    with print_style(page):
        figure, axes, width = plot_figure(page, count, least=16)
        grid = axes[0].get_gridspec()
        assert grid is not None
        abreast = grid.ncols == count
        if abreast and count > 1:
            shares = [{"filters": 1.0, "positions": 1.1}[part] for part in parts] + ([1.15] if plot else [])
            grid.set_width_ratios(shares)
        elif list(parts) == ["filters"]:
            figure.set_figheight(0.58 * page.inches + 2.2 * page.em + figure.height_of(figure.get_suptitle()))
        elif list(parts) == ["positions"] and plot is None:
            figure.set_figheight(max(page.inches - 7 * page.em, 15 * page.em) + figure.height_of(figure.get_suptitle()))
        numbers, captions = {}, []
        for part, one in zip(parts, axes, strict=False):
            try:
                values = embedding_filters(model) if part == "filters" else position_similarity(model)
            except VitvizError as absent:
                one.set_axis_off()
                one.text(
                    0.5,
                    0.5,
                    figure.wrapped(str(absent), 0.8 * width, 8),
                    ha="center",
                    va="center",
                    color="0.3",
                )
                captions.append(str(absent))
            else:
                numbers[part] = values
                captions.append((_filters if part == "filters" else _positions)(figure, one, width, values))
        if plot is not None:
            add_legend(figure, draw_dots(figure, axes[-1], width, plot, plot.models))
            numbers |= {name: np.array(column.tolist()) for name, column in plot.table.items()}
    figure.numbers = numbers
    figure.caption = " ".join(
        [*captions, plot.caption("shared") if plot else f"{model.name}; from its weights, with no picture."]
    )
    return figure


def _filters(figure: PrintFigure, axes: Axes, width: float, filters: np.ndarray) -> str:
    axes.imshow(filter_mosaic(filters), interpolation="none")
    axes.set_axis_off()
    axes.set_title(figure.say("Embedding filters", width - 3 * figure.page.em))
    return f"The first {len(filters)} principal components of the patch-embedding filters."


def _positions(figure: PrintFigure, axes: Axes, width: float, similarity: np.ndarray) -> str:
    mosaic, step = position_mosaic(similarity)
    shown = [range(0, cells, step) for cells in similarity.shape[:2]]
    pitch = [
        round(pixels / len(tiles)) if len(tiles) > 1 else pixels
        for pixels, tiles in zip(mosaic.shape, shown, strict=True)
    ]
    image = axes.imshow(mosaic, cmap="viridis", vmin=-1, vmax=1, interpolation="none")
    every = math.ceil(max(map(len, shown)) / max(2, (min(width, figure.get_figheight()) / figure.page.em - 9) / 2.2))
    for axis, tiles, apart, cells in zip((axes.yaxis, axes.xaxis), shown, pitch, similarity.shape[2:], strict=True):
        axis.set_ticks((apart * np.arange(len(tiles)) + (cells - 1) / 2)[::every], [str(n) for n in tiles[::every]])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    label(figure, axes, width, title="Position similarity", x="Patch column", y=["Patch row"])
    if not figure.page.bare:
        bar = figure.colorbar(image, cax=axes.inset_axes((1.04, 0.04, 0.045, 0.92)), ticks=[-1, 1])
        bar.set_label(upright(figure, ["Cosine"]), labelpad=-figure.page.font_size)
        bar.outline.set_linewidth(0)
    axes.set_axis_off() if figure.page.bare else axes.set_axis_on()
    which = "Each tile" if step == 1 else f"Each tile, for one patch in {step} each way,"
    return f"{which} shows the cosine between that patch's position embedding and every patch's."

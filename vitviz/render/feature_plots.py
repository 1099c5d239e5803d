"""Token norms by layer, CKA and the head's readings, set for print."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from vitviz.analysis.columns import check_table
from vitviz.analysis.features import token_norms
from vitviz.core.grid import Scene
from vitviz.core.trace import Trace
from vitviz.errors import VitvizError
from vitviz.experiments.cka import FEWEST
from vitviz.render.canvas import PrintFigure
from vitviz.render.lettering import Lettering
from vitviz.render.plot_words import in_a_list, noun_of, size_of
from vitviz.render.print_axes import LABELS, Frame, Legend, Plot, own_style, set_titles
from vitviz.render.sheets import counted

# Without its darkest end, where the few large norms would be lost on a dark page.
SHARE_COLOURS = ListedColormap(colormaps["viridis"](np.linspace(0.25, 1, 192)))
NORM_BINS = 64
LARGEST_SQUARE, LEFT_OF_SQUARE, RIGHT_OF_SQUARE = 24, 6.4, 5  # ems
MOST_CLASSES = 5


class NormsPlot(Plot):
    """Darcet et al.'s Fig. 4a, with a panel for each model."""

    beside = 2 * LABELS

    def __init__(self, traces: Sequence[Sequence[Trace]]) -> None:
        """[picture][model]"""
        self._models = list(zip(*traces, strict=True))
        self.panels = len(self._models)
        self._norms = [[_norms(own, layer) for layer in range(own[0].depth)] for own in self._models]
        self.numbers = {"models": np.array([own[0].model_name for own in self._models])} | {
            f"norms_{model}_{layer}": norms for model, own in enumerate(self._norms) for layer, norms in enumerate(own)
        }

    def caption(self, letters: Lettering) -> str:
        models = [f"{letters.name(own[0].model_name)} at {size_of([t.scene for t in own])}" for own in self._models]
        return (
            "The distribution of the patch tokens' L2 norms after each block (Darcet et al., 2023), on log scales. "
            f"{in_a_list(models)}; {counted(len(self._models[0]), noun_of(self._models[0][0].scene))}."
        )

    def draw(self, frames: Sequence[Frame]) -> Legend:
        every = np.concatenate([norms for layers in self._norms for norms in layers])
        edges = np.geomspace(every.min() / 1.1, every.max() * 1.1, NORM_BINS + 1)
        colours = LogNorm(1 / max(len(norms) for layers in self._norms for norms in layers), 1)
        for frame, layers in zip(frames, self._norms, strict=True):
            shares = np.stack([np.histogram(norms, edges)[0] / len(norms) for norms in layers], 1)
            style: dict[str, Any] = {"cmap": SHARE_COLOURS, "norm": colours, "edgecolors": "face", "lw": 0.1}
            cells = frame.axes.pcolormesh(
                np.arange(len(layers) + 1) - 0.5, edges, np.ma.masked_equal(shares, 0), **style
            )
            frame.axes.set_yscale("log")
            frame.axes.yaxis.set(major_formatter=FuncFormatter(lambda norm, _: f"{norm:g}"))
            if edges[-1] > 10 * edges[0]:
                frame.axes.yaxis.set_minor_formatter(NullFormatter())
            frame.x_ticks()
            frame.label(x="Layer", y="Norm")
            frame.colour_bar(cells, "Share of patches")
        set_titles(frames, [own[0].model_name for own in self._models])
        return []


def _norms(traces: Sequence[Trace], layer: int) -> np.ndarray:
    placed = (trace.placed(token_norms(trace, layer), trace.features_of(layer).tokens.grid) for trace in traces)
    return np.concatenate([one.values.flatten() for one in placed]).clip(min=1e-12)


class CkaPlot(Plot):
    """Raghu et al.'s Fig. 1."""

    def __init__(self, table: pd.DataFrame) -> None:
        check_table(table, ("layer_a", "layer_b", "cka", "model_a", "model_b", "images", "batch"), "vitviz.cka")
        if table.duplicated(["layer_a", "layer_b"]).any():
            raise VitvizError("This plot shows one pair of models, and the table has several; select one's rows.")
        self.numbers = self._table = table
        self._about = table.iloc[0]

    def caption(self, letters: Lettering) -> str:
        about = self._about
        models = " and of ".join(dict.fromkeys(letters.name(str(about[name])) for name in ("model_a", "model_b")))
        is_one_batch = about["images"] < about["batch"] + FEWEST
        batches = "of one batch" if is_one_batch else f"summed over batches of {about['batch']}"
        return (
            f"Linear CKA (Kornblith et al., 2019) between the block outputs of {models}, over all their tokens, with "
            f"the unbiased HSIC {batches}; {counted(about['images'], 'image')}."
        )

    def fill(self, figure: PrintFigure) -> None:
        """One square, as large as the width allows."""
        em, width = figure.page.em, figure.page.inches
        side = min(width - (LEFT_OF_SQUARE + RIGHT_OF_SQUARE) * em, LARGEST_SQUARE * em)
        frame = Frame(figure.add_axes((0, 0, 1, 1)), figure, side, side)
        self.draw([frame])
        below = 2.2 * em + figure.height_of(frame.axes.get_xlabel())
        height = below + side + em + figure.height_of(figure.get_suptitle())
        figure.set_figheight(height)
        left = (width - side + 2.6 * em + figure.height_of(frame.axes.get_ylabel()) - RIGHT_OF_SQUARE * em) / 2
        frame.axes.set_position((left / width, below / height, side / width, side / height))

    def draw(self, frames: Sequence[Frame]) -> Legend:
        (frame,), values = frames, self._table.pivot(index="layer_b", columns="layer_a", values="cka")
        cells = frame.cells(values, cmap="magma", vmin=0, vmax=1)
        frame.axes.set_box_aspect(1)
        side = min(frame.width, frame.height)
        square = Frame(frame.axes, frame.letters, side, side)
        square.colour_bar(cells, "CKA")
        for axis in (frame.axes.xaxis, frame.axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        across, up = (frame.letters.name(str(self._about[name])) for name in ("model_a", "model_b"))
        square.label(x=f"Layer of {across}", y=f"Layer of {up}")
        return []


class ReadingsPlot(Plot):
    def __init__(self, table: pd.DataFrame, scene: Scene) -> None:
        """It shows the classes that reach the highest scores, after the predicted one."""
        self._scene = scene
        self._score = "value" if "value" in getattr(table, "columns", ()) else "probability"
        check_table(table, ("layer", "class", "label", self._score, "model", "image"), "vitviz.layer_readings")
        if table.duplicated(["layer", "class"]).any():
            raise VitvizError(
                "This plot shows one picture and one model, and the table has several; select one's rows."
            )
        scores = table.pivot(index="layer", columns="class", values=self._score)
        leading = dict.fromkeys([scores.iloc[-1].idxmax(), *scores.max().nlargest(MOST_CLASSES).index])
        self._classes = list(leading)[:MOST_CLASSES]
        self.numbers = self._table = table[table["class"].isin(self._classes)].reset_index(drop=True)

    def caption(self, letters: Lettering) -> str:
        about = self._table.iloc[0]
        return (
            "The model's own head, applied to each block's output. These are readings: the head was trained on the "
            f"last block alone, and only that is the model's prediction. {letters.name(about['model'])}; "
            f"1 {noun_of(self._scene)} at {size_of([self._scene])}."
        )

    def draw(self, frames: Sequence[Frame]) -> Legend:
        (frame,), legend = frames, []
        for number, index in enumerate(self._classes):
            own = self._table[self._table["class"] == index].sort_values("layer")
            style = own_style(number)
            frame.axes.plot(own["layer"], own[self._score], clip_on=False, **style)
            legend.append((str(own["label"].iloc[0]), Line2D([], [], **style)))
        if self._score == "probability":
            frame.axes.set_ylim(bottom=0)
        frame.x_ticks()
        frame.label(x="Layer", y=f"{self._score.capitalize()}, as read")
        return legend

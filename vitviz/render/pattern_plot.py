"""Each head's pattern around its query, as a small tile, set for print."""

from collections.abc import Sequence

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.patches import Rectangle

from vitviz.analysis.patterns import OFFSET, relative_patterns
from vitviz.render.canvas import PrintFigure
from vitviz.render.lettering import Lettering
from vitviz.render.print_axes import Frame, Legend, Plot
from vitviz.render.sheets import counted

TILE = 0.93  # of the step from one to the next
TICK = 0.09  # likewise
STRONGEST = 32
"""Times its mean weight, above or below, at which a head's colours end."""
LARGEST_STEP, LEFT, RIGHT, BELOW = 7, 3.2, 7.1, 3  # ems; a short colour bar's label takes two lines


def _colours() -> ListedColormap:
    """The blues stay pale, since a head is read by where it does look."""
    return ListedColormap(matplotlib.colormaps["RdBu_r"](np.interp(range(255), (0, 127, 254), (0.2, 0.5, 1))))


class PatternPlot(Plot):
    def __init__(self, table: pd.DataFrame, reach: int) -> None:
        self.numbers, whole = table, relative_patterns(table)
        self._about = table.iloc[0]
        self._shown = whole[whole[OFFSET].abs().max(axis=1) <= reach + 0.5]
        self._ranges = {name: range(table[name].min(), table[name].max() + 1) for name in ("layer", "head")}
        self._down, self._across = sorted(("head", "layer"), key=lambda name: len(self._ranges[name]))
        self._reach = self._shown[OFFSET].abs().to_numpy().max()

    def caption(self, letters: Lettering) -> str:
        about = self._about
        return (
            "Each head's mean attention by the key's offset from the query, as a multiple of its mean attention to a "
            f"patch; colours end at {STRONGEST} and 1/{STRONGEST}. The query is at the centre of a tile, between "
            f"the ticks, and a tile reaches {self._reach:g} of that layer's key patches each way. "
            f"{letters.name(str(about['model']))}; "
            f"{counted(about['images'], 'image')}."
        )

    def fill(self, figure: PrintFigure) -> None:
        em, inches = figure.page.em, figure.page.inches
        rows, columns = (len(self._ranges[name]) for name in (self._down, self._across))
        step = min((inches - (LEFT + RIGHT) * em) / columns, LARGEST_STEP * em)
        frame = Frame(figure.add_axes((0, 0, 1, 1)), figure, columns * step, rows * step)
        self.draw([frame])
        height = frame.height + (BELOW + 1.2) * em + figure.height_of(figure.get_suptitle())
        figure.set_figheight(height)
        left = (inches - frame.width + (LEFT - RIGHT) * em) / 2
        frame.axes.set_position((left / inches, BELOW * em / height, frame.width / inches, frame.height / height))

    def draw(self, frames: Sequence[Frame]) -> Legend:
        (frame,), ticks = frames, []
        axes, colours = frame.axes, ScalarMappable(LogNorm(1 / STRONGEST, STRONGEST, clip=True), _colours())
        cell = TILE / (2 * self._reach + 1)
        for (y, x), own in self._shown.groupby([self._down, self._across]):
            ratios = own.pivot(index="row", columns="col", values="ratio").clip(lower=1 / STRONGEST)
            (top, bottom), (left, right) = ((side[0] - 0.5, side[-1] + 0.5) for side in (ratios.index, ratios.columns))
            ratios = ratios.reindex(index=np.arange(top + 0.5, bottom), columns=np.arange(left + 0.5, right))
            extent = (x + cell * left, x + cell * right, y + cell * bottom, y + cell * top)
            pixels = colours.to_rgba(np.ma.masked_invalid(ratios.to_numpy()), bytes=True)
            axes.imshow(pixels, extent=extent, origin="upper", interpolation="none", aspect="equal")
            axes.add_patch(Rectangle((x - TILE / 2, y - TILE / 2), TILE, TILE, fill=False, ec="0.75", lw=0.25))
            ways = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
            ticks += [np.outer([TILE / 2, TILE / 2 - TICK], way) + np.array([x, y]) for way in ways]
        axes.add_collection(LineCollection(ticks, colors="0.2", linewidths=0.25))
        self._label(frame)
        frame.colour_bar(colours, "× the head's mean")
        if bar := colours.colorbar:
            bar.set_ticks([1 / 16, 1 / 4, 1, 4, 16], labels=["1/16", "1/4", "1", "4", "16"])
            bar.minorticks_off()
        return []

    def _label(self, frame: Frame) -> None:
        axes, down, across = frame.axes, self._ranges[self._down], self._ranges[self._across]
        every = int(np.ceil(1.6 * frame.letters.page.em * len(across) / frame.width))
        axes.set(xticks=across[::every], yticks=down[::every])
        axes.set(xlim=(across[0] - 0.5, across[-1] + 0.5), ylim=(down[-1] + 0.5, down[0] - 0.5))
        axes.grid(visible=False)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        frame.label(x=self._across.capitalize(), y=self._down.capitalize())

"""Deletion curves and head effects, set for print."""

from collections.abc import Sequence

from matplotlib.lines import Line2D

from vitviz.experiments.deletion import ORDERS
from vitviz.render.class_plots import Curves, HeadEffects
from vitviz.render.lettering import Lettering
from vitviz.render.overlays import DIVERGING
from vitviz.render.print_axes import LABELS, Frame, Legend, Plot, own_style, set_titles

BAR_PITCH = 1.3  # per cent


class DeletionPlot(Plot):
    panels = len(ORDERS)

    def __init__(self, curves: Curves) -> None:
        self.curves, self.numbers = curves, curves.table

    def caption(self, letters: Lettering) -> str:
        return self.curves.caption(letters.name)

    def draw(self, frames: Sequence[Frame]) -> Legend:
        curves, name, legend = self.curves, frames[0].letters.name, []
        for place, (method, number) in enumerate(curves.methods.items()):
            # Side by side, or the bars would hide each other.
            shift = BAR_PITCH * (place - (len(curves.methods) - 1) / 2) if curves.pictures > 1 else 0
            style = own_style(number)
            legend.append((curves.legend(method, name), Line2D([], [], **style)))
            for frame, order in zip(frames, ORDERS, strict=True):
                x, y, margin = curves.curve(method, order)[["fraction", "value", "margin"]].to_numpy().T
                frame.axes.plot(100 * x + shift, y, **style)
                if curves.pictures > 1:
                    frame.axes.vlines(100 * x + shift, y - margin, y + margin, color=style["color"], lw=0.5, alpha=0.7)
        for frame in frames:
            frame.axes.set(xlim=(0, 100), xticks=[10, 30, 50, 70, 90], ylim=curves.y_range)
            frame.label(x="Patches deleted (%)", y=curves.quantity(name))
        set_titles(frames, [order.capitalize() for order in ORDERS])
        return legend


class EffectsPlot(Plot):
    beside = 2 * LABELS

    def __init__(self, effects: HeadEffects) -> None:
        self.effects, self.numbers = effects, effects.table

    def caption(self, letters: Lettering) -> str:
        return self.effects.caption(letters.name)

    def draw(self, frames: Sequence[Frame]) -> Legend:
        effects = self.effects
        frames[0].head_grid(effects.heads, effects.quantity, cmap=DIVERGING, vmin=-effects.top, vmax=effects.top)
        set_titles(frames, [effects.one_target])
        return []

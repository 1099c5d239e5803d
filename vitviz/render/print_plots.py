"""Plots with axes, set for print: heads by depth, deletion curves and head effects."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from vitviz.analysis.summary import Summary
from vitviz.errors import VitvizError
from vitviz.experiments.deletion import MAP_NAMES, ORDERS
from vitviz.options import Page
from vitviz.render.canvas import COLOURS, PrintFigure, print_style
from vitviz.render.depth import HOLLOW, UNIFORM, DepthPlot
from vitviz.render.overlays import DIVERGING
from vitviz.vocabulary import Layout

DASHES = ("-", ":", "-.")  # a fine-tuned model's line lies right on its baseline's
MARKERS = "os^DvPX"
NARROWEST_PLOT = 14  # ems
LABELS = 6  # ems beside a plot for its ticks and label

EFFECT_LABEL = "Fall in logit (estimate)"


def plot_figure(
    page: Page, panels: int, *, least: float = NARROWEST_PLOT, **sharing: Any
) -> tuple[PrintFigure, list[Axes], float]:
    """A figure with as many panels abreast as fit; also each panel's width in inches."""
    if page.inches < NARROWEST_PLOT * page.em:
        raise VitvizError(
            f"{page.font_size:g} pt type leaves no room for a plot at that width; widen it or use smaller type."
        )
    rows = math.ceil(panels / max(1, int(page.inches / (least * page.em))))
    columns = math.ceil(panels / rows)
    width = page.inches / columns
    figure = PrintFigure(page, layout="constrained")
    figure.get_layout_engine().set(w_pad=0.25 * page.em, h_pad=0.2 * page.em, wspace=0.02, hspace=0.02)  # type: ignore[union-attr, call-arg]
    figure.set_figheight(rows * float(np.clip(0.68 * width, 17 * page.em, 24 * page.em)))
    if title := figure.title(page.inches):
        figure.suptitle(title)
        figure.set_figheight(figure.get_figheight() + figure.height_of(title))
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in axes[panels:]:
        spare.remove()
    return figure, axes[:panels], width


def label(
    figure: PrintFigure, axes: Axes, width: float, *, title: str = "", x: str = "", y: Sequence[str] = ()
) -> None:
    room = width - LABELS * figure.page.em
    axes.set_title(figure.say(title, room))
    axes.set_xlabel(figure.say(x, room))
    axes.set_ylabel(upright(figure, y))


def upright(figure: PrintFigure, parts: Sequence[str]) -> str:
    return "\n".join(filter(None, (figure.say(part, 13.5 * figure.page.em, 2) for part in parts)))


def add_legend(figure: PrintFigure, entries: dict[str, Artist]) -> None:
    em, width = figure.page.em, figure.page.inches
    shown = [(text, mark) for words, mark in entries.items() if (text := figure.say(words, width - 3.5 * em))]
    if not shown:
        return
    widths = np.array([figure.width_of(text) + 3 * em for text, _ in shown])
    fitting = (n for n in range(len(shown), 1, -1) if sum(part.max() for part in np.array_split(widths, n)) < width)
    columns = next(fitting, 1)
    texts, marks = zip(*shown, strict=True)
    spacing = {
        "handlelength": 1.4,
        "handletextpad": 0.4,
        "columnspacing": 1.1,
        "labelspacing": 0.25,
        "borderpad": 0.1,
    }
    figure.legend(marks, texts, loc="outside lower center", ncols=columns, borderaxespad=0.1, **spacing)
    heights = np.array([figure.height_of(text) for text in texts])
    figure.set_figheight(figure.get_figheight() + max(part.sum() for part in np.array_split(heights, columns)))


def draw_depth(plot: DepthPlot, layout: Layout, page: Page) -> PrintFigure:
    with print_style(page):
        groups = [plot.models] if layout == "shared" else [[model] for model in plot.models]
        figure, axes, width = plot_figure(page, len(groups), least=NARROWEST_PLOT + 4 * (layout == "heatmap"))
        figure.caption, figure.numbers = plot.caption(layout), plot.table
        entries: dict[str, Artist] = {}
        for one, models in zip(axes, groups, strict=True):
            if layout == "heatmap":
                heads = models[0].heads
                _head_grid(
                    figure,
                    one,
                    width,
                    heads,
                    plot.title(models),
                    plot.y_label,
                    cmap="viridis",
                    vmin=0,
                    vmax=plot.top,
                )
                one.plot(*heads.loc[heads["hollow"], ["layer", "head"]].to_numpy().T, **_HOLLOW)
                entries |= {HOLLOW: Line2D([], [], **_HOLLOW)} if heads["hollow"].any() else {}
            else:
                entries |= draw_dots(figure, one, width, plot, models)
                if not one.get_subplotspec().is_first_col():  # type: ignore[union-attr]
                    one.set_ylabel("")
        add_legend(figure, entries)
    return figure


_HOLLOW: dict[str, Any] = {"ls": "", "marker": "o", "ms": 3, "mew": 0.6, "mfc": "white", "mec": "0.3"}


def draw_dots(
    figure: PrintFigure, axes: Axes, width: float, plot: DepthPlot, models: list[Summary]
) -> dict[str, Artist]:
    """Returns what the legend needs."""
    entries: dict[str, Artist] = {}
    one_baseline = (
        len({level for model in models if model.uniform is not None for level in model.uniform.round(3)}) == 1
    )
    deepest = max(model.depth for model in models)
    size = float(np.clip(0.42 * 72 * width / deepest / len(models) ** 0.5 - 1.5, 2, 3.2))
    for model in models:
        number = plot.models.index(model)
        colour, marker = (
            COLOURS[number % len(COLOURS)],
            MARKERS[(number + number // len(COLOURS)) % len(MARKERS)],
        )
        x, (value, margin, hollow) = (
            plot.x(model, models),
            (model.heads[c].to_numpy() for c in ("value", "margin", "hollow")),
        )
        axes.plot(*plot.layer_means(model), color=colour, lw=0.9, alpha=0.7, ls=DASHES[number % len(DASHES)])
        if model.pictures > 1:
            axes.vlines(x, value - margin, value + margin, color=colour, lw=0.5)
        for chosen, face in ((~hollow, colour), (hollow, "white")):
            axes.plot(
                x[chosen],
                value[chosen],
                ls="",
                marker=marker,
                ms=size,
                mfc=face,
                mec=colour,
                mew=0.5,
                clip_on=False,
                in_layout=False,
            )
        if model.uniform is not None:
            axes.plot(
                *plot.uniform_line(model),
                color="0.45" if one_baseline or len(models) == 1 else colour,
                lw=0.6,
                ls=(0, (4, 3)),
                zorder=0,
            )
        if len(models) > 1:
            entries[model.model] = Line2D(
                [], [], color=colour, marker=marker, ms=3, lw=0.9, ls=DASHES[number % len(DASHES)]
            )
    if models[0].uniform is not None:
        entries[UNIFORM] = Line2D([], [], color="0.45", lw=0.6, ls=(0, (4, 3)))
    if any(model.heads["hollow"].any() for model in models):
        entries[HOLLOW] = Line2D([], [], **_HOLLOW)
    margin = 0.55 * min(map(plot.step, models))
    axes.set(xlim=(-margin, (1 if plot.relative_depth else deepest - 1) + margin), ylim=(0, plot.top))
    axes.xaxis.set_major_locator(_ticks(figure, width, whole=not plot.relative_depth))
    label(figure, axes, width, title=plot.title(models), x=plot.x_label, y=plot.y_label)
    return entries


def _ticks(figure: PrintFigure, length: float, *, whole: bool = True) -> MaxNLocator:
    room = max(2, int((length / figure.page.em - LABELS) / (1.8 if whole else 3)))
    return MaxNLocator(room, integer=whole, steps=[1, 2, 4, 5, 10] if whole else [1, 2, 5, 10], min_n_ticks=1)


def _head_grid(
    figure: PrintFigure,
    axes: Axes,
    width: float,
    heads: pd.DataFrame,
    title: str,
    quantity: Sequence[str],
    **colours: Any,
) -> None:
    values = heads.pivot(index="head", columns="layer", values="value")
    cells = axes.pcolormesh(
        values.columns, values.index, values, shading="nearest", edgecolors="face", lw=0.1, **colours
    )
    bar = figure.colorbar(cells, ax=axes, pad=0.02, label=upright(figure, quantity))
    bar.outline.set_linewidth(0)
    axes.set(xlim=(-0.5, values.columns.max() + 0.5), ylim=(values.index.max() + 0.5, -0.5))
    axes.xaxis.set_major_locator(_ticks(figure, width - 5 * figure.page.em))
    axes.yaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    label(figure, axes, width - 3 * figure.page.em, title=title, x="Layer", y=["Head"])


def draw_effects(effects: pd.DataFrame, model: str, target: str, page: Page) -> PrintFigure:
    with print_style(page):
        figure, (axes,), width = plot_figure(page, 1)
        top = float(effects["effect"].abs().max()) or 1
        heads = effects.rename(columns={"effect": "value"})
        _head_grid(figure, axes, width, heads, target, [EFFECT_LABEL], cmap=DIVERGING, vmin=-top, vmax=top)
    figure.numbers = effects
    figure.caption = (
        f"First-order estimate, from one backward pass, of how far the logit of {target} falls when each head "
        f"is switched off. {model}; 1 picture."
    )
    return figure


def draw_deletion(curves: pd.DataFrame, model: str, target: str, page: Page) -> PrintFigure:
    score, quantity = curve_quantity(curves, target)
    with print_style(page):
        figure, axes, width = plot_figure(page, 2)
        entries: dict[str, Artist] = {}
        for one, order in zip(axes, ORDERS, strict=True):
            for method, rows in curves[curves["order"] == order].groupby("method", sort=False):
                number = list(MAP_NAMES).index(method)
                style: dict[str, Any] = {
                    "color": COLOURS[number],
                    "marker": MARKERS[number],
                    "ms": 3,
                    "lw": 0.9,
                    "clip_on": False,
                    "in_layout": False,
                }
                (entries[curve_name(rows)],) = one.plot(100 * rows["fraction"], rows[score], **style)
            one.set(xlim=(0, 100), ylim=(0, 1) if score == "probability" else None, xticks=[10, 50, 90])
            label(
                figure,
                one,
                width,
                title=order.capitalize(),
                x="Deleted (%)",
                y=[quantity] if one is axes[0] else [],
            )
        add_legend(figure, entries)
    figure.numbers = curves
    figure.caption = (
        f"{quantity} as patches are zeroed in each method's order. The gap is the mean with the "
        f"lowest-scored deleted first, less that with the highest-scored first. {model}; 1 picture."
    )
    return figure


def curve_quantity(curves: pd.DataFrame, target: str) -> tuple[str, str]:
    """The column that deletion curves plot, and its name."""
    return ("probability", f"Probability of {target}") if "probability" in curves else ("value", f"Predicted {target}")


def curve_name(rows: pd.DataFrame) -> str:
    name = MAP_NAMES[rows["method"].iloc[0]]
    return f"{name[0].upper()}{name[1:]}, gap {rows['gap'].iloc[0]:.2f}".replace(" -", " −")

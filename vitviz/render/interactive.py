"""Plotly figures for the page. A head's point carries (model, layer, head), so that a click can open it."""

import html
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from vitviz.experiments.deletion import MAP_NAMES, ORDERS
from vitviz.render.canvas import COLOURS
from vitviz.render.depth import HOLLOW, UNIFORM, DepthPlot
from vitviz.render.print_plots import EFFECT_LABEL, curve_name, curve_quantity
from vitviz.vocabulary import Layout

SYMBOLS = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "x")
GREY = "#8a8f98"  # reads on light and on dark
SCREEN_COLOURS = ("#2b8fd0", *COLOURS[1:-1], GREY)
STAYS_BRIGHT = {"unselected": {"marker": {"opacity": 1}}}


def _figure(data: list[dict[str, Any]], height: int, **layout: Any) -> go.Figure:
    layout = {
        "margin": {"l": 8, "r": 8, "t": 36, "b": 8},
        "legend": {"orientation": "h", "y": 1.01, "yanchor": "bottom"},
    } | layout
    # The traces are built here from known parts, and checking them would take longer than a rerun.
    return go.Figure(
        {"data": data, "layout": {"height": height, "dragmode": False, "template": {}, **layout}},
        _validate=False,
    )


def _axis(title: str, **settings: Any) -> dict[str, Any]:
    return {"title": {"text": title}, "zeroline": False, "fixedrange": True, **settings}


def _hover(heads: pd.DataFrame, model: str) -> dict[str, Any]:
    places = heads[["layer", "head"]].to_numpy().tolist()
    margins = [f" ± {margin:.2g}" if margin > 0 else "" for margin in heads.get("margin", [0] * len(heads))]
    named = f"{html.escape(model)}<br>" if model else ""
    texts = [
        f"{named}Layer {layer}, head {head}: {value:.4g}{margin}"
        for (layer, head), value, margin in zip(places, heads["value"], margins, strict=True)
    ]
    return {
        "text": texts,
        "hoverinfo": "text",
        "customdata": [[model, *place] for place in places],
        **STAYS_BRIGHT,
    }


def depth_figure(plot: DepthPlot, layout: Layout = "shared") -> go.Figure:
    quantity = "<br>".join(filter(None, plot.y_label))
    data: list[dict[str, Any]] = []
    axes: dict[str, Any] = {}
    groups = [plot.models] if layout == "shared" else [[model] for model in plot.models]
    for panel, models in enumerate(groups):
        suffix = str(panel + 1) if panel else ""
        on = {"xaxis": f"x{suffix}"}
        domain = [panel / len(groups) + 0.02 * (panel > 0), (panel + 1) / len(groups)]
        named = f"<br>{html.escape(models[0].model)}" if len(groups) > 1 else ""
        whole = layout == "heatmap" or not plot.relative_depth
        ticks: dict[str, Any] = {"dtick": 1 + models[0].depth * len(groups) // 30} if whole else {}
        ticks |= _cell_range(models[0].depth) if layout == "heatmap" else {"showgrid": False}
        axes[f"xaxis{suffix}"] = _axis(("Layer" if whole else plot.x_label) + named, domain=domain, anchor="y", **ticks)
        for model in models:
            if layout == "heatmap":
                colours = {"colorscale": "Viridis", "zmin": 0, "zmax": plot.top, "showscale": not panel}
                data += [part | on for part in _cells(model.heads, model.model, quantity, colours)]
            else:
                data += [part | on for part in _dots(plot, model, models)]
    if any(model.heads["hollow"].any() for model in plot.models):
        data.append(
            {
                "x": [None],
                "y": [None],
                "mode": "markers",
                "name": HOLLOW,
                "marker": {"symbol": "circle-open", "color": GREY},
            }
        )
    y = _head_axis(plot.table) if layout == "heatmap" else _axis(quantity, range=[-0.02 * plot.top, plot.top])
    # Room for the labels from the start, or Plotly would measure them and draw everything again.
    margin = {"l": 84, "r": 120 if layout == "heatmap" else 8, "t": 44, "b": 72}
    return _figure(data, 520, margin=margin, yaxis=y, showlegend=True, **axes)


def _dots(plot: DepthPlot, model: Any, among: list[Any]) -> list[dict[str, Any]]:
    number, heads = plot.models.index(model), model.heads
    colour, symbol = SCREEN_COLOURS[number % len(SCREEN_COLOURS)], SYMBOLS[number % len(SYMBOLS)]
    x, (layers, means) = plot.x(model, among), plot.layer_means(model)
    quiet = {"mode": "lines", "hoverinfo": "skip", "legendgroup": str(number)}
    parts = [
        {
            "x": layers,
            "y": means,
            "line": {"color": colour, "width": 2, "dash": ("solid", "dot", "dashdot")[number % 3]},
            "name": html.escape(plot.title([model])),
            **quiet,
        },
        {
            "x": x,
            "y": heads["value"].to_numpy(),
            "mode": "markers",
            "marker": {
                "color": colour,
                "size": 8,
                "symbol": [f"{symbol}-open" if hollow else symbol for hollow in heads["hollow"]],
            },
            "error_y": {
                "array": heads["margin"].to_numpy(),
                "visible": model.pictures > 1,
                "width": 0,
                "thickness": 1,
                "color": colour,
            },
            "showlegend": False,
            "legendgroup": str(number),
            **_hover(heads, model.model),
        },
    ]
    if model.uniform is not None:
        dashed = {"color": GREY if len(plot.models) == 1 else colour, "dash": "dash", "width": 1}
        along, level = plot.uniform_line(model)
        parts.append({"x": along, "y": level, "line": dashed, "name": UNIFORM, **quiet})
        parts[-1] |= {"showlegend": number == len(plot.models) - 1, "legendgroup": "uniform"}
    return parts


def _cells(heads: pd.DataFrame, model: str, quantity: str, colours: dict[str, Any]) -> list[dict[str, Any]]:
    values = heads.pivot(index="head", columns="layer", values="value")
    bar = {"title": {"text": quantity, "side": "right"}, "thickness": 12}
    hollow = heads.get("hollow", np.zeros(len(heads), bool))
    marker = {
        "color": ["white" if one else "rgba(0,0,0,0)" for one in hollow],
        "size": [7 if one else 24 for one in hollow],
        "line": {"width": 0},
    }
    return [
        {
            "type": "heatmap",
            "z": values.to_numpy(),
            "xgap": 1,
            "ygap": 1,
            "hoverinfo": "skip",
            "colorbar": bar,
            **colours,
        },
        # A click on a heatmap returns no point, so unseen markers lie over it.
        {
            "x": heads["layer"].to_numpy(),
            "y": heads["head"].to_numpy(),
            "mode": "markers",
            "marker": marker,
            "showlegend": False,
            **_hover(heads, model),
        },
    ]


def effects_figure(effects: pd.DataFrame, off: frozenset[tuple[int, int]]) -> go.Figure:
    top = float(effects["effect"].abs().max()) or 1
    colours = {"colorscale": [[0, "#2166ac"], [0.5, "#f7f7f7"], [1, "#b2182b"]], "zmin": -top, "zmax": top}
    data = _cells(effects.rename(columns={"effect": "value"}), "", EFFECT_LABEL, colours)
    crosses = {
        "mode": "markers",
        "marker": {"symbol": "x", "size": 14, "color": "black"},
        "hoverinfo": "skip",
        **STAYS_BRIGHT,
    }
    data.append({"x": [layer for layer, _ in off], "y": [head for _, head in off], **crosses})
    x, y = _axis("Layer", dtick=1, **_cell_range(effects["layer"].max() + 1)), _head_axis(effects)
    return _figure(data, 460, xaxis=x, yaxis=y, showlegend=False)


def _cell_range(count: int) -> dict[str, Any]:
    return {"range": [-0.5, count - 0.5], "showgrid": False}


def _head_axis(table: pd.DataFrame) -> dict[str, Any]:
    return _axis("Head", dtick=1, range=[table["head"].max() + 0.5, -0.5], showgrid=False)


def deletion_figure(curves: pd.DataFrame, target: str) -> go.Figure:
    data, (score, quantity) = [], curve_quantity(curves, html.escape(target))
    for (method, order), rows in curves.groupby(["method", "order"], sort=False):
        number, first = list(MAP_NAMES).index(method), order == ORDERS[0]
        style = {"line": {"color": SCREEN_COLOURS[number]}, "marker": {"symbol": SYMBOLS[number], "size": 8}}
        points = {
            "x": rows["fraction"].to_numpy(),
            "y": rows[score].to_numpy(),
            "xaxis": "x" if first else "x2",
        }
        data.append({"name": curve_name(rows), "legendgroup": method, "showlegend": first, **style, **points})
    x, x2 = (
        _axis(f"Patches deleted, {order}", domain=domain, tickformat=".0%", anchor="y")
        for order, domain in zip(ORDERS, ([0, 0.48], [0.52, 1]), strict=True)
    )
    return _figure(
        data,
        440,
        xaxis=x,
        xaxis2=x2,
        yaxis=_axis(quantity, range=[-0.02, 1.02] if score == "probability" else None),
    )

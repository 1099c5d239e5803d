"""Plotly figures for the page. A head's point carries (model, layer, head), so that a click can open it."""

import html
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from vitviz.experiments.deletion import ORDERS
from vitviz.render.canvas import COLOURS
from vitviz.render.class_plots import Curves, HeadEffects

SYMBOLS = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "x")
GREY = "#8a8f98"  # reads on light and on dark
SCREEN_COLOURS = ("#2b8fd0", *COLOURS[1:-1], GREY)
STAYS_BRIGHT = {"unselected": {"marker": {"opacity": 1}}}


def page_figure(data: list[dict[str, Any]], height: int, **layout: Any) -> go.Figure:
    layout = {
        "margin": {"l": 8, "r": 8, "t": 36, "b": 8},
        "legend": {"orientation": "h", "y": 1.01, "yanchor": "bottom"},
    } | layout
    # The traces are built here from known parts, and checking them would take longer than a rerun.
    return go.Figure(
        {"data": data, "layout": {"height": height, "dragmode": False, "template": {}, **layout}},
        _validate=False,
    )


def axis(title: str, **settings: Any) -> dict[str, Any]:
    return {"title": {"text": title}, "zeroline": False, "fixedrange": True, **settings}


def hover(heads: pd.DataFrame, model: str) -> dict[str, Any]:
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


def cells(heads: pd.DataFrame, model: str, quantity: str, colours: dict[str, Any]) -> list[dict[str, Any]]:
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
            "x": values.columns.to_numpy(),
            "y": values.index.to_numpy(),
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
            **hover(heads, model),
        },
    ]


def effects_figure(table: pd.DataFrame, off: frozenset[tuple[int, int]]) -> go.Figure:
    effects = HeadEffects(table)
    scale = [[0, "#2166ac"], [0.5, "#f7f7f7"], [1, "#b2182b"]]
    data = cells(effects.heads, "", effects.quantity, {"colorscale": scale, "zmin": -effects.top, "zmax": effects.top})
    crosses = {
        "mode": "markers",
        "marker": {"symbol": "x", "size": 14, "color": "black"},
        "hoverinfo": "skip",
        **STAYS_BRIGHT,
    }
    data.append({"x": [layer for layer, _ in off], "y": [head for _, head in off], **crosses})
    x, y = axis("Layer", dtick=1, **cell_range(table["layer"].max() + 1)), head_axis(table)
    return page_figure(data, 460, xaxis=x, yaxis=y, showlegend=False)


def object_heads_figure(table: pd.DataFrame, model: str) -> go.Figure:
    """One model's part of `Evaluation.heads`, on the scale of all."""
    heads = table[table["model"] == model].dropna(subset="jaccard").rename(columns={"jaccard": "value"})
    colours = {"colorscale": "Viridis", "zmin": table["jaccard"].min(), "zmax": table["jaccard"].max()}
    x, y = axis("Layer", dtick=1, **cell_range(heads["layer"].max() + 1)), head_axis(heads)
    height = min(520, 180 + 28 * (heads["head"].max() + 1))
    return page_figure(cells(heads, model, "Jaccard", colours), int(height), xaxis=x, yaxis=y, hoverdistance=-1)


def cell_range(count: int) -> dict[str, Any]:
    return {"range": [-0.5, count - 0.5], "showgrid": False}


def head_axis(table: pd.DataFrame) -> dict[str, Any]:
    return axis("Head", dtick=1, range=[table["head"].max() + 0.5, -0.5], showgrid=False)


def deletion_figure(table: pd.DataFrame) -> go.Figure:
    curves, data = Curves(table), []
    for method, number in curves.methods.items():
        colour, symbol = SCREEN_COLOURS[number % len(SCREEN_COLOURS)], SYMBOLS[number % len(SYMBOLS)]
        style = {"line": {"color": colour}, "marker": {"symbol": symbol, "size": 8}}
        for order, on in zip(ORDERS, ("x", "x2"), strict=True):
            x, y = curves.curve(method, order)[["fraction", "value"]].to_numpy().T
            named = {"name": curves.legend(method), "legendgroup": method, "showlegend": on == "x"}
            data.append({"x": x, "y": y, "xaxis": on, **named, **style})
    # In short lines, since each plot has half of a phone's width.
    x, x2 = (
        axis(f"Deleted,<br>{order}", domain=domain, tickformat=".0%", tickvals=[0.1, 0.5, 0.9], anchor="y")
        for order, domain in zip(ORDERS, ([0, 0.48], [0.52, 1]), strict=True)
    )
    return page_figure(data, 440, xaxis=x, xaxis2=x2, yaxis=axis(html.escape(curves.quantity()), range=curves.y_range))

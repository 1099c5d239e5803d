"""A statistic of heads as a Plotly figure for the page."""

import html
from typing import Any

import matplotlib
import numpy as np
import plotly.graph_objects as go

from vitviz.render.arrangement import even_rows
from vitviz.render.depth import DepthPlot
from vitviz.render.depth_lines import Chart, ChartPanel, Line
from vitviz.render.depth_words import HOLLOW, UNIFORM, DepthWords
from vitviz.render.interactive import (
    GREY,
    SCREEN_COLOURS,
    SYMBOLS,
    axis,
    cell_range,
    cells,
    head_axis,
    hover,
    page_figure,
)

SHADES = (0.9, 0.25)  # the part of viridis that reads on light and on dark
MOST_ABREAST = 3
ROW_HEIGHT, ROW_GAP = 200, 90  # pixels
QUIET = {"mode": "lines", "hoverinfo": "skip", "showlegend": False}
Part = dict[str, Any]


def depth_figure(plot: DepthPlot, chart: Chart | None) -> go.Figure:
    """With no chart, heatmaps."""
    words = DepthWords(plot, picture="picture")
    quantity = "<br>".join(filter(None, [html.escape(words.quantity), plot.convention]))
    groups = [panel.models for panel in chart.panels] if chart else [[model] for model in plot.models]
    titles = [html.escape(title) for title in words.panel_titles(groups)]
    rows, columns = even_rows(len(groups), MOST_ABREAST)
    height = max(400, rows * (ROW_HEIGHT + ROW_GAP) - ROW_GAP)
    data: list[Part] = []
    axes: dict[str, Any] = {}
    for at, models in enumerate(groups):
        row, column = divmod(at, columns)
        if chart:
            parts = _panel(chart, chart.panels[at], words, is_first=at == 0)
            x_label, y = words.x_label(chart), axis(quantity, range=chart.y_range)
            along: Part = {"range": chart.panels[at].x_range, "showgrid": False}
        else:
            low, high = plot.cell_span
            colours = {"colorscale": "Viridis", "zmin": low, "zmax": high, "showscale": at == 0}
            parts = cells(models[0].heads, models[0].series.model, quantity, colours)
            x_label, y, along = "Layer", head_axis(plot.table), cell_range(models[0].depth)
        if chart is None or chart.has_whole_x:
            along["dtick"] = 1 + int(along["range"][1]) * columns // 30
        # A lone series is named in the legend.
        named = f"<br>{titles[at]}" if titles[at] and (len(plot.models) > 1 or "Layer" not in x_label) else ""
        x_name, y_name = (str(number + 1) if number else "" for number in (at, row))
        across = [column / columns + (0.02 if column else 0), (column + 1) / columns]
        top = 1 - row * (height + ROW_GAP) / rows / height
        down = [max(0, top - ((height + ROW_GAP) / rows - ROW_GAP) / height), top]
        axes[f"xaxis{x_name}"] = axis(x_label + named, domain=across, anchor=f"y{y_name}", **along)
        axes.setdefault(f"yaxis{y_name}", y | {"domain": down, "anchor": f"x{x_name}"})
        data += [part | {"xaxis": f"x{x_name}", "yaxis": f"y{y_name}"} for part in parts]
    if (chart or plot).has_hollow_dots:
        marker = {"symbol": "circle-open", "color": GREY}
        data.append({"x": [None], "y": [None], "mode": "markers", "name": HOLLOW, "marker": marker})
    # Room for the labels from the start, or Plotly would measure them and draw everything again.
    margin = {"l": 84, "r": 8 if chart else 120, "t": 44, "b": 72}
    return page_figure(data, height + 120, margin=margin, showlegend=True, **axes)


def _colour(chart: Chart, line: Line) -> str:
    if (shade := chart.shade(line)) is None:
        return SCREEN_COLOURS[line.number % len(SCREEN_COLOURS)]
    return matplotlib.colors.to_hex(matplotlib.colormaps["viridis"](np.interp(shade, (0, 1), SHADES)))


def _panel(chart: Chart, panel: ChartPanel, words: DepthWords, *, is_first: bool) -> list[Part]:
    parts = []
    for line in panel.lines:
        is_alone = len(panel.lines) == 1 and not isinstance(line.of, str)
        name = html.escape(words.title(panel.models) if is_alone else words.legend(line))
        model = (panel.models[0] if isinstance(line.of, str) else line.of).series.model
        own = _line(chart, line, name, model, in_legend=is_first and chart.layout != "panels")
        parts += [part | {"legendgroup": str(line.number)} for part in own]
    for at, (owner, (x, y)) in enumerate(panel.baselines()):
        dashed = {"color": _colour(chart, owner) if owner else GREY, "dash": "dash", "width": 1}
        named = {"name": UNIFORM, "legendgroup": "uniform", "showlegend": is_first and at == 0}
        parts.append(QUIET | {"x": x, "y": y, "line": dashed} | named)
    return parts


def _line(chart: Chart, line: Line, name: str, model: str, *, in_legend: bool) -> list[Part]:
    colour, symbol = _colour(chart, line), SYMBOLS[line.number % len(SYMBOLS)]
    dash = ("solid", "dot", "dashdot")[line.number % 3] if chart.layout == "shared" else "solid"
    style = {"line": {"color": colour, "width": 2, "dash": dash}, "name": name, "showlegend": in_legend}
    mean = QUIET | {"x": line.x, "y": line.y} | style
    if line.dots is not None:
        dots = line.dots
        symbols = [f"{symbol}-open" if hollow else symbol for hollow in dots["hollow"]]
        bars = {"array": dots["margin"].fillna(0).to_numpy(), "width": 0, "thickness": 1, "color": colour}
        marks = {"mode": "markers", "marker": {"color": colour, "size": 8, "symbol": symbols}, "error_y": bars}
        return [mean, QUIET | {"x": dots["x"].to_numpy(), "y": dots["value"].to_numpy()} | marks | hover(dots, model)]
    texts = [f"{name}: {value:.4g}" for value in line.y]
    mean |= {"mode": "lines+markers", "marker": {"size": 5}, "text": texts, "hoverinfo": "text"}
    if line.band is None:
        return [mean]
    known = ~np.isnan(line.y)
    x, low, high = line.x[known], (line.y - line.band)[known], (line.y + line.band)[known]
    outline = {"x": np.concatenate([x, x[::-1]]), "y": np.concatenate([high, low[::-1]]), "line": {"width": 0}}
    return [QUIET | outline | {"fill": "toself", "fillcolor": colour, "opacity": 0.16}, mean]

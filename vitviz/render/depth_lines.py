"""Every layout of a `DepthPlot` but the heatmap, as lines with bands and dots. Print and the page draw the same."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from vitviz.analysis.summary import Summary
from vitviz.errors import VitvizError
from vitviz.render.arrangement import even_steps
from vitviz.render.canvas import COLOURS
from vitviz.render.depth import MOST_DOTTED, DepthPlot, steps_by_name
from vitviz.vocabulary import Layout

MOST_BANDS = 3
"""More would hide each other, so only the first and the last line keep theirs."""
USUAL_LAYERS = 4
PADDING = 0.04


@dataclass(frozen=True, eq=False)
class Line:
    of: Summary | str
    """Its series, or its name."""
    number: int
    """Its place in the legend."""
    x: np.ndarray
    y: np.ndarray
    uniform: tuple[np.ndarray, np.ndarray] | None
    """(x, y) of uniform attention."""
    band: np.ndarray | None = None
    """How far it reaches above and below."""
    dots: pd.DataFrame | None = None
    """A summary's heads, with `x`."""


@dataclass(frozen=True, eq=False)
class ChartPanel:
    models: list[Summary]
    lines: list[Line]
    x_range: tuple[float, float]

    def baselines(self) -> list[tuple[Line | None, tuple[np.ndarray, np.ndarray]]]:
        """Each line's uniform attention, or one that is nobody's if all are alike."""
        each: list[tuple[Line | None, tuple[np.ndarray, np.ndarray]]] = [
            (line, line.uniform) for line in self.lines if line.uniform
        ]
        longest = max((own for _, own in each), key=lambda own: len(own[1]), default=None)
        if longest and all(np.allclose(y, longest[1][: len(y)], rtol=0.02) for _, (_, y) in each):
            return [(None, longest)]
        return each


@dataclass(frozen=True, eq=False)
class Chart:
    plot: DepthPlot
    layout: Layout
    panels: list[ChartPanel]

    @property
    def lines(self) -> list[Line]:
        return [line for panel in self.panels for line in panel.lines]

    @property
    def count(self) -> int:
        """Of lines in the legend."""
        return 1 + max(line.number for line in self.lines)

    def shade(self, line: Line) -> float | None:
        """Its place from 0 to 1 among sequential colours, or None for a colour of its own."""
        most_apart = {"shared": len(COLOURS), "panels": len(COLOURS), "lines": MOST_DOTTED}.get(self.layout, 1)
        if self.plot.by_label and self.layout == "lines":  # labels have no order
            most_apart = len(COLOURS)
        return line.number / (self.count - 1) if self.count > most_apart else None

    @property
    def has_hollow_dots(self) -> bool:
        return any(line.dots["hollow"].any() for line in self.lines if line.dots is not None)

    @property
    def has_whole_x(self) -> bool:
        return self.layout == "sorted" or (self.layout != "steps" and not self.plot.relative_depth)

    @property
    def y_range(self) -> tuple[float, float]:
        """With room for a dot at either end."""
        ends = [line.uniform[1] for line in self.lines if line.uniform]
        for line in self.lines:
            y, reach = (line.y, line.band) if line.dots is None else (line.dots["value"], line.dots["margin"])
            ends += [y + side * np.nan_to_num(0 if reach is None else reach) for side in (-1, 1)]
        return padded(*self.plot.span(np.concatenate(ends)))


def chart_of(plot: DepthPlot, layout: Layout, layers: Sequence[int] = ()) -> Chart:
    """`layers` are those of the sorted and the steps layout."""
    if layout == "sorted":
        panels = _sorted_heads(plot.models, layers)
    elif layout == "steps":
        panels = _over_training(plot.models, layers)
    else:
        groups = [[model] for model in plot.models] if layout == "panels" else [plot.models]
        panels = [_by_depth(plot, models, with_dots=layout != "lines") for models in groups]
    return Chart(plot, layout, panels)


def _by_depth(plot: DepthPlot, models: list[Summary], *, with_dots: bool) -> ChartPanel:
    narrowest, lines = min(map(plot.layer_width, models)), []
    for place, model in enumerate(models):
        width, means, heads = plot.layer_width(model), model.over_heads(), model.heads
        # Level across each layer, and stepping where the keys that a query may see change.
        edges = (model.layers[:, None] + [-0.5, 0.5]).ravel() * width
        uniform = None if model.uniform is None else (edges, model.uniform.repeat(2))
        line = Line(model, plot.models.index(model), model.layers * width, means["value"].to_numpy(), uniform)
        if with_dots:
            # Spread a little, so that models and heads do not hide each other.
            within = (heads["head"] + 0.5) / (heads.groupby("layer")["head"].transform("max") + 1) - 0.5
            offset = (place - (len(models) - 1) / 2 + 0.6 * within) * 0.72 / len(models)
            lines.append(replace(line, dots=heads.assign(x=heads["layer"] * width + offset * narrowest)))
        else:
            lines.append(replace(line, band=means["margin"].to_numpy()))
    first, last = min(line.x[0] for line in lines), max(line.x[-1] for line in lines)
    return ChartPanel(models, _few_bands(lines), (first - narrowest / 2, last + narrowest / 2))


def _sorted_heads(models: list[Summary], layers: Sequence[int]) -> list[ChartPanel]:
    """Raghu et al. (arXiv 2108.08810), Fig. 3, which shows the two lowest and the two highest layers."""
    chosen = _chosen_layers(models, layers, usual=lambda own: [*own[:2], *own[-2:]])
    panels = []
    for place, model in enumerate(models):
        lines = []
        for number, (name, of_model) in enumerate(chosen.items()):
            heads = model.heads[model.heads["layer"] == of_model[place]].sort_values("value", kind="stable")
            x, level = np.arange(len(heads)), model.uniform_at(of_model[place])
            uniform = None if level is None else (np.array([-0.5, len(x) - 0.5]), np.full(2, level))
            lines.append(Line(name, number, x, heads["value"].to_numpy(), uniform, dots=heads.assign(x=x)))
        panels.append(ChartPanel([model], lines, (-0.5, max(len(line.x) for line in lines) - 0.5)))
    return panels


def _over_training(models: list[Summary], layers: Sequence[int]) -> list[ChartPanel]:
    chosen = _chosen_layers(models, layers, usual=lambda own: own[even_steps(len(own), USUAL_LAYERS)])
    panels = []
    for run in _runs(models):
        x, lines = np.array([model.series.step for model in run]), []
        for number, (name, of_model) in enumerate(chosen.items()):
            own = [(model, of_model[models.index(model)]) for model in run]
            means = pd.DataFrame([model.over_heads().loc[layer] for model, layer in own])
            levels = np.array([model.uniform_at(layer) for model, layer in own])
            uniform = None if levels[0] is None else (x, levels)
            lines.append(Line(name, number, x, means["value"].to_numpy(), uniform, means["margin"].to_numpy()))
        panels.append(ChartPanel(run, _few_bands(lines), padded(x[0], x[-1])))
    return panels


def _runs(models: list[Summary]) -> list[list[Summary]]:
    """Models with one step each are one run's checkpoints. A name that has several steps is a run of its own."""
    if without := [model.series.model for model in models if model.series.step is None]:
        raise VitvizError(
            f"The training step of {without[0] or 'the model'} is not known; give steps, one for each model, "
            "or add a column 'step' of numbers to the table."
        )
    steps_of = steps_by_name(models)
    runs: dict[tuple[str | None, int, str | None], list[Summary]] = {}
    for model in models:
        name = model.series.model if steps_of[model.series.model] > 1 else None
        runs.setdefault((name, model.series.side, model.series.label), []).append(model)
    for run in runs.values():
        if len({model.series.step for model in run}) < max(2, len(run)):
            raise VitvizError(
                f"The run of {run[0].series.model or 'the model'} needs two or more different steps at one input size, "
                "and no step twice; to compare runs, give each run's checkpoints one name in the table."
            )
    return list(runs.values())


def _chosen_layers(
    models: list[Summary], layers: Sequence[int], usual: Callable[[np.ndarray], Iterable[int]]
) -> dict[str, tuple[int, ...]]:
    """By a line's name, its layer in each model: the last is not the same in all."""
    each = [[_layer(model, index) for index in layers] or usual(model.layers) for model in models]
    return {f"Layer {' / '.join(map(str, dict.fromkeys(own)))}": own for own in sorted(zip(*each, strict=False))}


def _layer(model: Summary, index: int) -> int:
    layer = index + model.depth if index < 0 else index
    if layer not in model.layers:
        raise VitvizError(
            f"{model.series.model or 'The table'} has no layer {index}; "
            f"choose from {model.layers[0]} to {model.layers[-1]}."
        )
    return layer


def _few_bands(lines: list[Line]) -> list[Line]:
    if len(lines) <= MOST_BANDS:
        return lines
    return [lines[0], *(replace(line, band=None) for line in lines[1:-1]), lines[-1]]


def padded(low: float, high: float) -> tuple[float, float]:
    return low - PADDING * (high - low), high + PADDING * (high - low)

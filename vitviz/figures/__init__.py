"""Matplotlib figures, ready for print.

Every function takes `width`, `font_size`, `dpi`, `title`, `text` and `bare`. Those that draw maps also take
`smooth`, `opacity`, `cmap`, `scale`, `log`, `clip` and `outline`. See docs/figures.md.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from vitviz.analysis.tables import table_of
from vitviz.core.trace import Trace
from vitviz.errors import tell
from vitviz.figures import maps
from vitviz.figures.canvas import PrintFigure
from vitviz.figures.depth import DepthPlot
from vitviz.figures.print_embeddings import draw_embeddings
from vitviz.figures.print_plots import draw_deletion, draw_depth, draw_effects
from vitviz.figures.print_sheet import draw_sheet
from vitviz.figures.sheets import Sheet
from vitviz.images import noted_ranges
from vitviz.models.model import Model
from vitviz.options import Page, split
from vitviz.vocabulary import Direction, Fusion, Layout, Query, Statistic

__all__ = [
    "buildup",
    "chosen_heads",
    "deletion_curves",
    "distance",
    "embedding_filters",
    "head_effects",
    "heads",
    "inspection",
    "overlay",
    "position_similarity",
    "rollout",
]


def _listed(traces: Any) -> list[Any]:
    return [traces] if isinstance(traces, Trace) else list(traces)


def _drawn(sheet: Sheet, page: Page) -> PrintFigure:
    if len(noted_ranges(note for row in sheet.rows for panel in row for note in panel.trace.notes)) > 1:
        tell("Each deep picture has a range of its own; to compare them, trace those of vitviz.images.open_pictures.")
    return draw_sheet(sheet, page)


def heads(
    traces: Trace | Sequence[Trace],
    layer: int = -1,
    *,
    query: Query = None,
    direction: Direction = "from",
    **options: Any,
) -> PrintFigure:
    """Every head of one layer, and their mean."""
    display, page = split(options)
    return _drawn(maps.layer_sheet(_listed(traces), layer, query, direction, display), page)


def chosen_heads(
    traces: Trace | Sequence[Trace],
    heads: Sequence[maps.Head],
    *,
    query: Query = None,
    direction: Direction = "from",
    **options: Any,
) -> PrintFigure:
    """A row for each picture and a column for each (layer, head)."""
    display, page = split(options)
    return _drawn(maps.chosen_sheet(_listed(traces), heads, query, direction, display), page)


def rollout(
    traces: Trace | Sequence[Trace | Sequence[Trace]],
    *,
    look: maps.Look = "heatmap",
    layers: tuple[int, int] = (0, -1),
    fusion: Fusion = "mean",
    discard: float = 0,
    **options: Any,
) -> PrintFigure:
    """Each picture beside its rollout (Fig. 6). Give a list for each picture to compare models."""
    display, page = split(options)
    rows = [_listed(row) for row in _listed(traces)]
    return _drawn(maps.rollout_sheet(rows, look, layers, fusion, discard, display, with_input=not page.bare), page)


def buildup(
    traces: Trace | Sequence[Trace],
    *,
    look: maps.Look = "heatmap",
    layers: tuple[int, int] = (0, -1),
    fusion: Fusion = "mean",
    discard: float = 0,
    **options: Any,
) -> PrintFigure:
    """Rollout up to each layer."""
    display, page = split(options)
    return _drawn(maps.buildup_sheet(_listed(traces), look, layers, fusion, discard, display), page)


def overlay(trace: Trace, values: np.ndarray, *, label: str = "Value", **options: Any) -> PrintFigure:
    """Any [row, col] on the trace's picture; on a diverging scale if a value is negative."""
    display, page = split(options)
    return _drawn(maps.map_sheet(trace, values, label, display), page)


def distance(
    table: pd.DataFrame | Trace,
    *,
    statistic: Statistic | None = None,
    layout: Layout = "shared",
    relative_depth: bool = False,
    relative_distance: bool = False,
    **options: Any,
) -> PrintFigure:
    """Heads by depth (Fig. 7, right), from a survey or a trace. `layout="panels"` is Fig. 11."""
    table = table_of(table) if isinstance(table, Trace) else table
    return draw_depth(DepthPlot(table, statistic, relative_depth, relative_distance), layout, Page.checked(options))


def embedding_filters(model: Model, **options: Any) -> PrintFigure:
    """Fig. 7, left."""
    return draw_embeddings(model, ["filters"], None, Page.checked(options))


def position_similarity(model: Model, **options: Any) -> PrintFigure:
    """Fig. 7, centre."""
    return draw_embeddings(model, ["positions"], None, Page.checked(options))


def inspection(model: Model, table: pd.DataFrame, **options: Any) -> PrintFigure:
    """The three panels of Fig. 7, with the distances of a survey's table."""
    return draw_embeddings(model, ["filters", "positions"], DepthPlot(table), Page.checked(options))


def deletion_curves(
    curves: pd.DataFrame, *, model: str = "One model", target: str = "the class", **options: Any
) -> PrintFigure:
    """The table of `vitviz.faithfulness`."""
    return draw_deletion(curves, model, target, Page.checked(options))


def head_effects(
    effects: pd.DataFrame, *, model: str = "One model", target: str = "the class", **options: Any
) -> PrintFigure:
    """The table of `vitviz.head_effects`."""
    return draw_effects(effects, model, target, Page.checked(options))

"""The panels of what the tokens hold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vitviz.analysis.features import similarity
from vitviz.core.grid import Map
from vitviz.core.trace import Trace
from vitviz.render.panels import QUERY_COLOUR, WHITE, Cells, Panel, Quantity
from vitviz.vocabulary import Query

READING = Quantity("Probability", is_opacity=True)
COSINE = Quantity("Cosine similarity", from_minimum=True)
NORM = Quantity("Norm")


def layer_words(traces: Sequence[Trace], layer: int | None) -> str:
    if layer is None:
        return "at the model's output"
    return f"after layer {' or '.join(dict.fromkeys(str(trace.layer_index(layer)) for trace in traces))}"


def placed(trace: Trace, layer: int | None, values: np.ndarray) -> Map:
    return trace.placed(values, trace.features_of(layer).tokens.grid)


def similarity_panel(trace: Trace, query: Query, to: Trace, layer: int | None, title: str) -> Panel:
    """On its own picture the query is outlined, and on another the best match."""
    cosines = placed(to, layer, similarity(trace, query, to, layer))
    panel, grid = Panel(to, title, cosines, COSINE), to.features_of(layer).tokens.grid
    if to is not trace:
        return replace(panel, marks=(Cells.one(panel.peak_cell(clip=False), grid, to.scene, WHITE),))
    if query is None or isinstance(query, str):
        return panel
    return replace(panel, marks=(Cells.one(trace.cell_of(query, grid), grid, to.scene, QUERY_COLOUR),))


def classes_panel(trace: Trace, layer: int, best: np.ndarray, scores: np.ndarray, names: dict[int, str]) -> Panel:
    """`best` is each patch's class and `scores` its probability. Only the classes that are named get a colour."""
    parts = [
        Panel(trace, name, placed(trace, layer, np.where(best == index, scores, 0)), READING)
        for index, name in names.items()
    ]
    parts = [replace(part, saved_as=f"Layer {layer}, {part.title}") for part in parts]
    return replace(parts[0], title=f"Layer {layer}", look="colors", parts=tuple(parts))

"""The panels of vitviz's own maps, from traces."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from vitviz.analysis.changes import grids_agree
from vitviz.analysis.masks import sink_patches
from vitviz.core.grid import Map
from vitviz.core.trace import Trace, checked_index
from vitviz.errors import VitvizError
from vitviz.render import overlays
from vitviz.render.panels import ATTENTION, QUERY_COLOUR, WHITE, Cells, Panel, Quantity
from vitviz.vocabulary import Direction, Fusion, Head, HeadLook, Look, Query

WEIGHTED = Quantity("Attention weighted by value")
ROLLOUT = Quantity("Attention rollout", from_minimum=True)
MOST_REMEMBERED = 512  # more than one sheet asks of a trace, which is two for each layer

_remembered: WeakKeyDictionary[object, dict[Any, Any]] = WeakKeyDictionary()


class Asked(NamedTuple):
    """What is asked of a head."""

    query: Query = None
    direction: Direction = "from"
    weighted: bool = False


def remembered(function: Any, subject: object, *args: Any, **kwargs: Any) -> Any:
    """A change of colours should not walk the weights again. The results go when their subject, a trace say, does."""
    results, key = _remembered.setdefault(subject, {}), (function, args, *kwargs.items())
    if (result := results.get(key)) is None:
        if len(results) >= MOST_REMEMBERED:
            results.clear()
        result = results[key] = function(subject, *args, **kwargs)
    return result


def with_maps_alone(trace: Trace) -> Trace:
    """Without its attention, its features or its input's values. It still gives the panels that were made of it."""
    lean = replace(trace.without_attention(), scene=replace(trace.scene, input=trace.input[:0].copy()), outputs=())
    _remembered[lean] = _remembered.get(trace, {})
    return lean


def head_panel(trace: Trace, head: Head, asked: Asked, title: str = "") -> Panel:
    layer, (query, direction, weighted) = trace.layer_index(head[0]), asked
    weights = remembered(Trace.weights, trace, layer, query, direction=direction, weighted=weighted)
    row = (
        trace.mean_of_heads(layer, weights)
        if head[1] is None
        else weights[checked_index(head[1], len(weights), "Head")]
    )
    looks, shown = direction == "from", trace.ends(layer, direction)[1]
    return Panel(
        trace,
        f"{title} (off)" if (layer, head[1]) in trace.heads_off else title,
        trace.placed(shown.on_grid(row), shown.grid),
        WEIGHTED if weighted else ATTENTION,
        sinks=trace.placed(remembered(sink_patches, trace, layer), shown.grid).values if looks else None,
        extra_share=float(row[list(shown.extras.values())].sum()) if looks and shown.extras else None,
        marks=query_marks(trace, layer, query, direction),
    )


def head_name(trace: Trace, head: Head) -> str:
    return f"Layer {trace.layer_index(head[0])}, {'mean' if head[1] is None else f'head {head[1]}'}"


def query_marks(trace: Trace, layer: int, query: Query, direction: Direction = "from") -> tuple[Cells, ...]:
    """The query's window, if it has one, and its own cell."""
    if query is None or isinstance(query, str):
        return ()
    own, tokens = trace.layers[layer], trace.ends(layer, direction)[0]
    cell = trace.cell_of(query, tokens.grid)
    token, square = tokens.index(cell), Cells.one(cell, tokens.grid, trace.scene, QUERY_COLOUR)
    window = own.placement.window_of(token) if direction == "from" else None
    return (square,) if window is None else (Cells(Map(window, own.keys.grid, trace.scene), WHITE), square)


def attention_words(trace: Trace, layer: int, asked: Asked) -> str:
    query = trace.query_name(asked.query, trace.ends(layer, asked.direction)[0])
    if asked.weighted:
        return f"Attention {asked.direction} {query}, weighted by value (after Kobayashi et al., 2020),"
    return f"Attention {asked.direction} {query}"


def heads_row(trace: Trace, titles: Sequence[tuple[Head, str]], asked: Asked, look: HeadLook) -> list[Panel]:
    """A panel for each head; or for `colors`, one for them all."""
    panels = [head_panel(trace, head, asked, title) for head, title in titles]
    if look != "colors":
        return [replace(panel, look=look) for panel in panels]
    if len(panels) > len(overlays.HEAD_COLOURS):
        raise VitvizError(f"At most {len(overlays.HEAD_COLOURS)} heads have colours of their own; choose some.")
    if len({panel.map and panel.map.grid for panel in panels}) > 1:
        raise VitvizError("Heads in their own colours must lie on one grid; choose them from one stage.")
    return [replace(panels[0], title="Heads", look=look, parts=tuple(panels))]


def highest_of_all_heads(traces: Sequence[Trace], layer: int, asked: Asked, *, clip: bool) -> float:
    """Of every layer in which the query means the same as in that one."""
    first = traces[0]
    ends = [first.ends(other, asked.direction)[0] for other in range(first.depth)]
    layers = [at for at, own in enumerate(ends) if own.grid == ends[layer].grid or not isinstance(asked.query, tuple)]
    if asked.query is None or isinstance(asked.query, str):  # attention in time alone may leave CLS out
        shares = first.mix(asked.query, ends[layer])
        layers = [at for at in layers if ends[at].received(shares, ends[layer]).any()]
    every = [(at, head) for at in layers for head in range(first.heads[at])]
    return max(head_panel(trace, head, asked).top(clip=clip) for trace in traces for head in every)


def rollout_panel(
    trace: Trace, values: np.ndarray, layers: tuple[int, int], query: Query, look: Look, title: str = ""
) -> Panel:
    own_cell = query_marks(trace, layers[1], query)[-1:]
    return Panel(trace, title, trace.placed(values), ROLLOUT, look, sinks_of(trace, layers), marks=own_cell)


def rollout_words(
    traces: Sequence[Trace], layers: tuple[int, int], fusion: Fusion, discard: float, query: Query = None
) -> str:
    starts = " or ".join(dict.fromkeys(trace.query_name(query, trace.ends(layers[1], "from")[0]) for trace in traces))
    first, last = map(traces[0].layer_index, layers)
    span = "all layers" if (first, last) == (0, traces[0].depth - 1) else f"layers {first} to {last}"
    words = f"Attention rollout (Abnar and Zuidema, 2020) from {starts} over {span}, by the {fusion} of heads"
    if discard:
        words += f", with the weakest {discard:.0%} of each row discarded"
    has_stages = any(len(set(trace.grids)) > 1 for trace in traces)
    return f"{words}; where the grid changes, a token's share is spread evenly over its area" if has_stages else words


def difference_panel(panel: Panel, less: Panel) -> Panel:
    assert panel.map and less.map
    if not grids_agree(panel.scene, panel.map.grid, less.scene, less.map.grid):
        raise VitvizError("Those two maps lie on different grids, so they have no difference; show them side by side.")
    sinks = [own.sinks for own in (panel, less) if own.sinks is not None]
    return replace(
        panel,
        map=replace(panel.map, values=panel.values - less.values),
        quantity=Quantity(f"Difference in {panel.quantity.name.lower()}", signed=True),
        look="heatmap",
        sinks=np.any(sinks, axis=0) if sinks else None,
        extra_share=None,
    )


def sinks_of(trace: Trace, layers: tuple[int, int]) -> np.ndarray:
    """On the finest grid. A sink stays one for several layers; a striking part of the subject passes for one once."""
    first, last = map(trace.layer_index, layers)
    counts = np.zeros(trace.grid, int)
    for layer in range(first, last + 1):
        own = remembered(sink_patches, trace, layer).astype(np.float32)
        counts += trace.layers[layer].keys.grid.spread(own, trace.tokens.grid) > 0
    return trace.placed(counts >= max(1, (last - first + 1) // 4)).values

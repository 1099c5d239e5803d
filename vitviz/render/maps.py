"""Each kind of sheet, from traces."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from vitviz.analysis.masks import sink_patches
from vitviz.analysis.rollout import rollout, rollout_by_depth
from vitviz.core.trace import Trace, checked_index
from vitviz.errors import VitvizError
from vitviz.options import Display
from vitviz.render import overlays
from vitviz.render.sheets import QUERY_COLOUR, WHITE, Lines, Panel, Sheet
from vitviz.vocabulary import Direction, Fusion, Head, Look, Query

MOST_REMEMBERED = 128

_remembered: WeakKeyDictionary[object, dict[Any, Any]] = WeakKeyDictionary()


def remembered(function: Any, subject: object, *args: Any, **kwargs: Any) -> Any:
    """A change of colours should not walk the weights again. The results go when their subject, a trace say, does."""
    results, key = _remembered.setdefault(subject, {}), (function, args, *kwargs.items())
    if (result := results.get(key)) is None:
        if len(results) >= MOST_REMEMBERED:
            results.clear()
        result = results[key] = function(subject, *args, **kwargs)
    return result


def head_panel(trace: Trace, head: Head, query: Query, direction: Direction, title: str) -> Panel:
    layer = trace.layer_index(head[0])
    weights, shown = (
        remembered(Trace.weights, trace, layer, query, direction=direction),
        trace.ends(layer, direction)[1],
    )
    row = (
        trace.mean_of_heads(layer, weights)
        if head[1] is None
        else weights[checked_index(head[1], len(weights), "Head")]
    )
    looks, map = direction == "from", trace.placed(shown.on_grid(row), shown.grid)
    return Panel(
        trace,
        f"{title} (off)" if (layer, head[1]) in trace.heads_off else title,
        map,
        sinks=trace.placed(remembered(sink_patches, trace, layer), shown.grid).values if looks else None,
        extra_share=float(row[list(shown.extras.values())].sum()) if looks and shown.extras else None,
        marks=query_marks(trace, layer, query, direction),
    )


def query_marks(trace: Trace, layer: int, query: Query, direction: Direction = "from") -> tuple[Lines, ...]:
    """The query's window, if it has one, and its own cell."""
    if query is None or isinstance(query, str):
        return ()
    own, tokens = trace.layers[layer], trace.ends(layer, direction)[0]
    cell = trace.cell_of(query, tokens.grid)
    square = overlays.on_picture(overlays.outline_of(np.ones((1, 1), bool)) + cell[::-1], tokens.grid, trace.scene)
    window = own.placement.window_of(tokens.index(cell)) if direction == "from" else None
    if window is None:
        return ((square, QUERY_COLOUR),)
    return (overlays.on_picture(overlays.outline_of(window), own.keys.grid, trace.scene), WHITE), (square, QUERY_COLOUR)


def _attention_words(trace: Trace, layer: int, query: Query, direction: Direction) -> str:
    return f"Attention {direction} {trace.query_name(query, trace.ends(layer, direction)[0])}"


def layer_sheet(traces: Sequence[Trace], layer: int, query: Query, direction: Direction, display: Display) -> Sheet:
    """Every head of one layer, and their mean."""
    layer = traces[0].layer_index(layer)
    titles: dict[int | None, str] = {None: "Mean"} | {head: f"Head {head}" for head in range(traces[0].heads[layer])}
    rows = [
        [Panel(trace, "Input", marks=query_marks(trace, layer, query, direction))]
        + [head_panel(trace, (layer, head), query, direction, title) for head, title in titles.items()]
        for trace in traces
    ]
    words = _attention_words(traces[0], layer, query, direction)
    return Sheet(rows, f"{words} in layer {layer}", f"{words} in each head of layer {layer}, counting from 0.", display)


def chosen_sheet(
    traces: Sequence[Trace], heads: Sequence[Head], query: Query, direction: Direction, display: Display
) -> Sheet:
    """The explorer's heads. As there, a shared scale is shared with every head of the model."""
    first = traces[0]
    if isinstance(query, tuple) and len({first.ends(layer, direction)[0].grid for layer, _ in heads}) > 1:
        raise VitvizError(f"Those layers have different grids, so patch {query} is no one place; give a vitviz.Point.")
    names = [f"Layer {first.layer_index(layer)}, {'mean' if head is None else f'head {head}'}" for layer, head in heads]
    rows = [
        [head_panel(trace, head, query, direction, name) for head, name in zip(heads, names, strict=True)]
        for trace in traces
    ]
    shared_top = None
    if display.scale == "shared":
        grids = {first.ends(layer, direction)[0].grid for layer, _ in heads}
        layers = [
            layer
            for layer in range(first.depth)
            if not isinstance(query, tuple) or first.ends(layer, direction)[0].grid in grids
        ]
        every = [(layer, head) for layer in layers for head in range(first.heads[layer])]
        shared_top = max(
            head_panel(t, head, query, direction, "").top(clip=display.clip) for t in traces for head in every
        )
    words = _attention_words(first, heads[0][0], query, direction)
    return Sheet(rows, words, f"{words}; layers and heads count from 0.", display, shared_top=shared_top)


def models_sheet(traces: Sequence[Sequence[Trace]], layer: int, display: Display) -> Sheet:
    """Pictures × models: the readout's attention in one layer, averaged over heads."""
    rows = [
        [Panel(row[0], "Input"), *(head_panel(t, (layer, None), None, "from", t.model_name) for t in row)]
        for row in traces
    ]
    where = "the last layer" if layer == -1 else f"layer {layer}"
    readouts = " or ".join(dict.fromkeys(trace.readout.name for trace in traces[0]))
    return Sheet(
        rows,
        f"Attention from {readouts}",
        f"Attention from {readouts} in {where}, averaged over heads.",
        display,
    )


def rollout_sheet(
    traces: Sequence[Sequence[Trace]],
    look: Look,
    layers: tuple[int, int],
    fusion: Fusion,
    discard: float,
    display: Display,
    *,
    with_input: bool = True,
) -> Sheet:
    """Pictures × models. With one model it is the ViT paper's Fig. 6."""
    rolled = partial(remembered, rollout, layers=layers, fusion=fusion, discard=discard)
    rows = [
        ([Panel(row[0], "Input")] if with_input else [])
        + [Panel(t, t.model_name if len(row) > 1 else "Rollout", t.placed(rolled(t)), _sinks(t, layers)) for t in row]
        for row in traces
    ]
    description = _rollout_words(traces[0], layers, fusion, discard)
    return Sheet(rows, "Rollout weight", description, display, brightness=look == "brightness", from_minimum=True)


def buildup_sheet(
    traces: Sequence[Trace],
    look: Look,
    layers: tuple[int, int],
    fusion: Fusion,
    discard: float,
    display: Display,
) -> Sheet:
    """Rollout up to each layer."""
    first = traces[0].layer_index(layers[0])
    rolled = partial(remembered, rollout_by_depth, layers=layers, fusion=fusion, discard=discard)
    rows = [
        [
            Panel(t, f"To layer {last}", t.placed(values), _sinks(t, (first, last)))
            for last, values in enumerate(rolled(t), first)
        ]
        for t in traces
    ]
    description = f"{_rollout_words(traces[:1], layers, fusion, discard)} Each panel stops at the layer named."
    return Sheet(rows, "Rollout weight", description, display, brightness=look == "brightness", from_minimum=True)


def evidence_sheet(
    traces: Sequence[Trace],
    evidence: Sequence[np.ndarray],
    classes: Sequence[str],
    method: str,
    display: Display,
    *,
    signed: bool,
) -> Sheet:
    """`evidence` is [class, row, col] for each trace."""
    rows = [
        [
            Panel(trace, "Input"),
            *(
                Panel(trace, name, trace.placed(values), _sinks(trace, (0, -1)))
                for name, values in zip(classes, maps, strict=True)
            ),
        ]
        for trace, maps in zip(traces, evidence, strict=True)
    ]
    quantity = "Evidence against (blue) and for (red)" if signed else "Evidence for the class"
    return Sheet(rows, quantity, f"Evidence for each class by {method}.", display, signed=signed)


def map_sheet(trace: Trace, values: np.ndarray, label: str, display: Display) -> Sheet:
    """Any [row, col] of the user's own."""
    values = np.asarray(values)
    every = [tokens.grid for layer in trace.layers for tokens in (layer.queries, layer.keys)]
    grids = {grid.shape: grid for grid in reversed(every)}
    if values.shape not in grids or not np.isfinite(values).all():
        shapes = " or ".join(map(str, reversed(grids)))
        raise VitvizError(f"A map for this trace is finite and shaped {shapes}; got {values.shape}.")
    return Sheet(
        [[Panel(trace, map=trace.placed(values, grids[values.shape]))]],
        label,
        f"{label}.",
        display,
        signed=bool((values < 0).any()),
    )


def _sinks(trace: Trace, layers: tuple[int, int]) -> np.ndarray:
    first, last = map(trace.layer_index, layers)
    sinks = np.zeros(trace.grid, bool)
    for layer in range(first, last + 1):
        own = remembered(sink_patches, trace, layer).astype(np.float32)
        sinks |= trace.layers[layer].keys.grid.spread(own, trace.tokens.grid) > 0
    sinks = trace.placed(sinks).values
    return sinks & ~sinks.all()


def _rollout_words(traces: Sequence[Trace], layers: tuple[int, int], fusion: Fusion, discard: float) -> str:
    readouts = " or ".join(dict.fromkeys(trace.readout.name for trace in traces))
    first, last = map(traces[0].layer_index, layers)
    span = "all layers" if (first, last) == (0, traces[0].depth - 1) else f"layers {first} to {last}"
    dropped = f", with the weakest {discard:.0%} of each row discarded" if discard else ""
    words = (
        f"Attention rollout (Abnar and Zuidema, 2020) from {readouts} over {span}, by the {fusion} of heads{dropped}."
    )
    has_stages = any(len(set(trace.grids)) > 1 for trace in traces)
    return f"{words} Where the grid changes, a token's share is spread evenly over its area." if has_stages else words

"""The sheet of a decoder's queries, or of a pooling head's heads."""

from collections.abc import Sequence

import numpy as np

from vitviz.core.trace import Detection, Trace, checked_index
from vitviz.options import Display
from vitviz.render.maps import WEIGHTED
from vitviz.render.overlays import outline_of
from vitviz.render.panels import ATTENTION, QUERY_COLOUR, Lines, Panel
from vitviz.render.sheets import Sheet

SURE = 0.7
MOST_BY_DEFAULT = 11


def cross_sheet(
    trace: Trace, layer: int, queries: Sequence[int], head: int | None, display: Display, *, weighted: bool
) -> Sheet:
    maps, quantity = trace.cross(layer, weighted=weighted), WEIGHTED if weighted else ATTENTION
    layer, (heads, count) = layer % len(trace.cross_layers), maps.shape[:2]
    grid, found = trace.cross_layers[layer].keys.grid, {one.query: one for one in trace.detections}
    shown = maps.mean(0) if head is None else maps[head := checked_index(head, heads, "Head")]
    if count == 1 and head is None and not found:
        named = {"Mean": shown[0]} | {f"Head {number}": own[0] for number, own in enumerate(maps)}
        panels = [Panel(trace, title, trace.placed(values, grid), quantity) for title, values in named.items()]
        description = f"{quantity.name} of the pooling query in each head, counting from 0."
        return Sheet([[Panel(trace, "Input"), *panels]], description, display)
    sure = [one.query for one in trace.detections if one.score >= SURE] or list(found)[:1]
    chosen = [checked_index(query, count, "Query") for query in queries] or (sure or list(range(count)))[
        :MOST_BY_DEFAULT
    ]
    boxes = {query: (box_of(trace, found[query]),) if query in found else () for query in chosen}
    panels = [
        Panel(
            trace,
            found[query].name if query in found else f"Query {query}",
            trace.placed(shown[query], grid),
            quantity,
            marks=boxes[query],
        )
        for query in chosen
    ]
    of_heads = "averaged over heads" if head is None else f"head {head}"
    description = f"Cross-{quantity.name.lower()} of each query in decoder layer {layer}, {of_heads}, counting from 0."
    return Sheet(
        [[Panel(trace, "Input", marks=sum(boxes.values(), ())), *panels]],
        f"{description} Boxes are the queries' detections." if found else description,
        display,
    )


def box_of(trace: Trace, detection: Detection) -> Lines:
    left, top, right, bottom = np.clip(trace.scene.fractions(detection.box), 0, 1)
    return outline_of(np.ones((1, 1), bool)) * (right - left, bottom - top) + (left, top), QUERY_COLOUR

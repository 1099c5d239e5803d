"""What the script draws from: [header length][JSON header][16-bit arrays][JPEG]. js/types.js describes the header.

Wherever a layer has something for each head, their mean follows the last.
"""

import json
from typing import Any

import numpy as np
import torch

from vitviz.analysis.masks import DINO_MASS, sink_patches
from vitviz.analysis.summary import HOLLOW_SHARE
from vitviz.analysis.tables import table_of
from vitviz.core.layer import CrossLayer
from vitviz.core.trace import Trace
from vitviz.errors import VitvizError
from vitviz.options import COLORMAPS
from vitviz.precision import full_precision
from vitviz.render import overlays
from vitviz.render.cross_maps import SURE
from vitviz.render.depth import DepthPlot
from vitviz.render.maps import remembered
from vitviz.render.scales import LOG_DECADES
from vitviz.viewer.selection import Selection, cross_name, cross_queries
from vitviz.viewer.sent import SentLayer, SentTokens
from vitviz.vocabulary import Direction, Point, Query

ALL_MATRICES_BYTES = 32 * 2**20
ONE_MATRIX_BYTES = 64 * 2**20
CROSS_BYTES = 16 * 2**20
AT_A_TIME = 2**20  # weights, so that converting a large matrix makes no copy of it
GAIN = 2**15  # moves float16's range down to where attention weights are

Span = tuple[int, int]
"""Where an array starts and ends in the body, in 16-bit numbers."""


class Body:
    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.length = 0

    def add(self, integers: np.ndarray) -> Span:
        self.parts.append(integers.astype("<i2", copy=False).tobytes())
        self.length += integers.size
        return self.length - integers.size, self.length

    def add_weights(self, weights: np.ndarray) -> Span:
        start = self.length
        for part in torch.from_numpy(weights).flatten().split(AT_A_TIME):
            self.add((part * GAIN).half().numpy().view(np.int16))
        return start, self.length


def holds_everything(trace: Trace) -> bool:
    sizes = [layer.matrix_bytes for layer in remembered(_sent_layers, trace)]
    return bool(np.dot(np.add(trace.heads, 1), sizes) <= ALL_MATRICES_BYTES)


def contents(trace: Trace, selection: Selection) -> str:
    """Equal for two selections that need the same payload."""
    matters = set() if selection.cross_query in _cross_queries_that_fit(trace) else {"cross_query"}
    if not holds_everything(trace):
        matters |= {"query", "direction"} if selection.cross else {"query", "direction", "layer", "head"}
    return selection.model_dump_json(include=matters)


def pack(trace: Trace, selection: Selection, name: str = "") -> bytes:
    """`name` tells one trace from another."""
    body, everything = Body(), holds_everything(trace)
    rows: list[tuple[str | Point | None, Direction]] = [(None, "from"), (None, "to")]
    if not everything:
        rows = [(query, selection.direction) for query in dict.fromkeys([None, selection.query])]
    plot = DepthPlot(remembered(table_of, trace))
    weights = [remembered(_rows, trace, *row) for row in rows]
    layers = [
        _tokens_and_windows(trace, layer, body)
        | _statistics(trace, layer, plot)
        | {
            "rows": [None if row[layer] is None else body.add_weights(row[layer]) for row in weights],
            "matrices": _matrices(trace, layer, None if everything else selection, body),
        }
        for layer in range(trace.depth)
    ]
    queries = sorted({*_cross_queries_that_fit(trace), selection.cross_query or 0})
    cross_layers = [_cross_layer(trace, layer, queries, body) for layer in trace.cross_layers]
    header = _about(trace) | {
        "trace": name,
        "id": f"{name} {contents(trace, selection)}",
        "selection": selection.model_dump(),
        "rows": [
            Selection(query=query, direction=way).model_dump(include={"query", "direction"}) for query, way in rows
        ],
        "layers": layers,
        "crossLayers": cross_layers,
        "complete": everything,
        "convention": plot.convention,
        "length": body.length,
    }
    return framed(header, *body.parts, overlays.photo_jpeg(trace))


def framed(header: dict[str, Any], *body: bytes) -> bytes:
    text = json.dumps(header).encode()
    return b"".join([len(text).to_bytes(4, "little"), text, *body])


def _sent_layers(trace: Trace) -> list[SentLayer]:
    return [SentLayer(layer, trace.scene) for layer in trace.layers]


def _with_mean(trace: Trace, layer: int, per_head: np.ndarray) -> np.ndarray:
    return np.concatenate([per_head, trace.mean_of_heads(layer, per_head)[None]])


def _tokens_and_windows(trace: Trace, layer: int, body: Body) -> dict[str, Any]:
    sent, placement = remembered(_sent_layers, trace)[layer], trace.layers[layer].placement
    visible = placement.visible if placement.windows else None
    return {
        "heads": placement.heads,
        "queries": sent.queries.described(),
        "keys": sent.keys.described(),
        "windows": len(sent.query_slots),
        "querySlots": body.add(sent.query_slots),
        "keySlots": body.add(sent.key_slots),
        "visible": None if visible is None else body.add(visible.numpy()),
    }


def _statistics(trace: Trace, layer: int, plot: DepthPlot) -> dict[str, Any]:
    heads = plot.table.loc[plot.table["layer"] == layer, [plot.statistic, "entropy", "extra_share"]]
    sinks = trace.placed(remembered(sink_patches, trace, layer), trace.layers[layer].keys.grid)
    return {
        "stats": _with_mean(trace, layer, np.nan_to_num(heads.to_numpy())).round(4).tolist(),
        "uniform": round(float(plot.models[0].uniform[layer]), 4),  # type: ignore[index]
        "sinks": np.flatnonzero(sinks.values).tolist(),
        "off": [head for head in range(trace.heads[layer]) if (layer, head) in trace.heads_off],
    }


def _rows(trace: Trace, query: Query, direction: Direction) -> list[np.ndarray | None]:
    """[head, patch] for each layer, or None where the layer has no such query."""
    rows: list[np.ndarray | None] = []
    for layer in range(trace.depth):
        try:
            maps = trace.maps(layer, query, direction=direction)
        except VitvizError:
            rows.append(None)
        else:
            height, width = SentTokens(trace.ends(layer, direction)[1], trace.scene).grid.shape
            rows.append(_with_mean(trace, layer, maps[:, :height, :width]))
    return rows


def _matrices(trace: Trace, layer: int, only: Selection | None, body: Body) -> list[Span | None]:
    """For each head. They are all sent, or else just the selected one."""
    sent = remembered(_sent_layers, trace)[layer]
    if only is None:
        return [body.add_weights(matrix) for matrix in _with_mean(trace, layer, sent.matrices())]
    spans: list[Span | None] = [None] * (trace.heads[layer] + 1)
    if only.layer == layer and not only.cross and sent.matrix_bytes <= ONE_MATRIX_BYTES:
        heads, place = (trace.live_heads(layer), -1) if only.head is None else ([only.head], only.head)
        spans[place] = body.add_weights(sent.mean_matrix(heads))
    return spans


def _cross_queries_that_fit(trace: Trace) -> list[int]:
    bytes_each = sum(2 * (layer.attention.shape[0] + 1) * layer.keys.count for layer in trace.cross_layers)
    return cross_queries(trace)[: CROSS_BYTES // max(bytes_each, 1)]


@full_precision()
def _cross_layer(trace: Trace, layer: CrossLayer, queries: list[int], body: Body) -> dict[str, Any]:
    heads, count, _ = layer.attention.shape
    keys, own = SentTokens(layer.keys, trace.scene), [query for query in queries if query < count]
    weights = layer.attention.weights().numpy()[:, own][..., keys.order[: keys.grid.count]]
    return {
        "heads": heads,
        "keys": keys.described(),
        "queries": own,
        "matrices": [body.add_weights(matrix) for matrix in (*weights, weights.mean(0))],
    }


def _cross_choices(trace: Trace) -> list[dict[str, Any]]:
    queries = cross_queries(trace)
    if trace.detections and queries:
        return [
            {"query": one.query, "name": one.name, "sure": one.score >= SURE, "box": one.box}
            for one in trace.detections
        ]
    names = {0: "the pooling query"} if len(queries) == 1 else {query: f"query {query}" for query in queries}
    return [{"query": query, "name": name, "sure": False, "box": None} for query, name in names.items()]


def _about(trace: Trace) -> dict[str, Any]:
    scene = trace.scene
    return {
        "name": trace.name,
        "readout": trace.readout.name,
        "scene": {"size": scene.size, "seen": np.asarray(scene.seen).tolist(), "filled": scene.filled},
        "crossName": cross_name(trace),
        "crossChoices": _cross_choices(trace),
        "colours": {name: overlays.colour_table(name).ravel().tolist() for name in COLORMAPS},
        "constants": {
            "gain": GAIN,
            "decades": LOG_DECADES,
            "smoothSide": overlays.SMOOTH_SIDE,
            "mass": DINO_MASS,
            "flattenedBy": 2,
            "hollow": HOLLOW_SHARE,
        },
    }

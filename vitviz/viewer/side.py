"""One model's part of the payload. js/types.js describes it.

Wherever a layer has something for each head, their mean follows the last.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from vitviz.analysis.head_stats import own_axes
from vitviz.analysis.masks import sink_patches
from vitviz.analysis.tables import table_of
from vitviz.core.grid import Scene
from vitviz.core.layer import CrossLayer
from vitviz.core.trace import Trace
from vitviz.errors import VitvizError
from vitviz.precision import full_precision
from vitviz.render import overlays
from vitviz.render.cross_maps import SURE
from vitviz.render.depth import DepthPlot
from vitviz.render.maps import remembered
from vitviz.viewer.body import Body, Span
from vitviz.viewer.selection import Pin, Selection, centre, cross_name, cross_queries, query_on, shows_similarity
from vitviz.viewer.sent import SentLayer, SentTokens, value_factors
from vitviz.viewer.slices import described_stack
from vitviz.vocabulary import Direction

ALL_MATRICES_BYTES = 32 * 2**20
ONE_MATRIX_BYTES = 64 * 2**20
CROSS_BYTES = 16 * 2**20


class Row(NamedTuple):
    """A query whose maps are sent for every head."""

    query: str | Pin | None
    direction: Direction
    weighted: bool


@dataclass(frozen=True, eq=False)
class Side:
    trace: Trace
    selection: Selection
    """Fitted to the trace."""
    name: str = ""
    """Tells one trace from another, and comes back with the user's changes."""

    @property
    def made_for(self) -> dict[str, Any]:
        """The part of the selection on which it depends what is sent."""
        trace, selection = self.trace, self.selection
        matters = set() if selection.cross_query in _cross_queries_that_fit(trace) else {"cross_query"}
        if not holds_everything(trace):
            matters |= {*Row._fields, "cross"} if selection.cross else {*Row._fields, "cross", "layer", "head"}
        return selection.model_dump(include=matters)

    def described(self, body: Body) -> dict[str, Any]:
        trace, selection, scene = self.trace, self.selection, self.trace.scene
        plot, rows = DepthPlot(remembered(table_of, trace)), self._rows()
        maps = [remembered(_maps, trace, *row) for row in rows]
        layers = [
            _tokens_and_windows(trace, layer, body)
            | _statistics(trace, layer, plot)
            | (_all_matrices(trace, layer, body) if holds_everything(trace) else self._one_matrix(layer, body))
            | {"rows": [None if row[layer] is None else body.add_weights(row[layer]) for row in maps]}
            for layer in range(trace.depth)
        ]
        queries = sorted({*_cross_queries_that_fit(trace), selection.cross_query or 0})
        return {
            "trace": self.name,
            "model": trace.model_name,
            "readout": trace.readout.name,
            "scene": described_scene(scene),
            "photo": None if scene.stack else body.add_bytes(overlays.photo_jpeg(trace)),
            "stack": described_stack(trace, body),
            "isSpectrogram": scene.is_spectrogram,
            "centre": Selection(query=centre(trace)).model_dump()["query"],
            "selection": selection.model_dump(),
            "madeFor": self.made_for,
            "complete": holds_everything(trace),
            "hasFeatures": shows_similarity(trace),
            "hasValues": trace.has_values,
            "rows": [Selection.checked(row._asdict()).model_dump(include=set(Row._fields)) for row in rows],
            "layers": layers,
            "convention": plot.convention,
            "crossLayers": [_cross_layer(trace, layer, queries, body) for layer in trace.cross_layers],
            "crossName": cross_name(trace),
            "crossChoices": _cross_choices(trace),
        }

    def _rows(self) -> list[Row]:
        """The readout is a mix of tokens, and so is no row of any matrix."""
        selection = self.selection
        if not holds_everything(self.trace):
            queries = dict.fromkeys([None, selection.query])
            return [Row(query, selection.direction, selection.weighted) for query in queries]
        directions: list[Direction] = ["from", "to"]
        return [Row(None, *kind) for kind in product(directions, [False, True] if self.trace.has_values else [False])]

    def _one_matrix(self, layer: int, body: Body) -> dict[str, Any]:
        """The selected head's, weighted by value if that is selected."""
        trace, selection, own = self.trace, self.selection, self.trace.layers[layer]
        spans: list[Span | None] = [None] * (trace.heads[layer] + 1)
        if selection.layer == layer and not selection.cross:
            sent = SentLayer(replace(own, attention=trace.attention_of(own, weighted=selection.weighted)), trace.scene)
            heads, place = (
                (trace.live_heads(layer), -1) if selection.head is None else ([selection.head], selection.head)
            )
            if sent.matrix_bytes <= ONE_MATRIX_BYTES:
                spans[place] = body.add_weights(sent.mean_matrix(heads))
        return {"matrices": spans, "values": None}


def holds_everything(trace: Trace) -> bool:
    sizes = [layer.matrix_bytes for layer in remembered(_sent_layers, trace)]
    return bool(np.dot(trace.heads, sizes) <= ALL_MATRICES_BYTES)


def with_mean(trace: Trace, layer: int, per_head: np.ndarray) -> np.ndarray:
    return np.concatenate([per_head, trace.mean_of_heads(layer, per_head)[None]])


def _sent_layers(trace: Trace) -> list[SentLayer]:
    return [SentLayer(layer, trace.scene) for layer in trace.layers]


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
    columns = [
        plot.statistic,
        "entropy",
        "extra_share",
        *own_axes(len(trace.grid), is_spectrogram=trace.scene.is_spectrogram),
    ]
    heads = plot.table.loc[plot.table["layer"] == layer, columns]
    sinks = trace.placed(remembered(sink_patches, trace, layer), trace.layers[layer].keys.grid)
    return {
        "stats": with_mean(trace, layer, np.nan_to_num(heads.to_numpy())).round(4).tolist(),
        "uniform": round(float(plot.models[0].uniform[layer]), 4),  # type: ignore[index]
        "sinks": np.flatnonzero(sinks.values).tolist(),
        "off": [head for head in range(trace.heads[layer]) if (layer, head) in trace.heads_off],
    }


def _maps(trace: Trace, query: str | Pin | None, direction: Direction, weighted: bool) -> list[np.ndarray | None]:
    """[head, *grid] for each layer, or None where the layer has no such query."""
    found: list[np.ndarray | None] = []
    for layer in range(trace.depth):
        among, on = trace.ends(layer, direction)
        try:
            maps = trace.maps(layer, query_on(trace, query, among.grid), direction=direction, weighted=weighted)
        except VitvizError:
            found.append(None)
        else:
            found.append(with_mean(trace, layer, maps[:, *map(slice, SentTokens(on, trace.scene).grid.shape)]))
    return found


def _all_matrices(trace: Trace, layer: int, body: Body) -> dict[str, Any]:
    """The script takes their mean, and weights them by value, itself."""
    matrices, factors = remembered(_sent_layers, trace)[layer].matrices()
    return {"matrices": [*map(body.add_weights, matrices), None], "values": _added(factors, body)}


def _added(factors: tuple[np.ndarray, np.ndarray] | None, body: Body) -> dict[str, Span] | None:
    return factors and {"norms": body.add_weights(factors[0]), "totals": body.add_weights(factors[1])}


def _cross_queries_that_fit(trace: Trace) -> list[int]:
    bytes_each = sum(2 * layer.attention.shape[0] * layer.keys.count for layer in trace.cross_layers)
    return cross_queries(trace)[: CROSS_BYTES // max(bytes_each, 1)]


@full_precision()
def _cross_layer(trace: Trace, layer: CrossLayer, queries: list[int], body: Body) -> dict[str, Any]:
    heads, count, _ = layer.attention.shape
    keys, own = SentTokens(layer.keys, trace.scene), [query for query in queries if query < count]
    weights, patches = layer.attention.weights()[:, own], keys.order[: keys.grid.count]
    factors = None
    if layer.value_norms is not None:
        norms, totals = value_factors(weights, layer.value_norms)
        factors = norms.numpy()[:, patches], totals.numpy()
    return {
        "heads": heads,
        "keys": keys.described(),
        "queries": own,
        "matrices": [body.add_weights(matrix) for matrix in weights.numpy()[..., patches]],
        "values": _added(factors, body),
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


def described_scene(scene: Scene) -> dict[str, Any]:
    return {"size": scene.size, "seen": np.asarray(scene.seen).tolist(), "filled": scene.filled}

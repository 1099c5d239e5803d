"""What the script draws from: [header length][JSON header][float16 weights][JPEG].

Tokens are sent as the patches, row by row, and then the extra tokens. A "slot" is a head or, after a
layer's last head, their mean.
"""

import json
from collections.abc import Iterator
from importlib.resources import files
from typing import Any, get_args

import numpy as np
import torch

from vitviz.analysis.masks import DINO_MASS, sink_patches
from vitviz.analysis.summary import HOLLOW_SHARE
from vitviz.analysis.tables import table_of
from vitviz.core.trace import Trace
from vitviz.figures import overlays
from vitviz.figures.depth import DepthPlot
from vitviz.figures.maps import remembered
from vitviz.figures.sheets import FLATTENED_BY
from vitviz.options import Colormap
from vitviz.precision import full_precision
from vitviz.viewer.selection import Selection
from vitviz.vocabulary import Direction, Query

SCRIPT, STYLE = (files("vitviz.viewer").joinpath(name).read_text("utf-8") for name in ("viewer.js", "viewer.css"))

ALL_MATRICES_BYTES = 32 * 2**20
ONE_MATRIX_BYTES = 64 * 2**20
GAIN = 2**15  # moves float16's range down to where attention weights are


def holds_everything(trace: Trace) -> bool:
    return 2 * (sum(trace.heads) + trace.depth) * trace.tokens.count**2 <= ALL_MATRICES_BYTES


def contents(trace: Trace, selection: Selection) -> str:
    """Equal for two selections that need the same payload."""
    if holds_everything(trace):
        return "all"
    return selection.model_dump_json(include={"layer", "head", "query", "direction"})


def pack(trace: Trace, selection: Selection, name: str = "") -> bytes:
    """`name` tells one trace from another."""
    order = np.array([*trace.tokens.patches, *trace.tokens.extras.values()])
    everything = holds_everything(trace)
    rows: list[tuple[Query, Direction]] = (
        [(None, "from"), (None, "to")] if everything else [(None, selection.direction)]
    )
    rows += [(selection.query, selection.direction)] if selection.query and not everything else []
    parts = [remembered(_every_slot, trace, query, direction)[:, order] for query, direction in rows]
    slots: list[int] = []
    if everything:
        slots = list(range(sum(trace.heads) + trace.depth))
        parts += [_with_mean(trace, layer, trace.attention(layer)) for layer in range(trace.depth)]
    elif 2 * len(order) ** 2 <= ONE_MATRIX_BYTES:
        layer, head = selection.layer or 0, selection.head
        slots = [sum(trace.heads[:layer]) + layer + (trace.heads[layer] if head is None else head)]
        parts.append(_matrix(trace, layer, head))
    header = _header(trace) | {
        "trace": name,
        "id": f"{name} {contents(trace, selection)}",
        "selection": selection.model_dump(),
        "rows": rows,
        "matrices": slots,
        "complete": everything,
    }
    halves = [_halves(part) for part in parts[: len(rows)]]
    halves += [_halves(matrices)[:, order][:, :, order] for matrices in parts[len(rows) :]]
    return framed(header, *(part.tobytes() for part in halves), overlays.photo_jpeg(trace))


def framed(header: dict[str, Any], *body: bytes) -> bytes:
    text = json.dumps(header).encode()
    text += b" " * (len(text) % 2)
    return b"".join([len(text).to_bytes(4, "little"), text, *body])


def _halves(weights: np.ndarray) -> np.ndarray:
    return (torch.from_numpy(weights) * GAIN).half().numpy()


def _with_mean(trace: Trace, layer: int, per_head: np.ndarray) -> np.ndarray:
    return np.concatenate([per_head, trace.mean_of_heads(layer, per_head)[None]])


def _every_slot(trace: Trace, query: Query, direction: Direction) -> np.ndarray:
    layers = range(trace.depth)
    return np.concatenate(
        [_with_mean(trace, layer, trace.weights(layer, query, direction=direction)) for layer in layers]
    )


@full_precision()
def _matrix(trace: Trace, layer: int, head: int | None) -> np.ndarray:
    heads = trace.live_heads(layer) if head is None else [head]
    total = torch.zeros(1, trace.tokens.count, trace.tokens.count)
    for one in heads:
        total += trace.layers[layer].attention.weights(heads=slice(one, one + 1))
    return total.div_(max(len(heads), 1)).numpy()


def _header(trace: Trace) -> dict[str, Any]:
    plot = DepthPlot(remembered(table_of, trace))
    return {
        "name": trace.name,
        "grid": trace.grid,
        "heads": trace.heads,
        "extras": list(trace.tokens.extras),
        "readout": trace.tokens.readout_name,
        "shape": trace.image.size,
        "box": trace.scene.fractions(trace.box),
        "off": sorted(trace.heads_off),
        "sinks": [np.flatnonzero(remembered(sink_patches, trace, layer)).tolist() for layer in range(trace.depth)],
        "stats": list(_slot_stats(trace, plot)),
        "convention": plot.y_label[1],
        "uniform": float(np.mean(plot.models[0].uniform)),  # type: ignore[arg-type]
        "colours": {name: overlays.colour_table(name).ravel().tolist() for name in get_args(Colormap)},
        "constants": {
            "gain": GAIN,
            "decades": overlays.LOG_DECADES,
            "smoothSide": overlays.SMOOTH_SIDE,
            "mass": DINO_MASS,
            "flattenedBy": FLATTENED_BY,
            "hollow": HOLLOW_SHARE,
        },
    }


def _slot_stats(trace: Trace, plot: DepthPlot) -> Iterator[list[float]]:
    """[distance, entropy, extra share] for each slot."""
    for layer, heads in plot.table.groupby("layer"):
        values = np.nan_to_num(heads[[plot.statistic, "entropy", "extra_share"]].to_numpy())
        yield from _with_mean(trace, layer, values).round(4).tolist()

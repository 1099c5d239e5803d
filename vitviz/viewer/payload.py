"""What the script draws from: one model's side, or two and what compares them. js/types.js describes the header."""

import json
from collections.abc import Sequence
from itertools import product
from typing import Any

from vitviz.analysis.changes import grids_agree, head_changes, heads_correspond
from vitviz.analysis.masks import DINO_MASS
from vitviz.analysis.summary import HOLLOW_SHARE
from vitviz.core.tokens import Tokens
from vitviz.core.trace import Trace
from vitviz.options import COLORMAPS, Display
from vitviz.render import overlays
from vitviz.render.painting import RING
from vitviz.render.scales import LOG_DECADES
from vitviz.viewer import assets
from vitviz.viewer.body import GAIN, Body, framed
from vitviz.viewer.selection import ModelSelection
from vitviz.viewer.sent import SentTokens
from vitviz.viewer.side import Side, with_mean


def contents(sides: Sequence[Side]) -> str:
    """Equal for sides that need the same payload."""
    return json.dumps([(side.name, side.made_for) for side in sides])


def pack(sides: Sequence[Side], *, can_save: bool = False) -> bytes:
    """`can_save` adds what the script needs to write itself to a file."""
    body, traces = Body(), [side.trace for side in sides]
    header = {
        "id": contents(sides),
        "picture": traces[0].name,
        "sides": [side.described(body) for side in sides],
        "pair": _pair(*traces) if len(traces) == 2 else None,
        "ownFields": list(ModelSelection.model_fields),
        **colours_and_constants(sides[0].selection.display, body),
        "page": assets.PAGE if can_save else None,
    }
    return framed(header, *body.parts)


def colours_and_constants(display: Display, body: Body) -> dict[str, Any]:
    """What the script needs to paint a map as print does."""
    return {
        "colours": _colours(display, body),
        "constants": {
            "gain": GAIN,
            "decades": LOG_DECADES,
            "dimmed": overlays.DIMMED,
            "ring": RING,
            "mass": DINO_MASS,
            "hollow": HOLLOW_SHARE,
        },
    }


def reminder(sides: Sequence[Side]) -> bytes:
    """In place of a payload that the script already has."""
    return framed({"id": contents(sides)})


def _pair(first: Trace, second: Trace) -> dict[str, Any]:
    agreeing = [
        [SentTokens(ours, first.scene).place, SentTokens(theirs, second.scene).place]
        for ours, theirs in product(_each_grid(first), _each_grid(second))
        if grids_agree(first.scene, ours.grid, second.scene, theirs.grid)
    ]
    return {"agreeing": agreeing, "changes": _changes(first, second) if heads_correspond(first, second) else None}


def _each_grid(trace: Trace) -> list[Tokens]:
    every = [layer.queries for layer in trace.layers] + [layer.keys for layer in trace.layers]
    every += [layer.keys for layer in trace.cross_layers]
    return list({tokens.grid: tokens for tokens in every}.values())


def _changes(first: Trace, second: Trace) -> list[list[float]]:
    by_layer = head_changes(first, second).groupby("layer")["change"]
    return [with_mean(first, layer, own.to_numpy()).round(4).tolist() for layer, (_, own) in enumerate(by_layer)]


def _colours(display: Display, body: Body) -> list[dict[str, Any]]:
    return [
        {"cmap": cmap}
        | {
            kind: body.add_bytes(overlays.rgba_table(cmap, 1, signed=kind == "signed").tobytes())
            for kind in ("plain", "signed")
        }
        for cmap in dict.fromkeys([None, *COLORMAPS, display.cmap])
    ]

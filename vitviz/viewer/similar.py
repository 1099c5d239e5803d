"""The explorer's payload for "is similar to": each patch's direction in each layer. js/cosines.js describes it."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from vitviz.analysis.features import check_one_model, unit
from vitviz.core.trace import Trace
from vitviz.render import overlays
from vitviz.viewer.body import Body, framed
from vitviz.viewer.payload import colours_and_constants
from vitviz.viewer.selection import Selection, centre
from vitviz.viewer.sent import SentTokens
from vitviz.viewer.side import ALL_MATRICES_BYTES, described_scene
from vitviz.vocabulary import Point

UNIT = 2**15 - 1  # a direction's length, in 16-bit integers


def contents(names: Sequence[str]) -> str:
    """Equal for equal payloads."""
    return json.dumps({"similar": list(names)})


def pack(traces: Sequence[Trace], selection: Selection, names: Sequence[str] = ("",)) -> bytes:
    """Of one model on one picture or two. `selection` is fitted to the first, whose name comes back with changes."""
    check_one_model(list(traces))
    body, layers = Body(), [*range(traces[0].depth), None]
    sent = [[SentTokens(trace.features_of(layer).tokens, trace.scene) for trace in traces] for layer in layers]
    counts = [sum(tokens.grid.count for tokens in own) for own in sent]
    most = _most_channels(counts, [traces[0].features_of(layer).values.shape[1] for layer in layers])
    pictures = [_picture(trace, body) for trace in traces]
    for layer, own in zip(layers, sent, strict=True):
        patches = [
            unit(trace.features_of(layer).values[tokens.order[: tokens.grid.count]])
            for trace, tokens in zip(traces, own, strict=True)
        ]
        for picture, tokens, directions in zip(pictures, own, _reduced(patches, most), strict=True):
            picture["layers"].append({"tokens": tokens.described(), "directions": body.add(np.rint(UNIT * directions))})
    is_pinned = isinstance(selection.query, Point) and (selection.wants_readout or selection.query != centre(traces[0]))
    header = {
        "id": contents(names),
        "trace": names[0],
        "picture": " · ".join([*(trace.name for trace in traces), traces[0].model_name]),
        "sides": [],
        "pictures": pictures,
        "after": selection.after,
        "pin": selection.model_dump()["query"] if is_pinned else None,
        "centre": vars(centre(traces[0])),
        "display": selection.display.model_dump(),
        "reducedTo": most if most < max(own.values.shape[1] for own in traces[0].outputs) else None,
        "unit": UNIT,
        **colours_and_constants(selection.display, body),
    }
    return framed(header, *body.parts)


def _picture(trace: Trace, body: Body) -> dict[str, Any]:
    return {
        "name": trace.name,
        "scene": described_scene(trace.scene),
        "photo": body.add_bytes(overlays.photo_jpeg(trace)),
        "layers": [],
    }


def _most_channels(patches: list[int], channels: list[int]) -> int:
    """The most that any layer keeps, for all to fit where the attention matrices would."""
    widths = range(max(channels), 1, -1)
    return next((most for most in widths if 2 * np.dot(patches, np.minimum(channels, most)) <= ALL_MATRICES_BYTES), 1)


def _reduced(pictures: list[np.ndarray], channels: int) -> list[np.ndarray]:
    """Each [patch, channel], in the subspace that holds most of them all."""
    if pictures[0].shape[1] <= channels:
        return pictures
    axes = np.linalg.eigh(np.sum([own.T @ own for own in pictures], axis=0)).eigenvectors[:, -channels:]
    return [unit(own @ axes) for own in pictures]

"""A clip's frames, or a volume's slices in each of its cuts, for the slider. js/sights.js shows them."""

from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from vitviz.core.cuts import Cut, cuts_of, is_clip
from vitviz.core.grid import Scene
from vitviz.core.trace import Trace
from vitviz.render import overlays
from vitviz.render.maps import remembered
from vitviz.viewer.body import Body
from vitviz.viewer.sent import SentTokens

SLICE_SIDE = 960  # pixels; half of a photo's, since there are dozens


def cuts_shown(scene: Scene) -> dict[str, Cut]:
    """By the name that chooses each, the usual one first. A photo has none."""
    if not scene.stack:
        return {}
    return {"frame": cuts_of(scene)[0]} if is_clip(scene) else {cut.name.lower(): cut for cut in cuts_of(scene)}


def described_stack(trace: Trace, body: Body) -> dict[str, Any] | None:
    if not trace.scene.stack:
        return None
    cuts = []
    for name, cut in cuts_shown(trace.scene).items():
        numbers, jpegs = remembered(_slices, trace.scene, cut)
        spans = {jpeg: body.add_bytes(jpeg) for jpeg in dict.fromkeys(jpegs)}
        cuts.append(asdict(cut) | {"name": name, "numbers": numbers, "photos": [spans[jpeg] for jpeg in jpegs]})
    return {"isClip": is_clip(trace.scene), "finest": SentTokens(trace.tokens, trace.scene).described(), "cuts": cuts}


def _slices(scene: Scene, cut: Cut) -> tuple[list[int], list[bytes]]:
    """For each of the input's slices along the cut's axis: the nearest in the file, by number and as a JPEG."""
    assert scene.stack
    frames, (left, top, right, bottom) = scene.stack.frames, scene.fractions(scene.seen)
    seen = np.array([(0, top, left), (1, bottom, right)])
    (first, last), count, length = seen[:, cut.through], scene.filled[cut.through], frames.shape[cut.through]
    depths = first + (last - first) * (np.arange(count) + 0.5) / count
    nearest = (depths * length).astype(int).clip(0, length - 1).tolist()
    corners = np.sort(cut.place(seen), axis=0)[:, ::-1]

    @cache
    def jpeg(at: int) -> bytes:
        photo = Image.fromarray(cut.of(frames, at))
        photo = overlays.veiled(photo, tuple((corners * photo.size).flat), SLICE_SIDE)
        return overlays.encoded(photo, "JPEG", quality=90)

    return list(scene.stack.numbers) if cut.through == 0 else nearest, [*map(jpeg, nearest)]

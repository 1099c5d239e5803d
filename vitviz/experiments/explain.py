"""Evidence for a class, or for any other output, patch by patch."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from vitviz.core.trace import layer_range
from vitviz.errors import VitvizError
from vitviz.experiments.evidence.combined import combined
from vitviz.experiments.evidence.fullgrad import libra_fullgrad
from vitviz.experiments.evidence.gradcam import gradcam
from vitviz.experiments.evidence.gradient_rollout import gradient_rollout
from vitviz.experiments.evidence.legrad import legrad
from vitviz.experiments.evidence.libra import libra
from vitviz.experiments.evidence.request import Explanation, Request
from vitviz.experiments.evidence.targets import Question, Target
from vitviz.images import Box, PictureSource, ReadingKeywords
from vitviz.models.model import Model, uses_device
from vitviz.vocabulary import Method, Size

METHODS: dict[Method, Callable[[Request], Explanation]] = {
    "combined": combined,
    "legrad": legrad,
    "gradcam": gradcam,
    "gradient_rollout": gradient_rollout,
    "libra_fullgrad": libra_fullgrad,
    "libra": libra,
}


def explain(
    model: Model,
    image: PictureSource,
    target: Target = None,
    *,
    against: Target = None,
    method: Method = "combined",
    layers: tuple[int, int] | None = None,
    size: Size = None,
    crop: Box | None = None,
    heads_off: Iterable[tuple[int, int]] = (),
    **reading: Unpack[ReadingKeywords],
) -> np.ndarray:
    """[row, col] on the trace's grid: evidence for `target`, or for it and not `against`.

    Each is a class, one of `trace.detections`, or a function from what the module returns to one number. `layers`
    is the first and last layer, both included; by default the method's own.
    """
    picture = model.open(image, **reading)
    found = explain_each(
        model,
        picture,
        [target],
        against=against,
        method=method,
        layers=layers,
        size=size,
        crop=crop,
        heads_off=heads_off,
    )
    return found.values[0]


@uses_device
def explain_each(
    model: Model,
    image: PictureSource,
    targets: Sequence[Target],
    *,
    against: Target = None,
    method: Method = "combined",
    layers: tuple[int, int] | None = None,
    size: Size = None,
    crop: Box | None = None,
    heads_off: Iterable[tuple[int, int]] = (),
    signed: bool = False,
    **reading: Unpack[ReadingKeywords],
) -> Explanation:
    """A map for each target, with the passes shared where the method allows.

    With `signed`, values below 0 are evidence against. Libra's are that already, but the combined method's only lie
    below the typical patch, so it explains the negated score too.
    """
    if method not in METHODS:
        raise VitvizError(f"There is no method {method!r}; choose {', '.join(METHODS)}.")
    questions = [Question(model, target, against) for target in targets]
    chosen = None if layers is None else layer_range(layers, len(model.heads))
    feed = model.feed(model.open(image, **reading), size, crop)
    off = model.layout_at(feed.size).switched_off(heads_off)
    if not (signed and method == "combined"):
        return METHODS[method](Request(model, feed.batch, questions, chosen, off))
    questions += [replace(question, negated=True) for question in questions]
    found = combined(Request(model, feed.batch, questions, chosen, off))
    raising, lowering = np.split(found.values.clip(min=0), 2)
    return replace(found, values=raising - lowering)

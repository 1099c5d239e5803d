"""Which heads decide a class: estimated from one backward pass, or found by switching each off."""

from typing import Unpack

import pandas as pd
import torch
from torch import Tensor

from vitviz.analysis.head_stats import head_columns
from vitviz.capture.calls import fold
from vitviz.core.trace import Trace
from vitviz.experiments.evidence.gradients import GradientPass
from vitviz.experiments.evidence.targets import Class, target_index
from vitviz.experiments.run_columns import run_columns
from vitviz.images import Box, PictureSource, ReadingKeywords
from vitviz.models.labels import class_index, short_label
from vitviz.models.model import Model, uses_device
from vitviz.vocabulary import Progress, Size


@uses_device
def head_effects(
    model: Model,
    image: PictureSource,
    target: Class = None,
    *,
    exact: bool = False,
    progress: Progress = iter,
    size: Size = None,
    crop: Box | None = None,
    **reading: Unpack[ReadingKeywords],
) -> pd.DataFrame:
    """layer, head, effect, exact: how far the class's logit falls with that head off.

    By default it is a first-order estimate. `exact` runs the model once for each head, and `progress` wraps the list
    of those, as tqdm does. Further columns name the model, image, target and input size.
    """
    model.require_labels()
    picture = model.open(image, **reading)
    feed = model.feed(picture, size, crop)
    index, effects = _exact(model, feed.batch, target, progress) if exact else _estimated(model, feed.batch, target)
    table = pd.DataFrame(head_columns(model.heads) | {"effect": effects.cpu().double().numpy(), "exact": exact})
    return table.assign(**run_columns(model, picture, index, feed.size))


def _estimated(model: Model, pixels: Tensor, target: Class) -> tuple[int, Tensor]:
    run = GradientPass(model, pixels)
    logits = run.output
    index, effects = target_index(model, logits, target), []
    for layer, calls in zip(run.layout.layers, run.at_attention(logits[index], range(len(model.heads))), strict=True):
        folded = torch.cat([fold(call.result.detach() * gradient).sum((1, 2)) for call, gradient in calls])
        effects.append(folded[layer.folded].sum(1))
    return index, torch.cat(effects)


def _exact(model: Model, pixels: Tensor, target: Class, progress: Progress) -> tuple[int, Tensor]:
    logits, layout = model.output(pixels)[0], model.layout_at(tuple(pixels.shape[2:]))
    index = target_index(model, logits, target)
    heads = [(layer, head) for layer, count in enumerate(model.heads) for head in range(count)]
    without = [model.output(pixels, layout.switched_off([head]))[0, index] for head in progress(heads)]
    return index, logits[index] - torch.stack(without)


def ablation_table(whole: Trace, ablated: Trace, target: int | str) -> pd.DataFrame:
    """The exact change in the target and in the likeliest classes, before and after."""
    likeliest = [index for trace in (whole, ablated) for index, _, _ in trace.predictions(3)]
    assert whole.labels and whole.logits is not None and ablated.logits is not None
    classes = list(dict.fromkeys([class_index(target, whole.labels), *likeliest]))
    before, after = whole.scores()[classes], ablated.scores()[classes]
    return pd.DataFrame(
        {
            "Class": [short_label(whole.labels[index]) for index in classes],
            "All on": before,
            "Switched off": after,
            "Fall in logit": (whole.logits - ablated.logits)[classes],
        }
    )

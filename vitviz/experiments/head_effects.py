"""Which heads decide a class, estimated from one backward pass."""

import pandas as pd
import torch

from vitviz.analysis.head_stats import head_columns
from vitviz.capture.calls import fold
from vitviz.core.trace import Trace
from vitviz.experiments.explain import AttentionGradients, Target, target_index
from vitviz.experiments.run_columns import run_columns
from vitviz.images import Box, PictureSource, open_picture
from vitviz.models.labels import short_label
from vitviz.models.model import Model, uses_device
from vitviz.vocabulary import Size


@uses_device
def head_effects(
    model: Model, image: PictureSource, target: Target = None, *, size: Size = None, crop: Box | None = None
) -> pd.DataFrame:
    """layer, head, effect: a first-order estimate of how far the class's logit falls with that head off.

    Further columns name the model, image, target and input size. `model.trace(image, heads_off=...)` gives the exact
    change.
    """
    model.require_labels()
    picture = open_picture(image)
    feed = model.feed(picture, size, crop)
    passed = AttentionGradients(model, feed.batch)
    index = target_index(model, passed.logits, target)
    effects = []
    for layer, calls in zip(passed.layout.layers, passed.by_layer(passed.logits[index]), strict=True):
        folded = torch.cat([fold(call.result.detach() * gradient).sum((1, 2)) for call, gradient in calls])
        effects.append(folded[layer.folded].sum(1))
    table = pd.DataFrame(head_columns(model.heads) | {"effect": torch.cat(effects).cpu().double().numpy()})
    return table.assign(**run_columns(model, picture, index, feed.size))


def ablation_table(whole: Trace, ablated: Trace, target: int) -> pd.DataFrame:
    """The exact change in the target and in the likeliest classes, before and after."""
    likeliest = [index for trace in (whole, ablated) for index, _, _ in trace.predictions(3)]
    classes = list(dict.fromkeys([target, *likeliest]))
    before, after = whole.scores()[classes], ablated.scores()[classes]
    assert whole.labels and whole.logits is not None and ablated.logits is not None
    return pd.DataFrame(
        {
            "Class": [short_label(whole.labels[index]) for index in classes],
            "All on": before,
            "Switched off": after,
            "Fall in logit": (whole.logits - ablated.logits)[classes],
        }
    )

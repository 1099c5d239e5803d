"""Can a map be trusted? Delete patches in its order and watch the prediction."""

import numpy as np
import pandas as pd
import torch

from vitviz.analysis.rollout import rollout
from vitviz.core.trace import Trace
from vitviz.errors import UnsupportedModelError, tell
from vitviz.experiments.explain import METHOD_NAMES, explain
from vitviz.experiments.run_columns import run_columns
from vitviz.images import Box, PictureSource, open_picture
from vitviz.models.model import Model, uses_device
from vitviz.vocabulary import Size

FRACTIONS = (0.1, 0.3, 0.5, 0.7, 0.9)
ORDERS = ("highest first", "lowest first")
MAP_NAMES = METHOD_NAMES | {
    "rollout": "rollout",
    "attention": "last-layer attention",
    "random": "random order",
}


@uses_device
def faithfulness(
    model: Model,
    image: PictureSource,
    *,
    size: Size = None,
    crop: Box | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """method, order, fraction, probability, gap: deletion curves for the predicted class.

    A method's gap is its mean probability with the lowest-scored patches deleted first, less that with the
    highest-scored first. Higher is better, and chance is 0. A regression has `value` in place of `probability`.
    Further columns name the model, image, target and input size, so the tables of many pictures can be joined.
    """
    model.require_labels()
    picture = open_picture(image)
    trace = model.trace(picture, size=size, crop=crop)
    maps = {}
    try:
        maps["libra"] = explain(model, picture, size=size, crop=crop)
    except UnsupportedModelError as error:
        tell(str(error))
    maps["gradient_rollout"] = explain(model, picture, method="gradient_rollout", size=size, crop=crop)
    maps["rollout"] = rollout(trace)
    maps["attention"] = trace.layers[-1].keys.grid.spread(trace.maps(-1).mean(0), trace.tokens.grid)
    maps["random"] = np.random.default_rng(seed).random(trace.grid)
    rows = []
    for method, scores in maps.items():
        lowest_first = scores.argsort(axis=None, kind="stable")
        curves = [_curve(model, trace, order) for order in (lowest_first[::-1], lowest_first)]
        gap = curves[1].mean() - curves[0].mean()
        for order, curve in zip(ORDERS, curves, strict=True):
            rows += [(method, order, *point, gap) for point in zip(FRACTIONS, curve, strict=True)]
    score = "probability" if trace.has_probabilities else "value"
    table = pd.DataFrame(rows, columns=["method", "order", "fraction", score, "gap"])
    return table.assign(**run_columns(model, picture, trace.predicted, trace.input.shape[1:]))


def _curve(model: Model, trace: Trace, order: np.ndarray) -> np.ndarray:
    """The predicted class's probability, or a regression's value, with each fraction of the patches zeroed."""
    grid = trace.tokens.grid
    row, col = (
        np.clip((np.arange(side) - origin) // pitch, 0, cells - 1).astype(int)
        for side, origin, pitch, cells in zip(trace.input.shape[1:], grid.origin, grid.pitch, grid.shape, strict=True)
    )
    turn = order.argsort().reshape(trace.grid)[row[:, None], col]
    inputs = torch.from_numpy(np.stack([trace.input * (turn >= round(share * len(order))) for share in FRACTIONS]))
    together = len(inputs) if model.structure.batches and trace.tokens.count < 600 else 1
    logits = torch.cat([model.output(batch) for batch in inputs.split(together)])
    return trace.scores(logits.cpu().numpy())[:, trace.predicted].astype(float)

"""Can a map be trusted? Delete patches in its order and watch the prediction."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import pandas as pd
import torch

from vitviz.analysis.rollout import rollout
from vitviz.capture.interventions import HeadsOff
from vitviz.core.trace import Trace
from vitviz.errors import UnsupportedModelError, VitvizError, tell
from vitviz.experiments.evidence.request import Request
from vitviz.experiments.evidence.targets import Class, Question
from vitviz.experiments.explain import METHODS
from vitviz.experiments.run_columns import run_columns
from vitviz.images import Box, PictureSource, ReadingKeywords
from vitviz.models.labels import class_index
from vitviz.models.model import Model, uses_device
from vitviz.vocabulary import COMPARED, MAP_NAMES, Ranking, Size

FRACTIONS = (0.1, 0.3, 0.5, 0.7, 0.9)
ORDERS = ("highest first", "lowest first")


@uses_device
def faithfulness(
    model: Model,
    image: PictureSource,
    target: Class = None,
    *,
    methods: Sequence[Ranking] = COMPARED,
    size: Size = None,
    crop: Box | None = None,
    seed: int = 0,
    **reading: Unpack[ReadingKeywords],
) -> pd.DataFrame:
    """method, order, fraction, probability, gap: deletion curves for a class, by default the predicted one.

    A method's gap is its mean probability with the lowest-scored patches deleted first, less that with the
    highest-scored first. Higher is better, and chance is 0. A regression has `value` in place of `probability`.
    Further columns name the model, image, target and input size, so the tables of many pictures can be joined.
    """
    labels = model.require_labels()
    if not methods or not set(methods) <= MAP_NAMES.keys():
        raise VitvizError(f"The methods are a list of some of {', '.join(MAP_NAMES)}; got {methods!r}.")
    picture = model.open(image, **reading)
    trace = model.trace(picture, size=size, crop=crop)
    index = trace.predicted if target is None else class_index(target, labels)

    rows = []
    for method in dict.fromkeys(methods):
        try:
            curves = deletion_curves(model, trace, ranking(model, trace, method, index, seed), index)
        except UnsupportedModelError as error:
            if len(set(methods)) == 1:
                raise
            tell(str(error))
            continue
        for order, curve in zip(ORDERS, curves, strict=True):
            rows += [(method, order, *point, gap_of(curves)) for point in zip(FRACTIONS, curve, strict=True)]
    score = "probability" if trace.has_probabilities else "value"
    table = pd.DataFrame(rows, columns=["method", "order", "fraction", score, "gap"])
    return table.assign(**run_columns(model, picture, index, trace.input.shape[1:]))


def ranking(model: Model, trace: Trace, method: Ranking, target: int | None, seed: int = 0) -> np.ndarray:
    """[row, col]: any of vitviz's maps, of the very input that was traced."""
    if method == "rollout":
        return rollout(trace)
    if method == "attention":
        return trace.layers[-1].keys.grid.spread(trace.maps(-1).mean(0), trace.tokens.grid)
    if method == "random":
        return np.random.default_rng(seed).random(trace.grid)
    request = Request(model, torch.tensor(trace.input)[None], [Question(model, target)], None, HeadsOff({}))
    return METHODS[method](request).values[0]


def deletion_curves(model: Model, trace: Trace, values: np.ndarray, target: int) -> np.ndarray:
    """[order, fraction]: a class's probability, or a regression's value, with that share of the patches zeroed."""
    lowest_first = values.argsort(axis=None, kind="stable")
    return np.stack([_curve(model, trace, order, target) for order in (lowest_first[::-1], lowest_first)])


def gap_of(curves: np.ndarray) -> float:
    return float(curves[1].mean() - curves[0].mean())


def _curve(model: Model, trace: Trace, order: np.ndarray, target: int) -> np.ndarray:
    turn = trace.tokens.grid.on_pixels(order.argsort().reshape(trace.grid), trace.input.shape[1:])
    inputs = torch.from_numpy(np.stack([trace.input * (turn >= round(share * len(order))) for share in FRACTIONS]))
    together = len(inputs) if model.structure.batches and trace.tokens.count < 600 else 1
    logits = torch.cat([model.output(batch) for batch in inputs.split(together)])
    return trace.scores(logits.cpu().numpy())[:, target].astype(float)

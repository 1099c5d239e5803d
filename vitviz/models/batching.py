"""Whether several pictures may share a pass of a model that folds them in with its windows or heads."""

import math
from statistics import fmean
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from vitviz.capture.interventions import EndsAfter
from vitviz.capture.observers import ValueNorms
from vitviz.errors import VitvizError
from vitviz.models.layout import Layout
from vitviz.models.model import Model
from vitviz.models.probe import is_about_shapes

AGREEMENT = 1e-4  # of the largest norm; a batch's products round differently

_tried: WeakKeyDictionary[Layout, bool] = WeakKeyDictionary()


def typical_tokens(model: Model, finest: int) -> int:
    """The mean over layers, given those of the finest grid. A model in stages has far fewer in most."""
    layout = model.structure.layout
    return math.ceil(finest * fmean(layer.queries.count / layout.finest.count for layer in layout.layers))


def folds_pictures_first(model: Model, size: tuple[int, ...]) -> bool:
    """Whether each attention of a batch holds all of one picture, and then all of the next. It is tried once."""
    if model.structure.batches:
        return True
    if (layout := model.layout_at(size)) not in _tried:
        pair = torch.cat([model.network.noise(seed, size) for seed in (0, 1)])
        alone = _value_norms(model, pair[1:])
        try:
            _tried[layout] = all(map(_is_second_half, alone, _value_norms(model, pair)))
        except Exception as error:
            if not (isinstance(error, VitvizError) or is_about_shapes(error)):
                raise
            _tried[layout] = False  # it is written for one picture
    return _tried[layout]


def _value_norms(model: Model, pixels: Tensor) -> list[Tensor | None]:
    layout = model.layout_at(tuple(pixels.shape[2:]))
    model.run(pixels, norms := ValueNorms(), EndsAfter(layout.own_calls))
    return [norms.of(call) for calls in layout.calls for call in calls]


def _is_second_half(alone: Tensor | None, pair: Tensor | None) -> bool:
    if alone is None or pair is None or len(pair) != 2 * len(alone):
        return False
    return bool((pair[len(alone) :] - alone).abs().max() <= AGREEMENT * alone.max())

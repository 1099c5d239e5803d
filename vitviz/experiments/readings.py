"""The model's own head, read at each depth (the logit lens; for images, Vilas et al. 2023)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from vitviz.capture.moments import StartsAt
from vitviz.core.trace import Trace
from vitviz.errors import VitvizError
from vitviz.images import Box, PictureSource, ReadingKeywords
from vitviz.models.features import Output
from vitviz.models.labels import short_label
from vitviz.models.model import Model, uses_device
from vitviz.models.probe import is_about_shapes
from vitviz.vocabulary import Size

AGREEMENT = 1e-3  # of the largest logit


@dataclass(frozen=True, eq=False)
class ReadPatches:
    trace: Trace
    """Only for its picture and its grids."""
    layers: dict[int, tuple[np.ndarray, np.ndarray]]
    """[row, col]: each patch's likeliest class, and its probability."""

    @property
    def nbytes(self) -> int:
        return self.trace.nbytes


def layer_readings(
    model: Model,
    image: PictureSource,
    *,
    size: Size = None,
    crop: Box | None = None,
    heads_off: Iterable[tuple[int, int]] = (),
    **reading: Unpack[ReadingKeywords],
) -> pd.DataFrame:
    """A row for each layer and class: the score that the head would give if that layer were the last.

    It is a reading, and only the last layer's is the model's prediction. Layers of another grid or width are left out.
    """
    return readings_table(model, model.trace(image, size=size, crop=crop, heads_off=heads_off, **reading))


def readings_table(model: Model, trace: Trace) -> pd.DataFrame:
    labels, layers = list(map(short_label, _labels(model))), readable_layers(trace)
    scores = trace.scores(_logits_by_layer(model, trace, layers))
    layer, index = np.indices(scores.shape).reshape(2, -1)
    columns = {"layer": np.take(layers, layer), "class": index, "label": np.take(labels, index)}
    score = "probability" if trace.has_probabilities else "value"
    height, width = trace.input.shape[-2:]
    about = {"model": model.name, "image": trace.name, "input_height": height, "input_width": width}
    return pd.DataFrame(columns | {score: scores.flatten()} | about)


def patch_readings(
    model: Model,
    image: PictureSource,
    layer: int = -1,
    *,
    size: Size = None,
    crop: Box | None = None,
    **reading: Unpack[ReadingKeywords],
) -> np.ndarray:
    """[row, col, class]: the score that the head would give if every token were that patch, after that layer."""
    trace = model.trace(image, size=size, crop=crop, **reading)
    return next(_read_patches(model, trace, [layer]))


def likeliest_classes(model: Model, image: PictureSource, layer: int | None, **options: Any) -> ReadPatches:
    """After one layer, or with None after each that can be read. `options` are those of `Model.trace`."""
    trace = model.trace(image, **options)
    if trace.labels and not trace.has_probabilities:
        raise VitvizError(f"{model.name}'s output is a value, so its patches have no class; choose a classifier.")
    layers = readable_layers(trace) if layer is None else [trace.layer_index(layer)]
    best = [(scores.argmax(-1), scores.max(-1)) for scores in _read_patches(model, trace, layers)]
    return ReadPatches(trace.without_attention(), dict(zip(layers, best, strict=True)))


def readable_layers(trace: Trace) -> list[int]:
    """Those whose tokens the head can take: the last stage's."""
    last = trace.features_of(-1)
    return [
        layer
        for layer, own in enumerate(trace.outputs[:-1])
        if own.tokens is last.tokens and own.values.shape == last.values.shape
    ]


def _read_patches(model: Model, trace: Trace, layers: list[int]) -> Iterator[np.ndarray]:
    readable = readable_layers(trace)
    _logits_by_layer(model, trace, readable[-1:])  # refuses a head that reads more than the last block
    output = _last_output(model, trace)
    # Where all tokens are the same, their number makes no difference: the extra ones and one patch stand for them all.
    shape = [min(side, len(output.tokens.extras) + 1) for side in _with_channels_last(output)[:-1]]
    for layer in layers:
        if trace.layer_index(layer) not in readable:
            raise VitvizError(f"The head cannot read the tokens of layer {layer}; choose {readable[0]} or a later one.")
        grid = torch.tensor(trace.features(layer))
        copies = grid.view(-1, *[1] * len(shape), output.channels).expand(-1, *shape, -1)
        yield trace.scores(_read(model, trace, copies)).reshape(*grid.shape[:-1], -1)


def _labels(model: Model) -> tuple[str, ...]:
    if model.labels is None:
        raise VitvizError(f"{model.name} has no head to read. {model.network.why_no_predictions}")
    return model.labels


def _logits_by_layer(model: Model, trace: Trace, layers: list[int]) -> np.ndarray:
    _labels(model)
    assert trace.logits is not None
    tokens = torch.from_numpy(np.stack([trace.features_of(layer).values for layer in layers]))
    logits = _read(model, trace, tokens.view(-1, *_with_channels_last(_last_output(model, trace))))
    if not np.allclose(logits[-1], trace.logits, rtol=0, atol=AGREEMENT * abs(trace.logits).max()):
        raise _unreadable(model)
    return logits


def _last_output(model: Model, trace: Trace) -> Output:
    return model.layout_at(trace.input.shape[1:]).outputs[-2]


def _with_channels_last(output: Output) -> list[int]:
    """Its shape, without the axis of pictures."""
    dropped = (output.picture_axis, output.channel_axis % len(output.shape))
    return [side for axis, side in enumerate(output.shape) if axis not in dropped] + [output.channels]


@uses_device
def _read(model: Model, trace: Trace, tokens: Tensor) -> np.ndarray:
    """[set, *token axes, channel] → [set, class]: the rest of the model, with each set as a picture of a batch."""
    output = _last_output(model, trace)
    if output.picture_axis is None:
        raise _unreadable(model)
    placed = tokens.movedim((0, -1), (output.picture_axis, output.channel_axis)).to(model.network.device)
    try:
        logits = model.output(torch.tensor(trace.input)[None], StartsAt(output.moment, placed.contiguous()))
    except RuntimeError as error:
        if is_about_shapes(error):
            raise _unreadable(model) from error
        raise
    if logits.shape != (len(tokens), len(_labels(model))):
        raise _unreadable(model)
    return logits.float().cpu().numpy()


def _unreadable(model: Model) -> VitvizError:
    return VitvizError(
        f"{model.name}'s head takes more than its last block's tokens, or only a whole grid of them, so it cannot be "
        "read this way; choose another model."
    )

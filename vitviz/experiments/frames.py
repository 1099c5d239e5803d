"""A picture model over many frames of one size: in batches, and no further into the model than is read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from vitviz.capture.calls import Call
from vitviz.capture.interventions import EndsAfter, PassEnded, RolloutShortcuts
from vitviz.capture.mode import Intervention, Observer
from vitviz.capture.moments import AtMoments
from vitviz.capture.observers import EachCall
from vitviz.core.attention import Attention, Dense, join_heads
from vitviz.core.layer import Features, Layer
from vitviz.core.trace import Readout, Trace, checked_index, layer_range
from vitviz.errors import OutOfMemoryError, VitvizError, tell
from vitviz.experiments.batched import GPU_TOKENS_PER_BATCH, TOKENS_PER_BATCH
from vitviz.images import Box, Picture
from vitviz.models.devices import working_on
from vitviz.models.features import UNKNOWN, Output
from vitviz.models.feed import scene_of
from vitviz.models.model import Model
from vitviz.models.probe import not_finite
from vitviz.vocabulary import Size

NOT_KEPT, NO_NORMS = Dense(torch.empty(0, 0, 0, device="cpu")), torch.empty(0, 0, device="cpu")


class FrameTracer:
    """Its traces hold only what was asked for, and all have the first frame's scene, so that none keeps a frame."""

    def __init__(self, model: Model, first: Picture, size: Size, crop: Box | None) -> None:
        with working_on(model.network.device):
            model.follow_changes()
            feed = model.feed(first, size, crop)
            self._layout = model.layout_at(feed.size)
        for note in feed.notes:
            tell(note)
        self._model, self._size, self._crop, self.tokens = model, size, crop, feed.tokens
        self._scene = scene_of(first, feed, model.network.preprocessing)
        budget = TOKENS_PER_BATCH.get(model.network.device.type, GPU_TOKENS_PER_BATCH)
        self._batch = max(1, budget // feed.tokens) if model.structure.batches else 1

    def attention(self, frames: Iterable[Picture], layers: tuple[int, int]) -> Iterator[Trace]:
        """Of the layers from the first to the last."""
        chosen = layer_range(layers, len(self._layout.layers))
        return self._batched(frames, lambda pixels: self._with_attention(pixels, chosen))

    def features(self, frames: Iterable[Picture], layer: int | None) -> Iterator[Trace]:
        """Each trace has that layer's output as its last."""
        if not (outputs := self._layout.outputs):
            raise VitvizError(UNKNOWN.format(self._model.name))
        output = outputs[-1 if layer is None else checked_index(layer, len(self._layout.layers), "Layer")]
        self._batch = 1 if output.picture_axis is None else self._batch
        return self._batched(frames, lambda pixels: self._with_features(pixels, output))

    def _batched(self, frames: Iterable[Picture], run: Callable[[Tensor], list[Trace]]) -> Iterator[Trace]:
        waiting = (self._model.feed(frame, self._size, self._crop).batch for frame in frames)
        while batch := list(islice(waiting, self._batch)):
            yield from self._fitting(torch.cat(batch), run)

    def _fitting(self, pixels: Tensor, run: Callable[[Tensor], list[Trace]]) -> list[Trace]:
        try:
            with working_on(self._model.network.device):
                return run(pixels)
        except OutOfMemoryError:
            if len(pixels) == 1:
                raise
        self._batch = len(pixels) // 2
        return [trace for part in pixels.split(self._batch) for trace in self._fitting(part, run)]

    def _with_attention(self, pixels: Tensor, chosen: range) -> list[Trace]:
        layout, pooling = self._layout, self._model.structure.readout.pooling
        wanted = {call for layer in chosen for call in layout.calls[layer]} | set(pooling[:1] if pooling else ())
        kept, norms = dict[int, Attention](), dict[int, Tensor | None]()

        def keep(call: Call) -> None:
            if call.number in wanted:
                kept[call.number], norms[call.number] = call.attention.cpu(), call.value_norms()

        parts: list[Observer | Intervention] = [EachCall(keep), EndsAfter(max(wanted) + 1)]
        if len(pixels) == 1 and len(chosen) > 1:
            pairs = zip(layout.calls, layout.layers, strict=True)
            parts.append(RolloutShortcuts({calls[0] for calls, layer in pairs if layer.windows}))
        self._model.run(pixels, *parts)

        def norms_of(calls: Sequence[int], frame: int) -> Tensor | None:
            seen = [own.chunk(len(pixels))[frame] for call in calls if (own := norms[call]) is not None]
            return torch.cat(seen).cpu() if len(seen) == len(calls) else None

        traces = []
        for frame in range(len(pixels)):
            own = {call: _of_frame(attention, frame, len(pixels)) for call, attention in kept.items()}
            layers = tuple(
                Layer(layer, layer.placed(join_heads([own[call] for call in calls])), norms_of(calls, frame))
                if at in chosen
                else Layer(layer, NOT_KEPT, NO_NORMS)
                for at, (calls, layer) in enumerate(zip(layout.calls, layout.layers, strict=True))
            )
            traces.append(Trace(self._model.name, self._scene, layers, self._model.readout(layout, own.__getitem__)))
        return traces

    def _with_features(self, pixels: Tensor, output: Output) -> list[Trace]:
        kept: list[Features] = []

        def keep(result: Tensor) -> None:
            if not result.isfinite().all():
                raise not_finite(self._model.network.module)
            for own in result.chunk(len(pixels), output.picture_axis or 0):
                kept.append(Features(output.tokens, output.rows(own).float().to("cpu", copy=True).numpy()))
            raise PassEnded

        if self._model.run(pixels, AtMoments({output.moment: keep})).output is not None:
            raise VitvizError(UNKNOWN.format(self._model.name))
        layers = tuple(Layer(layer, NOT_KEPT) for layer in self._layout.layers)
        unread = Readout("", output.tokens, np.zeros(output.tokens.count, np.float32))
        return [Trace(self._model.name, self._scene, layers, unread, outputs=(own,)) for own in kept]


def _of_frame(attention: Attention, frame: int, count: int) -> Attention:
    """The pictures of a batch come first in the folded axis."""
    tensors = {field.name: getattr(attention, field.name) for field in fields(attention)}
    return replace(attention, **{name: own.chunk(count)[frame] for name, own in tensors.items() if own is not None})

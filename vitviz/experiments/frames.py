"""A picture model over many frames of one size: in batches, and no further into the model than is read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from vitviz.capture.calls import Call
from vitviz.capture.interventions import EndsAfter, PassEnded, RolloutShortcuts
from vitviz.capture.mode import Intervention, Observer
from vitviz.capture.moments import AtMoments
from vitviz.capture.observers import EachCall
from vitviz.core.attention import LEFT_OUT, Attention
from vitviz.core.layer import Features, Layer
from vitviz.core.trace import Readout, Trace, checked_index, layer_range
from vitviz.errors import VitvizError, tell
from vitviz.experiments.batched import Parts, tokens_per_batch
from vitviz.images import Box, Picture
from vitviz.models.devices import working_on
from vitviz.models.features import UNKNOWN, Output
from vitviz.models.feed import scene_of
from vitviz.models.model import Model
from vitviz.models.probe import not_finite
from vitviz.vocabulary import Size

NO_NORMS = torch.empty(0, 0, device="cpu")


class FrameTracer:
    """Its traces hold only what was asked for, and all have the first frame's scene, so that none keeps a frame."""

    def __init__(self, model: Model, first: Picture, size: Size, crop: Box | None) -> None:
        model.follow_changes()
        with working_on(model.network.device):
            feed = model.feed(first, size, crop)
            self._layout = model.layout_at(feed.size)
        for note in feed.notes:
            tell(note)
        self._model, self._size, self._crop, self.tokens = model, size, crop, feed.tokens
        self._scene = scene_of(first, feed, model.network.preprocessing)
        self._parts = Parts(max(1, tokens_per_batch(model) // feed.tokens) if model.structure.batches else 1)

    def attention(self, frames: Iterable[Picture], layers: tuple[int, int]) -> Iterator[Trace]:
        """Of the layers from the first to the last."""
        chosen = layer_range(layers, len(self._layout.layers))
        return self._batched(frames, lambda pixels: self._with_attention(pixels, chosen))

    def features(self, frames: Iterable[Picture], layer: int | None) -> Iterator[Trace]:
        """Each trace has that layer's output as its last."""
        if not (outputs := self._layout.outputs):
            raise VitvizError(UNKNOWN.format(self._model.name))
        output = outputs[-1 if layer is None else checked_index(layer, len(self._layout.layers), "Layer")]
        if output.picture_axis is None:
            self._parts.largest = 1
        return self._batched(frames, lambda pixels: self._with_features(pixels, output))

    def _batched(self, frames: Iterable[Picture], run: Callable[[Tensor], list[Trace]]) -> Iterator[Trace]:
        def traced(pixels: list[Tensor]) -> list[Trace]:
            with working_on(self._model.network.device):
                return run(torch.cat(pixels))

        waiting = (self._model.feed(frame, self._size, self._crop).batch for frame in frames)
        while batch := list(islice(waiting, self._parts.largest)):
            yield from chain.from_iterable(self._parts.run(batch, traced))

    def _with_attention(self, pixels: Tensor, chosen: range) -> list[Trace]:
        layout, readout = self._layout, self._model.structure.readout
        wanted = {call for layer in chosen for call in layout.calls[layer]}
        wanted.update(readout.pooling[:1] if readout.pooling else ())
        kept, norms = dict[int, Attention](), dict[int, Tensor | None]()

        def keep(call: Call) -> None:
            if call.number in wanted:
                kept[call.number], norms[call.number] = call.attention.cpu(), call.value_norms()

        parts: list[Observer | Intervention] = [EachCall(keep), EndsAfter(max(wanted) + 1)]
        if len(pixels) == 1 and len(chosen) > 1:
            parts.append(RolloutShortcuts(layout.windowed_calls))
        self._model.run(pixels, *parts)

        def norms_of(calls: Sequence[int], frame: int) -> Tensor | None:
            seen = [own.chunk(len(pixels))[frame] for call in calls if (own := norms[call]) is not None]
            return torch.cat(seen).cpu() if len(seen) == len(calls) else None

        traces = []
        for frame in range(len(pixels)):
            own = {call: attention.of_picture(frame, len(pixels)) for call, attention in kept.items()}.__getitem__
            layers = tuple(
                layout.layer(at, own, norms_of(calls, frame)) if at in chosen else Layer(layer, LEFT_OUT, NO_NORMS)
                for at, (calls, layer) in enumerate(zip(layout.calls, layout.layers, strict=True))
            )
            traces.append(Trace(self._model.name, self._scene, layers, readout.of(layout, own)))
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
        layers = tuple(Layer(layer, LEFT_OUT) for layer in self._layout.layers)
        unread = Readout("", output.tokens, np.zeros(output.tokens.count, np.float32))
        return [Trace(self._model.name, self._scene, layers, unread, outputs=(own,)) for own in kept]

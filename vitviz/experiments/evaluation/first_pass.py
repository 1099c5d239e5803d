"""One pass over a batch gives each picture's trace, and with one block's gradient its Grad-CAM too."""

from collections.abc import Sequence

import numpy as np
import torch

from vitviz.capture.observers import EachCall
from vitviz.core.attention import Attention
from vitviz.core.grid import Scene
from vitviz.core.trace import Trace
from vitviz.experiments.evidence.gradcam import Norms, cam
from vitviz.experiments.evidence.gradients import GradientPass, gradients_of
from vitviz.models.layout import Layout
from vitviz.models.model import Model


def can_share_a_pass(model: Model, layout: Layout) -> bool:
    has_picture_axis = bool(layout.outputs) and layout.outputs[0].picture_axis is not None
    return model.structure.batches and has_picture_axis and model.structure.readout.pooling is None


class FirstPass:
    def __init__(self, model: Model, scenes: Sequence[Scene], *, for_gradcam: bool) -> None:
        self._model, self._count, self._attentions = model, len(scenes), list[Attention]()
        pixels = torch.from_numpy(np.stack([scene.input for scene in scenes]))
        self._layout = model.layout_at((pixels.shape[2], pixels.shape[3]))
        keeps, self._norms = EachCall(lambda call: self._attentions.append(call.attention.cpu())), Norms()
        self._run = GradientPass(model, pixels, keeps, self._norms, since=len(model.heads) - 1) if for_gradcam else None
        self._output = (self._run.passed if self._run else model.run(pixels, keeps)).output
        self.traces = [self._trace(at, scene) for at, scene in enumerate(scenes)]
        """They hold no features and no values."""

    def _trace(self, at: int, scene: Scene) -> Trace:
        def attention_of(call: int) -> Attention:
            return self._attentions[call].of_picture(at, self._count)

        model, layout = self._model, self._layout
        layers = tuple(layout.layer(index, attention_of) for index in range(len(layout.layers)))
        logits = self._output[at].detach().float().cpu().numpy() if model.labels and self._output is not None else None
        readout = model.structure.readout.of(layout, attention_of)
        return Trace(model.name, scene, layers, readout, logits=logits, labels=model.labels, task=model.task)

    def gradcam(self, targets: Sequence[int]) -> list[np.ndarray]:
        """No picture's score depends on another picture, so the gradient of their sum is each one's own."""
        assert self._run and self._output is not None
        last = len(self._model.heads) - 1
        tokens = self._norms.of(self._run.block(last).input)
        (gradient,) = gradients_of(self._output[range(self._count), list(targets)].sum(), [tokens])
        axis = self._layout.outputs[0].picture_axis or 0 if self._count > 1 else None
        each = ([both] if axis is None else both.unbind(axis) for both in (tokens.detach(), gradient))
        return [cam(self._run, last, *own) for own in zip(*each, strict=True)]

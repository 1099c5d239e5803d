"""A module with what vitviz needs to run it, whichever library it comes from."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vitviz.capture.interventions import LinearLayers, PassEnded
from vitviz.capture.mode import Capture, Intervention, Observer, Operation
from vitviz.capture.observers import FinalSquash
from vitviz.capture.outer_sums import UnbuiltBias
from vitviz.core.grid import Scene
from vitviz.core.tokens import Tokens
from vitviz.core.trace import Detection
from vitviz.errors import UnsupportedModelError
from vitviz.fast.shortcuts import linear_for
from vitviz.models import positions
from vitviz.models.checkpoints.sets import WeightSet
from vitviz.models.devices import working_on
from vitviz.models.phrases import NO_PHRASES, PhraseHead, TextTower
from vitviz.models.preprocessing import Preprocessing
from vitviz.models.private_copy import private_copy
from vitviz.vocabulary import Task

GIVEN = "given"
NO_CLASSIFIER = "This model has no classifier, so it predicts nothing."
PROBLEM_TYPES: dict[str | None, Task] = {
    "single_label_classification": "classes",
    "multi_label_classification": "labels",
    "regression": "regression",
}
"""As transformers' configs name them."""
OUTPUT_NAMES = ("logits", "image_embeds", "pooler_output", "last_hidden_state")

# glibc hands large blocks back to the system until it has seen a larger one freed, up to 32 MB. Without
# this, each layer's activations would be fresh pages, and the faults take a tenth of a pass.
torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


class Passed(NamedTuple):
    output: Tensor | None
    """The model's main output, before any final softmax or sigmoid; None if the pass was ended early."""
    returned: Any
    squash: Operation | None
    shapes: list[tuple[int, int, int]]


@dataclass(eq=False)
class Network:
    """As it stands, this serves any plain module; timm and transformers refine it."""

    module: nn.Module
    size: tuple[int, ...]
    """The input size that `module` is built for: (height, width), after the slices if it has any."""
    preprocessing: Preprocessing
    origins: dict[str, str]
    """Where the size, crop, normalization and readout each came from, and the heads if not from the module."""
    labels: tuple[str, ...] | None = None
    why_no_predictions: str = ""
    """Empty if it predicts, as far as its source can tell; the probe has the last word."""
    task: Task | None = None
    doubted: tuple[tuple[Any, Any], ...] = ()
    """Each (mean, std) that it may have been trained with, where that is not known."""
    weight_set: str | None = None
    weight_sets: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    linear: Operation = field(default_factory=linear_for)
    source_has_changed: Callable[[], bool] | None = None
    """Where `module` is a snapshot of the user's."""
    is_editable: bool = False
    """Set once `module` has been handed to the user."""
    obeys_sum_rule: bool | None = None
    """Set once Libra has been checked on it."""
    text: TextTower | None = None

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters(), torch.empty(0)).device

    @property
    def resized_by_library(self) -> bool:
        """Otherwise another size is first tried on the module untouched."""
        return False

    def holds(self, chosen: WeightSet, why_no_predictions: str) -> None:
        """Record which of a checkpoint's weights `module` now holds."""
        self.weight_set, self.weight_sets = chosen.name, chosen.among
        self.why_no_predictions = why_no_predictions or self.why_no_predictions
        if others := [name for name in chosen.among if name != chosen.name]:
            self.notes.append(f"Took the weights under {chosen.name}; the checkpoint also holds {', '.join(others)}.")

    def reads_phrases_with(self, text: TextTower | None) -> None:
        if text:
            self.text, self.why_no_predictions = text, NO_PHRASES

    def parameters(self, *, with_text: bool) -> list[nn.Parameter]:
        return [*self.module.parameters(), *(self.text.module.parameters() if self.text and with_text else ())]

    def noise(self, seed: int = 0, size: tuple[int, ...] | None = None) -> Tensor:
        shape = (1, len(self.preprocessing.mean), *(size or self.size))
        return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float32, device="cpu")

    def call(self, pixels: Tensor) -> Any:
        return self.module(pixels)

    def run(self, pixels: Tensor, *parts: Observer | Intervention, head: PhraseHead | None = None) -> Passed:
        savings: list[Intervention] = [LinearLayers(self.linear)]
        if not any(getattr(part, "follows_gradients", False) for part in parts):
            savings.append(UnbuiltBias())
        capture = Capture(*parts, squash := FinalSquash(), *savings)
        hooks = [hook for observer in capture.observers for hook in observer.hooks(self.module)]
        try:
            with working_on(self.device), torch.set_grad_enabled(capture.follows_gradients):
                pixels = pixels.to(self.device, copy=True)
                for intervention in capture.interventions:
                    pixels = intervention.input(pixels)
                with capture:
                    returned = self.call(pixels)
                    returned = head(_main_output(returned)) if head else returned
        except PassEnded:
            return Passed(None, None, None, capture.shapes)
        finally:
            for hook in hooks:
                hook.remove()
        capture.check_softmaxes_were_used()
        output, undone = (
            (_main_output(returned), None) if self.task == "regression" else squash.undone(_main_output(returned))
        )
        return Passed(output[:, None] if output.shape == (len(pixels),) else output, returned, undone, capture.shapes)

    @property
    def detector_labels(self) -> tuple[str, ...]:
        return ()

    def detections(self, returned: Any, scene: Scene) -> tuple[Detection, ...]:
        return ()

    def copy(self) -> "Network":
        twin = copy.copy(self)
        twin.module = private_copy(self.module)
        return twin

    def table_grid(self, tokens: Tokens) -> tuple[int, ...]:
        """The grid of the position table."""
        return tokens.grid.shape

    def resize(self, size: tuple[int, int], old: Tokens, new: tuple[int, int]) -> None:
        """Rebuild `module`, in place, for another input size, at which its finest grid is `new`."""
        positions.resample_table(self.module, old, new)
        for part in self.module.modules():
            for name in ("image_size", "img_size"):
                if getattr(part, name, None) in (self.size, list(self.size), self.size[0]):
                    square = isinstance(getattr(part, name), int) and size[0] == size[1]
                    setattr(part, name, size[0] if square else size)
        self.size = size


def real_names(labels: Sequence[str]) -> tuple[str, ...] | None:
    """None for transformers' placeholders."""
    return None if all(re.fullmatch(r"LABEL_\d+", name) for name in labels) else tuple(labels)


def _main_output(result: Any) -> Tensor:
    if isinstance(result, Mapping):
        result = [result.get(name) for name in OUTPUT_NAMES] + list(result.values())
    while isinstance(result, list | tuple):
        result = next((part for part in result if part is not None), None)
    if not isinstance(result, Tensor):
        raise UnsupportedModelError(f"The model returns {type(result).__name__}; make it return a tensor.")
    return result

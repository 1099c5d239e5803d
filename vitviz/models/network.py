"""A module with what vitviz needs to run it, whichever library it comes from."""

import copy
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from vitviz.errors import OutOfMemoryError, UnsupportedModelError
from vitviz.models import positions
from vitviz.models.capture import Capture, Enough
from vitviz.models.checkpoints import WeightSet
from vitviz.models.fast_linear import FastLinear
from vitviz.models.preprocessing import Preprocessing
from vitviz.models.private_copy import private_copy
from vitviz.tokens import Tokens

OUTPUT_NAMES = ("logits", "image_embeds", "pooler_output", "last_hidden_state")

# glibc hands large blocks back to the system until it has seen a larger one freed, up to 32 MB. Without
# this, each layer's activations would be fresh pages, and the faults take a tenth of a pass.
torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


@dataclass(eq=False)
class Network:
    """As it stands, this serves any plain module; timm and transformers refine it."""

    module: nn.Module
    size: tuple[int, int]
    """The input size that `module` is built for."""
    preprocessing: Preprocessing
    labels: tuple[str, ...] | None = None
    classifies: bool = True
    """As far as its library can tell; the probe has the last word."""
    multi_label: bool = False
    weight_set: str | None = None
    weight_sets: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    linear: FastLinear = field(default_factory=FastLinear)

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters(), torch.empty(0)).device

    def took(self, chosen: WeightSet, *, has_head: bool) -> None:
        """Record which of a checkpoint's weights `module` now holds."""
        self.weight_set, self.weight_sets = chosen.name, chosen.among
        self.classifies = has_head and self.classifies
        if others := [name for name in chosen.among if name != chosen.name]:
            self.notes.append(f"Took the weights under {chosen.name}; the checkpoint also holds {', '.join(others)}.")

    def call(self, pixels: Tensor) -> Any:
        return self.module(pixels)

    def run(self, pixels: Tensor, capture: Capture) -> Tensor | None:
        """The model's output, or None if `capture` ended the pass early."""
        capture.linear = self.linear
        try:
            with (
                memory_errors_explained(),
                torch.inference_mode(False),
                torch.set_grad_enabled(capture.gradients),
            ):
                pixels = pixels.to(self.device, copy=True).requires_grad_(capture.gradients).clone()
                with capture:
                    result = self.call(pixels)
        except Enough:
            return None
        capture.check_softmaxes_were_used()
        output = capture.as_logits(_main_output(result))
        return output[:, None] if output.shape == (len(pixels),) else output

    def copy(self) -> "Network":
        twin = copy.copy(self)
        twin.module = private_copy(self.module)
        return twin

    def table_grid(self, tokens: Tokens) -> tuple[int, int]:
        """The grid of the position table."""
        return tokens.grid

    def resize(self, size: tuple[int, int], old: Tokens, new: Tokens) -> None:
        """Rebuild `module`, in place, for another input size."""
        positions.resample_table(self.module, old, new)
        for part in self.module.modules():
            for name in ("image_size", "img_size"):
                if getattr(part, name, None) in (self.size, list(self.size), self.size[0]):
                    square = isinstance(getattr(part, name), int) and size[0] == size[1]
                    setattr(part, name, size[0] if square else size)
        self.size = size


@contextmanager
def memory_errors_explained() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, torch.OutOfMemoryError | MemoryError) or re.search(
            "allocate memory|out of memory", str(error)
        ):
            raise OutOfMemoryError("Memory ran out; choose a smaller size or a smaller model.") from error
        raise


def _main_output(result: Any) -> Tensor:
    if isinstance(result, Mapping):
        result = [result.get(name) for name in OUTPUT_NAMES] + list(result.values())
    while isinstance(result, list | tuple):
        result = next((part for part in result if part is not None), None)
    if not isinstance(result, Tensor):
        raise UnsupportedModelError(f"The model returns {type(result).__name__}; make it return a tensor.")
    return result

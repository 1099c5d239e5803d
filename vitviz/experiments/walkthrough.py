"""The values inside a forward pass, step by step. They are read off the real pass, not computed again."""

from dataclasses import dataclass, fields
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from vitviz.capture.mode import Intervention, Operation
from vitviz.capture.observers import ADDITIONS, BlockInputs, summands
from vitviz.core.tokens import CLS
from vitviz.core.trace import Trace
from vitviz.errors import UnsupportedModelError
from vitviz.experiments.steps import Block, Recorder, Values
from vitviz.images import Box, PictureSource, ReadingKeywords
from vitviz.models.model import Model, uses_device
from vitviz.models.positions import find_table
from vitviz.vocabulary import Size


@dataclass(frozen=True, eq=False)
class Walkthrough:
    trace: Trace
    embedded: Values
    """[patch, channel], row by row: each patch projected."""
    positions: Values
    """[patch, channel]: what is added to each."""
    blocks: list[Block]
    without_positions: Trace | None
    other_readout: str | None
    """CLS or the mean of patches: the one that the model was not trained with."""
    other_logits: Values
    then: str
    """What follows the projection and the MLP before each is added, such as LayerScale; mostly nothing."""
    final: Values
    """[token, channel]: the last block's output after the last norm, if that comes before the tokens are pooled."""
    head_inputs: list[np.ndarray]
    """What the last linear layer reads, of each if the scores are the mean of two. Empty if no such layer exists."""
    output: Values
    """The model's own, if it is one vector."""

    @property
    def nbytes(self) -> int:
        arrays = [getattr(block, part.name) for block in self.blocks for part in fields(block)]
        return 2 * self.trace.nbytes + sum(array.nbytes for array in arrays if array is not None)

    def patch_pixels(self, row: int, col: int) -> np.ndarray:
        """[channel, y, x] of the model's input."""
        down, across = map(round, self.trace.tokens.grid.pitch)
        return self.trace.input[:, row * down : (row + 1) * down, col * across : (col + 1) * across]


@uses_device
def walk_through(
    model: Model,
    image: PictureSource,
    *,
    size: Size = None,
    crop: Box | None = None,
    **reading: Unpack[ReadingKeywords],
) -> Walkthrough:
    model.require_pictures("The walk-through")
    picture = model.open(image, **reading)
    trace = model.trace(picture, size=size, crop=crop)
    if not trace.is_plain:
        raise UnsupportedModelError(
            f"The steps are those of a plain ViT, and the layers of {model.name} have windows or tokens of their own; "
            "choose a plain ViT."
        )
    pixels, tokens = torch.tensor(trace.input)[None], trace.tokens
    seen = Recorder(tokens)
    output = model.output(pixels, seen, BlockInputs(seen.rejoined))[0].float().cpu().numpy()
    blocks = [*seen.blocks, *(Block() for _ in range(trace.depth))][: trace.depth]
    native = model.structure.layout.finest
    table = find_table(model.network.module, native, model.network.table_grid(native), learned=True)
    without = model.with_zeros([table.name]).trace(picture, size=size, crop=crop) if table else None
    other = {CLS: "mean of patches", "mean of patches": CLS, "mean of tokens": CLS}.get(tokens.readout_name)
    if not model.labels or CLS not in tokens.extras or blocks[-1].output is None:
        other = None
    logits = None
    if other:
        read = [tokens.extras[CLS]] if other == CLS else tokens.patches.tolist()
        swap = _OtherReadout(trace.depth, read)
        logits = model.output(pixels, swap, BlockInputs(swap.rejoined))[0].cpu().numpy()
    return Walkthrough(
        trace,
        seen.embedded,
        seen.positions,
        blocks,
        without,
        other,
        logits,
        then=seen.then,
        final=seen.final(blocks[-1].output),
        head_inputs=[] if trace.logits is None else seen.inputs_that_give(trace.logits),
        output=output if output.ndim == 1 else None,
    )


class _OtherReadout(Intervention):
    """Gives every token the mean of the `read` ones after the last block, so that any head reads that."""

    def __init__(self, depth: int, read: list[int]) -> None:
        self._blocks_left, self._read = depth, read
        self._middle: Tensor | None = None

    def rejoined(self, stream: Tensor, update: Tensor, total: Tensor) -> None:
        self._blocks_left -= 1
        self._middle = None if self._blocks_left else total

    def stand_in(self, operation: Operation) -> Operation | None:
        def pooled(*args: Any, **kwargs: Any) -> Any:
            result = operation(*args, **kwargs)
            if any(part is self._middle for part in summands(operation, args)):
                return result.reshape(-1, result.shape[-1])[self._read].mean(0).expand_as(result).contiguous()
            return result

        return pooled if operation in ADDITIONS and self._middle is not None else None

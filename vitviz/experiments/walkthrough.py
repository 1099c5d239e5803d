"""The values inside a forward pass, step by step. They are read off the real pass, not computed again."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vitviz.capture.calls import Call, fold
from vitviz.capture.mode import PRODUCTS, Intervention, Observer, Operation
from vitviz.capture.observers import ADDITIONS, BlockInputs, summands
from vitviz.core.tokens import CLS, Tokens
from vitviz.core.trace import Trace
from vitviz.errors import UnsupportedModelError
from vitviz.images import Box, PictureSource, open_picture
from vitviz.models.model import Model, uses_device
from vitviz.models.positions import find_table
from vitviz.vocabulary import Size

Values = np.ndarray | None


@dataclass(eq=False)
class Block:
    """One block's values, [token, channel] or [head, token, channel]; None for a step that it does not have."""

    input: Values = None
    normed: Values = None
    query: Values = None
    key: Values = None
    value: Values = None
    mixed: Values = None
    """weights × value"""
    projected: Values = None
    middle: Values = None
    """input + projected"""
    middle_normed: Values = None
    hidden: Values = None
    """The MLP's wide layer, after its activation."""
    mlp: Values = None
    output: Values = None
    """middle + mlp"""

    @property
    def missing(self) -> list[str]:
        return [part.name for part in fields(self) if getattr(self, part.name) is None]

    def scores(self, head: int, token: int) -> Values:
        """[key]: query · key ÷ √d"""
        if self.query is None or self.key is None:
            return None
        return self.key[head] @ self.query[head, token] / np.sqrt(self.query.shape[-1])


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

    @property
    def nbytes(self) -> int:
        arrays = [getattr(block, part.name) for block in self.blocks for part in fields(block)]
        return 2 * self.trace.nbytes + sum(array.nbytes for array in arrays if array is not None)

    def pooled(self) -> dict[str, Values]:
        """The last block's output, read each way."""
        last, tokens = self.blocks[-1].output, self.trace.tokens
        ways = {CLS: [tokens.extras[CLS]]} if CLS in tokens.extras else {}
        ways["Mean of patches"] = tokens.patches.tolist()
        return {name: None if last is None else last[read].mean(0) for name, read in ways.items()}

    def patch_pixels(self, row: int, col: int) -> np.ndarray:
        """[channel, y, x] of the model's input."""
        down, across = map(round, self.trace.tokens.grid.pitch)
        return self.trace.input[:, row * down : (row + 1) * down, col * across : (col + 1) * across]


@uses_device
def walk_through(model: Model, image: PictureSource, *, size: Size = None, crop: Box | None = None) -> Walkthrough:
    picture = open_picture(image)
    trace = model.trace(picture, size=size, crop=crop)
    if not trace.is_plain:
        raise UnsupportedModelError(
            f"The steps are those of a plain ViT, and the layers of {model.name} have windows or tokens of their own; "
            "choose a plain ViT."
        )
    pixels, tokens = torch.tensor(trace.input)[None], trace.tokens
    seen = _Recorder(tokens)
    model.output(pixels, seen, BlockInputs(seen.rejoined))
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
    return Walkthrough(trace, seen.embedded, seen.positions, blocks, without, other, logits)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.reshape(-1, tensor.shape[-1]).to("cpu", copy=True).numpy()


class _Recorder(Observer):
    def __init__(self, tokens: Tokens) -> None:
        self._tokens, self._has_attended = tokens, False
        self.embedded: Values = None
        self.positions: Values = None
        self.blocks: list[Block] = []
        self._heads: list[dict[str, Tensor]] = []
        self._norms: list[tuple[Tensor, Tensor]] = []
        self._product: tuple[Tensor, ...] = ()
        self._linear_input = self._middle = torch.empty(0)

    def before(self, operation: Operation, args: tuple[Any, ...]) -> None:
        if (parts := summands(operation, args)) and not self._has_attended and self.positions is None:
            self._note_positions(*parts)

    def after(self, operation: Operation, args: tuple[Any, ...], result: Any) -> None:
        parts = summands(operation, args)
        if operation in (F.conv2d, F.linear) and self.embedded is None and not self._has_attended:
            flat = result.movedim(1, -1) if operation is F.conv2d else result
            if flat.shape[:-1].numel() == len(self._tokens.patches):
                self.embedded = _array(flat)[self._tokens.patches.argsort().argsort()]
        if operation in (F.layer_norm, F.rms_norm):
            self._norms.append((args[0], result))
        elif operation is F.linear:
            self._linear_input = args[0]
        elif operation in PRODUCTS:
            self._product = args
        for stream, update in (parts, parts[::-1]) if parts else ():
            if stream is self._middle and self.blocks[-1].output is None and stream is not result:
                block = self.blocks[-1]
                block.middle_normed, block.hidden = self._normed(stream), _array(self._linear_input)
                block.mlp, block.output = _array(update), _array(result)

    def heard(self, call: Call) -> None:
        self._has_attended = True
        weights, value = call.attention.weights(slice(1, 2)), fold(call.values)
        found = {"value": value, "mixed": fold(call.result) if call.fused else fold(call.result) @ value}
        pair = (
            (call.scores.query, call.scores.key)
            if call.scores
            else (*self._product[:1], *(part.mT for part in self._product[1:]))
        )
        if len(pair) == 2 and pair[0].shape == pair[1].shape and fold(pair[0]).shape[:2] == call.attention.shape[:2]:
            query, key = map(fold, pair)
            plain = (query[:, 1:2] @ key.mT / query.shape[-1] ** 0.5).softmax(-1)
            if torch.allclose(plain, weights, atol=1e-5, rtol=1e-3):  # not so with a bias or another scale
                found |= {"query": query, "key": key}
        self._heads.append(found)

    def rejoined(self, stream: Tensor, update: Tensor, total: Tensor) -> None:
        names = set.intersection(*map(set, self._heads))
        heads = {name: torch.cat([part[name] for part in self._heads]).cpu().numpy() for name in names}
        self.blocks.append(
            Block(
                input=_array(stream),
                normed=self._normed(stream),
                projected=_array(update),
                middle=_array(total),
                **heads,
            )
        )
        self._heads, self._norms, self._middle = [], [], total

    def _normed(self, stream: Tensor) -> Values:
        return next((_array(normed) for source, normed in self._norms if source is stream), None)

    def _note_positions(self, first: Tensor, second: Tensor) -> None:
        patches = self._tokens.patches
        for tokens, added in ((first, second), (second, first)):
            if (
                self.embedded is None
                or tokens.numel() != added.numel()
                or tokens.shape[-1:] != self.embedded.shape[-1:]
            ):
                return
            count = tokens.shape[:-1].numel()
            rows = patches if count == self._tokens.count else patches.argsort().argsort() + count - len(patches)
            if count >= len(patches) and np.array_equal(_array(tokens)[rows], self.embedded):
                self.positions = _array(added)[rows]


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

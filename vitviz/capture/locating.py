"""Finds the pixels behind every query and key of a model, from two passes on tags."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vitviz.capture.block_ends import BlockEnds, End
from vitviz.capture.calls import Call, fold
from vitviz.capture.mode import Intervention, Observer, Operation
from vitviz.capture.observers import BlockInputs
from vitviz.capture.tag_rules import varies
from vitviz.capture.tags import MASKED, MASKING, MOST_PIXELS, History, Tags, hidden_attention
from vitviz.errors import UnsupportedModelError, VitvizError


@dataclass(frozen=True, eq=False)
class Spans:
    """For each slot, the first and last pixel that it stands for, counted row by row; −1 where it has none."""

    first: np.ndarray
    last: np.ndarray
    learned: np.ndarray
    """Equal for the same learned token in any layer; 0 for a patch or padding."""


@dataclass(frozen=True, eq=False)
class Located:
    """One attention operation."""

    queries: Spans
    """[folded, slot]"""
    keys: Spans
    visible: Tensor | None
    """[folded, query, key], where a mask hides some keys."""
    follows: frozenset[int]


class _Locating(Intervention, Observer):
    def __init__(self, tags: Tags, *, backwards: bool) -> None:
        self._tags, self._backwards = tags, backwards
        self.calls: list[tuple[np.ndarray, np.ndarray, Tensor | None, frozenset[int]]] = []
        self.block_inputs: list[np.ndarray] = []

    def input(self, pixels: Tensor) -> Tensor:
        with self._tags.paused():
            numbers = torch.arange(1, pixels.shape[2:].numel() + 1, device=pixels.device, dtype=torch.float32)
            pixels = (numbers.flip(0) if self._backwards else numbers).view(pixels.shape[2:]).expand_as(pixels)
            return self._tags.record(pixels.contiguous(), History(tagged=True))

    def before(self, operation: Operation, args: tuple[Any, ...]) -> None:
        if operation in (Tensor.numpy, Tensor.__array__, Tensor.data_ptr) and self._tags.history(args[0]).tagged:
            if operation is Tensor.data_ptr:
                raise hidden_attention("in a custom kernel")
            self._tags.left_torch = True  # a hook that only looks does this too, but brings nothing back

    def attend(self, call: Call) -> Tensor:
        assert call.scores
        with self._tags.paused():
            queries = self._of_tokens(call.scores.query)[..., None]
            return queries.expand(*call.lead, -1, call.values.shape[-1]).contiguous()

    def outcome(self, call: Call, result: Tensor) -> Tensor:
        scores = call.scores
        history = self._tags.history(call.values, *((scores.query, scores.key) if scores else (result,)))
        if history.lost:
            raise UnsupportedModelError(
                f"This model {history.lost}, so no map would lie in place; switch that off, or choose another model."
            )
        with self._tags.paused():
            keys = self._of_tokens(call.values).reshape(-1, call.shape[2]).expand(call.shape[0], -1)
            queries = fold(result)[..., 0] if scores else self._queries_of(result, keys)
            self.calls.append((queries.cpu().numpy(), keys.cpu().numpy(), self._visible(call), history.calls))
            if not scores:
                result = queries[..., None].expand(call.shape).reshape(result.shape).contiguous()
        self._tags.expects_attention = not scores and self._tags.history(call.values).tagged
        return self._tags.record(result, History(True, history.calls | {call.number}))

    def rejoined(self, stream: Tensor, *_: Tensor) -> None:
        with self._tags.paused():
            self.block_inputs.append(self._of_tokens(stream).flatten().cpu().numpy())

    def _of_tokens(self, vectors: Tensor) -> Tensor:
        largest = vectors.amax(-1).clamp(min=0)
        return largest if self._tags.history(vectors).tagged else torch.zeros_like(largest)

    def _queries_of(self, weights: Tensor, keys: Tensor) -> Tensor:
        """A product takes the tags of its first factor, unless that has none."""
        queries = self._of_tokens(weights).reshape(len(keys), -1)
        if not queries.any() or not varies(fold(weights)[:, :1], queries[:, :1, None], -1):
            return queries
        were_second = self._tags.multiplied_two_tagged and queries.shape == keys.shape
        return keys if were_second else torch.zeros_like(queries)

    def _visible(self, call: Call) -> Tensor | None:
        mask = call.scores.mask if call.scores else call.weights
        if mask is None or self._tags.history(mask).tagged == call.fused:  # a tagged bias is no mask
            return None
        visible = mask if mask.dtype == torch.bool else mask > MASKING if call.fused else mask != MASKED
        return None if visible.all() else fold(visible.expand(*call.lead, *call.shape[1:])).cpu()


FindEnds = Callable[[Sequence[Sequence[int]]], list[tuple[End, Spans] | None]]
"""From each layer's calls to its block's end, and then the last norm's; None where there is none, or no tokens."""


def locate(run: Callable[..., object], size: tuple[int, ...]) -> tuple[list[Located], list[Spans], FindEnds]:
    """Each attention operation, each block's input, and its end. `run` makes one pass with the given parts."""
    if (pixels := math.prod(size)) >= MOST_PIXELS:
        raise VitvizError(f"An input has fewer than {MOST_PIXELS:,} pixels; choose a smaller size.")
    passes, ends = [], []
    for backwards in (False, True):
        with Tags() as tags:
            passes.append(locating := _Locating(tags, backwards=backwards))
            ends.append(BlockEnds(tags))
            run(locating, BlockInputs(locating.rejoined), ends[-1])

    def spans(forwards: np.ndarray, backwards: np.ndarray) -> Spans:
        has_pixels = forwards >= 1
        first, last = (np.where(has_pixels, pixel, -1).astype(int) for pixel in (pixels - backwards, forwards - 1))
        return Spans(first, last, np.where(has_pixels, 0, forwards))

    def placed(one: End | None, other: End | None) -> tuple[End, Spans] | None:
        if one is None or other is None or one.tags is None or other.tags is None:
            return None
        return one, spans(one.tags.numpy()[None], other.tags.numpy()[None])

    def find_ends(layers: Sequence[Sequence[int]]) -> list[tuple[End, Spans] | None]:
        return list(map(placed, *(own.of_layers(layers) for own in ends)))

    calls = [
        Located(spans(one[0], other[0]), spans(one[1], other[1]), *one[2:])
        for one, other in zip(passes[0].calls, passes[1].calls, strict=True)
    ]
    return calls, list(map(spans, passes[0].block_inputs, passes[1].block_inputs)), find_ends

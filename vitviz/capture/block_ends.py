"""Finds where each block ends, and the last norm, in a pass on tags.

Where one unbroken chain of additions runs through the model, a block ends at its last one. Post-norm blocks and
merged stages break the chain; a block is then the smallest module that holds an attention and two additions after it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from vitviz.capture.calls import Call
from vitviz.capture.mode import PRODUCTS, Operation
from vitviz.capture.moments import ADDITION, NORM, Clock, Moment
from vitviz.capture.observers import BlockInputs, summands
from vitviz.capture.tags import Tags

PROJECTIONS = {F.linear, F.conv1d, F.conv2d, F.conv3d, torch.einsum, *PRODUCTS}


@dataclass(frozen=True, eq=False)
class End:
    """A result that may be a block's, or the last norm's."""

    moment: Moment
    shape: tuple[int, ...]
    channel_axis: int
    tags: Tensor | None
    """[token]. None where it is no set of tokens."""
    projections: int
    """How many came before it."""


class BlockEnds(Clock):
    def __init__(self, tags: Tags) -> None:
        super().__init__()
        self._tags, self._inputs = tags, BlockInputs(self._rejoined)
        self._entered: dict[str, int] = {}
        self._norm_names = {NORM}
        self._projections = self._additions = 0
        self._stream: Tensor | None = None
        self._continues = False
        self._broken_at: list[int] = []
        self._chain: list[End] = []
        self._blocks: dict[tuple[int, ...], End] = {}
        self._in_order: list[End] = []

    def hooks(self, module: nn.Module) -> list[RemovableHandle]:
        parts = {name: part for name, part in module.named_modules() if not isinstance(part, torch.jit.ScriptModule)}
        self._modules = [name for name in parts if name]
        self._norm_names |= {name for name, part in parts.items() if "norm" in type(part).__name__.lower()}
        entries = [parts[name].register_forward_pre_hook(partial(self._enter, name)) for name in self._modules]
        return entries + super().hooks(module)

    def _enter(self, name: str, *_: Any) -> None:
        self._entered[name] = self.calls

    def heard(self, call: Call) -> None:
        super().heard(call)
        self._inputs.heard(call)
        self._additions = 0

    def after(self, operation: Operation, args: tuple[Any, ...], result: Any) -> None:
        self._projections += operation in PROJECTIONS
        parts = summands(operation, args)
        joins = bool(parts) and parts[0].shape == parts[1].shape and all(self._tags.history(p).tagged for p in parts)
        self._additions += joins
        self._continues = joins and any(part is self._stream for part in parts)
        self._inputs.after(operation, args, result)
        super().after(operation, args, result)

    def _rejoined(self, stream: Tensor, *_: Tensor) -> None:
        if self._stream is not None and stream is not self._stream:
            self._broken_at.append(self.calls)
        self._continues = True

    def reached(self, moment: Moment, result: Tensor) -> None:
        calls = tuple(range(self._entered.get(moment.name, self.calls), self.calls))
        if moment.name == ADDITION and self._continues:
            self._stream = result
            self._chain.append(self._end(moment, result))
        elif calls and self._additions >= 2 and calls not in self._blocks:
            self._blocks[calls] = self._end(moment, result)
        elif moment.name in self._norm_names:
            self._end(moment, result)

    def _end(self, moment: Moment, result: Tensor) -> End:
        """Its channels lie along the axis on which the tags are all the same."""
        history, tags, channel_axis = self._tags.history(result), None, -1
        with self._tags.paused():
            for axis in (-1, 1) if history.tagged and not history.lost and result.ndim > 1 else ():
                if torch.equal(largest := result.amax(axis), result.amin(axis)):
                    tags, channel_axis = largest.flatten().cpu(), axis
                    break
        self._in_order.append(End(moment, tuple(result.shape), channel_axis, tags, self._projections))
        return self._in_order[-1]

    def of_layers(self, layers: Sequence[Sequence[int]]) -> list[End | None]:
        """From each layer's calls to its end, and after them all the last norm's."""
        links = [[end for end in self._chain if end.moment.calls == calls[-1] + 1] for calls in layers]
        is_unbroken = all(at > layers[-1][-1] + 1 for at in self._broken_at)
        # With more additions in some layers than in others, nothing says which block the odd ones belong to.
        if is_unbroken and len(set(map(len, links))) == 1 and sum(map(len, links)) > 1:
            ends: list[End | None] = [own[-1] for own in links]
        else:
            ends = [self._blocks.get(tuple(calls)) for calls in layers]
        return [*ends, ends[-1] and self._norm_after(ends[-1])]

    def _norm_after(self, last: End) -> End | None:
        """The norm that follows the last block, with nothing computed in between."""
        later = self._in_order[self._in_order.index(last) + 1 :]
        norms = [end for end in later if end.moment.name in self._norm_names and end.projections == last.projections]
        return norms[0] if norms and norms[0].moment.calls == last.moment.calls else None

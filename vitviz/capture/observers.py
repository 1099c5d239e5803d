"""Observers that several kinds of pass use."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from vitviz.capture.calls import Call
from vitviz.capture.mode import SOFTMAXES, Observer, Operation

ADDITIONS = {torch.add, Tensor.add, Tensor.add_, Tensor.__add__, Tensor.__radd__, Tensor.__iadd__}
SIGMOIDS = {torch.sigmoid, Tensor.sigmoid}
SQUASHES = SOFTMAXES | SIGMOIDS | {F.log_softmax, torch.log_softmax, Tensor.log_softmax}


def summands(operation: Operation, args: tuple[Any, ...]) -> tuple[Tensor, ...]:
    """The two tensors of an addition, or nothing."""
    return args if operation in ADDITIONS and len(args) == 2 and all(isinstance(a, Tensor) for a in args) else ()


class EachCall(Observer):
    def __init__(self, use: Callable[[Call], object]) -> None:
        self._use = use

    def heard(self, call: Call) -> None:
        self._use(call)


class ValueNorms(Observer):
    def __init__(self) -> None:
        self._norms: list[Tensor | None] = []

    def heard(self, call: Call) -> None:
        self._norms.append(call.value_norms())

    def of(self, *calls: int) -> Tensor | None:
        """[folded, key] of the layer that those calls make up."""
        seen = [norms for call in calls if (norms := self._norms[call]) is not None]
        return torch.cat(seen).cpu() if len(seen) == len(calls) else None


class FinalSquash(Observer):
    """Sees whether a model ends in a softmax, a log-softmax or a sigmoid."""

    def __init__(self) -> None:
        self._last: tuple[Operation, Tensor, Tensor, int] | None = None

    def after(self, operation: Operation, args: tuple[Any, ...], result: Any) -> None:
        if operation in SQUASHES and args:
            self._last = operation, args[0], result, result._version

    def heard(self, call: Call) -> None:
        self._last = None

    def undone(self, output: Tensor) -> tuple[Tensor, Operation | None]:
        """What went into the squash, and the squash; or the output as it is."""
        if self._last is None:
            return output, None
        operation, logits, squashed, version = self._last
        is_same = squashed.data_ptr() == output.data_ptr() and squashed.numel() == output.numel()
        return (logits.reshape(output.shape), operation) if is_same and squashed._version == version else (output, None)


class BlockInputs(Observer):
    """A block's input is the tensor, in use before its attention, that is added back after it."""

    def __init__(self, rejoined: Callable[[Tensor, Tensor, Tensor], object]) -> None:
        """`rejoined` is given the input, what attention adds to it, and their sum."""
        self._rejoined, self._earlier, self._attended = rejoined, WeakIdKeyDictionary(), False

    def heard(self, call: Call) -> None:
        self._attended = True

    def after(self, operation: Operation, args: tuple[Any, ...], result: Any) -> None:
        if not self._attended:
            if args and isinstance(args[0], Tensor):
                self._earlier[args[0]] = None
        elif (parts := summands(operation, args)) and parts[0].shape == parts[1].shape:
            for stream, update in (parts, parts[::-1]):
                if stream is not result and stream in self._earlier:
                    self._attended, self._earlier = False, WeakIdKeyDictionary()
                    self._rejoined(stream, update, result)

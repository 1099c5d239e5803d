"""Follows the residual stream through a forward pass, to find where each block begins."""

from typing import Any

from torch import Tensor

from vitviz.capture.mode import Call, Capture, Operation, summands


class ResidualWatcher(Capture):
    """A block's input is the tensor, in use before its attention, that is added back after it."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.block_inputs: list[Tensor] = []
        self._earlier: list[Tensor] = []
        self._attended = False

    def compute(self, operation: Operation, *args: Any, **kwargs: Any) -> Any:
        return super().apply(operation, *args, **kwargs)

    def rejoined(self, stream: Tensor, update: Tensor, total: Tensor) -> None:
        self.block_inputs.append(stream)

    def heard(self, call: Call) -> None:
        self._attended = True

    def apply(self, operation: Operation, *args: Any, **kwargs: Any) -> Any:
        result = self.compute(operation, *args, **kwargs)
        if not self._attended:
            self._earlier += [part for part in args[:1] if isinstance(part, Tensor)]
        elif (parts := summands(operation, args)) and parts[0].shape == parts[1].shape:
            for stream, update in (parts, parts[::-1]):
                if stream is not result and any(stream is tensor for tensor in self._earlier):
                    self._attended, self._earlier = False, []
                    self.rejoined(stream, update, result)
        return result

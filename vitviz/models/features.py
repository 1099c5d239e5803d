"""Keeping what each block puts out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from vitviz.capture.moments import AtMoments, Moment
from vitviz.core.layer import Features
from vitviz.core.tokens import Tokens

UNKNOWN = (
    "vitviz cannot tell where each of {}'s blocks ends, so it has no features; make each block a module that returns "
    "its tokens."
)


@dataclass(frozen=True, eq=False)
class Output:
    """Where in a pass a block's output is, or the last norm's, and how its tokens lie."""

    moment: Moment
    tokens: Tokens
    shape: tuple[int, ...]
    """For one picture."""
    channel_axis: int

    @property
    def channels(self) -> int:
        return self.shape[self.channel_axis]

    @property
    def picture_axis(self) -> int | None:
        """None where a batch's pictures might be folded in with the tokens."""
        return self.shape.index(1) if 1 in self.shape[:2] else None

    def rows(self, result: Tensor) -> Tensor:
        """[token, channel] of one picture."""
        return result.movedim(self.channel_axis, -1).reshape(-1, self.channels)


class KeepsFeatures(AtMoments):
    def __init__(self, outputs: Sequence[Output]) -> None:
        super().__init__({output.moment: partial(self._keep, output) for output in outputs})
        self._outputs, self._kept = outputs, dict[Moment, Features]()

    def _keep(self, output: Output, result: Tensor) -> None:
        if result.shape == output.shape:
            self._kept[output.moment] = Features(
                output.tokens, output.rows(result).float().to("cpu", copy=True).numpy()
            )

    def features(self) -> tuple[Features, ...]:
        """Nothing, if this pass went another way than the one that located them."""
        moments = [output.moment for output in self._outputs]
        return tuple(self._kept[moment] for moment in moments) if self._kept.keys() == set(moments) else ()

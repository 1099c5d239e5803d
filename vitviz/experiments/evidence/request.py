"""What every method is given, and what it returns."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from vitviz.capture.interventions import HeadsOff
from vitviz.capture.mode import Intervention, Observer
from vitviz.experiments.evidence.gradients import GradientPass
from vitviz.experiments.evidence.targets import Question
from vitviz.models.layout import Layout
from vitviz.models.model import Model


@dataclass(frozen=True, eq=False)
class Request:
    model: Model
    pixels: Tensor
    questions: list[Question]
    layers: range | None
    """None leaves them to the method."""
    off: HeadsOff

    @property
    def depth(self) -> int:
        return len(self.model.heads)

    def last(self, count: int) -> range:
        return range(max(self.depth - count, 0), self.depth)

    @property
    def layout(self) -> Layout:
        return self.model.layout_at(tuple(self.pixels.shape[2:]))

    def run(self, *parts: Observer | Intervention, since: int = 0) -> GradientPass:
        return GradientPass(self.model, self.pixels, *parts, self.off, since=since)

    def settled(self, run: GradientPass) -> list[Question]:
        return [question.settled(run.passed) for question in self.questions]


@dataclass(frozen=True, eq=False)
class Explanation:
    values: np.ndarray
    """[target, row, col]"""
    layers: range
    without_libra: bool = False
    """Set by the combined method on a model that Libra's rules do not cover."""

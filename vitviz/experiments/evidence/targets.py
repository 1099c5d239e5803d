"""What is explained: one number of a pass, through which gradients flow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import torch
from torch import Tensor

from vitviz.core.trace import Detection
from vitviz.errors import VitvizError
from vitviz.models.labels import class_index
from vitviz.models.model import Model
from vitviz.models.network import Passed

Class = int | str | Tensor | None
"""By number or name; None is the one predicted, or a regression's first value."""
Target = Class | Detection | Callable[[Any], Tensor]
"""A class, one of a trace's detections, or a function from what the module returns to one number."""
OR_A_FUNCTION = "In Python, a function of the model's output can be the target instead."


def is_class_number(target: Any) -> bool:
    """Also what `logits.argmax()` gives."""
    return isinstance(target.tolist() if isinstance(target, Tensor) else target, Integral)


@dataclass(frozen=True)
class Question:
    """Why `target`, and not `against`?"""

    model: Model
    target: Target
    against: Target = None
    negated: bool = False
    """Asks what lowers the `contrast`."""

    def __post_init__(self) -> None:
        for one in (self.target, self.against):
            if not (one is None or callable(one) or is_class_number(one) or isinstance(one, str | Detection)):
                raise VitvizError(
                    f"A target is a class's name or number, a detection, or a function of the output; got {one!r:.60}."
                )
        if self.is_about_a_class:
            self.model.require_labels(OR_A_FUNCTION)

    @property
    def is_about_a_class(self) -> bool:
        return not (callable(self.target) or isinstance(self.target, Detection))

    def settled(self, passed: Passed) -> Self:
        """With the class that this pass predicts, so that another pass is asked about the same one."""
        target = target_index(self.model, _logits(passed), self.target) if self.is_about_a_class else self.target
        is_against_a_class = is_class_number(self.against) or isinstance(self.against, str)
        if is_against_a_class and target_index(self.model, _logits(passed), self.against) == target:
            raise VitvizError("A class cannot be explained against itself; choose another for against.")
        return replace(self, target=target)

    def score(self, passed: Passed) -> Tensor:
        score = self._number(passed, self.target)
        return score if self.against is None else score - self._number(passed, self.against)

    def contrast(self, passed: Passed) -> Tensor:
        """The score, but for one of several classes its log-odds: what raises them all is evidence for none."""
        if self.negated:
            return -replace(self, negated=False).contrast(passed)
        has_rivals = self.is_about_a_class and self.model.task == "classes" and not self.model.prompts
        if self.against is not None or not has_rivals:
            return self.score(passed)
        logits = _logits(passed)
        index = target_index(self.model, logits, self.target)
        others = torch.cat([logits[:index], logits[index + 1 :]])
        return logits[index] - others.logsumexp(0) if len(others) else logits[index]

    def _number(self, passed: Passed, target: Target) -> Tensor:
        if isinstance(target, Detection):
            return self._of_detection(passed, target)
        if callable(target):
            return _of_function(passed, target)
        logits = _logits(passed)
        return logits[target_index(self.model, logits, target)]

    def _of_detection(self, passed: Passed, detection: Detection) -> Tensor:
        """Its query's logit for its class."""
        logits, labels = _logits(passed), self.model.network.detector_labels
        if detection.label not in labels or not 0 <= detection.query < len(logits):
            raise VitvizError(f"{self.model.name} made no such detection; take one of its own trace.detections.")
        return logits[detection.query, labels.index(detection.label)]


def target_index(model: Model, logits: Tensor, target: Any) -> int:
    if target is None:
        return 0 if model.task == "regression" else int(logits.argmax())
    return class_index(target, model.require_labels())


def _logits(passed: Passed) -> Tensor:
    assert passed.output is not None
    return passed.output[0]


def _of_function(passed: Passed, function: Callable[[Any], Tensor]) -> Tensor:
    with torch.enable_grad():
        number = function(passed.returned)
    if not isinstance(number, Tensor) or number.numel() != 1:
        got = f"shape {tuple(number.shape)}" if isinstance(number, Tensor) else type(number).__name__
        raise VitvizError(f"A target function returns a tensor of one number; got {got}, so sum it or pick one.")
    if not number.requires_grad:
        raise VitvizError(
            "No gradient leads from the target function's result to the model; compute it from the function's "
            "argument with torch, without detach or argmax."
        )
    if not number.isfinite():
        raise VitvizError("The target function gave NaN or infinity, as a mean over an empty mask does; mend that.")
    return number.reshape(())

"""What an evidence figure explains, and the words for it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vitviz.errors import VitvizError

if TYPE_CHECKING:
    from vitviz.core.trace import Detection, Trace
    from vitviz.models.model import Model
    from vitviz.vocabulary import Method


@dataclass(frozen=True)
class Targets:
    model: Model
    targets: tuple[Any, ...]
    """Classes by number, functions, or detections."""
    against: Any = None

    @classmethod
    def of(cls, model: Model, traces: Sequence[Trace], targets: Sequence[Any], against: Any) -> Targets:
        from vitviz.experiments.evidence.targets import Question
        from vitviz.models.labels import class_index

        def settled(target: Any) -> Any:
            if callable(target):
                return target
            Question(model, target)  # refuses what is no target, or a model with no classes
            return traces[0].predicted if target is None else class_index(target, model.require_labels())

        if traces[0].detections and not any(map(callable, targets)):
            return cls(model, _detections(traces, targets, against))
        return cls(model, tuple(map(settled, targets or [None])), None if against is None else settled(against))

    @property
    def titles(self) -> list[str]:
        but_not = "" if self.against is None else f", not {self._name(self.against)}"
        return [self._name(target) + but_not for target in self.targets]

    def subject(self, method: Method) -> str:
        from vitviz.core.trace import Detection
        from vitviz.models.phrases import EMPTY_PHRASE

        first, *others = self.targets
        if isinstance(first, Detection):
            return f"{'each' if others else 'the'} detection, shown with its box,"
        are_classes = not any(map(callable, self.targets))
        if not others:
            subject = self._quoted(first)
        elif are_classes:
            subject = "each predicted value" if self.model.task == "regression" else "each class"
        else:
            subject = "each target"
        if self.against is not None:
            return f"{subject} against {self._quoted(self.against)}"
        if self.model.prompts and are_classes and method == "combined":
            rest = [phrase for at, phrase in enumerate(self.model.prompts) if [at] != list(self.targets)]
            rest = rest or [EMPTY_PHRASE]
            return f"{subject} against " + (f"“{rest[0]}”" if len(rest) == 1 else "the other phrases")
        return subject

    def scores(self, traces: Sequence[Trace]) -> str:
        """An unlikely class has a brightest place too, so the caption says how likely each one is."""
        classes = [one for one in dict.fromkeys([*self.targets, self.against]) if isinstance(one, int)]
        if not classes:
            return ""
        each = (
            f"{self._name(index)}, {' / '.join(trace.score_text(trace.scores()[index]) for trace in traces)}"
            for index in classes
        )
        quantity = "Probability" if traces[0].has_probabilities else "Predicted value"
        return f"{quantity}{', image by image' if len(traces) > 1 else ''}: {'; '.join(each)}."

    def _quoted(self, target: Any) -> str:
        """A phrase would run into the sentence around it."""
        return f"“{self._name(target)}”" if self.model.prompts and isinstance(target, int) else self._name(target)

    def _name(self, target: Any) -> str:
        from vitviz.models.labels import short_label

        if isinstance(target, int):
            return short_label(self.model.require_labels()[target])
        if not callable(target):
            return str(target.name)
        name = getattr(target, "__name__", "")
        return name if name.isidentifier() else f"function {[*self.targets, self.against].index(target) + 1}"


def plain_target(target: Any) -> Any:
    """A class's number as a recipe can hold it."""
    from vitviz.experiments.evidence.targets import is_class_number

    return int(target) if is_class_number(target) else target


def listed_targets(targets: Any) -> list[Any]:
    """From one, or from several."""
    targets = [] if targets is None else plain_target(targets)
    is_one = isinstance(targets, str) or not isinstance(targets, Iterable) or getattr(targets, "ndim", 1) == 0
    return [targets] if is_one else list(map(plain_target, targets))


def _detections(traces: Sequence[Trace], queries: Sequence[Any], against: Any) -> tuple[Detection, ...]:
    found = {str(one.query): one for one in traces[0].detections}
    if len(traces) > 1 or against is not None:
        raise VitvizError("A detection is explained on one picture, and against no class; leave the rest out.")
    for query in queries:
        if str(query) not in found:
            raise VitvizError(f"A detector's target is a query, from 0 to {len(found) - 1}; got {query!r}.")
    return tuple(found[str(query)] for query in queries) or (traces[0].detections[0],)

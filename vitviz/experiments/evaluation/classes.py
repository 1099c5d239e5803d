"""Which of a model's classes each of a data set's labels is."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal

from vitviz.datasets import Example
from vitviz.errors import AmbiguousError, VitvizError, listed
from vitviz.models.labels import class_index, imagenet_labels, short_label
from vitviz.models.model import Model

Classes = Literal["order", "numbers", "groups"] | Mapping[str, int | str | None] | None
"""By default a label is a class's name or WordNet id. "order" numbers them alphabetically, as ImageFolder does;
"numbers" takes them as the classes' numbers; with "groups" no answer is right or wrong, unless every label names one
of that model's classes; a mapping gives each its class.
"""
WORDNET_ID = re.compile(r"n\d{8}(?!\d)")


class UnknownLabelsError(AmbiguousError):
    """These `labels` are no classes of the `model`."""

    def __init__(self, doubt: str, choices: Mapping[str, Mapping[str, Any]], model: str, labels: list[str]) -> None:
        super().__init__(doubt, choices)
        self.args, self.model, self.labels = (doubt, choices, model, labels), model, labels


class ClassMatcher:
    def __init__(self, model: Model, classes: Classes) -> None:
        if not (classes in (None, "order", "numbers", "groups") or isinstance(classes, Mapping)):
            raise VitvizError(f"classes is order, numbers, groups, or a mapping of labels to classes; got {classes!r}.")
        self._model, self._rule = model, classes
        self._given = {str(label): own for label, own in classes.items()} if isinstance(classes, Mapping) else {}
        self._names = model.labels or ()
        self._has_answers = model.task in ("classes", "labels") and len(self._names) > 1
        self._in_order: list[str] = []
        self.found: dict[str, int | None] = {}
        """By label."""

    def match(self, examples: Iterable[Example], *, are_all: bool) -> None:
        """Asks, where a label is no class. Only with all of a data set at hand is the order of its labels known."""
        new = {str(one.label): one for one in examples if one.label is not None and str(one.label) not in self.found}
        self._in_order = sorted(new) if are_all else self._in_order
        if self._rule == "groups":
            self.found |= self._as_groups(list(new))
            return
        found, strangers = {}, []
        for label, example in new.items():
            try:
                found[label] = self._class_of(label, example) if self._has_answers else None
            except VitvizError:
                if self._rule in ("order", "numbers") or label in self._given:
                    raise
                strangers.append(example)
        if strangers:
            raise self._question(strangers)
        self.found |= found

    def _as_groups(self, labels: list[str]) -> dict[str, int | None]:
        """One label that is no name of a class shows that the others matched by chance."""
        if self._has_answers and not any(map(str.isdecimal, labels)):
            with contextlib.suppress(VitvizError):
                return {label: self._by_name(label) for label in labels}
        self._has_answers = False
        return dict.fromkeys([*self.found, *labels])

    def _class_of(self, label: str, example: Example) -> int | None:
        if label in self._given:
            return None if (given := self._given[label]) is None else class_index(given, self._names)
        if self._rule == "order":
            return self._unless_named_otherwise(label, self._by_order(label, example))
        if self._rule == "numbers" or (self._rule is None and isinstance(example.label, int) and not self._are_digits):
            return class_index(int(label) if label.isdecimal() else label, self._names)
        return self._by_name(label)

    def _by_name(self, label: str) -> int:
        if (wordnet := WORDNET_ID.match(label)) and wordnet[0] in self._wordnet_ids:
            return self._wordnet_ids[wordnet[0]]
        if label.isdecimal() and label not in self._names:
            raise VitvizError("Folders named by digits may be numbered by value, or alphabetically.")
        with contextlib.suppress(VitvizError):
            return class_index(label, self._names)
        with contextlib.suppress(VitvizError):
            return class_index(label.replace("_", " "), self._names)
        return self._in_a_phrase(label)

    @property
    def _are_digits(self) -> bool:
        return all(name.isdecimal() for name in self._names)

    def _by_order(self, label: str, example: Example) -> int:
        if example.number is not None:
            return class_index(example.number, self._names)
        if len(self._in_order) != len(self._names):
            raise VitvizError(
                f"{self._model.name} has {len(self._names)} classes, and the pictures have {len(self._in_order)} known "
                "labels, so their order does not tell; map each label to its class."
            )
        return self._in_order.index(label)

    def _unless_named_otherwise(self, label: str, index: int) -> int:
        """The order may have been the answer for another model."""
        if not label.isdecimal() and label in self._names and self._names[index] != label:
            raise VitvizError(
                f"By order, {label!r} is class {index}, which {self._model.name} calls {self._names[index]!r}; "
                "evaluate that model apart, by its classes' names."
            )
        return index

    def _in_a_phrase(self, label: str) -> int:
        ending = re.compile(rf"\b{re.escape(label.replace('_', ' '))}\W*$", re.IGNORECASE)
        found = [index for index, phrase in enumerate(self._model.prompts) if ending.search(phrase)]
        if len(found) != 1:
            raise VitvizError(f"No one class is named {label!r}.")
        return found[0]

    @cached_property
    def _wordnet_ids(self) -> dict[str, int]:
        """Libraries spell a few of ImageNet's names differently."""
        from timm.data import ImageNetInfo

        for subset in ("imagenet-1k", "imagenet-12k", "imagenet-21k-goog", "imagenet-22k", "imagenet-22k-ms"):
            if len(ids := ImageNetInfo(subset).label_names()) == len(self._names):
                pairs = zip(self._names, imagenet_labels(subset), strict=True)
                if sum(short_label(ours) == short_label(theirs) for ours, theirs in pairs) > 0.9 * len(ids):
                    return {own: index for index, own in enumerate(ids)}
        return {}

    def _question(self, strangers: list[Example]) -> AmbiguousError:
        labels, count = [str(one.label) for one in strangers], len(self._names)
        choices = {}
        if len(self._in_order) == count or all(one.number in range(count) for one in strangers):
            choices["They are its classes in alphabetical order, or in the data set's"] = {"classes": "order"}
        if all(label.isdecimal() and int(label) < count for label in labels):
            choices["They are the numbers of its classes"] = {"classes": "numbers"}
        choices["They only group the pictures"] = {"classes": "groups"}
        return UnknownLabelsError(
            f"It is unclear which classes of {self._model.name} ({listed(list(map(short_label, self._names)))}) the "
            f"labels {listed(list(map(repr, labels)))} stand for, unless classes maps each to one",
            choices,
            self._model.name,
            labels,
        )

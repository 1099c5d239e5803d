"""Class names, from a list, a mapping or a file."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Integral
from typing import Any, SupportsInt

from vitviz.errors import VitvizError, did_you_mean, tell
from vitviz.files import InputFile
from vitviz.models.label_files import parse_labels

Labels = Sequence[str] | Mapping[Any, Any] | str | os.PathLike[str] | InputFile
"""Names in class order, a mapping between names and indices, a file of either, or "imagenet"."""


class Phrase(str):
    """A class that the user worded. Its commas set no synonyms apart."""


def read_labels(labels: Labels) -> tuple[str, ...]:
    if isinstance(labels, str) and labels == "imagenet":
        return imagenet_labels("imagenet-1k")
    content, where = labels, "the labels"
    if isinstance(labels, str | os.PathLike | InputFile):
        file = InputFile.of(labels)
        content, where = parse_labels(file), file.name
    if isinstance(content, Mapping):
        content = _by_index(content, where)
        # A load refuses given names that are not as many as the outputs, so this cannot hide a background class.
        if content and content.keys() == set(range(1, len(content) + 1)):
            tell(f"Classes are numbered from 1 in {where}; class 1 is taken as the model's first output, class 0.")
            content = {index - 1: name for index, name in content.items()}
    return names_in(content, where)


def names_by_number(labels: Labels) -> dict[int, str]:
    """For a mask's classes, whose numbers may have gaps."""
    content = parse_labels(InputFile.of(labels)) if isinstance(labels, str | os.PathLike | InputFile) else labels
    if isinstance(content, Mapping):
        return {number: str(name) for number, name in _by_index(content, "the masks' classes").items()}
    return dict(enumerate(names_in(content, "the masks' classes")))


def names_in(labels: Any, where: str) -> tuple[str, ...]:
    """A mapping must start at 0: in a checkpoint, one that starts at 1 may leave output 0 to the background."""
    if isinstance(labels, Mapping):
        by_index = _by_index(labels, where)
        if by_index.keys() != set(range(len(by_index))):
            gaps = [index + 1 for index in sorted(by_index)[:-1] if index + 1 not in by_index] or [0]
            raise VitvizError(
                f"There is no class {gaps[0]} in {where}; number the classes with no gaps, or give a plain list."
            )
        labels = [by_index[index] for index in range(len(by_index))]
    if isinstance(labels, str) or not hasattr(labels, "__iter__"):
        raise VitvizError(f"There are no names in {where}; give a list of them, or map class numbers to names.")
    # ImageNet's well-known index file pairs each name with a WordNet id.
    return tuple(str(name[-1] if isinstance(name, list | tuple) and name else name).strip() for name in labels)


def _by_index(labels: Mapping[Any, Any], where: str) -> dict[int, Any]:
    labels = labels.get("id2label", labels)
    names_first = all(isinstance(index, Integral) for index in labels.values()) or not any(map(_is_index, labels))
    by_index = {}
    for key, value in labels.items():
        index, name = (value, key) if names_first else (key, value)
        if not _is_index(index):
            raise VitvizError(f"{key!r} has no class number in {where}; map numbers to names, or give a plain list.")
        if int(index) in by_index:
            raise VitvizError(f"Class {index} has two names in {where}; give each class one.")
        if name is None or isinstance(name, Mapping):
            raise VitvizError(f"Class {index} has no plain name in {where}; map each number to its name alone.")
        by_index[int(index)] = name
    return by_index


def _is_index(value: Any) -> bool:
    return str(value).isdecimal()


@cache
def imagenet_labels(subset: str) -> tuple[str, ...]:
    from timm.data import ImageNetInfo

    info = ImageNetInfo(subset)
    return tuple(info.index_to_description(index) for index in range(info.num_classes()))


def short_label(label: str) -> str:
    """The first of ImageNet's synonyms."""
    return _synonyms(label)[0]


def _synonyms(label: str) -> list[str]:
    return [label] if isinstance(label, Phrase) else [part.strip() for part in label.split(",")]


def class_index(target: SupportsInt | str, labels: Sequence[str]) -> int:
    """A class by its number, its name, or one of the synonyms in its name."""
    if isinstance(target, str):
        wanted = target.strip().casefold()
        found = [index for index, label in enumerate(labels) if label.casefold() == wanted] or [
            index for index, label in enumerate(labels) if wanted in map(str.casefold, _synonyms(label))
        ]
        if len(found) > 1:
            choices = "; ".join(f"{index} for {labels[index]}" for index in found[:6])
            raise VitvizError(f"Several classes are named {target!r}; give a number: {choices}.")
        if found:
            return found[0]
        if not wanted.isdecimal():
            synonyms = {part for label in labels for part in _synonyms(label)}
            raise VitvizError(f"No class is named {target!r}; give a name or a number.{did_you_mean(target, synonyms)}")
    if not 0 <= int(target) < len(labels):
        raise VitvizError(f"Class {target} is out of range; choose 0 to {len(labels) - 1}.")
    return int(target)

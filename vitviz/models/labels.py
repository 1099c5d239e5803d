"""Class names, from a list or from a text or JSON file."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from vitviz.errors import VitvizError, did_you_mean
from vitviz.files import InputFile

Labels = Sequence[str] | Mapping[Any, Any] | str | os.PathLike[str] | InputFile
"""Names in class order, a mapping between names and indices, a file of either, or "imagenet"."""


def read_labels(labels: Labels) -> tuple[str, ...]:
    if isinstance(labels, str) and labels == "imagenet":
        return imagenet_labels("imagenet-1k")
    if not isinstance(labels, str | os.PathLike | InputFile):
        return names_in(labels, "The labels")
    file = InputFile.of(labels)
    try:
        text = file.read().decode("utf-8-sig").strip()
        if "\0" in text:
            raise UnicodeError
        if file.name.lower().endswith(".json") or text.startswith(("{", '["', "[\n", "[\r")):
            return names_in(json.loads(text), file.name)
    except UnicodeError as error:
        raise VitvizError(f"{file.name} is not UTF-8 text; save it as UTF-8.") from error
    except json.JSONDecodeError as error:
        raise VitvizError(f"{file.name} is not valid JSON ({error}); mend it, or list one name a line.") from error
    names = [line.strip() for line in text.splitlines()] or [""]
    if "" in names:
        raise VitvizError(f"Line {names.index('') + 1} of {file.name} is blank; give every class a name, one a line.")
    return tuple(names)


def names_in(labels: Any, where: str) -> tuple[str, ...]:
    if isinstance(labels, Mapping):
        labels = labels.get("id2label", labels)
        if all(isinstance(index, int) for index in labels.values()):
            labels = {index: name for name, index in labels.items()}
        by_index = {str(index): name for index, name in labels.items()}
        if by_index.keys() != {str(index) for index in range(len(labels))}:
            raise VitvizError(f"{where} must number the classes from 0 with no gaps; mend it, or give a plain list.")
        labels = [by_index[str(index)] for index in range(len(labels))]
    if isinstance(labels, str) or not hasattr(labels, "__iter__"):
        raise VitvizError(f"{where} must be a list of names, or map class numbers to names.")
    # ImageNet's well-known index file pairs each name with a WordNet id.
    return tuple(str(name[-1] if isinstance(name, list | tuple) and name else name).strip() for name in labels)


def imagenet_labels(subset: str) -> tuple[str, ...]:
    from timm.data import ImageNetInfo

    info = ImageNetInfo(subset)
    return tuple(info.index_to_description(index) for index in range(info.num_classes()))


def short_label(label: str) -> str:
    """The first of ImageNet's synonyms."""
    return label.split(",")[0]


def class_index(target: int | str, labels: Sequence[str]) -> int:
    """A class by its number, its name, or one of the synonyms in its name."""
    if isinstance(target, str):
        wanted = target.strip().casefold()
        found = [index for index, label in enumerate(labels) if label.casefold() == wanted] or [
            index for index, label in enumerate(labels) if wanted in map(str.strip, label.casefold().split(","))
        ]
        if len(found) > 1:
            choices = "; ".join(f"{index} for {labels[index]}" for index in found[:6])
            raise VitvizError(f"Several classes are named {target!r}; give a number: {choices}.")
        if found:
            return found[0]
        if not wanted.isdecimal():
            synonyms = {part.strip() for label in labels for part in label.split(",")}
            raise VitvizError(f"No class is named {target!r}; give a name or a number.{did_you_mean(target, synonyms)}")
    if not 0 <= int(target) < len(labels):
        raise VitvizError(f"Class {target} is out of range; choose 0 to {len(labels) - 1}.")
    return int(target)

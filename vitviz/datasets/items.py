"""What a data set or a loader yields: a picture, a tuple or a dict, alone or as a batch."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from PIL import Image

from vitviz.errors import VitvizError, listed
from vitviz.files import InputFile
from vitviz.images import Picture, PictureSource, detached
from vitviz.images.arrays import Array

Label = str | int | float

PICTURE_KEYS = ("pixel_values", "image", "images", "img", "video", "input_values")
LABEL_KEYS = ("label", "labels", "target")
NAME_KEYS = ("path", "file_name", "filename")
AS_A_DICT = "give each item as {'image': ..., 'label': ...}"


@dataclass(frozen=True, eq=False)
class Example:
    source: PictureSource
    name: str = ""
    """Empty for pixels that come from no file and no data set; opening names those by their content."""
    label: Label | None = None
    """The name of its class where that is known, and else whatever was given."""
    number: int | None = None
    """The data set's own number for a class that `label` names. It need not be the model's."""
    mask: Any = None
    """What a dict holds under that key."""
    planes: tuple[Any, ...] = ()
    """What a tuple holds after the picture that could be its mask."""

    @classmethod
    def of(cls, source: "PictureSource | Self") -> Self:
        return source if isinstance(source, cls) else cls(source)  # type: ignore[arg-type]

    def detached(self) -> Self:
        return replace(self, source=detached(self.source))


def examples_in(item: Any, *, rank: int, classes: Sequence[str] = (), is_batch: bool = False) -> list[Example]:
    """An array of more than `rank` axes is a batch too."""
    if isinstance(item, Example):
        return [item]
    if is_batch and _is_uncollated(item, rank):
        return [example for one in item for example in examples_in(one, rank=rank, classes=classes)]
    pictures, targets, names = _parts(item)
    is_batch = is_batch or (isinstance(pictures, Array) and pictures.ndim > rank)
    if is_batch and not (isinstance(pictures, Array) or _are_pictures(pictures)):
        raise VitvizError(f"A batch holds {type(pictures).__name__} in place of its pictures; {AS_A_DICT}.")
    if isinstance(pictures, tuple | list) and (not is_batch or _are_views(pictures, rank)):
        raise VitvizError(f"An item holds {len(pictures)} views of its picture; give one of them.")
    count = len(pictures) if is_batch else None
    labels = [own for target in targets if (own := _scalars(target, count))]
    labels = [own for own in labels if not isinstance(own[0], str)] or labels  # text beside a number is a path
    if len(labels) > 1 and any(own != labels[0] for own in labels):
        raise VitvizError(f"It is unclear which of {len(labels)} values beside a picture is its label; {AS_A_DICT}.")
    each = zip(
        pictures if is_batch else [pictures],
        _scalars(names, count) or [""] * (count or 1),
        labels[0] if labels else [None] * (count or 1),
        strict=False,  # a batch may be empty
    )
    examples = [_example(picture, str(name), label, classes) for picture, name, label in each]
    masks = _each(item.get("mask"), count) if isinstance(item, Mapping) else []
    beside = [] if isinstance(item, Mapping) else [own for target in targets if (own := _each(target, count))]
    return [
        replace(one, mask=masks[at] if masks else None, planes=tuple(own[at] for own in beside if _is_plane(own[at])))
        for at, one in enumerate(examples)
    ]


def is_labelled_batch(images: Any) -> bool:
    """`next(iter(loader))` is a list, but not one of pictures."""
    is_pair = isinstance(images, list | tuple) and len(images) == 2 and all(isinstance(one, Array) for one in images)
    return is_pair and images[0].ndim > 3 and images[1].shape == images[0].shape[:1]


def _is_uncollated(batch: Any, rank: int) -> bool:
    """A plain list of items, as `collate_fn=list` leaves them."""
    if not isinstance(batch, tuple | list) or _are_views(batch, rank):
        return False
    return not any(map(_are_pictures, batch)) and all(
        _is_picture(one) or isinstance(one, tuple | Mapping) for one in batch
    )


def _example(picture: Any, name: str, label: Any, classes: Sequence[str]) -> Example:
    if isinstance(label, int) and label in range(len(classes)):
        return Example(picture, name, classes[label], label)
    return Example(picture, name, label)


def _parts(item: Any) -> tuple[Any, list[Any], Any]:
    """The pictures, whatever may be their labels, and their names."""
    if isinstance(item, Mapping):
        keys = [key for key in PICTURE_KEYS if key in item]
        if keys[:1] != ["pixel_values"] and len(keys) != 1:  # a processor leaves its source beside pixel_values
            raise VitvizError(
                f"It is unclear which of an item's keys ({listed([repr(key) for key in keys or item])}) holds its "
                f"picture; {AS_A_DICT}."
            )
        name = next((item[key] for key in NAME_KEYS if key in item), None)
        return item[keys[0]], [item[key] for key in LABEL_KEYS if key in item], name
    if not isinstance(item, tuple | list):
        return item, [], None
    if not item or not (_is_picture(item[0]) or _are_pictures(item[0])):
        kinds = listed([type(part).__name__ for part in item])
        raise VitvizError(f"An item ({kinds}) does not start with its picture; {AS_A_DICT}.")
    return item[0], list(item[1:]), None


def _is_picture(part: Any) -> bool:
    if isinstance(part, Array):
        return part.ndim > 1
    return isinstance(part, str | bytes | os.PathLike | InputFile | Image.Image | Picture)


def _is_plane(part: Any) -> bool:
    """Boxes are four wide."""
    return isinstance(part, Image.Image) or (isinstance(part, Array) and sum(side > 4 for side in part.shape) > 1)


def _are_pictures(part: Any) -> bool:
    return isinstance(part, tuple | list) and all(map(_is_picture, part))


def _are_views(pictures: Sequence[Any], rank: int) -> bool:
    """A loader turns each item's list of crops into a list of batches."""
    return any(isinstance(one, Array) and one.ndim > rank for one in pictures)


def _each(values: Any, count: int | None) -> list[Any]:
    """One for each picture of a batch, or for a lone one; or else none."""
    if count is None:
        return [values]
    has_items = isinstance(values, tuple | list) or getattr(values, "ndim", 0) > 0
    return list(values) if has_items and len(values) == count else []


def _scalars(values: Any, count: int | None) -> list[Any]:
    """A mask, a box or a row of scores gives none."""
    scalars = list(map(_scalar, _each(values, count)))
    return [] if None in scalars else scalars


def _scalar(value: Any) -> Label | None:
    if isinstance(value, Array | np.generic) and np.prod(value.shape) == 1:
        value = value.item()
    if isinstance(value, os.PathLike):
        return str(value)
    return value if isinstance(value, Label) else None

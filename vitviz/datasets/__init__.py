"""Single pictures with their names and labels, from folders, lists, batches, data sets and loaders."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch.utils.data import DataLoader, Dataset, IterableDataset

from vitviz.datasets.items import Example as Example
from vitviz.datasets.items import examples_in, is_labelled_batch
from vitviz.datasets.labels import Labels, labels_of
from vitviz.datasets.loaders import can_be_reordered, class_names, each_of_dataset, each_of_loader, indices_of
from vitviz.datasets.randomness import generators_of, undisturbed
from vitviz.errors import VitvizError
from vitviz.files import InputFile, Names
from vitviz.folders import each_picture, sample
from vitviz.images import Picture, PictureSource
from vitviz.images.arrays import Array

Images = PictureSource | Iterable[Any] | Dataset[Any]


@dataclass(frozen=True)
class Counted:
    """Examples that are loaded as they are asked for, once, but whose number is known."""

    examples: Iterator[Example]
    count: int

    def __iter__(self) -> Iterator[Example]:
        return self.examples

    def __len__(self) -> int:
        return self.count


def examples_of(
    images: Images,
    *,
    labels: Labels | None = None,
    slices: int | None = None,
    limit: int | None = None,
    seed: int = 0,
    shuffled: bool = False,
) -> Iterable[Example]:
    """A list where all are at hand, `Counted` for a data set or its loader, and else an iterator.

    `labels` is a CSV file or a mapping, by the files' names; without it, class folders label their files. `slices` is
    the model's: with None, an array of four axes is a batch. `limit` takes a seeded sample, and `shuffled` gives a
    seeded order to all but a stream with no limit. Every random state stays as it was.
    """

    def chosen(items: Iterable[Any], keep: Any = lambda item: item) -> list[Any]:
        listed = list(sample(items, limit, seed, keep))
        return random.Random(seed).sample(listed, len(listed)) if shuffled else listed

    split = partial(examples_in, rank=3 if slices is None else 4)
    if _is_one_item(images) or isinstance(images, Sequence):
        items: Any = [images] if _is_one_item(images) else images
        return chosen(_labelled(list(_named(one for item in items for one in split(item))), labels))
    if labels is not None:
        raise VitvizError("labels= is for folders and lists of files; a data set or a stream gives its own.")
    is_loader = isinstance(images, DataLoader)
    if can_be_reordered(images) if isinstance(images, DataLoader) else _has_indices(images):
        indices = chosen(indices_of(images, seed))
        each = each_of_loader if is_loader else each_of_dataset
        return Counted(_named(undisturbed(each(images, indices, split), seed)), len(indices))
    stream = _named(_each_of_stream(images, split, seed))
    return stream if limit is None else chosen(stream, Example.detached)


def _is_one_item(images: Any) -> bool:
    has_items = isinstance(images, Iterable) or _has_indices(images)
    return not has_items or isinstance(images, str | bytes | Mapping | Array) or is_labelled_batch(images)


def _has_indices(images: Any) -> bool:
    return isinstance(images, Sized) and hasattr(images, "__getitem__") and not isinstance(images, IterableDataset)


def _each_of_stream(images: Any, split: Any, seed: int) -> Iterator[Example]:
    is_loader = isinstance(images, DataLoader)
    classes = class_names(images.dataset if is_loader else images)
    is_batch = is_loader and images.batch_sampler is not None
    own_seed = seed if is_loader or isinstance(images, Dataset) else None
    for item in undisturbed(_with_own_workers(images) if is_loader else images, own_seed, generators_of(images)):
        yield from split(item, classes=classes, is_batch=is_batch)


def _with_own_workers(loader: DataLoader[Any]) -> DataLoader[Any]:
    """A loader with persistent workers has one iterator, so a second loop would restart the training's epoch."""
    if not loader.persistent_workers:
        return loader
    twin = object.__new__(type(loader))
    vars(twin).update(vars(loader), persistent_workers=False)
    return twin


def _named(examples: Iterable[Example]) -> Iterator[Example]:
    """Folders are opened, and no name comes twice."""
    names = Names()
    for example in examples:
        for source in each_picture([example.source]):
            own = source.name if isinstance(source, InputFile | Picture) else example.name
            name = own and names.unused(own)
            if isinstance(source, InputFile) and source.name != name:
                source = replace(source, name=name)
            yield replace(example, source=source, name=name)


def _labelled(examples: list[Example], labels: Labels | None) -> list[Example]:
    if labels is None and any(example.label is not None for example in examples):
        return examples
    found = labels_of([example.name for example in examples], labels)
    return [replace(example, label=found.get(example.name), number=None) for example in examples]

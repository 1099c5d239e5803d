"""A data set with indices, or its loader: only the items that are wanted, each named as it is in the data set."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, Subset

from vitviz.datasets.items import Example
from vitviz.datasets.randomness import generators_of, undisturbed
from vitviz.files import as_text

Split = Callable[..., list[Example]]


def can_be_reordered(loader: DataLoader[Any]) -> bool:
    """A subclass may change what it yields, and another batch sampler may keep pictures of one shape together."""
    return (
        type(loader).__iter__ is DataLoader.__iter__
        and type(loader.batch_sampler) is BatchSampler
        and isinstance(loader.batch_sampler.sampler, Sized)
        and not isinstance(loader.dataset, IterableDataset)
    )


def indices_of(images: Any, seed: int) -> Sequence[int]:
    """Of a loader, those that its sampler draws, once each and in order; so shuffling makes no difference."""
    if not isinstance(images, DataLoader):
        return range(len(images))
    batches: Any = images.batch_sampler
    return next(undisturbed(map(_distinct, [batches.sampler]), seed, generators_of(images)))


def _distinct(sampler: Any) -> list[int]:
    return sorted(set(map(int, sampler)))


def each_of_dataset(dataset: Any, indices: list[int], split: Split) -> Iterator[Example]:
    classes = class_names(dataset)
    for index in indices:
        for example in split(dataset[index], classes=classes):
            yield _named(example, dataset, index)


def each_of_loader(loader: Any, indices: list[int], split: Split) -> Iterator[Example]:
    """Through a loader of our own, since the user's may be in the middle of an epoch."""
    batches, classes = list(BatchSampler(indices, loader.batch_sampler.batch_size, False)), class_names(loader.dataset)
    kept = ("collate_fn", "num_workers", "worker_init_fn", "multiprocessing_context", "timeout")
    own = DataLoader(loader.dataset, batch_sampler=batches, **{name: getattr(loader, name) for name in kept})
    for batch, item in zip(batches, own, strict=True):
        examples = split(item, classes=classes, is_batch=True)
        if len(examples) == len(batch):
            examples = [_named(one, loader.dataset, index) for one, index in zip(examples, batch, strict=True)]
        yield from examples


def class_names(dataset: Any) -> Sequence[str]:
    """As torchvision's data sets and Hugging Face's give them. After a target_transform, the numbers are others."""
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    features = getattr(dataset, "features", None)
    if isinstance(features, Mapping):
        return getattr(features.get("label", features.get("labels")), "names", ())
    classes = getattr(dataset, "classes", None)
    if getattr(dataset, "target_transform", None) or not isinstance(classes, list | tuple | np.ndarray):
        return ()
    return [str(name[0] if isinstance(name, tuple) else name) for name in classes]  # ImageNet's have synonyms


def _named(example: Example, dataset: Any, index: int) -> Example:
    return example if example.name else replace(example, name=_name(dataset, index))


def _name(dataset: Any, index: int) -> str:
    """By ImageFolder's `samples` or MONAI's `data`, if there is one for each item."""
    while isinstance(dataset, Subset):
        dataset, index = dataset.dataset, int(dataset.indices[index])
    listed = getattr(dataset, "samples", getattr(dataset, "data", None))
    path = listed[index] if isinstance(listed, list) and len(listed) == len(dataset) else None
    if isinstance(path, Mapping):
        path = path.get("image")
    elif isinstance(path, tuple):
        path = path[0]
    if not isinstance(path, str | os.PathLike):
        return f"item {index}"
    path, root = PurePath(path), getattr(dataset, "root", None)
    is_below = isinstance(root, str | os.PathLike) and path.is_relative_to(root)
    return as_text((path.relative_to(str(root)) if is_below else path).as_posix())

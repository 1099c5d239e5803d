"""Which pictures a folder, a list or an upload holds, and a fair sample of them."""

import heapq
import os
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from vitviz.errors import VitvizError
from vitviz.files import InputFile, Names
from vitviz.images import PictureSource
from vitviz.images.listing import pictures_in

Item = TypeVar("Item")


def each_picture(sources: PictureSource | Iterable[PictureSource]) -> Iterator[PictureSource]:
    """Folders opened, and files given names that tell them apart."""
    single = isinstance(sources, str | bytes | os.PathLike) or not isinstance(sources, Iterable)
    if single or getattr(sources, "ndim", 4) < 4:
        sources = [sources]  # type: ignore[list-item]
    names = Names()
    for source in sources:  # type: ignore[union-attr]
        if not isinstance(source, str | os.PathLike):
            yield source  # type: ignore[misc]
            continue
        path = Path(source).expanduser()
        for file in pictures_in(path) if path.is_dir() else [InputFile.of(path)]:
            yield InputFile(names.unused(file.name), file.source)


def sample(
    items: Iterable[Item], limit: int | None, seed: int, keep: Callable[[Item], Item] = lambda item: item
) -> Iterable[Item]:
    """A seeded random sample in the original order. It holds at most `limit` items, each as `keep` returns it."""
    if limit is None:
        return items
    if limit < 1:
        raise VitvizError(f"The limit is a number of pictures, at least 1; got {limit}.")
    dice = random.Random(seed)
    chosen: list[tuple[float, int, Item]] = []
    for place, item in enumerate(items):
        luck = -dice.random()
        if len(chosen) < limit:
            heapq.heappush(chosen, (luck, place, keep(item)))
        elif luck > chosen[0][0]:
            heapq.heapreplace(chosen, (luck, place, keep(item)))
    return [item for _, _, item in sorted(chosen, key=lambda entry: entry[1])]

"""Which pictures a folder, a list or an upload holds, and a fair sample of them."""

import heapq
import os
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import TypeVar

from vitviz.errors import VitvizError, listed, tell
from vitviz.files import InputFile, Names, as_text
from vitviz.images import PictureSource
from vitviz.images.companions import masks_among
from vitviz.images.listing import pictures_in

Item = TypeVar("Item")


def each_picture(sources: PictureSource | Iterable[PictureSource]) -> Iterator[PictureSource]:
    """Folders opened, without the masks in them, and files given names that tell them apart."""
    single = isinstance(sources, str | bytes | os.PathLike) or not isinstance(sources, Iterable)
    if single or getattr(sources, "ndim", 4) < 4:
        sources = [sources]  # type: ignore[list-item]
    names = Names()
    for source in sources:  # type: ignore[union-attr]
        if not isinstance(source, str | os.PathLike):
            yield source  # type: ignore[misc]
            continue
        for file in without_masks(_files_at(source)):
            yield InputFile(names.unused(file.name), file.source)


def without_masks(files: list[InputFile]) -> list[InputFile]:
    if masks := set(masks_among(files)):
        tell(f"Left out as masks: {listed([file.name for file in files if file in masks])}.")
    return [file for file in files if file not in masks]


def data_set_files(places: Iterable[str | os.PathLike[str] | InputFile]) -> list[InputFile]:
    """Pictures and masks, which are paired and labelled by their names.

    So where those would lose the class folders, or be alike in two places, each is the path from a shared folder.
    """
    found = [(place, file) for place in places for file in _files_at(place)]
    folders = {
        place: Path(os.path.abspath(path if path.is_dir() else path.parent))  # noqa: PTH100 - a link keeps its own folder
        for place in {place for place, _ in found if not isinstance(place, InputFile)}
        for path in [Path(place).expanduser()]
    }
    homes: dict[str, set[Path | None]] = defaultdict(set)
    for place, file in found:
        homes[str(PurePosixPath(file.name).with_suffix("")).casefold()].add(folders.get(place))  # type: ignore[arg-type]
    above = {}
    if not any("/" in name for name in homes) or any(len(own) > 1 for own in homes.values()):
        shared = len(os.path.commonprefix([folder.parts for folder in folders.values()]))  # noqa: RUF071 - of parts
        above = {place: PurePosixPath(*map(as_text, folder.parts[shared:])) for place, folder in folders.items()}
    names = Names()
    return [
        file
        if isinstance(place, InputFile)
        else InputFile(names.unused(str(PurePosixPath(above.get(place, ""), file.name))), file.source)
        for place, file in found
    ]


def _files_at(place: str | os.PathLike[str] | InputFile) -> list[InputFile]:
    if isinstance(place, InputFile):
        return [place]
    path = Path(place).expanduser()
    return pictures_in(path) if path.is_dir() else [InputFile.of(path)]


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

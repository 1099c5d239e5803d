"""Which pictures a folder, a list or an upload holds, and a fair sample of them."""

import heapq
import os
import random
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import TypeVar

from vitviz.errors import VitvizError, tell
from vitviz.files import InputFile, Names, as_text
from vitviz.images import PictureSource
from vitviz.images.formats import FORMAT_NAMES, SUFFIXES, is_picture_content

Item = TypeVar("Item")


def is_picture(file: InputFile) -> bool:
    """By its name, so that a damaged picture is reported, or by its content, so that a misnamed one counts."""
    path = PurePosixPath(file.name)
    if any(map(_is_hidden, path.parts)):
        return False
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
        with file.open() as stream:
            return is_picture_content(stream)
    except Exception:
        return False


def pictures_in(folder: Path) -> list[InputFile]:
    """Every picture below `folder`, once each, named by its path from there."""
    found: dict[Path, InputFile] = {}
    for name in sorted(path.relative_to(folder).as_posix() for path in _files_below(folder, set())):
        if is_picture(file := InputFile(as_text(name), folder / name)):
            found.setdefault((folder / name).resolve(), file)
    if not found:
        raise VitvizError(f"{folder} holds no pictures; name a folder of {FORMAT_NAMES} files.")
    return list(found.values())


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _files_below(folder: Path, seen: set[Path], above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Links are followed, but into no folder twice, and never upwards."""
    real = folder.resolve()
    if real in seen or real in above:
        return
    seen.add(real)
    try:
        paths = sorted(folder / entry.name for entry in os.scandir(folder) if not _is_hidden(entry.name))
    except OSError as error:
        tell(f"Skipped: cannot list {folder} ({error.strerror}).")
        return
    for path in paths:
        if os.path.isfile(path):  # noqa: PTH113 - never raises
            yield path
        elif os.path.isdir(path):  # noqa: PTH112
            yield from _files_below(path, seen, above.union(real.parents))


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

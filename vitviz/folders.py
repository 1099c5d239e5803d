"""Which pictures a folder, a list or an upload holds, and a fair sample of them."""

import glob
import heapq
import os
import random
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import TypeVar

from PIL import Image

from vitviz.errors import VitvizError
from vitviz.files import InputFile, unused_name
from vitviz.images import FORMAT_NAMES, FORMATS, PictureSource

Item = TypeVar("Item")

SUFFIXES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in (*FORMATS, "MPO")}


def is_picture(file: InputFile) -> bool:
    """By its name, so that a damaged picture is reported, or by its content, so that a misnamed one counts."""
    path = PurePosixPath(file.name)
    if any(part.startswith(".") or part == "__MACOSX" for part in path.parts):
        return False
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
        with file.open() as stream:
            Image.open(stream, formats=FORMATS)
    except Exception:
        return False
    return True


def pictures_in(folder: Path) -> list[InputFile]:
    """Every picture below `folder`, once each, named by its path from there."""
    names = glob.glob("**", root_dir=folder, recursive=True)  # noqa: PTH207 - Path.glob skips linked folders
    found: dict[Path, InputFile] = {}
    for name in sorted(Path(name).as_posix() for name in names):
        file = InputFile(name, folder / name)
        if (folder / name).is_file() and is_picture(file):
            found.setdefault((folder / name).resolve(), file)
    if not found:
        raise VitvizError(f"{folder} holds no pictures; name a folder of {FORMAT_NAMES} files.")
    return list(found.values())


def each_picture(sources: PictureSource | Iterable[PictureSource]) -> Iterator[PictureSource]:
    """Folders opened, and files given names that tell them apart."""
    single = isinstance(sources, str | bytes | os.PathLike) or not isinstance(sources, Iterable)
    if single or getattr(sources, "ndim", 4) < 4:
        sources = [sources]  # type: ignore[list-item]
    taken: set[str] = set()
    for source in sources:  # type: ignore[union-attr]
        if not isinstance(source, str | os.PathLike):
            yield source  # type: ignore[misc]
            continue
        path = Path(source).expanduser()
        for file in pictures_in(path) if path.is_dir() else [InputFile.of(path)]:
            name = unused_name(file.name, taken)
            taken.add(name)
            yield InputFile(name, file.source)


def sample(items: Iterable[Item], limit: int | None, seed: int) -> Iterable[Item]:
    """A seeded random sample in the original order, holding no more than `limit` items at a time."""
    if limit is None:
        return items
    if limit < 1:
        raise VitvizError(f"The limit is a number of pictures, at least 1; got {limit}.")
    dice = random.Random(seed)
    chosen = heapq.nsmallest(limit, enumerate(items), key=lambda _: dice.random())
    return [item for _, item in sorted(chosen, key=lambda pair: pair[0])]

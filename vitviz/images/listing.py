"""Which files of a folder or an upload are pictures, by their names or their content."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Literal

from vitviz.errors import PictureError, VitvizError, tell
from vitviz.files import InputFile, as_text
from vitviz.images import photos, video
from vitviz.images.readers import FORMAT_NAMES, SCAN_SUFFIXES, SUFFIXES, kind_of

Sort = Literal["picture", "dicom", "array or video"]


def pictures_among(files: Iterable[InputFile], folder: str = "") -> list[InputFile]:
    """Arrays and videos count only where there is nothing else: beside photos, they are labels or live photos."""
    sorts = {file: sort for file in files if (sort := _sort_of(file))}
    pictures = [file for file in sorts if sorts[file] != "array or video"] or list(sorts)
    return _with_series(pictures, [file for file in pictures if sorts[file] == "dicom"], folder)


def with_series(files: list[InputFile]) -> list[InputFile]:
    """The slices of each DICOM series become one file."""
    return _with_series(files, [file for file in files if _sort_of(file) == "dicom"], "")


def pictures_in(folder: Path) -> list[InputFile]:
    """Every picture below `folder`, once each, named by its path from there."""
    if not (found := _found_in(folder)):
        raise VitvizError(f"{folder} holds no pictures; name a folder of {FORMAT_NAMES} files.")
    return found


def series_in(place: Path) -> list[InputFile]:
    """The DICOM series below it, if it is a folder."""
    return [file for file in _found_in(place) if len(file.parts) > 1] if os.path.isdir(place) else []  # noqa: PTH112


def _found_in(folder: Path) -> list[InputFile]:
    files: dict[Path, InputFile] = {}
    for name in names_below(folder):
        files.setdefault((folder / name).resolve(), InputFile(as_text(name), folder / name))
    return pictures_among(files.values(), as_text(folder.resolve().name))


def as_one_picture(file: InputFile) -> InputFile:
    """A folder stands for the DICOM series that it holds."""
    if not isinstance(file.source, Path) or not os.path.isdir(file.source):  # noqa: PTH112 - never raises
        return file
    if len(series := series_in(file.source)) != 1:
        raise PictureError(
            f"{file.name} is a folder that holds {len(series)} DICOM series with one slice at each place; "
            "name one picture, or a folder of one series."
        )
    return InputFile(file.name or series[0].name, series[0].source)


def _with_series(files: list[InputFile], scans: list[InputFile], folder: str) -> list[InputFile]:
    if len(scans) < 2:
        return files
    from vitviz.images.series import series_among

    by_first, slices = {one.parts[0]: one for one in series_among(scans, folder)}, set(scans)
    return [by_first.get(file, file) for file in files if file in by_first or file not in slices]


def _sort_of(file: InputFile) -> Sort | None:
    """By its name, so that a damaged picture is reported, or by its content, so that a misnamed one counts."""
    path, name = PurePosixPath(file.name), file.name.lower()
    if any(map(_is_hidden, path.parts)) or path.name == "DICOMDIR":
        return None
    if name.endswith(SUFFIXES) and not name.endswith(SCAN_SUFFIXES):
        return "picture"
    try:
        with file.open() as stream:
            kind = kind_of(stream) or (photos.opened(stream) and "photo")
    except Exception:
        kind = None
    if kind in ("npy", "video") or (not kind and path.suffix.lower() in video.SUFFIXES):
        return "array or video"
    return "dicom" if kind == "dicom" else "picture" if kind or name.endswith(SCAN_SUFFIXES) else None


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def names_below(folder: Path) -> list[str]:
    """Each file's path from there, in order, without the hidden ones."""
    return sorted(path.relative_to(folder).as_posix() for path in _files_below(folder, set()))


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

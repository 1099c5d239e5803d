"""Files that belong to a picture, such as its mask or a saved map, found by their names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from vitviz.errors import VitvizError
from vitviz.files import InputFile, as_text
from vitviz.images.listing import names_below

SUFFIXES = (".png", ".npy", ".tif", ".tiff", ".gif", ".bmp", ".jpg", ".jpeg", ".webp", ".pgm")
MASK_ENDING = re.compile(r"[_.-](mask|gt|seg|segmentation)(_\d+)?$", re.IGNORECASE)
MASK_FOLDERS = {"masks", "ground_truth", "groundtruth", "gt", "trimaps", "segmentationclass"}
PICTURE_FOLDERS = {"images", "imgs", "jpegimages"}

Place = str | os.PathLike[str] | InputFile


def files_at(places: Place | Iterable[Place]) -> list[InputFile]:
    """The files given, and those below the folders given, each named by its path from there."""
    files = []
    for place in [places] if isinstance(places, str | os.PathLike | InputFile) else places:
        file = InputFile.of(place)
        if isinstance(file.source, Path) and not file.source.exists():
            raise VitvizError(f"There is no file or folder {file.source}; check the path.")
        files += _below(file.source) if isinstance(file.source, Path) and file.source.is_dir() else [file]
    return files


def _below(folder: Path) -> list[InputFile]:
    if not (names := [name for name in names_below(folder) if name.lower().endswith(SUFFIXES)]):
        raise VitvizError(f"{folder} holds no masks or maps; name a folder of PNG or .npy files.")
    return [InputFile(as_text(name), folder / name) for name in names]


class Companions:
    """cat/7.jpg goes with 7.png, cat/7_mask.png, masks/cat/7.png or cat/7.jpg.npy, but not with dog/7.png."""

    def __init__(self, files: Iterable[InputFile]) -> None:
        self._by_stem: dict[str, list[InputFile]] = defaultdict(list)
        self.files = list(files)
        for file in self.files:
            stem = PurePosixPath(file.name).stem.casefold()
            for own in {stem, MASK_ENDING.sub("", stem)}:
                self._by_stem[own].append(file)

    def of(self, picture: str) -> list[InputFile]:
        """Several, where one picture has a mask for each object. None, where several folders could be meant."""
        path, own = PurePosixPath(picture.casefold()), _folders(picture)
        by_folders = defaultdict(list)
        for file in self._by_stem.get(path.stem) or self._by_stem.get(path.name, []):
            if all(ours == theirs for ours, theirs in zip(own[::-1], _folders(file.name)[::-1], strict=False)):
                by_folders[_folders(file.name)].append(file)
        return by_folders.get(own) or (next(iter(by_folders.values())) if len(by_folders) == 1 else [])

    def check_pairs(self, pictures: Iterable[str], what: str) -> None:
        owners: dict[InputFile, str] = {}
        for picture in pictures:
            for file in self.of(picture):
                if _folders(owners.setdefault(file, picture)) != _folders(picture):
                    raise VitvizError(
                        f"The {what} {file.name} could be that of {owners[file]} or of {picture}; "
                        f"put the {what}s in folders named as the pictures' are."
                    )
        if not owners:
            raise VitvizError(f"No {what} has the name of a picture; name the {what} of cat/7.jpg as cat/7.png.")


def _folders(name: str) -> tuple[str, ...]:
    return tuple(
        part for part in PurePosixPath(name.casefold()).parts[:-1] if part not in MASK_FOLDERS | PICTURE_FOLDERS
    )


def masks_among(files: Sequence[InputFile]) -> list[InputFile]:
    """Those of a data set's files that are named as masks, if any of them has its picture there too."""
    named = [file for file in files if _is_named_as_a_mask(PurePosixPath(file.name.casefold()))]
    masks, others = Companions(named), set(files) - set(named)
    return named if any(masks.of(file.name) for file in others) else []


def _is_named_as_a_mask(path: PurePosixPath) -> bool:
    return bool(MASK_ENDING.search(path.stem) or MASK_FOLDERS.intersection(path.parts[:-1]))

"""Which DICOM files are the slices of one volume."""

import contextlib
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import PurePosixPath

from vitviz.files import InputFile
from vitviz.images.dicom import Slice, header_of, positions_of

NO_PICTURES = ("SR", "PR", "KO", "DOC", "ECG", "REG", "PLAN", "RTSTRUCT", "RTPLAN", "RTRECORD")  # often beside a series


def series_among(scans: Sequence[InputFile], whole: str = "") -> list[InputFile]:
    """Each series as one file, and other pictures as they are. `whole` names the folder that they were found in."""
    groups: dict[Hashable, dict[InputFile, Slice | None]] = {}
    for file in scans:
        key, one = _series_of(file)
        if key is not None:
            groups.setdefault(key, {})[file] = one
    in_folder = Counter(PurePosixPath(file.name).parent for group in groups.values() for file in group)
    found: list[InputFile] = []
    for group in groups.values():
        parts = tuple(group)
        if positions_of([one for one in group.values() if one]) is None:
            found += parts
            continue
        folder = PurePosixPath(parts[0].name).parent
        is_alone = in_folder[folder] == len(parts)
        name = (folder.as_posix() if folder.name else whole) if is_alone else ""
        found.append(InputFile(name or f"{parts[0].name} and {len(parts) - 1} more", parts))
    return found


def _series_of(file: InputFile) -> tuple[Hashable, Slice | None]:
    """What the slices of a volume have in common. A scout view often shares their series, but faces another way."""
    with contextlib.suppress(Exception), file.open() as stream:  # opening it will say what is wrong
        one = Slice(file.open, header := header_of(stream, file.name))
        if header.get("Modality") in NO_PICTURES and "Rows" not in header:
            return None, None
        facing = tuple(round(part, 1) for part in one.numbers("ImageOrientationPatient"))
        if one.number_or("NumberOfFrames", 1) == 1 and len(facing) == 6 and one.numbers("ImagePositionPatient"):
            series = header.get_item("SeriesInstanceUID").value  # unparsed, or pydicom may quote it in a warning
            return (PurePosixPath(file.name).parent, series, header.Rows, header.Columns, facing), one
    return file, None

"""Each file's label: from the folder that it is in, or from a table as people save it."""

import csv
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import dropwhile, pairwise, takewhile

from vitviz.datasets.items import Label
from vitviz.errors import VitvizError, listed, tell
from vitviz.files import InputFile
from vitviz.models.label_files import heading, text_of, unquoted

Labels = str | os.PathLike[str] | InputFile | Mapping[str, Label]

SPLITS = ("train", "training", "val", "valid", "validation", "test", "testing")
LABEL_HEADINGS = ("label", "labels", "labelname", "classname", "class", "category", "target", "diagnosis", "dx")
"""The earlier is preferred."""
SEPARATORS = "\t;,| "
SUFFIX = re.compile(r"(\.nii)?\.[a-z][a-z0-9]{1,4}$")
WHOLE_NUMBER = re.compile(r"-?(0|[1-9]\d*)([.,]0+)?")
BLANK = re.compile(r"|NA|(?i:#?n/a|nan|null|#[a-z/0]+[!?])")  # the last is a spreadsheet's error


def labels_of(names: Sequence[str], labels: Labels | None = None) -> dict[str, Label]:
    """By the pictures' names. One that has no label is left out."""
    if labels is None:
        return dict(class_folders(names))
    finder = _Finder(names)
    if isinstance(labels, Mapping):
        where, pairs = "labels=", [(str(name), label) for name, label in labels.items()]
    else:
        file = InputFile.of(labels)
        where, pairs = file.name, _read(file, finder)
    found: dict[str, Label] = {}
    for cell, label in pairs:
        if len(meant := finder.meant_by(cell)) > 1:
            raise VitvizError(f"In {where}, {cell!r} may be {' or '.join(meant[:2])}; give each picture's whole path.")
        if meant and found.setdefault(meant[0], label) != label:
            raise VitvizError(f"{where} gives {meant[0]} two labels, {found[meant[0]]!r} and {label!r}; keep one.")
    if not found:
        raise _names_none(where, names)
    if lacking := [name for name in names if name not in found]:
        tell(f"{where} has no label for {listed(lacking)}.")
    return found


def class_folders(names: Iterable[str]) -> dict[str, str]:
    """The first folder in which the paths differ, past any such as train and val. Empty unless each has one."""
    folders = {name: name.split("/")[:-1] for name in names}
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*folders.values(), strict=False))))
    below = {
        name: next(dropwhile(lambda one: one.lower() in SPLITS, own[shared:]), "") for name, own in folders.items()
    }
    return below if all(below.values()) and len(set(below.values())) > 1 else {}


class _Finder:
    """A table may give more of a path than a picture's name has, or less, and may leave the suffix out."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._whole: dict[str, list[str]] = defaultdict(list)
        self._ends: dict[str, list[str]] = defaultdict(list)
        for name in names:
            path = _plain(name)
            for spelled in {path, SUFFIX.sub("", path)}:
                self._whole[spelled].append(name)
                for end in _ends(spelled):
                    self._ends[end].append(name)

    def meant_by(self, cell: str) -> list[str]:
        path = _plain(cell)
        found = self._whole.get(path) or self._ends.get(path)
        found = found or next((self._whole[end] for end in _ends(path) if end in self._whole), [])
        return [cell] if cell in found else found


def _plain(path: str) -> str:
    return unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./").casefold()


def _ends(path: str) -> list[str]:
    """Longest first."""
    return [path[found.end() :] for found in re.finditer("/", path)]


def _pictures_in(file: InputFile, finder: _Finder) -> tuple[list[list[str]], int]:
    """Its rows and its column of pictures: those under which the most pictures are named."""
    lines = text_of(file).splitlines(keepends=True)
    best: tuple[tuple[int, ...], list[list[str]], int] | None = None
    for separator in SEPARATORS:
        rows = _rows(lines, separator, file.name)
        columns: dict[int, list[str]] = defaultdict(list)
        for row in rows:
            for at, cell in enumerate(row if len(row) > 1 else []):
                columns[at] += [cell] if finder.meant_by(cell) else []
        for at, cells in columns.items():
            # Row numbers and class numbers may look like the names of 0.png and 1.png.
            has_suffixes = any(SUFFIX.search(cell.lower()) for cell in cells)
            counts_rows = all(map(str.isdecimal, cells)) and all(int(b) == int(a) + 1 for a, b in pairwise(cells))
            merit = (has_suffixes, len(set(cells)), not counts_rows)
            if cells and (best is None or merit > best[0]):
                best = merit, rows, at
    if best is None:
        raise _names_none(file.name, finder.names)
    return best[1:]


def _read(file: InputFile, finder: _Finder) -> list[tuple[str, Label]]:
    rows, column = _pictures_in(file, finder)
    places = [at for at, row in enumerate(rows) if len(row) > column and finder.meant_by(row[column])]
    own, above = [rows[at] for at in places], [row for row in rows[: places[0]] if sum(map(bool, row)) > 1]
    width = max(at for row in own for at, cell in enumerate(row) if cell) + 1
    known = [row for row in above if set(map(heading, row)) & set(LABEL_HEADINGS)]
    header = next(iter(known or [row for row in above if len(row) >= width]), [])
    if known and width > len(header):
        raise VitvizError(f"A row of {file.name} has more cells than the header; put quotes around such a label.")
    own = [row + [""] * (max(width, len(header)) - len(row)) for row in own]
    labels = _label_column({at: cells for at, cells in enumerate(zip(*own, strict=False)) if at != column}, header)
    if labels is None:
        raise VitvizError(f"It is unclear which column of {file.name} holds the labels; give it the heading 'label'.")
    given = [(row[column], label) for row, label in zip(own, labels, strict=True) if not BLANK.fullmatch(label)]
    if all(WHOLE_NUMBER.fullmatch(label) for _, label in given):
        return [(cell, int(re.split("[.,]", label)[0])) for cell, label in given]
    return list(given)


def _rows(lines: list[str], separator: str, where: str) -> list[list[str]]:
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise VitvizError(f"{where} is not a whole CSV table ({error}); mend it, or save it again.") from error
    return [[unquoted(" ".join(cell.strip().splitlines())) for cell in row] for row in rows]


def _label_column(columns: dict[int, Sequence[str]], header: list[str]) -> Sequence[str] | None:
    headings = list(map(heading, header))
    for wanted in (*LABEL_HEADINGS, *(["name"] if "wnid" in headings else [])):
        if headed := [cells for at, cells in columns.items() if headings[at : at + 1] == [wanted]]:
            return headed[0] if len(set(headed)) == 1 else None
    # pandas writes its index as a first column with no heading.
    filled = {at: cells for at, cells in columns.items() if any(cells) and (at or headings[:1] != [""])}
    if len(filled) == 1:
        return next(iter(filled.values()))
    marks = [[re.sub(r"[.,]0+$", "", cell) for cell in row] for row in zip(*filled.values(), strict=True)]
    is_one_hot = marks and all(sorted(row) == ["0"] * (len(row) - 1) + ["1"] for row in marks)
    if is_one_hot and len(header) > max(filled) and not any(header[at][:1].isdigit() for at in filled):
        return [header[list(filled)[row.index("1")]] for row in marks]
    return None


def _names_none(where: str, names: Sequence[str]) -> VitvizError:
    return VitvizError(
        f"{where} labels none of the pictures ({listed(names)}); give each a row with its file's name and its label."
    )

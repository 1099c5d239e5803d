"""A table's CSV file as spreadsheets save it: separators, decimal marks, titles and totals."""

import csv
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise

import numpy as np
import pandas as pd

from vitviz.analysis.columns import COUNTS, LABEL, MAY_BE_BLANK, NAMES, NUMBERS, REQUIRED, STEP
from vitviz.analysis.head_stats import STATISTICS
from vitviz.errors import VitvizError
from vitviz.files import InputFile

TOTAL = r"(?i)(.* )?((sub)?totals?|sum|average|mean|count|summe|gesamt\w*|ergebnis|totale|somme|合计|总计|合計):?"
"""What a spreadsheet calls a row that sums up the others."""
TEXTS = (*NAMES, LABEL)
FIRST_LINES = 50
"""How far into a file its header and its decimal mark are looked for."""


def checked_rows(file: InputFile, at_a_time: int) -> Iterator[pd.DataFrame]:
    """The rows that hold heads, with numbers as numbers and names as they were before `to_csv`."""
    dialect = _dialect(file)
    if missing := [column for column in REQUIRED if column not in dialect.headings]:
        raise VitvizError(f"{file.name} has no column {missing[0]!r}; use a table that a survey wrote.")
    above = None
    for cells, following in pairwise(chain(_cells(file, dialect, at_a_time), [pd.DataFrame()])):
        rows = cells[~_is_filler(cells)]
        if rows.empty:
            continue
        if following.empty and rows.index[-1] == cells.index[-1] and not _ends_with_line_break(file):
            _check_last_row(pd.concat([above, rows]).tail(2), file.name)
        above = rows.tail(1)
        numbers = {name: _numbers(rows[name], dialect.decimal, file.name) for name in NUMBERS if name in rows}
        numbers |= {name: _own(column, dialect.decimal) for name, column in rows.items() if name not in TEXTS + NUMBERS}
        if "image" in rows and (blank := rows["image"].fillna("") == "").any() and not blank.all():
            raise VitvizError(f"Row {blank.idxmax()} of {file.name} names no picture; fill it in, or delete the row.")
        yield rows.assign(
            **numbers, **{name: rows[name].fillna("").str.removeprefix("'") for name in TEXTS if name in rows}
        )


def line_count(file: InputFile) -> int:
    with _text(file) as stream:
        return sum(1 for _ in stream)


@dataclass(frozen=True)
class _Dialect:
    title_lines: int
    separator: str
    padded: bool
    decimal: str
    headings: list[str]


def _text(file: InputFile) -> io.TextIOWrapper:
    return io.TextIOWrapper(file.open(), "utf-8-sig", newline="")


def _dialect(file: InputFile) -> _Dialect:
    """The header shows the separator, and the statistics below it show the decimal mark."""
    with _text(file) as stream:
        lines = list(islice(stream, FIRST_LINES))
    if any("\0" in line for line in lines):
        raise UnicodeError
    for at, line in enumerate(lines):
        for separator in ",;\t|":
            padded = f"{separator} " in line
            header, *rows = csv.reader(lines[at:], delimiter=separator, skipinitialspace=padded)
            headings = [_heading(cell) for cell in header]
            if len(set(headings) & set(REQUIRED)) < 2:
                continue
            if twice := [name for name in (*TEXTS, *NUMBERS, STEP) if headings.count(name) > 1]:
                raise VitvizError(f"{file.name} has two columns named {twice[0]!r}; delete or rename one.")
            # pandas checks every row's length but the first's.
            if rows and any(rows[0][len(header) :]):
                raise VitvizError(
                    f"Row {at + 2} of {file.name} has more cells than the header; if its numbers have decimal commas, "
                    "save it with semicolons between the cells."
                )
            values = [cell for row in rows for name, cell in zip(headings, row, strict=False) if name in STATISTICS]
            commas, points = (sum(mark in value for value in values) for mark in ",.")
            return _Dialect(at, separator, padded, "," if commas > points else ".", headings)
    raise VitvizError(
        f"{file.name} has no header with the columns 'layer' and 'head'; use a table that a survey wrote."
    )


def _heading(cell: str) -> str:
    known = re.sub(r"[ -]", "_", cell.strip().casefold())
    return known if known in (*TEXTS, *NUMBERS, STEP) else cell


def _cells(file: InputFile, dialect: _Dialect, at_a_time: int) -> Iterator[pd.DataFrame]:
    """Indexed by a spreadsheet's row numbers. A column with no heading is left out."""
    headed = {at: name for at, name in enumerate(dialect.headings) if name.strip()}
    with _text(file) as stream:
        for _ in range(dialect.title_lines + 1):
            stream.readline()
        with pd.read_csv(
            stream,
            sep=dialect.separator,
            decimal=dialect.decimal,
            skipinitialspace=dialect.padded,
            names=range(len(dialect.headings)),
            index_col=False,
            dtype={at: str for at, name in headed.items() if name in TEXTS},
            keep_default_na=False,
            na_values={at: [""] for at, name in headed.items() if name in NUMBERS},
            skip_blank_lines=False,
            chunksize=at_a_time,
            low_memory=False,
        ) as chunks:
            for cells in chunks:
                yield cells[list(headed)].rename(columns=headed).set_axis(cells.index + dialect.title_lines + 2)


def _is_filler(cells: pd.DataFrame) -> pd.Series:
    """An empty row, a total, or the second header of two files that were joined."""
    keys = cells[[name for name in (*NAMES, "layer", "head") if name in cells]]
    # A picture may be called "Total" too, but its rows say in full where they belong.
    placed = (keys.notna() & (keys != "")).all(axis=1)
    placed &= pd.to_numeric(cells["layer"], errors="coerce").notna()
    odd = cells[~placed].astype("str").fillna("")
    filler = (odd.map(str.strip) == "").all(axis=1) | (odd["layer"].str.strip().str.casefold() == "layer")
    for name in keys:
        filler |= odd[name].str.strip().str.fullmatch(TOTAL)
    return filler.reindex(cells.index, fill_value=False)


def _ends_with_line_break(file: InputFile) -> bool:
    with file.open() as stream:
        stream.seek(-1, os.SEEK_END)
        return stream.read() in b"\r\n"


def _check_last_row(last_two: pd.DataFrame, where: str) -> None:
    """Some programs end a file without a line break; a last cell that repeats the one above it is whole."""
    last = last_two.iloc[-1]
    if any(pd.isna(last[name]) for name in NUMBERS if name in last and name not in MAY_BE_BLANK):
        raise VitvizError(f"{where} is cut off in row {last.name}; copy it again, or survey again.")
    if last.index[-1] in NUMBERS and (len(last_two) < 2 or last_two.iloc[0, -1] != last.iloc[-1]):
        raise VitvizError(
            f"{where} ends without a line break, so its last number may be cut off; "
            "copy it again, or add the line break if the number is whole."
        )


def _own(column: pd.Series, decimal: str) -> np.ndarray:
    """A column that the user added is numbers if it holds nothing else but blanks."""
    if not pd.api.types.is_string_dtype(column):
        return column.to_numpy()
    values = _floats(column, decimal)
    is_blank = column.str.strip().str.casefold().isin(["", "nan"]).to_numpy()
    return values if (is_blank | ~np.isnan(values)).all() else column.to_numpy()


def _floats(column: pd.Series, decimal: str) -> np.ndarray:
    """NaN for a cell that is no number."""
    if column.dtype.kind not in "iuf":
        # Under a decimal comma a point may group thousands; swapped, it is refused.
        marks = str.maketrans(",.", ".,") if decimal == "," else {}
        column = column.map(lambda cell: _number(cell.translate(marks)) if isinstance(cell, str) else cell)
    return column.to_numpy(float)


def _numbers(column: pd.Series, decimal: str, where: str) -> np.ndarray:
    values = _floats(column, decimal)
    wrong = ~np.isfinite(values)
    if column.name in MAY_BE_BLANK:  # a head may give the patches no weight at all
        wrong &= column.notna().to_numpy()
    if column.name in COUNTS:
        wrong |= (values < 0) | (values != values.round())
    if wrong.any():
        row = column.index[wrong.argmax()]
        found = "nothing" if pd.isna(column[row]) else repr(str(column[row]))
        wanted = "a whole number from 0" if column.name in COUNTS else f"a plain number such as 12{decimal}5"
        raise VitvizError(
            f"Row {row} of {where} has {found} in the column {column.name!r}; give {wanted}, or delete the row."
        )
    return values.astype(np.int64) if column.name in COUNTS else values


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan

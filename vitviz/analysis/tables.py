"""Tables of head statistics, with one row for each model, picture and head: made, saved and read back."""

import csv
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from vitviz.analysis.columns import COUNTS, GEOMETRY, LABEL, NAMES, NUMBERS, UNIFORM
from vitviz.analysis.head_stats import head_stats, uniform_stats
from vitviz.analysis.own_tables import is_own_table, read_own_table
from vitviz.analysis.spreadsheets import TEXTS, checked_rows, line_count
from vitviz.core.layer import Placement
from vitviz.core.trace import Trace
from vitviz.errors import VitvizError, first_line
from vitviz.files import InputFile

RUNS_IN_A_SPREADSHEET = re.compile(r"^(?=[=+\-@\t\r'])")
ROWS_AT_A_TIME = 50_000
LARGE = 1_000_000
"""Rows from which each name is held once, not once a row."""


def layer_numbers(layers: Sequence[Placement], filled: tuple[int, ...], *, with_uniform: bool) -> np.ndarray:
    """[head, number]: what a plot needs besides the statistics, so that a saved table needs no model."""
    rows = [
        [
            *keys.grid.shape[-2:],
            *keys.grid.pitch[-2:],
            len(keys.extras),
            keys.registers,
            *(uniform_stats(layer, filled) if with_uniform else ()),
        ]
        for layer in layers
        for keys in [layer.keys]
    ]
    return np.repeat(np.array(rows, float), [layer.heads for layer in layers], axis=0)


def table_of(trace: Trace) -> pd.DataFrame:
    """One picture's statistics in a survey's form."""
    layers = [layer.placement for layer in trace.layers]
    is_plain = all(layer.is_plain for layer in layers) and trace.scene.filled == trace.input.shape[1:]
    numbers = layer_numbers(layers, trace.scene.filled, with_uniform=not is_plain or len(trace.grid) > 2)
    columns = dict(zip((*GEOMETRY, *UNIFORM), numbers.T, strict=False))
    statistics = head_stats(trace)
    table = statistics.assign(image=trace.name, model=trace.model_name, **columns)
    return table[[*NAMES, *statistics, *columns]].astype(dict.fromkeys(COUNTS, int))


def name_dtype(rows: int) -> pd.StringDtype:
    """pandas' `str`. Its usual storage repeats a name in each row, which would nearly double a large table."""
    return pd.StringDtype("python" if rows >= LARGE else None, na_value=np.nan)


def to_csv(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` removes."""
    return b"".join(csv_parts(table))


def csv_parts(table: pd.DataFrame) -> Iterator[bytes]:
    """`to_csv` a few megabytes at a time: a large table's text is larger than the table."""
    for at, rows in enumerate(_slices(table)):
        text = rows.select_dtypes(exclude=["number", "bool"])
        safe = {name: column.str.replace(RUNS_IN_A_SPREADSHEET, "'", regex=True) for name, column in text.items()}
        # Before Python 3.13, a carriage return alone gets no quotes, and would end the row.
        has_return = any(column.str.contains("\r", regex=False).any() for column in safe.values())
        quoting = csv.QUOTE_NONNUMERIC if has_return else csv.QUOTE_MINIMAL
        part = rows.assign(**safe).to_csv(index=False, header=at == 0, lineterminator="\n", quoting=quoting)
        # The file stays UTF-8: a byte of a file name that is not is spelled out, as in caf\xe9.jpg.
        yield part.encode(errors="surrogateescape").decode(errors="backslashreplace").encode()


def read_table(path: str | os.PathLike[str] | InputFile) -> pd.DataFrame:
    """A table from its CSV file, as vitviz wrote it or as a spreadsheet saved it again."""
    file = InputFile.of(path)
    if is_own_table(file):
        return read_own_table(file)
    try:
        table = _joined(checked_rows(file, ROWS_AT_A_TIME), most_rows=line_count(file))
    except UnicodeError as error:
        raise VitvizError(f"{file.name} is not UTF-8 text; save it as CSV in UTF-8.") from error
    except (ValueError, csv.Error) as error:
        raise VitvizError(
            f"{file.name} is not a whole CSV table ({first_line(error)}); mend it, or use the one that vitviz wrote."
        ) from error
    if table.empty:
        raise VitvizError(f"{file.name} has no rows; survey at least one picture.")
    if set(NAMES) <= set(table):
        _check_pictures_are_whole(table, file.name)
    return table.assign(label=_as_given(table[LABEL])) if LABEL in table else table


def _as_given(labels: pd.Series) -> pd.Series:
    """Numbers if they all are, but 007 is a name."""
    labels = labels.mask(labels == "")
    are_numbers = all(re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", label) for label in labels.dropna().unique())
    return pd.to_numeric(labels) if are_numbers else labels


def _joined(parts: Iterable[pd.DataFrame], most_rows: int) -> pd.DataFrame:
    """Each column is filled in place: `pd.concat` would hold a large table twice."""
    columns: dict[str, np.ndarray] = {}
    end = 0
    for part in parts:
        for name, column in part.items():
            if name not in columns:
                columns[name] = np.empty(most_rows, column.dtype if name in NUMBERS else object)
            values = list(map(sys.intern, column.tolist())) if name in TEXTS else column
            columns[name][end : end + len(part)] = values
        end += len(part)
    table = {}
    for name, values in columns.items():
        column = pd.Series(values[:end], dtype=name_dtype(end) if name in NAMES else None, copy=False)
        table[name] = column.infer_objects()
    return pd.DataFrame(table, copy=False)


def _check_pictures_are_whole(table: pd.DataFrame, where: str) -> None:
    """A picture with only some of its model's heads would weigh on those heads alone."""
    pictures: Counter[tuple[str, str]] = Counter()
    seen: set[tuple[str, int, int]] = set()
    for rows in _slices(table):
        pictures.update(rows.groupby(["model", "image"], sort=False).size().to_dict())
        seen.update(rows[["model", "layer", "head"]].drop_duplicates().itertuples(index=False))
    heads = Counter(model for model, _, _ in seen)
    for (model, image), count in pictures.items():
        if count < heads[model]:
            raise VitvizError(
                f"{where} has {count} of the {heads[model]} rows of {image!r} for the model {model!r}, "
                "so it was cut off or edited; copy it again, or delete that picture's rows."
            )


def _slices(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (table.iloc[start : start + ROWS_AT_A_TIME] for start in range(0, max(len(table), 1), ROWS_AT_A_TIME))

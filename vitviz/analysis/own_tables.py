"""The tables of an evaluation, of patterns and of CKA, as vitviz wrote them or as a spreadsheet saved them again."""

import re

import pandas as pd

from vitviz.errors import VitvizError, first_line
from vitviz.files import InputFile
from vitviz.vocabulary import SCORE_NAMES

COUNTS = ("layer", "head", "images", "row", "col", "pairs", "layer_a", "layer_b", "batch")
NUMBERS = (*COUNTS, *SCORE_NAMES, "probability", "margin", "centre", "chance", "value", "weight", "cka")
TRUTHS = {"true": True, "1": True, "false": False, "0": False}
SEPARATOR = re.compile(r"[,;\t]")


def _header(file: InputFile) -> str:
    with file.open() as stream:
        return stream.readline(2**16).decode("utf-8-sig", "replace")


def is_own_table(file: InputFile) -> bool:
    """And not a survey's, which has a reader of its own for its size."""
    headings = {cell.strip('" \r\n') for cell in SEPARATOR.split(_header(file))}
    has_model = bool(headings & {"model", "model_a"})
    return has_model and "distance" not in headings and bool(headings & {*SCORE_NAMES, "col", "cka"})


def read_own_table(file: InputFile) -> pd.DataFrame:
    if not is_own_table(file):
        raise VitvizError(
            f"{file.name} is not the table of an evaluation, of patterns or of CKA; use one that vitviz wrote."
        )
    try:
        with file.open() as stream:
            separator = SEPARATOR.findall(_header(file))[0]
            cells = pd.read_csv(stream, sep=separator, dtype=str, keep_default_na=False, encoding="utf-8-sig")
        cells = cells[(cells != "").any(axis=1)].reset_index(drop=True)
        return pd.DataFrame({name: _typed(str(name), column) for name, column in cells.items()})
    except ValueError as error:
        raise VitvizError(
            f"{file.name} is not a whole CSV table in UTF-8 ({first_line(error)}); use the one that vitviz wrote."
        ) from error


def _typed(name: str, column: pd.Series) -> pd.Series:
    if name == "correct":
        if odd := set(column.str.casefold()) - {"", *TRUTHS}:
            raise ValueError(f"its column correct holds {min(odd)!r}, not True or False")
        return column.str.casefold().map(TRUTHS).astype("boolean")
    if name not in NUMBERS:
        return column.str.removeprefix("'")
    numbers = column.str.replace(",", ".").map(lambda cell: float(cell or "nan"))
    # A pattern's row and col are offsets, which may be halves.
    return numbers.astype(int) if name in COUNTS and column.str.isdecimal().all() else numbers

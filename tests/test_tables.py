"""A survey's CSV file gives the same table however it was saved, or the cause."""

import csv
import io
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from vitviz.analysis import tables
from vitviz.analysis.summary import summarise
from vitviz.analysis.tables import read_table, to_csv
from vitviz.errors import VitvizError
from vitviz.files import InputFile

HEADER = [
    "model",
    "image",
    "layer",
    "head",
    "distance",
    "distance_renormalized",
    "entropy",
    "extra_share",
    "rows",
    "cols",
    "patch_height",
    "patch_width",
    "extra_tokens",
    "registers",
]
ROWS = [
    ["ViT-B/16, v1.5", image, layer, head, 40.5 + 8 * at + head, 50.25, 3.0, 0.125, 14, 14, 16.0, 16.0, 17, 16]
    for at, image in enumerate(["Total", "chien é; 2.jpg"])
    for layer in range(2)
    for head in range(2)
]
TABLE = pd.DataFrame(ROWS, columns=HEADER)
SUMS = [sum(column) for column in list(zip(*ROWS, strict=True))[2:]]


def saved(rows=(HEADER, *ROWS), decimal=".", number="{:g}", **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(
        [number.format(cell).replace(".", decimal) if isinstance(cell, int | float) else cell for cell in row]
        for row in rows
    )
    return stream.getvalue()


def read(text):
    return read_table(InputFile("t.csv", text if isinstance(text, bytes) else text.encode()))


def changed(row, column, value):
    rows = [list(one) for one in (HEADER, *ROWS)]
    rows[row - 1][HEADER.index(column)] = value
    return rows


SAVED_AGAIN = {
    "16 for 16.0": saved(),
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "decimal commas": "\ufeff" + saved(decimal=",", delimiter=";"),
    "quoted decimal commas": saved(decimal=","),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "fixed decimals": saved(number="{:.3f}"),
    "Excel's hint": "sep=;\r\n" + saved(delimiter=";"),
    "title": saved([['A 12" title'], [], HEADER, *ROWS]),
    "capitals": saved([[name.title() for name in HEADER], *ROWS]),
    "empty rows and columns": saved([[*row, "", ""] for row in (HEADER, *ROWS[:4], [""] * 14, *ROWS[4:], [""] * 14)]),
    "total": saved([HEADER, *ROWS, ["Total", "", *SUMS]]),
    "average": saved([HEADER, *ROWS, [], ["", "", "", "Average", 45.0]], ",", delimiter=";"),
    "joined": saved([HEADER, *ROWS[:4], HEADER, *ROWS[4:]], ",", delimiter=";"),
    "no last line break": saved().rstrip(),
    "old Mac": saved(lineterminator="\r"),
}


@pytest.mark.parametrize("form", SAVED_AGAIN)
@pytest.mark.parametrize("at_a_time", [7, 100])
def test_a_table_saved_again_is_the_same(form, at_a_time, monkeypatch):
    monkeypatch.setattr(tables, "ROWS_AT_A_TIME", at_a_time, raising=False)
    pd.testing.assert_frame_equal(read(SAVED_AGAIN[form]), TABLE, check_exact=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (saved(changed(4, "distance", "40.512.345")), "Row 4 .* '40.512.345' in the column 'distance'"),
        (saved(changed(4, "distance", "1.234"), ",", delimiter=";"), "Row 4 .* '1.234' .* 12,5"),
        (saved(changed(3, "entropy", "")), "Row 3 .* nothing in the column 'entropy'"),
        (saved(changed(3, "head", 0.5)), "Row 3 .* whole number"),
        (saved(changed(5, "image", "")), "Row 5 .* no picture"),
        (saved([HEADER, *ROWS, ["Yhteensä", "", *SUMS]]), "Row 10 .* no picture"),
        (saved(changed(1, "entropy", "distance")), "two columns named 'distance'"),
        (saved(changed(1, "entropy", "other")), "no column 'entropy'"),
        (saved(decimal=",").replace('"', ""), "more cells than the header"),
        (saved([HEADER, *ROWS[:-1]]), "3 of the 4 rows of 'chien é; 2.jpg'"),
        (saved([HEADER, *ROWS[:-2]]), "2 of the 4 rows"),
        (saved().rstrip()[:-1], "last number may be cut off"),
        (saved().rstrip()[:-22], "cut off in row 9"),
        (saved([HEADER]), "no rows"),
        (saved(ROWS), "no header"),
        ("", "no header"),
        (saved().encode("cp1252"), "not UTF-8"),
        (saved().encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if len(value) < 60 else "file",
)
def test_a_damaged_table_is_refused_with_the_cause(text, cause):
    with pytest.raises(VitvizError, match=cause):
        read(text)


def test_no_cut_after_the_first_picture_passes():
    whole, first = to_csv(TABLE), to_csv(TABLE[:4])
    for end in range(len(first) + 1, len(whole) - 1):
        with pytest.raises(VitvizError):
            read(whole[:end])


def test_a_table_from_the_first_release_keeps_its_numbers_and_bytes():
    path = Path(__file__).parent / "stored" / "survey.csv"
    table = read_table(path)
    with path.open() as stream:
        assert table["distance"].tolist() == [float(row["distance"]) for row in csv.DictReader(stream)]
    assert to_csv(table) == path.read_bytes()


def test_missing_distances_chosen_layers_and_other_columns_come_back():
    table = TABLE[TABLE["layer"] == 1].reset_index(drop=True).assign(distance_renormalized=np.nan, note="NA", own=0.5)
    assert read(to_csv(table)).equals(table)
    bare = TABLE.iloc[:4, 2:8]
    assert read(to_csv(bare)).equals(bare)


@pytest.mark.parametrize("name", ["a\rb.jpg", "\ra.jpg", "a.jpg\r", "a\r\nb.jpg"])
def test_a_carriage_return_in_a_name_comes_back(name, monkeypatch):
    monkeypatch.setattr(tables, "ROWS_AT_A_TIME", 3, raising=False)
    table = TABLE.replace("chien é; 2.jpg", name).assign(distance_renormalized=np.nan)
    assert read(to_csv(table)).equals(table)


def test_names_that_are_not_utf8_stay_apart():
    names = [name.decode(errors="surrogateescape") for name in (b"caf\xe9.jpg", b"caf\xe8.jpg") for _ in range(4)]
    expected = TABLE.assign(image=[r"caf\xe9.jpg"] * 4 + [r"caf\xe8.jpg"] * 4)
    assert read(to_csv(TABLE.assign(image=pd.Series(names, dtype=object)))).equals(expected)


def test_a_large_table_is_never_held_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "ROWS_AT_A_TIME", 200, raising=False)
    image, layer, head = np.indices((100, 12, 12)).reshape(3, -1)
    table = TABLE.iloc[np.zeros_like(image)].reset_index(drop=True)
    table = table.assign(image=image.astype(str), layer=layer, head=head, distance=image + layer / 7)
    numbers = len(table) * 12 * 8
    summarise(TABLE, "distance")  # what is imported on first use is not the table's
    tracemalloc.start()
    try:
        (summary,) = summarise(table, "distance")
        assert tracemalloc.get_traced_memory()[1] < numbers / 2
        tracemalloc.reset_peak()
        with (tmp_path / "t.csv").open("wb") as stream:
            stream.writelines(tables.csv_parts(table))
        assert tracemalloc.get_traced_memory()[1] < numbers / 2
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(summary.heads["value"], 49.5 + np.repeat(np.arange(12), 12) / 7)
    assert read_table(tmp_path / "t.csv").equals(table)


def test_a_large_table_holds_each_name_once(monkeypatch):
    monkeypatch.setattr(tables, "LARGE", len(TABLE), raising=False)
    table = read(saved())
    assert table.to_numpy().tolist() == ROWS
    assert len(set(map(id, table["image"].tolist()))) == 2
    assert table.equals(TABLE.astype(dict.fromkeys(["model", "image"], tables.name_dtype(len(TABLE)))))

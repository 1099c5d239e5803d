"""The forms in which class names are published, read into a list or into numbered names."""

import ast
import csv
import json
import re
from collections.abc import Sequence
from itertools import dropwhile
from typing import Any

from vitviz.errors import VitvizError
from vitviz.files import InputFile

Numbered = dict[int, str]

WORDNET_ID = re.compile(r"n\d{8}")
LITERAL = re.compile(r"""(?:\w+\s*=\s*)?(\{.*|[\[(]\s*["'\[({\n].*|\[[\d\s,]*,[\d\s]*\])""", re.DOTALL)
"""JSON or Python, perhaps assigned to a variable. A name such as "[background]" is neither."""
NUMBERED_LINES = (
    re.compile(r"(?P<number>\d+)\s*(?:[:=](?!\d)|[.)]\s)\s*(?P<name>.+?),?"),
    re.compile(r"(?P<name>.+?)\s*[:=]\s+(?P<number>\d+),?"),
)
COUNTED_LINE = re.compile(r"(\d+)\s+([^-\s].*)")
"""Either a numbered name, "0 cat", or a name that starts with a number, "2 stars"."""
COMMA_IN_A_NUMBER = re.compile(r"\d+,\d+[\s-]")
"""A name such as "0,5 l" or "1,4-dioxane"."""

# The headings of a table's columns, in lower case and without spaces; the earlier is preferred.
NAME_HEADINGS = ("name", "classname", "labelname", "categoryname", "displayname", "label", "class", "category")
NUMBER_HEADINGS = ("index", "idx", "classindex", "classidx", "labelindex", "trainid", "classid", "labelid", "id")
LIKE_AN_INDEX = re.compile(r"(class|label|category|target)?(id|idx|index|number|num|no|code)?|trainid|unnamed0")
AMOUNT = re.compile(r"n|.*(count|freq|frequency|total|size|weight|support|sample|example|image|instance)s?")


def text_of(file: InputFile) -> str:
    try:
        text = file.read().decode("utf-8-sig")
        if "\0" in text:
            raise UnicodeError
    except UnicodeError as error:
        raise VitvizError(f"{file.name} is not UTF-8 text; save it as UTF-8.") from error
    return text.replace("\N{NO-BREAK SPACE}", " ")  # copied from a web page


def parse_labels(file: InputFile) -> Any:
    """Names in class order, names by their number, or whatever else a JSON or Python file holds."""
    text = text_of(file)
    lines = [line.strip(" ") for line in text.strip().splitlines()] or [""]
    if literal := LITERAL.fullmatch("\n".join(lines)):
        return _from_literal(literal[1], file.name)
    if file.name.lower().endswith(".json"):
        return _from_literal(text, file.name)
    filled = [line for line in lines if line.strip("\t,; ")]
    is_csv = file.name.lower().endswith((".csv", ".tsv"))
    names = _from_delimited(filled, file.name, is_csv=is_csv) or _from_numbered_lines(filled, file.name)
    if isinstance(names, dict):
        return names
    # Without numbers, a blank line may stand for a class.
    if blank := [number for number, line in enumerate(lines, 1) if not line.strip("\t ")]:
        raise VitvizError(f"Line {blank[0]} of {file.name} is blank; give every class a name, one a line.")
    if not names and is_csv and heading(lines[0]) in NAME_HEADINGS:
        lines = lines[1:]
    return names or _without_wordnet_ids([unquoted(line.strip()) for line in lines], file.name)


def _from_literal(text: str, where: str) -> Any:
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        try:
            content = ast.literal_eval(text)
        except (SyntaxError, ValueError, TypeError):
            raise VitvizError(
                f"{where} is neither valid JSON nor Python ({error}); mend it, or list one name a line."
            ) from error
    if isinstance(content, set):
        raise VitvizError(f"{where} holds a set, which has no order; put the names in square brackets.")
    if isinstance(content, dict):
        wrappers = [key for key in ("id2label", "label2id", "labels", "classes", "names") if key in content]
        if wrappers and isinstance(content[wrappers[0]], dict | list):
            content = content[wrappers[0]]
    if isinstance(content, dict) and all(WORDNET_ID.fullmatch(str(key)) for key in content):
        if all(isinstance(name, str) for name in content.values()):
            _check_wordnet_order(list(content), where)
            return list(content.values())
    elif isinstance(content, list) and content and all(isinstance(record, dict) for record in content):
        rows = [[str(record.get(key, "")) for key in content[0]] for record in content]
        return _from_table([heading(str(key)) for key in content[0]], rows, where)
    elif isinstance(content, list) and content and all(map(_starts_with_id, content)):
        return _from_table([], [[str(cell) for cell in row] for row in content], where)
    return content


def _from_delimited(lines: list[str], where: str, *, is_csv: bool) -> list[str] | Numbered | None:
    """Only a heading or a column of ids makes a table, since a plain name may hold commas too."""
    if not is_csv and all(map(COMMA_IN_A_NUMBER.match, lines)):
        return None
    spaced = [f"{line} " for line in lines]  # a line break inside quotes becomes a space
    for delimiter in "\t;,|":
        rows = list(
            dropwhile(lambda row: not "".join(row[1:]).strip(), csv.reader(spaced, delimiter=delimiter))
        )  # titles
        numbered = sum(map(_starts_with_id, rows)) > len(lines) / 2
        if len(rows) < 2 or not (numbered or min(map(len, rows)) > 1) or len(rows) < len(lines) / 2:
            continue
        headings = [heading(cell) for cell in rows[0]]
        rows = [_with_synonyms_joined(row, delimiter) for row in rows]
        known = set(headings) & {*NAME_HEADINGS, *NUMBER_HEADINGS}
        above_ids = [column[0] for column in zip(*rows, strict=False) if all(map(_is_id, column[1:]))]
        if any(map(_is_id, above_ids)):
            return _from_table([], rows, where)
        if numbered or (known and len(rows[1]) > 1) or (above_ids and len(rows) > 2):
            return _from_table(headings, rows[1:], where)
    return None


def _with_synonyms_joined(row: list[str], delimiter: str) -> list[str]:
    """In `0,tench, Tinca tinca` the second comma, with its space, is part of the name."""
    cells = row[:1]
    for cell in row[1:]:
        if delimiter == "," and cell.startswith(" ") and not _is_id(cells[-1].strip()) and not _is_id(cell.strip()):
            cells[-1] += f",{cell}"
        else:
            cells.append(cell)
    return [unquoted(cell.strip()) for cell in cells]


def _from_table(headings: list[str], rows: list[list[str]], where: str) -> list[str] | Numbered:
    if uneven := [row for row in rows if len(row) != len(rows[0])]:
        raise VitvizError(
            f"The row {', '.join(uneven[0])!r} of {where} has {len(uneven[0])} columns, and the first has "
            f"{len(rows[0])}; put quotes around a name that holds a separator."
        )
    columns = dict(enumerate(zip(*rows, strict=True)))
    numbers = [at for at, cells in columns.items() if all(cell.isdecimal() for cell in cells)]
    wordnet = [at for at, cells in columns.items() if all(map(WORDNET_ID.fullmatch, cells))]
    texts = [at for at, cells in columns.items() if any(cells) and at not in numbers + wordnet]
    # Names may be ids or digits themselves.
    named = _headed(headings, NAME_HEADINGS, texts or wordnet or numbers[1:])
    headed = dict(enumerate(headings))
    may_number = [at for at in numbers if at not in named and not AMOUNT.fullmatch(headed.get(at, ""))]
    numbered = _headed(headings, NUMBER_HEADINGS, may_number)
    if len(named) != 1:
        raise VitvizError(f"It is unclear which column of {where} holds the names; give that one the heading 'name'.")
    if len({columns[at] for at in numbered}) > 1:
        raise VitvizError(f"It is unclear which column of {where} numbers the classes; give it the heading 'index'.")
    if numbered and not any(LIKE_AN_INDEX.fullmatch(headed.get(at, "")) for at in numbered):
        _check_keeps_order(columns[numbered[0]], headings[numbered[0]], where)
    names = columns[named[0]]
    if "" in names:
        raise VitvizError(f"Name {names.index('') + 1} of {where} is blank; give every class a name.")
    # ImageNet's own numbering, from 1, is not the order of any published head.
    if wordnet and not (numbered and "0" in columns[numbered[0]]):
        _check_wordnet_order(columns[wordnet[0]], where)
    return _by_number(columns[numbered[0]], names, where) if numbered else list(names)


def _check_keeps_order(numbers: Sequence[str], heading: str, where: str) -> None:
    if list(numbers) != sorted(numbers, key=int):
        raise VitvizError(
            f"It is unclear whether the column {heading!r} of {where} numbers the classes; "
            "give it the heading 'index', or take it out."
        )


def _headed(headings: list[str], wanted: Sequence[str], columns: list[int]) -> list[int]:
    """The one of these columns that a heading singles out, else all of them."""
    by_heading = {heading: at for at, heading in enumerate(headings) if at in columns}
    return [by_heading[heading] for heading in wanted if heading in by_heading][:1] or columns


def _from_numbered_lines(lines: list[str], where: str) -> Numbered | None:
    if lines and (lines[0].endswith(":") or heading(lines[0].split()[0]) in NUMBER_HEADINGS):
        lines = lines[1:]  # YAML's `names:`, or a heading
    for pattern in NUMBERED_LINES:
        found = [match for line in lines if (match := pattern.fullmatch(line))]
        if found and len(found) == len(lines):
            return _by_number([match["number"] for match in found], [match["name"] for match in found], where)
    counted = [match for line in lines if (match := COUNTED_LINE.fullmatch(line))]
    if not counted or len(counted) < len(lines):
        return None
    numbers, names = [match[1] for match in counted], [match[2] for match in counted]
    first = min(map(int, numbers))
    consecutive = first <= 1 and sorted(map(int, numbers)) == list(range(first, first + len(numbers)))
    # In "1 star", "2 stars", "3 stars" only the number tells the classes apart.
    distinct = len({name.removesuffix("s") for name in names}) > len(names) / 2
    return _by_number(numbers, names, where) if consecutive and distinct else None


def _by_number(numbers: Sequence[str], names: Sequence[str], where: str) -> Numbered:
    numbered: Numbered = {}
    for number, name in zip(map(int, numbers), names, strict=True):
        if number in numbered:
            raise VitvizError(f"{where} names class {number} twice; give each class one line.")
        numbered[number] = _after_wordnet_id(unquoted(name))
    return numbered


def _without_wordnet_ids(lines: list[str], where: str) -> list[str]:
    names = [_after_wordnet_id(line) for line in lines]
    if any(name == line for name, line in zip(names, lines, strict=True)):
        return lines
    _check_wordnet_order(lines, where)
    return names


def _after_wordnet_id(name: str) -> str:
    return re.sub(rf"^{WORDNET_ID.pattern}[\s:]+", "", name)


def _check_wordnet_order(ids: Sequence[str], where: str) -> None:
    if list(ids) != sorted(ids):
        raise VitvizError(
            f"The WordNet ids of {where} are not sorted, as a model's classes usually are, so the order is unclear; "
            "sort the file by id, or list the names alone in the model's order."
        )


def _is_id(cell: str) -> bool:
    return cell.isdecimal() or bool(WORDNET_ID.fullmatch(cell))


def _starts_with_id(row: Any) -> bool:
    return isinstance(row, list | tuple) and len(row) > 1 and _is_id(str(row[0]).strip())


def heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).casefold()


def unquoted(name: str) -> str:
    quoted = re.fullmatch(r"""(["'])((?:(?!\1).|\1\1)+)\1,?""", name)
    return quoted[2].replace(quoted[1] * 2, quoted[1]) if quoted else name

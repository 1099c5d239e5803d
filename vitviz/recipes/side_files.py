"""The files beside a figure, and which files of those names may be replaced."""

import contextlib
import io
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from vitviz.analysis.tables import csv_parts
from vitviz.errors import VitvizError
from vitviz.files import Content, InputFile, digest_of, spooled, write_whole
from vitviz.recipes.format2 import Recipe
from vitviz.recipes.latex import snippet
from vitviz.recipes.recipe import read_recipe
from vitviz.render.canvas import Format, Numbers, PrintFigure

RECORD = b"% vitviz replaces these only while they are unchanged:"


def format_of(output: Path) -> Format:
    for known in get_args(Format):
        if output.suffix.lower() == f".{known}":
            return known
    raise VitvizError(f"{output.name} does not end in .pdf, .svg or .png; choose one of those.")


def numbers_and_latex(figure: PrintFigure, name: str, remark: str = "") -> dict[str, Content]:
    """By suffix. `name` is the figure's file, and `remark` ends its caption."""
    latex = snippet(name, f"{figure.marked_caption} {remark}".strip(), figure.page) + figure.latex_table
    return {**numbers_file(figure.numbers), "tex": latex.encode(errors="surrogateescape")}  # a file name's own bytes


def numbers_file(numbers: Numbers) -> dict[str, Content]:
    if isinstance(numbers, pd.DataFrame):
        return {"csv": spooled(csv_parts(numbers))}
    stream = io.BytesIO()
    np.savez_compressed(stream, **numbers)
    return {"npz": stream.getvalue()}


def with_record(files: dict[str, Content], earlier: Mapping[str, str]) -> dict[str, Content]:
    """A figure that has no recipe lists what was written in a last line of its LaTeX."""
    latex, digests = files["tex"], {**earlier, **{suffix: digest_of(data) for suffix, data in files.items()}}
    assert isinstance(latex, bytes)
    return files | {"tex": latex + RECORD + "".join(f" {name}={own}" for name, own in digests.items()).encode() + b"\n"}


def written_with(output: Path) -> dict[str, str]:
    """The digest, by suffix, of each file that vitviz last wrote under that name."""
    if recipe := recipe_at(output):
        return recipe.wrote
    with contextlib.suppress(OSError):
        whole = output.with_suffix(".tex").read_bytes()
        latex, _, record = whole.rpartition(RECORD)
        digests = dict(re.findall(r"(\w+)=(\w{64})", record.decode(errors="replace")))
        is_unchanged = digests.pop("tex", None) == digest_of(latex) and b"\n" not in record.removesuffix(b"\n")
        return digests | ({"tex": digest_of(whole)} if is_unchanged else {})
    return {}


def write_beside(output: Path, files: Mapping[str, Content], inputs: Iterable[InputFile], *, named: bool) -> list[Path]:
    """`files` are by suffix. `named`: the user chose the name, and so agreed to replace what has it."""
    paths = {
        output if suffix == format_of(output) else output.with_suffix(f".{suffix}"): data
        for suffix, data in files.items()
    }
    # A file that already holds the very same bytes loses nothing.
    changed = {path: data for path, data in paths.items() if not _holds(path, data)}
    check_replaceable(output, changed, inputs, named=named)
    write_whole(changed)
    return list(paths)


def check_replaceable(output: Path, paths: Iterable[Path], inputs: Iterable[InputFile], *, named: bool) -> None:
    """Only a figure that the user named, and files still as vitviz wrote them, may be replaced."""
    ours = written_with(output)
    taken = {file.source.resolve() for file in inputs if isinstance(file.source, Path)}
    for path in filter(os.path.exists, paths):
        if path.resolve() in taken:
            raise VitvizError(
                f"{path} is an input of this figure and would be replaced; choose another name for the output."
            )
        suffix = path.suffix[1:]
        untouched = path.is_file() and (
            (named and path == output)
            or (bool(recipe_at(output)) if suffix == "json" else ours.get(suffix) == InputFile.of(path).digest)
        )
        if not untouched:
            raise VitvizError(
                f"{path} is in the way, and is not as vitviz wrote it; move it, or choose another name for the output."
            )


def recipe_at(output: Path) -> Recipe | None:
    with contextlib.suppress(VitvizError):
        return read_recipe(output.with_suffix(".json"))
    return None


def check_recipe_is_free(output: Path, new: Recipe | None, subject: set[str]) -> None:
    """NAME.pdf and NAME.png share NAME.json, which is right only if they are one figure."""
    if (old := recipe_at(output)) and old.format != format_of(output):
        other = output.with_suffix(f".{old.format}")
        if other.exists() and (new is None or old.model_dump(include=subject) != new.model_dump(include=subject)):
            raise VitvizError(
                f"{output.with_suffix('.json')} is the recipe of {other.name}, another figure; "
                "choose another name for the output."
            )


def _holds(path: Path, data: Content) -> bool:
    return path.is_file() and InputFile.of(path).digest == digest_of(data)

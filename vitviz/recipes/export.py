"""A figure with its numbers, its LaTeX snippet and its recipe: on disk, or as one ZIP."""

import contextlib
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, get_args

import numpy as np
import pandas as pd

from vitviz.analysis.tables import csv_parts
from vitviz.errors import VitvizError
from vitviz.files import Content, InputFile, copy, digest_of, spooled, write_whole
from vitviz.models.catalog import HUB_PREFIX
from vitviz.models.choice import ModelChoice
from vitviz.models.model import Model
from vitviz.models.sources.choosing import is_folder
from vitviz.options import Page
from vitviz.recipes.format1 import FileEntry, LoadOptions, ModelEntry, Recipe
from vitviz.recipes.latex import snippet
from vitviz.recipes.recipe import read_recipe, recipe_bytes, recipe_of
from vitviz.render.canvas import Format, PrintFigure
from vitviz.views.sources import Sources
from vitviz.views.view import View

Locate = Callable[[InputFile], str]


@dataclass(frozen=True, eq=False)
class Export:
    view: View
    sources: Sources
    page: Page
    format: Format

    @cached_property
    def figure(self) -> PrintFigure:
        return self.view.draw(self.sources, self.page)

    @cached_property
    def file(self) -> bytes:
        return self.figure.to_bytes(self.format)

    def rehearse(self, output: Path) -> None:
        """Raises what `write` would for these options and names. The sources are a `rehearsal`."""
        self.figure.check_pixels()
        _check_recipe_is_free(output, self._recipe(_beside(output), {}), {"figure", "models"})

    def write(self, output: Path, *, named: bool = True) -> list[Path]:
        """`named`: the user chose the name, and so agreed to replace what has it."""
        files, recipe = self._files(self.figure, output.name, _beside(output), earlier=_written_with(output))
        paths = {
            output if suffix == self.format else output.with_suffix(f".{suffix}"): data
            for suffix, data in files.items()
        }
        # A file that already holds the very same bytes loses nothing.
        changed = {path: data for path, data in paths.items() if not _holds(path, data)}
        check_replaceable(output, changed, self.inputs(), named=named)
        _check_recipe_is_free(output, recipe, {"figure", "models", "pictures", "tables"})
        write_whole(changed)
        return list(paths)

    def zipped(self, stem: str) -> bytes:
        """With the pictures and tables. A checkpoint is too large, and is expected beside the recipe."""
        figure = self.figure  # before the pictures are listed, since a survey drops those that it cannot read
        packed: dict[str, InputFile] = {}

        def locate(file: InputFile) -> str:
            name = re.sub(r'[\\:*?"<>|\x00-\x1f]', "_", PurePosixPath(file.name).name).lstrip(".")
            if file not in carried:
                return name
            if packed.setdefault(path := f"inputs/{name}".casefold(), file).digest != file.digest:
                packed[path := f"inputs/{file.digest[:12]}/{name}"] = file
            return path

        carried = {*(picture.file for picture in self.sources.pictures), *self.sources.table_files}
        files, _ = self._files(figure, f"{stem}.{self.format}", locate, earlier={})
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w") as archive:
            for suffix, data in files.items():
                copy(data, side := io.BytesIO())
                archive.writestr(f"{stem}.{suffix}", side.getvalue(), zipfile.ZIP_DEFLATED)
            for name, file in packed.items():
                with file.open_for_recipe() as content:
                    archive.writestr(name, content.read())
        return stream.getvalue()

    def inputs(self) -> list[InputFile]:
        weights = [choice.weights for choice, _ in self.sources.models if choice.weights]
        return [*(picture.file for picture in self.sources.pictures), *self.sources.table_files, *weights]

    def _files(
        self, figure: PrintFigure, name: str, locate: Locate, earlier: dict[str, str]
    ) -> tuple[dict[str, Content], Recipe]:
        """The files by suffix, and the recipe that is one of them."""
        caption = figure.marked_caption
        if self.sources.settings.precision == "bfloat16":
            caption += " Computed in bfloat16 where the hardware has it."
        for _, model in self.sources.models:
            caption = caption.replace(model.name, self.page.text.get(model.name) or model.name)
        files = {
            self.format: self.file,
            **_numbers(figure.numbers),
            "tex": snippet(name, caption, self.page).encode(errors="surrogateescape"),  # a file name's own bytes
        }
        recipe = self._recipe(locate, earlier | {suffix: digest_of(data) for suffix, data in files.items()})
        return files | {"json": recipe_bytes(recipe)}, recipe

    def _recipe(self, locate: Locate, wrote: dict[str, str]) -> Recipe:
        sources = self.sources
        return recipe_of(
            self.view,
            self.page,
            sources.settings,
            format=self.format,
            models=[_model_entry(choice, model, locate) for choice, model in sources.models],
            pictures=[_file_entry(picture.file, locate, crop=picture.crop) for picture in sources.pictures],
            tables=[_file_entry(file, locate) for file in sources.table_files],
            wrote=wrote,
        )


def format_of(output: Path) -> Format:
    for known in get_args(Format):
        if output.suffix.lower() == f".{known}":
            return known
    raise VitvizError(f"{output.name} does not end in .pdf, .svg or .png; choose one of those.")


def check_replaceable(output: Path, paths: Iterable[Path], inputs: Iterable[InputFile], *, named: bool) -> None:
    """Only a figure that the user named, and files still as vitviz wrote them, may be replaced."""
    ours = _written_with(output)
    taken = {file.source.resolve() for file in inputs if isinstance(file.source, Path)}
    for path in filter(os.path.exists, paths):
        if path.resolve() in taken:
            raise VitvizError(
                f"{path} is an input of this figure and would be replaced; choose another name for the output."
            )
        suffix = path.suffix[1:]
        untouched = path.is_file() and (
            (named and path == output)
            or (bool(ours) if suffix == "json" else ours.get(suffix) == InputFile.of(path).digest)
        )
        if not untouched:
            raise VitvizError(
                f"{path} is in the way, and is not as vitviz wrote it; move it, or choose another name for the output."
            )


def _check_recipe_is_free(output: Path, new: Recipe, subject: set[str]) -> None:
    """NAME.pdf and NAME.png share NAME.json, which is right only if they are one figure."""
    if (path := output.with_suffix(".json")).exists():
        old = read_recipe(path)
        other = output.with_suffix(f".{old.format}")
        if (
            old.format != new.format
            and other.exists()
            and old.model_dump(include=subject) != new.model_dump(include=subject)
        ):
            raise VitvizError(
                f"{path} is the recipe of {other.name}, another figure; choose another name for the output."
            )


def _written_with(output: Path) -> dict[str, str]:
    with contextlib.suppress(VitvizError):
        return read_recipe(output.with_suffix(".json")).wrote
    return {}


def _numbers(numbers: pd.DataFrame | dict[str, Any]) -> dict[str, Content]:
    if isinstance(numbers, pd.DataFrame):
        return {"csv": spooled(csv_parts(numbers))}
    stream = io.BytesIO()
    np.savez_compressed(stream, **numbers)
    return {"npz": stream.getvalue()}


def _holds(path: Path, data: Content) -> bool:
    return path.is_file() and InputFile.of(path).digest == digest_of(data)


def _beside(output: Path) -> Locate:
    """Paths from the recipe's folder, where `redo` starts, wherever a linked figure lies."""
    folder = output.with_suffix(".json").resolve().parent
    return lambda file: _relative(file.source, folder)


def _relative(path: Path | bytes, folder: Path) -> str:
    assert isinstance(path, Path)
    try:
        # The file itself stays unresolved, so that a link in a data set keeps its name.
        return Path(os.path.relpath(path.parent.resolve() / path.name, folder)).as_posix()
    except ValueError:  # another drive
        return path.resolve().as_posix()


def _file_entry(file: InputFile, locate: Locate, **more: Any) -> FileEntry:
    return FileEntry(name=file.name, path=locate(file), sha256=file.digest, **more)


def _model_entry(choice: ModelChoice, model: Model, locate: Locate) -> ModelEntry:
    where: dict[str, Any] = {"origin": "name", "source": choice.source.removeprefix(HUB_PREFIX)}
    if choice.is_code:
        where = {"origin": "code", "source": Path(choice.source).name}
    elif is_folder(choice.source):
        where = {
            "origin": "folder",
            "source": locate(InputFile.of(Path(choice.source).expanduser().resolve())),
        }
    options = choice.options | ({"weight_set": model.weight_set} if choice.weights else {})
    weights = _file_entry(choice.weights, locate) if choice.weights else None
    return ModelEntry(
        name=model.name,
        weights=weights,
        options=LoadOptions(**options),
        sha256=model.digest,
        setup=model.setup,
        **where,
    )

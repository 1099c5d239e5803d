"""A figure with its numbers, its LaTeX snippet and its recipe: on disk, or as one ZIP."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self

from vitviz.errors import listed
from vitviz.files import Content, HeldFile, InputFile, digest_of
from vitviz.images.readers import is_scan
from vitviz.models.catalog import HUB_PREFIX
from vitviz.models.choice import ModelChoice
from vitviz.models.model import Model
from vitviz.models.sources.choosing import is_folder
from vitviz.options import Page
from vitviz.recipes.archive import LEFT_OUT, zip_of
from vitviz.recipes.format2 import FileEntry, LoadOptions, ModelEntry, Recipe
from vitviz.recipes.recipe import recipe_bytes, recipe_of
from vitviz.recipes.side_files import check_recipe_is_free, numbers_and_latex, write_beside, written_with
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

    def showing(self, figure: PrintFigure) -> Self:
        """With a figure that is already drawn, and that its author may have touched up."""
        export = replace(self)
        vars(export)["figure"] = figure
        return export

    def rehearse(self, output: Path) -> None:
        """Raises what `write` would for these options and names. The sources are a `rehearsal`."""
        self.figure.check_pixels()
        check_recipe_is_free(output, self._recipe(_beside(output), {}), {"figure", "models"})

    def write(self, output: Path, *, named: bool = True, more: Mapping[str, Content] | None = None) -> list[Path]:
        """`named`: the user chose the name, and so agreed to replace what has it. `more` side files are by suffix."""
        held = {file.path: file.source for file in self.sources.table_files if isinstance(file, HeldFile)}
        table = held.get(output.with_suffix(".csv"))  # a table of the library's, whose recipe names this very file
        own_table = {"csv": table} if isinstance(table, bytes) else {}
        files, recipe = self._files(output.name, _beside(output), written_with(output), {**own_table, **(more or {})})
        check_recipe_is_free(output, recipe, {"figure", "models", "pictures", "tables", "maps"})
        return write_beside(output, files, self.inputs(), named=named)

    def zipped(self, stem: str) -> bytes:
        """With the pictures and tables. A checkpoint is too large, and a scan too private."""
        packed: dict[str, InputFile] = {}

        def locate(file: InputFile) -> str:
            name = re.sub(r'[\\:*?"<>|\x00-\x1f]', "_", PurePosixPath(file.name).name).lstrip(".")
            if file not in carried:
                return name
            if packed.setdefault(path := f"inputs/{name}".casefold(), file).digest != file.digest:
                packed[path := f"inputs/{file.digest[:12]}/{name}"] = file
            return path

        _ = self.figure  # before the pictures are listed, since a survey drops those that it cannot read
        carried = set(self._carried()) - set(self._scans)
        files, _ = self._files(name := f"{stem}.{self.format}", locate, {}, {})
        return zip_of(PurePosixPath(name), files, packed, self.left_out)

    @property
    def left_out(self) -> str:
        """A sentence on the scans that a ZIP does not carry, if there are any."""
        return LEFT_OUT.format(names=listed([file.name for file in self._scans])) if self._scans else ""

    @cached_property
    def _scans(self) -> list[InputFile]:
        return list(filter(is_scan, self._carried()))

    def inputs(self) -> list[InputFile]:
        return [*self._carried(), *(choice.weights for choice, _ in self.sources.models if choice.weights)]

    def _carried(self) -> list[InputFile]:
        return [
            *(picture.file for picture in self.sources.pictures),
            *self.sources.table_files,
            *self.sources.map_files,
        ]

    def _files(
        self, name: str, locate: Locate, earlier: dict[str, str], more: Mapping[str, Content]
    ) -> tuple[dict[str, Content], Recipe]:
        """The files by suffix, and the recipe that is one of them."""
        is_rounded = self.sources.settings.precision == "bfloat16"
        remark = "Computed in bfloat16 where the hardware has it." if is_rounded else ""
        files = {self.format: self.file, **numbers_and_latex(self.figure, name, remark), **more}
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
            maps=[_file_entry(file, locate) for file in sources.map_files],
            wrote=wrote,
        )


def _beside(output: Path) -> Locate:
    """Paths from the recipe's folder, where `redo` starts, wherever a linked figure lies."""
    folder = output.with_suffix(".json").resolve().parent
    return lambda file: _relative(file.path if isinstance(file, HeldFile) else file.place, folder)


def _relative(path: Path | None, folder: Path) -> str:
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
    options |= {"prompts": list(model.prompts) or None}
    weights = _file_entry(choice.weights, locate) if choice.weights else None
    return ModelEntry(
        name=model.name,
        weights=weights,
        options=LoadOptions(**options),
        sha256=model.digest,
        setup=model.setup,
        **where,
    )

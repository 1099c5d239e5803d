"""The recipe file: all that is needed to make a figure again. docs/figures.md describes each field."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

import vitviz
from vitviz.core.trace import Task
from vitviz.errors import VitvizError
from vitviz.figures.canvas import Format
from vitviz.files import InputFile
from vitviz.images import Box
from vitviz.options import Options, Page
from vitviz.recipes.kinds import Kind
from vitviz.vocabulary import Precision, Ranges

FORMAT_VERSION = 1
LARGEST_RECIPE = 256 * 2**20

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Plain = bool | int | float | str | None


class FileEntry(Options):
    name: str
    path: str
    """From the recipe's folder."""
    sha256: Digest
    crop: Box | None = None


class LoadOptions(Options):
    weight_set: str | None = None
    labels: list[str] | None = None
    size: str | tuple[int, int] | None = None
    mean: float | list[float] | None = None
    std: float | list[float] | None = None
    arch: dict[str, Plain | list[Plain]] | None = None
    task: Task | None = Field(None, exclude_if=lambda value: value is None)
    normalization: str | None = Field(None, exclude_if=lambda value: value is None)


class ModelEntry(Options):
    name: str
    source: str
    origin: Literal["name", "folder", "code"]
    weights: FileEntry | None = None
    options: LoadOptions = LoadOptions()
    sha256: Digest
    """Of the weights as loaded."""
    setup: dict[str, list[float]]


class Recipe(Options):
    vitviz_recipe: Literal[1] = 1
    vitviz_version: str = vitviz.__version__
    figure: Kind
    page: Page
    format: Format
    models: list[ModelEntry] = Field([], max_length=64)
    pictures: list[FileEntry] = []
    tables: list[FileEntry] = []
    size: str | tuple[int, int] | None = None
    same_part: bool = True
    precision: Precision = "float32"
    heads_off: list[tuple[int, int]] = []
    ranges: Ranges | None = Field(None, exclude_if=lambda ranges: not ranges)
    """Of a survey's deep pictures. One that was stopped took them from more pictures than it lists."""
    wrote: dict[str, Digest] = {}
    """The digest of each file written with the recipe, by suffix: only these may be replaced later."""

    def to_bytes(self) -> bytes:
        # json, unlike pydantic, can write a file name that is not valid Unicode.
        return json.dumps(self.model_dump(), indent=1).encode() + b"\n"


def read_recipe(path: Path) -> Recipe:
    with InputFile.of(path).open() as stream:
        text = stream.read(LARGEST_RECIPE)
    try:
        content = json.loads(text)
        version = content["vitviz_recipe"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise VitvizError(
            f"{path.name} is not a vitviz recipe; name the .json file that was written with a figure."
        ) from error
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise VitvizError(
            f"{path.name} comes from a newer vitviz (recipe format {version}); upgrade vitviz to open it."
        )
    return Recipe.checked(content)

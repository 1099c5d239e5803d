"""Between the recipe file and the view, page and run settings that it stands for."""

import json
from pathlib import Path
from typing import Any

import vitviz
from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.options import Page
from vitviz.recipes.format1 import migrated
from vitviz.recipes.format2 import LaterFigure, Recipe, Stored
from vitviz.views.catalog import view_of_kind
from vitviz.views.settings import RunSettings
from vitviz.views.view import View

FORMAT_VERSION = 2
LARGEST_RECIPE = 256 * 2**20


def recipe_of(view: View, page: Page, settings: RunSettings, **rest: Any) -> Recipe:
    """`rest` are the recipe's other fields."""
    if isinstance(settings.size, int):
        settings = settings.changed(size=str(settings.size))
    options = {"figure": view.model_dump(), "page": page.model_dump(), **settings.model_dump()}
    # Through JSON, so that it equals the recipe that is read back: a later option's tuple is a list there.
    recipe = Recipe.checked({"vitviz_version": vitviz.__version__, **json.loads(json.dumps(options)), **rest})
    if not isinstance(recipe.figure, LaterFigure):
        _leave_out_unused(recipe.figure, view)
    _leave_out_unused(recipe.page, page)
    _leave_out_unused(recipe, settings)
    return recipe


def _leave_out_unused(stored: Stored, options: Options) -> None:
    """An option that the format lacks is written only if it is used, so that an older vitviz opens other recipes."""
    later = stored.model_extra or {}
    for name, value in options:
        if name in later:
            if value == type(options).model_fields[name].default:
                del later[name]
        elif isinstance(value, Options):
            _leave_out_unused(getattr(stored, name), value)


def options_of(recipe: Recipe) -> tuple[View, Page, RunSettings]:
    settings = recipe.model_dump(include={*RunSettings.model_fields, *(recipe.model_extra or {})})
    view = view_of_kind(recipe.figure.kind).checked(recipe.figure.model_dump())
    return view, Page.checked(recipe.page.model_dump()), RunSettings.checked(settings)


def recipe_bytes(recipe: Recipe) -> bytes:
    # json, unlike pydantic, can write a file name that is not valid Unicode.
    return json.dumps(recipe.model_dump(), indent=1).encode() + b"\n"


def read_recipe(path: Path | InputFile) -> Recipe:
    """In the present format; `vitviz_recipe` still tells which it was written in."""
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
    recipe = Recipe.checked(content)
    return Recipe.checked(migrated(content)) if recipe.vitviz_recipe == 1 else recipe

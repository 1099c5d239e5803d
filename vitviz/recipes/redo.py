"""From a recipe back to its figure. A recipe names files and options; it never runs code."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from PIL import Image

from vitviz.errors import AmbiguousError, VitvizError, tell
from vitviz.files import InputFile, digest_of
from vitviz.images.listing import series_in
from vitviz.models.catalog import HUB_PREFIX
from vitviz.models.choice import ModelChoice
from vitviz.models.model import Model
from vitviz.recipes.archive import Archives
from vitviz.recipes.export import Export
from vitviz.recipes.format2 import FileEntry, ModelEntry
from vitviz.recipes.recipe import FORMAT_VERSION, options_of, read_recipe
from vitviz.recipes.side_files import format_of
from vitviz.render.canvas import PrintFigure
from vitviz.render.lettering import check_replacements
from vitviz.views.sources import ChosenPicture, Sources
from vitviz.views.view import View
from vitviz.vocabulary import Progress

Place = str | os.PathLike[str]


def redo(
    recipe: Place,
    output: Place | None = None,
    *,
    images: Place | Sequence[Place] = (),
    weights: Place | Sequence[Place] = (),
    code: str | Sequence[str] = (),
    device: str | None = None,
) -> PrintFigure:
    """Make the figure of a recipe or of the app's ZIP again, and write it with its side files if `output` is given.

    `images` and `weights` are files or folders to which inputs have moved. `code` is "file.py:function" for
    each model that was built by the user's own code.
    """
    format = format_of(Path(output)) if output else None
    export = rebuilt(Path(recipe), format, _listed(images), _listed(weights), _listed(code), device)
    if output:
        export.write(Path(output))
    return export.figure


def rebuilt(
    path: Path,
    format: Any,
    images: Sequence[Place],
    weights: Sequence[Place],
    code: Sequence[str],
    device: str | None,
    progress_of: Callable[[View], Progress] = lambda _: iter,
) -> Export:
    with Archives() as archives:
        own = archives.recipe_in(path.resolve()) if path.suffix.lower() == ".zip" else path.resolve()
        recipe = read_recipe(archives.file_at(own, own.name) or path)
        view, page, settings = options_of(recipe)
        inputs = _Finder(archives, own.parent, images, "--images")
        checkpoints = _Finder(archives, path.resolve().parent, weights, "--weights")
        pictures = [ChosenPicture(inputs.find(entry), entry.crop) for entry in recipe.pictures]
        tables, maps = (list(map(inputs.find, entries)) for entries in (recipe.tables, recipe.maps))
        models = [_model(entry, checkpoints, code, device, recipe.vitviz_version) for entry in recipe.models]
    sources = Sources(models, pictures, settings, tables, progress=progress_of(view), map_files=maps)
    export = Export(view, sources, page, format or recipe.format)
    if recipe.vitviz_recipe < FORMAT_VERSION:
        tell(f"{path.name} is from an earlier vitviz; its numbers are drawn in the present look.")
    elif export.format == recipe.format and digest_of(export.file) != recipe.wrote.get(recipe.format):
        tell(
            f"The figure is not the same byte for byte: this is another machine, {path.name} or a "
            "library has changed, or its pictures first ran in other batches."
        )
    try:
        check_replacements(page, list(export.figure.words))
    except VitvizError as unused:
        tell(str(unused))
    return export


def _listed(places: Any) -> list[Any]:
    return [places] if isinstance(places, str | os.PathLike) else list(places or ())


class _Finder:
    """Finds a file by its digest: where the recipe says, or in the places that the user names."""

    def __init__(self, archives: Archives, folder: Path, places: Sequence[Place], option: str) -> None:
        self.folder, self.places, self.option = folder, [Path(place).expanduser() for place in places], option
        self._archives = archives

    @cached_property
    def _elsewhere(self) -> list[InputFile]:
        paths = (path for place in self.places for path in (sorted(place.rglob("*")) if place.is_dir() else [place]))
        files = [InputFile.of(path) for path in paths if path.is_file()]
        return [*(series for place in self.places for series in series_in(place)), *files]

    def find(self, entry: FileEntry) -> InputFile:
        usual = self.folder / entry.path
        if (there := self._archives.file_at(usual, entry.name)) and there.digest == entry.sha256:
            return there
        likely = [file for file in self._elsewhere if file.name == usual.name]
        for file in chain(series_in(usual), likely, self._elsewhere):
            if file.digest == entry.sha256:
                return InputFile(entry.name, file.source)
        if there or likely or any(place.is_file() for place in self.places):
            raise VitvizError(
                f"{entry.name} differs from the file that the figure was made from; "
                f"point {self.option} at the original."
            )
        if self.folder.suffix.lower() == ".zip":
            raise VitvizError(f"{entry.name} is not in {self.folder.name}; say where it is with {self.option}.")
        raise VitvizError(
            f"{entry.name} is not where the recipe expects it, {usual}; say where it is with {self.option}."
        )


def _model(
    entry: ModelEntry, checkpoints: _Finder, code: Sequence[str], device: str | None, version: str
) -> tuple[ModelChoice, Model]:
    sources = [HUB_PREFIX + entry.source]
    if entry.origin == "code":
        sources = sorted(code, key=lambda given: Path(given).name != entry.source)
        if not sources:
            raise VitvizError(
                f"{entry.name} was built by code, which a recipe never runs; name it with --model {entry.source}."
            )
    elif entry.origin == "folder":
        folders = [*checkpoints.places, checkpoints.folder / entry.source]
        sources = [str(folder.resolve()) for folder in folders if any(folder.glob("*config.json"))]
        if not sources:
            raise VitvizError(f"{entry.name} is not at {entry.source}; say where its folder has moved with --weights.")
    weights = checkpoints.find(entry.weights) if entry.weights else None
    for source in sources:
        choice = ModelChoice(
            source, entry.name, weights, entry.options.model_dump(exclude_none=True), entry.origin == "code"
        )
        choice, model = _as_it_was_built(choice, entry, device, version)
        # A checkpoint's own digest covers every weight that came from it.
        if model.digest != entry.sha256 and not weights:
            continue
        if model.setup["heads"] != entry.setup["heads"]:
            raise VitvizError(f"{entry.name} no longer has the same heads; restore its code or config.")
        _feed_as_recorded(model, entry.setup)
        return choice, model
    raise VitvizError(
        f"The weights of {entry.name} differ from those that the figure was made with; restore the original ones."
    )


def _as_it_was_built(
    choice: ModelChoice, entry: ModelEntry, device: str | None, version: str
) -> tuple[ModelChoice, Model]:
    """A recipe keeps its figure even where a checkpoint would now be asked about, or read another way."""
    choice = replace(choice, weights_stand_alone=version == "0.1.0")
    try:
        model = choice.load(device)
    except AmbiguousError:
        choice = choice.given(mean=entry.setup["mean"], std=entry.setup["std"])
        model = choice.load(device)
    changes: dict[str, Any] = {}
    if "heads" in model.network.origins and model.setup["heads"] != entry.setup["heads"]:
        tell(f"{entry.name} was trained with {model.heads[0]} heads, and is drawn with the recipe's other count.")
        argument = "num_attention_heads" if hasattr(model.network.module, "config") else "num_heads"
        changes["arch"] = choice.options.get("arch", {}) | {argument: int(entry.setup["heads"][0])}
    if version == "0.1.0" and model.task is None:  # it read a lone output as a logit
        changes["task"] = "labels"
    if changes:
        choice = choice.given(**changes)
        model = choice.load(device)
    return choice, model


def _feed_as_recorded(model: Model, setup: dict[str, list[float]]) -> None:
    if changed := [name for name, values in setup.items() if model.setup.get(name, values) != values]:
        tell(f"{model.name} is fed with the recipe's {' and '.join(changed)}, which vitviz.load would not choose now.")
        try:
            (height, width), (*resized, keep_shape, resample) = (map(int, setup[name]) for name in ("size", "resize"))
            framing: dict[str, Any] = {"resized": (resized[0], resized[1]), "resample": Image.Resampling(resample)}
        except (KeyError, IndexError, ValueError) as error:
            raise VitvizError(f"The recipe's setup of {model.name} is damaged; restore the recipe.") from error
        own = model.network.preprocessing
        recorded = replace(own.whole((height, width)), keep_shape=bool(keep_shape), round_cut=own.round_cut, **framing)
        model.network.preprocessing = recorded.normalised(setup["mean"], setup["std"])

"""`vitviz.save`: a figure of the library's with its side files, as the command writes them."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vitviz.analysis.tables import to_csv
from vitviz.errors import VitvizError, VitvizWarning, tell
from vitviz.files import HeldFile, InputFile
from vitviz.images.listing import as_one_picture
from vitviz.models.choice import ModelChoice
from vitviz.models.model import Model
from vitviz.recipes.export import Export
from vitviz.recipes.side_files import (
    check_recipe_is_free,
    format_of,
    numbers_and_latex,
    recipe_at,
    with_record,
    write_beside,
    written_with,
)
from vitviz.render.canvas import Numbers, PrintFigure
from vitviz.views.settings import RunSettings
from vitviz.views.sources import ChosenPicture, Sources
from vitviz.views.view import Origin

AGREEMENT = 1e-3  # of the largest value


def save(figure: PrintFigure, path: str | os.PathLike[str]) -> list[Path]:
    """Write a figure as PDF, SVG or PNG, with its numbers, a LaTeX snippet and, if files can make it again, a recipe.

    The recipe is tried first: the model is loaded again, and must give the figure's numbers. Returns the files.
    """
    if not isinstance(figure, PrintFigure):
        raise VitvizError(f"save takes a figure of vitviz.figures; got {type(figure).__name__}.")
    output = Path(path).expanduser()
    format = format_of(output)
    try:
        export = _reproduced(figure, output)
    except VitvizError as cause:
        tell(f"{output.name} gets no recipe. {cause}")
    else:
        return export.write(output)
    check_recipe_is_free(output, None, set())
    files = {format: figure.to_bytes(format), **numbers_and_latex(figure, output.name)}
    written = write_beside(output, with_record(files, written_with(output)), [], named=True)
    if recipe_at(output):  # of the figure that this one replaced
        output.with_suffix(".json").unlink()
    return written


def _reproduced(figure: PrintFigure, output: Path) -> Export:
    origin: Origin | None = figure.origin
    if origin is None:
        raise VitvizError("Its numbers came from your own code.")
    if origin.no_recipe:
        raise VitvizError(origin.no_recipe)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", VitvizWarning)  # the user has seen these once
        sources = _sources(origin, output.with_suffix(".csv"))
        again = Export(origin.view, sources, figure.page, format_of(output))
        if not _agree(again.figure.numbers, figure.numbers):
            raise VitvizError(_why_it_differs(origin))
    return again.showing(figure)


def _why_it_differs(origin: Origin) -> str:
    traces = [trace for row in origin.traces for trace in row]
    if len({frozenset(trace.heads_off) for trace in traces}) > 1:
        return "Its traces differ in heads_off, and a recipe holds one setting for all."
    if len({str(trace.request.size) for trace in traces}) > 1:
        return "Its traces differ in size, and a recipe holds one size for all."
    if len({trace.request.reading for trace in traces}) > 1:
        return "Its files were read in different ways, and a recipe holds one way for all."
    return "Its files no longer give its numbers, as when a model or a picture was edited."


def _sources(origin: Origin, table_path: Path) -> Sources:
    """A table is written beside the figure, and is its input."""
    tables = [] if origin.table is None else [HeldFile(table_path.name, to_csv(origin.table), table_path)]
    if not origin.traces:
        models = [_loaded(origin.model.loaded_as, origin.model.name)] if origin.model else []
        return Sources(models, [], table_files=list(tables))
    first, pictures = origin.traces[0], []
    for row in origin.traces:
        if (file := row[0].request.file) is None:
            raise VitvizError(f"{row[0].name} is not a file.")
        pictures.append(ChosenPicture(as_one_picture(InputFile(row[0].name, file)), row[0].request.crop))
    request, off = first[0].request, tuple(sorted(first[0].heads_off))
    settings = RunSettings(size=request.size, same_part=False, heads_off=off, reading=request.reading)
    return Sources(
        [_loaded(trace.request.model, trace.model_name) for trace in first],
        pictures,
        settings,
        map_files=list(origin.map_files),
    )


def _loaded(arguments: dict[str, Any] | None, name: str) -> tuple[ModelChoice, Model]:
    if arguments is None:
        raise VitvizError(f"{name} is a module in memory, not a name or a file.")
    options = dict(arguments)
    source, weights, device = (options.pop(key, None) for key in ("model", "weights", "device"))
    choice = ModelChoice(source, name, weights and InputFile.of(weights), options)
    return choice, choice.load(device)


def _agree(again: Numbers, first: Numbers) -> bool:
    if isinstance(first, pd.DataFrame) and isinstance(again, pd.DataFrame):
        again, first = (dict(table.select_dtypes("number").items()) for table in (again, first))
    numeric = {name: np.asarray(values) for name, values in first.items() if np.asarray(values).dtype.kind in "biuf"}
    return all(
        name in again
        and np.shape(again[name]) == values.shape
        and np.allclose(again[name], values, rtol=0, atol=AGREEMENT * np.nan_to_num(abs(values)).max(), equal_nan=True)
        for name, values in numeric.items()
    )

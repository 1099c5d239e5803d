"""`figures.grid` and `figures.overlay`, which also take the user's own maps."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

from vitviz.errors import VitvizError, did_you_mean
from vitviz.files import InputFile
from vitviz.options import Display
from vitviz.views.grid import COLOURING, Column, Grid
from vitviz.views.sheet import SheetKeywords, Traces, drawn, trace_rows
from vitviz.views.view import Origin, with_page
from vitviz.vocabulary import On, Query

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

    from vitviz.core.grid import Scene
    from vitviz.core.trace import Trace
    from vitviz.images import PictureSource
    from vitviz.render.canvas import PrintFigure


class ColumnColours(TypedDict, total=False):
    vmin: float
    vmax: float
    cmap: str | Colormap


class GridKeywords(SheetKeywords, total=False):
    queries: Sequence[Query]
    row_labels: Sequence[str]
    transpose: bool
    show_input: bool


def grid(
    pictures: Traces | PictureSource | Sequence[PictureSource],
    columns: Mapping[str, Any],
    *,
    label: str | Mapping[str, str] = "Value",
    on: On | Mapping[str, On] | None = None,
    colors: Mapping[str, ColumnColours] | None = None,
    **options: Unpack[GridKeywords],
) -> PrintFigure:
    """A row for each trace or picture, and a column for each name in `columns`.

    A column is a `Column`, a function of the row's trace, or one map for each row: an array or a tensor at any
    resolution, signed or not, RGB, a mask, or a file. Another model's map is a pair, (its trace, the map).
    `label` names the values on the colour bar, and `on` says where a map lies if its shape does not tell.
    Either is for all columns, or by name. `colors` gives columns, by name, a vmin, vmax or cmap of their own.
    """
    from vitviz.core.trace import Trace
    from vitviz.render.formulas import typed
    from vitviz.render.own_maps import own_column

    if not isinstance(columns, Mapping) or not columns:
        raise VitvizError('The columns are a dict of one or more, as in {"Ours": maps}.')
    view, page = with_page(Grid, options)
    rows, files = _rows(pictures), list[InputFile]()
    labels, places = _by_column(label, columns, "Value"), _by_column(on, columns, None)
    declared, panels = [], []
    for name, own_colours in _by_column(colors or {}, columns, {}).items():
        if isinstance(column := columns[name], Column):
            panels.append(view.panels(column, trace_rows(rows)))
        else:
            cells = _cells(name, column, rows)
            paths = [
                InputFile.of(Path(one).expanduser().absolute()) for _, one in cells if isinstance(one, str | PathLike)
            ]
            listed = range(len(files), len(files) + len(paths))
            column = Column(show="files", files=list(listed), label=labels[name], on=places[name])
            panels.append(own_column(cells, typed(column.label), column.on))
            files += paths
        declared.append(column.changed(name=str(name), **_checked_colours(own_colours)))
    sheet = view.assembled([row[0] for row in rows], declared, panels)
    has_recipe = all(isinstance(row[0], Trace) for row in rows) and all(
        len(column.files) == len(rows) for column in declared if column.show == "files"
    )
    origin = Origin(view.changed(columns=declared), rows, map_files=files) if has_recipe else None
    return drawn(sheet, page, options, None, origin)


def _checked_colours(options: Any) -> dict[str, Any]:
    if not isinstance(options, Mapping) or not options.keys() <= set(COLOURING):
        raise VitvizError('A column\'s colors are its vmin, vmax or cmap, as in colors={"Ours": {"vmax": 0.1}}.')
    return Display.checked(options).model_dump(include=set(options))


@overload
def overlay(
    trace: Trace | PictureSource,
    values: Any,
    *,
    ax: Axes,
    label: str = ...,
    on: On | None = ...,
    **options: Unpack[SheetKeywords],
) -> Axes: ...
@overload
def overlay(
    trace: Trace | PictureSource,
    values: Any,
    *,
    label: str = ...,
    on: On | None = ...,
    **options: Unpack[SheetKeywords],
) -> PrintFigure: ...
def overlay(
    trace: Any, values: Any, *, ax: Axes | None = None, label: str = "Value", on: On | None = None, **options: Any
) -> Any:
    """One map of any kind that `grid` takes, on a trace's picture or on any picture."""
    from vitviz.render.formulas import typed
    from vitviz.render.own_maps import own_column, ranged_alike
    from vitviz.render.sheets import Sheet

    display, page = with_page(Display, options)
    panels = own_column([(_rows([trace])[0][0], values)], typed(label), Column(show="files", on=on).on)
    return drawn(
        Sheet([ranged_alike(panels, shared=False)], f"{typed(label)}." if panels[0].is_scalar else "", display),
        page,
        options,
        ax,
        None,
    )


def _rows(pictures: Any) -> list[list[Any]]:
    """For each picture, its traces, or else its scene."""
    import numpy as np

    from vitviz.core.trace import Trace
    from vitviz.render.own_maps import scene_of

    is_one = not isinstance(pictures, Iterable) or isinstance(pictures, str | bytes)
    given = [pictures] if is_one or (isinstance(pictures, np.ndarray) and pictures.ndim < 4) else list(pictures)
    if not given:
        raise VitvizError("A grid takes one or more pictures, or results of model.trace.")
    return [list(trace_rows([one])[0]) if isinstance(one, Trace | list | tuple) else [scene_of(one)] for one in given]


def _cells(name: str, column: Any, rows: list[list[Any]]) -> list[tuple[Trace | Scene, Any]]:
    from vitviz.core.trace import Trace

    if callable(column):
        maps = [column(row[0] if isinstance(row[0], Trace) else row[0].image) for row in rows]
    elif len(rows) == 1 and not isinstance(column, list):
        maps = [column[0] if isinstance(column, tuple) and len(column) == 1 else column]
    else:
        maps = list(column) if isinstance(column, Iterable) and not isinstance(column, str) else [column]
    if len(maps) != len(rows):
        raise VitvizError(f"The column {name!r} has {len(maps)} maps for {len(rows)} pictures; give one for each.")
    return [
        one if isinstance(one, tuple) and len(one) == 2 and isinstance(one[0], Trace) else (row[0], one)
        for row, one in zip(rows, maps, strict=True)
    ]


def _by_column(given: Any, columns: Mapping[str, Any], usual: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return dict.fromkeys(columns, given)
    for name in given.keys() - columns.keys():
        raise VitvizError(f"There is no column {name!r}.{did_you_mean(str(name), list(map(str, columns)))}")
    return dict.fromkeys(columns, usual) | dict(given)

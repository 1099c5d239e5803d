"""What the explorer shows, as figures."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from vitviz.analysis.changes import grids_agree
from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.options import Display
from vitviz.render.maps import head_name
from vitviz.ui import controls, focus, session
from vitviz.ui.cached_sources import pictures_of
from vitviz.ui.export_dialog import variant
from vitviz.viewer.selection import query_on
from vitviz.viewer.side import Side
from vitviz.views.chosen_heads import ChosenHeads
from vitviz.views.cross import Cross
from vitviz.views.grid import Column, Grid
from vitviz.views.sources import Sources
from vitviz.views.view import View
from vitviz.vocabulary import Head, Query


class StarredForm(Options):
    starred_rows: list[str] | None = Field(None, title="A row for each picture")


def selected_heads(sides: Sequence[Side], sources: Sources) -> tuple[View, Sources]:
    """A decoder's head has a figure of its own, and cannot stand beside another model's."""
    if len(sides) == 1:
        return _alone(sides[0]), sources
    both = {} if any(side.selection.cross for side in sides) else {"Both models": None}
    if (place := variant(both | {"The first": 0, "The second": 1})) is not None:
        return _alone(sides[place]), sources.part(0, place)
    first, second = sides
    columns = [_column(first, 0, _head(first)), _column(second, 1, _head(second))]
    ours, theirs = (side.trace.ends(_head(side)[0], side.selection.direction)[1].grid for side in sides)
    display = first.selection.display
    if grids_agree(first.trace.scene, ours, second.trace.scene, theirs):
        less = None if _head(first) == _head(second) else _head(second)
        columns.append(columns[0].changed(minus=1, minus_head=less))
        display = display.changed(scale="shared")
    return _of_both(sides, columns, [_query(sides, columns)], display), sources


def starred_heads(sides: Sequence[Side], sources: Sources) -> tuple[View, Sources]:
    visit, first = session.current(), sides[0]
    rows = controls.pictures(visit.chosen(StarredForm), "starred_rows", [visit.picture], most=12)
    columns = [_column(side, place, head) for place, side in enumerate(sides) for head in side.selection.starred]
    sources, pin = replace(sources, pictures=pictures_of(rows)), _query(sides, columns)
    query = pin if rows == [visit.picture] else focus.for_every_picture(first.trace, pin)
    if len(sides) == 1:
        return _chosen(first, first.selection.starred).changed(query=query), sources
    return _of_both(sides, columns, [query] * len(rows), first.selection.display), sources


def _query(sides: Sequence[Side], columns: list[Column]) -> Query:
    """The pin, as the layers of those columns take it."""
    first = sides[0]
    grids = {sides[column.model].trace.ends(column.layer, column.direction)[0].grid for column in columns}
    if isinstance(first.selection.query, tuple) and len(grids) > 1:
        raise VitvizError("Those heads have different grids, so no one patch is the query of all; export them apart.")
    return query_on(first.trace, first.selection.query, next(iter(grids), first.trace.tokens.grid))


def _of_both(sides: Sequence[Side], columns: list[Column], queries: list[Query], display: Display) -> Grid:
    """Headings say only what tells the columns apart, so a head that all of them show is named beside the rows."""
    heads = {head_name(sides[column.model].trace, (column.layer, column.head)) for column in columns}
    is_unnamed = len(heads) == 1 and len(columns) > 1
    labels = [*heads] * len(queries) if is_unnamed else []
    return Grid.checked({"columns": columns, "queries": queries, "row_labels": labels, "display": display})


def _alone(side: Side) -> View:
    shown, (layer, head) = side.selection, _head(side)
    if shown.cross:
        queries = [shown.cross_query or 0]
        return Cross(layer=layer, head=head, queries=queries, weighted=shown.weighted, display=shown.display)
    return _chosen(side, [(layer, head)])


def _head(side: Side) -> Head:
    return side.selection.layer or 0, side.selection.head


def _chosen(side: Side, heads: list[Head]) -> ChosenHeads:
    shown = side.selection
    return ChosenHeads(
        heads=heads,
        query=_query([side], [_column(side, 0, head) for head in heads]),
        direction=shown.direction,
        weighted=shown.weighted,
        display=shown.display,
    )


def _column(side: Side, place: int, head: Head) -> Column:
    shown = side.selection
    return Column(model=place, layer=head[0], head=head[1], direction=shown.direction, weighted=shown.weighted)

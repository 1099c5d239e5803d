"""Pictures by columns, where each column is one model's head, rollout or evidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.views.heads import DIRECTION, LAST_LAYER, WEIGHTED
from vitviz.views.sheet import SheetView, TraceRows
from vitviz.vocabulary import Direction, Head, Method, On, Query

if TYPE_CHECKING:
    from vitviz.core.trace import Trace
    from vitviz.files import InputFile
    from vitviz.render.panels import Panel
    from vitviz.render.sheets import Sheet
    from vitviz.views.sources import Sources

MOST_COLUMNS = 64
OPTIONS_OF = {
    "head": {"layer", "head", "minus_head", "direction", "weighted"},
    "rollout": set(),
    "evidence": {"target", "method"},
    "files": {"files", "label", "on"},
}
LOOKS_OF = {
    "head": ("heatmap", "masks"),
    "rollout": ("heatmap", "masks", "brightness"),
    "evidence": ("heatmap",),
    "files": ("heatmap",),
}
COLOURING = ("vmin", "vmax", "cmap")
"""The options of `Display` that a column may have of its own."""


class Column(Options):
    """One of vitviz's own maps, as a column of `figures.grid`."""

    show: Literal["head", "rollout", "evidence", "files"] = Field(
        "head", title="Map", description="What the column shows."
    )
    name: str = Field("", max_length=200, title="Name", description="Its heading. $…$ is math.")
    model: int = Field(0, ge=0, description="Its place in each picture's list of traces.")
    minus: int | None = Field(None, ge=0, description="Another model's place: the difference from that one is shown.")
    minus_head: Head | None = Field(None, description="That model's (layer, head), if it is not this column's.")
    look: Literal["heatmap", "masks", "brightness"] = Field("heatmap", title="Look", description="How it is drawn.")
    layer: int = Field(LAST_LAYER, title="Layer", description="From 0; -1 is the last.")
    head: int | None = Field(None, title="Head", description="By default the mean of the layer's heads.")
    direction: Direction = DIRECTION
    weighted: bool = WEIGHTED
    target: int | str | None = Field(None, title="Class", description="By default each picture's predicted class.")
    method: Method = Field("combined", title="Method", description="Of the evidence.")
    vmin: float | None = None
    vmax: float | None = None
    cmap: str | tuple[str, ...] | None = None
    files: list[int] = Field([])
    """For each picture, the place of the user's own map among the sources' `map_files`."""
    label: str = "Value"
    on: On | None = None

    def __init__(self, **values: Any) -> None:
        with self.problems_explained():
            super().__init__(**values)

    @field_validator("model", "minus", mode="before")
    @classmethod
    def _is_a_place(cls, place: Any) -> Any:
        if not isinstance(place, Integral | None):
            raise VitvizError("A column's model is its place in each picture's list of traces, as in model=1.")
        return place

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        for name in set().union(*OPTIONS_OF.values()) - OPTIONS_OF[self.show]:
            if getattr(self, name) != Column.model_fields[name].default:
                raise VitvizError(f"A column of {self.show} has no {name}; leave it out.")
        if self.minus_head is not None and self.minus is None:
            raise VitvizError("minus_head is a head of the model that minus names; give minus too.")
        if self.look not in LOOKS_OF[self.show]:
            raise VitvizError(f"A column of {self.show} looks like {' or '.join(LOOKS_OF[self.show])}.")
        return self

    def panel(self, traces: Sequence[Trace], query: Query, sources: Sources | None = None, row: int = 0) -> Panel:
        """`traces` are one picture's. Evidence also needs the `sources`, of whose pictures it is number `row`."""
        from vitviz.render.maps import difference_panel

        places = [self.model] if self.minus is None else [self.model, self.minus]
        if max(places) >= len(traces):
            raise VitvizError(f"A column asks for model {max(places)}, but each picture has {len(traces)}, from 0.")
        panel = self._of_model(traces, self.model, query, sources, row)
        if self.minus is not None and self.minus_head is not None:
            less = self.changed(layer=self.minus_head[0], head=self.minus_head[1])._head(traces[self.minus], query)
            about = f"{panel.about}, less {less.title.lower()}"
            panel = replace(difference_panel(panel, less), title="Difference", about=about)
        elif self.minus is not None:
            panel = difference_panel(panel, self._of_model(traces, self.minus, query, sources, row))
        return replace(panel, models=tuple(traces[place].model_name for place in places))

    def _of_model(self, traces: Sequence[Trace], place: int, query: Query, sources: Sources | None, row: int) -> Panel:
        if self.show == "evidence":
            if sources is None:
                raise VitvizError("Evidence needs the model itself; give the results of vitviz.explain as the column.")
            return self._evidence(sources, row, place)
        return replace((self._head if self.show == "head" else self._rollout)(traces[place], query), look=self.look)

    def _head(self, trace: Trace, query: Query) -> Panel:
        from vitviz.render.maps import Asked, attention_words, head_name, head_panel

        asked, head = Asked(query, self.direction, self.weighted), (self.layer, self.head)
        which = "averaged over heads" if self.head is None else f"head {self.head}"
        about = f"{attention_words(trace, self.layer, asked)} in layer {trace.layer_index(self.layer)}, {which}"
        return replace(head_panel(trace, head, asked, head_name(trace, head)), about=about)

    def _rollout(self, trace: Trace, query: Query) -> Panel:
        from vitviz.analysis.rollout import rollout
        from vitviz.render.maps import remembered, rollout_panel, rollout_words

        panel = rollout_panel(trace, remembered(rollout, trace, query=query), (0, -1), query, "heatmap", "Rollout")
        about = rollout_words([trace], (0, -1), "mean", 0, query)
        return replace(panel, about=about)

    def _evidence(self, sources: Sources, row: int, place: int) -> Panel:
        from vitviz.views.evidence import Evidence

        view = Evidence(targets=[] if self.target is None else [self.target], method=self.method)
        sheet = view.sheet(sources.part(row, place), with_scores=False)
        (panel,) = sheet.maps
        about = sheet.description.rstrip(".")
        return replace(panel, title="Evidence" if self.target is None else panel.title, about=about)


class Grid(SheetView):
    kind: Literal["grid"] = "grid"
    columns: list[Column] = Field([Column()], min_length=1, max_length=MOST_COLUMNS)
    queries: list[Query] = Field([], description="One for each picture. By default the readout.")
    row_labels: list[str] = Field([], description="One for each picture. $…$ is math.")
    transpose: bool = Field(False, title="Pictures side by side", description="A row for each column.")
    show_input: bool = Field(True, title="Show the input", description="The picture alone, before the maps.")

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        return self.sheet_of(sources.traces, bare=bare, sources=sources)

    def sheet_of(self, traces: TraceRows, *, bare: bool, sources: Sources | None = None) -> Sheet:
        columns = [self.panels(column, traces, sources) for column in self.columns]
        return self.assembled([row[0] for row in traces], self.columns, columns)

    def panels(self, column: Column, traces: TraceRows, sources: Sources | None = None) -> list[Panel]:
        if column.show == "files":
            return _of_files(column, traces, sources.map_files if sources else [])
        queries = _one_each(self.queries, len(traces), "queries") or [None] * len(traces)
        return [column.panel(own, queries[row], sources, row) for row, own in enumerate(traces)]

    def assembled(self, pictures: Sequence[Any], declared: Sequence[Column], columns: list[list[Panel]]) -> Sheet:
        """A column without a name is headed by what tells it from the others: its model, its map, or both."""
        from vitviz.render.formulas import typed
        from vitviz.render.own_maps import ranged_alike
        from vitviz.render.panels import Panel
        from vitviz.render.sheets import Sheet

        tops = [column[0] for column in columns]
        weights_differ = len({column.weighted for column in declared if column.show == "head"}) > 1
        models_differ = len({top.models for top in tops}) > 1 or len(tops[0].models) > 1
        maps_differ = len({top.title for top in tops}) > 1 or weights_differ or not models_differ

        def headed(panel: Panel, column: Column) -> Panel:
            of_map = f"{panel.title}, weighted" if weights_differ and column.weighted else panel.title
            title = typed(column.name) or (of_map if maps_differ else "")
            own = tuple((option, value) for option in COLOURING if (value := getattr(column, option)) is not None)
            quantity = replace(panel.quantity, own_display=own)
            return replace(panel, title=title, names_models=models_differ and not column.name, quantity=quantity)

        panels = [panel for row in zip(*columns, strict=True) for panel in map(headed, row, declared)]
        panels = ranged_alike(panels, shared=self.display.shares_a_scale)
        rows = [panels[at : at + len(columns)] for at in range(0, len(panels), len(columns))]
        if self.show_input:
            rows = [
                [Panel(picture, "Input", marks=row[0].marks[-1:]), *row]
                for picture, row in zip(pictures, rows, strict=True)
            ]
        labels = tuple(map(typed, _one_each(self.row_labels, len(rows), "row_labels")))
        return Sheet(rows, display=self.display, row_labels=labels, transpose=self.transpose)


def _of_files(column: Column, traces: TraceRows, files: Sequence[InputFile]) -> list[Panel]:
    from vitviz.render.formulas import typed
    from vitviz.render.own_maps import own_column

    if len(column.files) != len(traces) or not set(column.files) <= set(range(len(files))):
        raise VitvizError(f"The column {column.name!r} lacks a file for each picture; give the files as the column.")
    cells: list[Any] = [(row[0], files[place]) for row, place in zip(traces, column.files, strict=True)]
    return own_column(cells, typed(column.label), column.on)


def _one_each(values: list[Any], pictures: int, option: str) -> list[Any]:
    if values and len(values) != pictures:
        raise VitvizError(f"{option} has one entry for each picture; got {len(values)} for {pictures}.")
    return values

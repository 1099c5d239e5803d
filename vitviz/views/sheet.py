"""What the views that draw a sheet of maps share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, TypeAlias

from vitviz.errors import VitvizError, tell
from vitviz.options import Display, DisplayKeywords, Page, PageKeywords
from vitviz.views.view import Origin, View, check_axes, handed_out, with_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.sheets import Sheet
    from vitviz.views.sources import Sources


TraceRows: TypeAlias = "Sequence[Sequence[Trace]]"
"""[picture][model]"""
Traces: TypeAlias = "Trace | Iterable[Trace | Sequence[Trace]]"
"""As the library takes them: one, one for each picture, or a list of models for each picture."""


class SheetKeywords(DisplayKeywords, PageKeywords):
    pass


class SheetView(View):
    display: Display = Display()

    def sheet(self, sources: Sources, *, bare: bool = False) -> Sheet:
        """A view that needs more than traces replaces this, and any other `sheet_of`."""
        return self.sheet_of(sources.traces_for(self.kept_of), bare=bare)

    def sheet_of(self, traces: TraceRows, *, bare: bool) -> Sheet:
        raise NotImplementedError

    def kept_of(self, trace: Trace) -> Trace:
        """What a sheet of many pictures has to keep of each."""
        return trace

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        from vitviz.render.print_sheet import draw_sheet

        return draw_sheet(self.sheet(sources, bare=page.bare), page)

    @classmethod
    def figure_of(cls, traces: Traces, keywords: Mapping[str, Any], ax: Axes | None = None) -> Any:
        """The library's way in."""
        view, page = with_page(cls, keywords)
        rows = trace_rows(traces, view.kept_of)
        return drawn(view.sheet_of(rows, bare=page.bare), page, keywords, ax, Origin(view, rows))


class AttentionSheet(SheetView):
    """Each of its maps comes from one trace alone, through `remembered`, so it can be made before the next picture."""

    def kept_of(self, trace: Trace) -> Trace:
        from vitviz.render.maps import with_maps_alone

        self.sheet_of([[trace]], bare=True)
        return with_maps_alone(trace)


def drawn(sheet: Sheet, page: Page, keywords: Mapping[str, Any], ax: Axes | None, origin: Origin | None) -> Any:
    """The library's result: a figure, or the user's own axes."""
    from vitviz.images import noted_ranges
    from vitviz.render.print_panel import draw_in
    from vitviz.render.print_sheet import draw_sheet

    if len(noted_ranges(note for panel in sheet.panels if panel.trace for note in panel.trace.notes)) > 1:
        tell("Each deep picture has a range of its own; to compare them, trace those of vitviz.images.open_pictures.")
    if ax is None:
        return handed_out(draw_sheet(sheet, page), origin)
    check_axes(ax, keywords)
    draw_in(ax, sheet, page)
    return ax


def trace_rows(traces: Traces, kept_of: Callable[[Trace], Trace] = lambda trace: trace) -> TraceRows:
    from vitviz.core.trace import Trace

    rows = [_listed(row) for row in _listed(_lightened(traces, kept_of) if isinstance(traces, Iterator) else traces)]
    for row in rows:
        if others := [type(one).__name__ for one in row if not isinstance(one, Trace)]:
            raise VitvizError(f"A figure takes results of model.trace; got a {others[0]} among them.")
        if [trace.model_name for trace in row] != [trace.model_name for trace in rows[0]] and len(row + rows[0]) > 2:
            raise VitvizError("Each picture's list holds the same models, in the same order; these differ.")
    return rows


def _lightened(rows: Iterator[Any], kept_of: Callable[[Trace], Trace]) -> Iterator[Any]:
    """Nothing else holds a generator's traces, so each can let go of its photo. The first few may be all there are."""
    from vitviz.core.trace import Trace
    from vitviz.render.shelf import Shelf
    from vitviz.views.sources import MOST_WHOLE_PHOTOS

    shelf = Shelf()

    def lightened(number: int, row: Any) -> list[Any]:
        put_by = partial(shelf.put_by, whole=number < MOST_WHOLE_PHOTOS)
        return [
            kept_of(replace(one, scene=put_by(one.scene))) if isinstance(one, Trace) else one for one in _listed(row)
        ]

    return map(lightened, count(), rows)  # a loop would hold each photo while the next is decoded


def of_one_model(traces: TraceRows) -> list[Trace]:
    """A trace for each picture."""
    if (models := max(map(len, traces))) > 1:
        raise VitvizError(f"This figure shows one model; name one, not {models}.")
    if len({row[0].heads for row in traces}) > 1:
        raise VitvizError("This figure shows one model, and these traces differ in their heads; use figures.grid.")
    return [row[0] for row in traces]


def _listed(traces: Any) -> list[Any]:
    from vitviz.core.trace import Trace

    if isinstance(traces, Trace):
        return [traces]
    if isinstance(traces, str) or not isinstance(traces, Iterable) or not (listed := list(traces)):
        raise VitvizError(f"A figure takes one or more results of model.trace; got {traces!r:.60}.")
    return listed

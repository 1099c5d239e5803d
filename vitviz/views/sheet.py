"""What the views that draw a sheet of maps share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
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
        return self.sheet_of(sources.traces, bare=bare)

    def sheet_of(self, traces: TraceRows, *, bare: bool) -> Sheet:
        raise NotImplementedError

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        from vitviz.render.print_sheet import draw_sheet

        return draw_sheet(self.sheet(sources, bare=page.bare), page)

    @classmethod
    def figure_of(cls, traces: Traces, keywords: Mapping[str, Any], ax: Axes | None = None) -> Any:
        """The library's way in."""
        view, page = with_page(cls, keywords)
        rows = trace_rows(traces)
        return drawn(view.sheet_of(rows, bare=page.bare), page, keywords, ax, Origin(view, rows))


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


def trace_rows(traces: Traces) -> TraceRows:
    from vitviz.core.trace import Trace

    rows = [_listed(row) for row in _listed(_lightened(traces) if isinstance(traces, Iterator) else traces)]
    for row in rows:
        if others := [type(one).__name__ for one in row if not isinstance(one, Trace)]:
            raise VitvizError(f"A figure takes results of model.trace; got a {others[0]} among them.")
        if [trace.model_name for trace in row] != [trace.model_name for trace in rows[0]] and len(row + rows[0]) > 2:
            raise VitvizError("Each picture's list holds the same models, in the same order; these differ.")
    return rows


def _lightened(rows: Iterator[Any]) -> Iterator[Any]:
    """Nothing else holds a generator's traces, so past the first few, each can let go of its whole photo."""
    from vitviz.core.trace import Trace
    from vitviz.render.overlays import reduced
    from vitviz.views.sources import MOST_WHOLE_PHOTOS

    first = list(islice(rows, MOST_WHOLE_PHOTOS + 1))
    is_many = len(first) > MOST_WHOLE_PHOTOS
    for row in chain((first.pop(0) for _ in range(len(first))), rows):
        yield [reduced(one) if is_many and isinstance(one, Trace) else one for one in _listed(row)]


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

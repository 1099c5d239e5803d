"""What the views that draw a sheet of maps share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from vitviz.errors import VitvizError, tell
from vitviz.options import Display, DisplayKeywords, Page, PageKeywords
from vitviz.views.view import View, with_page

if TYPE_CHECKING:
    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure
    from vitviz.render.sheets import Sheet
    from vitviz.views.sources import Sources


TraceRows: TypeAlias = "Sequence[Sequence[Trace]]"
"""[picture][model]"""
Traces: TypeAlias = "Trace | Sequence[Trace | Sequence[Trace]]"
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
    def figure_of(cls, traces: Traces, keywords: Mapping[str, Any]) -> PrintFigure:
        """The library's way in."""
        from vitviz.images import noted_ranges
        from vitviz.render.print_sheet import draw_sheet

        view, page = with_page(cls, keywords)
        rows = [_listed(row) for row in _listed(traces)]
        if len(noted_ranges(note for row in rows for trace in row for note in trace.notes)) > 1:
            tell(
                "Each deep picture has a range of its own; to compare them, trace those of vitviz.images.open_pictures."
            )
        return draw_sheet(view.sheet_of(rows, bare=page.bare), page)


def of_one_model(traces: TraceRows) -> list[Trace]:
    """A trace for each picture."""
    if (models := max(map(len, traces))) > 1:
        raise VitvizError(f"This figure shows one model; name one, not {models}.")
    return [row[0] for row in traces]


def _listed(traces: Any) -> list[Any]:
    from vitviz.core.trace import Trace

    if isinstance(traces, Trace):
        return [traces]
    if isinstance(traces, str) or not isinstance(traces, Iterable) or not (listed := list(traces)):
        raise VitvizError(f"A figure takes one or more results of model.trace; got {traces!r:.60}.")
    return listed

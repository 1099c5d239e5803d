"""A map of the user's own. Only the library draws it, since a recipe could not make its values again."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from vitviz.options import Display
from vitviz.views.sheet import SheetKeywords
from vitviz.views.view import with_page

if TYPE_CHECKING:
    import numpy as np

    from vitviz.core.trace import Trace
    from vitviz.render.canvas import PrintFigure


def overlay(trace: Trace, values: np.ndarray, *, label: str = "Value", **options: Unpack[SheetKeywords]) -> PrintFigure:
    """Any [row, col] on the trace's picture; on a diverging scale if a value is negative."""
    from vitviz.render.maps import map_sheet
    from vitviz.render.print_sheet import draw_sheet

    display, page = with_page(Display, options)
    return draw_sheet(map_sheet(trace, values, label, display), page)

"""What the library's plots with axes share: each is a figure of its own, or is drawn into the user's axes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from vitviz.errors import VitvizError
from vitviz.options import Page
from vitviz.views.view import Origin, check_axes, handed_out

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes

    from vitviz.render.print_axes import Plot

OwnAxes = TypeVar("OwnAxes", bound="Axes | Sequence[Axes] | np.ndarray")
"""One for each of a plot's panels."""
FROM_A_TABLE = "Its table does not say which files it came from; vitviz explain --show {} and the app write a recipe."


def plotted(plot: Plot, page: Page, ax: Any, keywords: Mapping[str, Any], origin: Origin) -> Any:
    """The plot's figure, or `ax` with the plot in it."""
    import numpy as np

    from vitviz.render.lettering import check_replacements

    if ax is None:
        return handed_out(plot.figure(page), origin)
    axes = list(np.asarray(ax, object).flat)
    for one in axes:
        check_axes(one, keywords)
    if len(axes) != plot.panels:
        raise VitvizError(f"ax takes one Axes for each panel, and this plot has {plot.panels}; got {len(axes)}.")
    if page.title and len(axes) > 1:
        raise VitvizError("A title over several axes is your own figure's; leave title out, and use its suptitle.")
    check_replacements(page, list(plot.draw_into(axes, page).words))
    return ax

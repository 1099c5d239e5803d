"""What every kind of figure has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.options import Page

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.core.trace import Trace
    from vitviz.files import InputFile
    from vitviz.models.model import Model
    from vitviz.render.canvas import PrintFigure
    from vitviz.views.sources import Sources


Declared = TypeVar("Declared", bound=Options)


class View(Options):
    kind: str
    """Its name in recipes and links, and the name of its file. A view fixes it as a `Literal`."""
    numbers_suffix: ClassVar[str] = ".npz"
    """Of the side file with its numbers: .csv if they are a table."""
    counted: ClassVar[str] = "pictures"
    """What its progress is measured in."""

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Origin:
    """What the library made a figure from, so that `vitviz.save` can write its recipe."""

    view: View
    traces: Sequence[Sequence[Trace]] = ()
    model: Model | None = None
    table: pd.DataFrame | None = None
    map_files: Sequence[InputFile] = ()
    no_recipe: str = ""
    """Why it can have none, as a sentence."""


def handed_out(figure: PrintFigure, origin: Origin | None) -> PrintFigure:
    """Every figure leaves the library through here. Without an origin, it has no recipe."""
    from vitviz.render.lettering import check_replacements

    check_replacements(figure.page, list(figure.words))
    figure.origin = origin
    return figure


def check_axes(axes: Any, keywords: Mapping[str, Any]) -> None:
    """For `ax=`: the user's figure has its own size and font."""
    from matplotlib.axes import Axes

    if not isinstance(axes, Axes):
        raise VitvizError(f"ax is one Matplotlib Axes; got {type(axes).__name__}.")
    for name in ("width", "font", "font_size", "dpi"):
        if name in keywords:
            raise VitvizError(f"With ax, your own figure sets the {name}; leave {name} out.")


def with_reading(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of a figure that opens pictures, parted into its own and those that say how to read them."""
    from vitviz.images import ReadingKeywords

    reading = {name: value for name, value in keywords.items() if name in ReadingKeywords.__annotations__}
    return {name: value for name, value in keywords.items() if name not in reading}, reading


def with_page(declared: type[Declared], keywords: Mapping[str, Any]) -> tuple[Declared, Page]:
    """A library function's keywords, checked and parted into the figure's own and the page's."""
    of_page = {name: value for name, value in keywords.items() if name in Page.offered()}
    own = {name: value for name, value in keywords.items() if name not in of_page}
    return declared.from_keywords(own), Page.from_keywords(of_page)

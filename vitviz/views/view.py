"""What every kind of figure has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from vitviz.declaration import Options
from vitviz.options import Page

if TYPE_CHECKING:
    from vitviz.render.canvas import PrintFigure
    from vitviz.views.sources import Sources


Declared = TypeVar("Declared", bound=Options)


class View(Options):
    kind: str
    """Its name in recipes and links, and the name of its file. A view fixes it as a `Literal`."""
    numbers_suffix: ClassVar[str] = ".npz"
    """Of the side file with its numbers: .csv if they are a table."""

    def draw(self, sources: Sources, page: Page) -> PrintFigure:
        raise NotImplementedError


def with_page(declared: type[Declared], keywords: Mapping[str, Any]) -> tuple[Declared, Page]:
    """A library function's keywords, checked and parted into the figure's own and the page's."""
    of_page = {name: value for name, value in keywords.items() if name in Page.offered()}
    own = {name: value for name, value in keywords.items() if name not in of_page}
    return declared.from_keywords(own), Page.from_keywords(of_page)

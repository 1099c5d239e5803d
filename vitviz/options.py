"""How a map is coloured, and how a figure is set on the page."""

import re
from typing import Annotated, Literal, TypedDict

from pydantic import Field, field_validator

from vitviz.declaration import Options, Spelled
from vitviz.errors import VitvizError

Colormap = Literal["inferno", "viridis", "magma", "plasma", "cividis"]

# Inches, from each venue's style file. CVPR: \textwidth 6.875, \columnsep 0.3125. ICML: 6.75 and 0.25.
VENUES = {"cvpr": 3.28125, "cvpr-full": 6.875, "neurips": 5.5, "iclr": 5.5, "icml": 3.25, "icml-full": 6.75}
PER_INCH = {"in": 1, "mm": 25.4, "cm": 2.54, "pt": 72.27}  # TeX's point, as \the\columnwidth prints it


class Display(Options):
    smooth: Annotated[bool, Spelled("--smooth/--cells")] = Field(
        True, title="Smooth between patches", description="Smoothed, or true patch cells."
    )
    opacity: float = Field(0.6, ge=0, le=1, title="Opacity", description="Of the map over the photo.")
    cmap: Colormap = Field("inferno", title="Colour map", description="Of maps that have no negative values.")
    scale: Literal["each", "shared"] = Field(
        "each", title="Scale", description="Each map has its own colour range, or all share one."
    )
    log: bool = Field(False, title="Log scale", description="A log scale over three decades.")
    clip: Annotated[bool, Spelled("--clip/--no-clip")] = Field(
        False,
        title="Clip sink patches",
        description="Leave sinks, the few patches that most queries attend to, out of the colour range.",
    )
    outline: bool = Field(
        False,
        title="Outline 60% of the attention",
        description="Outline the fewest patches that hold 60% of a map, as in DINO.",
    )


def _read_replacements(texts: list[str]) -> dict[str, str]:
    return dict(text.partition("=")[::2] for text in texts)


class Page(Options):
    width: Annotated[str | float, Spelled(read=str)] = Field(
        "neurips", title="Width", description=f"As 3.25in or 83mm, or a venue: {', '.join(VENUES)}."
    )
    font_size: float = Field(8, ge=4, le=24, title="Type size (pt)", description="In points, true at that width.")
    dpi: int = Field(300, ge=50, le=1200, title="DPI", description="Of a PNG, and of the photos in a PDF or SVG.")
    title: str = Field("", max_length=500, title="Title", description="A title above the figure.")
    text: Annotated[dict[str, str], Spelled(read=_read_replacements, repeated=True)] = Field(
        {}, description="Replace a label, as Layer=Depth, or hide it, as Layer=."
    )
    bare: bool = Field(
        False, title="Bare: no words, no colour bar", description="Pictures alone, with no words or colour bar."
    )

    @field_validator("width")
    @classmethod
    def _is_a_width(cls, width: str | float) -> str | float:
        inches(width)
        return width

    @property
    def inches(self) -> float:
        return inches(self.width)

    @property
    def em(self) -> float:
        """The font size in inches."""
        return self.font_size / 72


def inches(width: str | float) -> float:
    text = str(width).strip().lower()
    length = re.fullmatch(rf"(\d+\.?\d*|\.\d+)\s*({'|'.join(PER_INCH)})?", text)
    value = float(length[1]) / PER_INCH[length[2] or "in"] if length else VENUES.get(text, 0)
    if not 1 <= value <= 30:
        raise VitvizError(
            f"A width is 1 to 30 inches, as in 3.25in or 83mm, or one of {', '.join(VENUES)}; got {width!r}."
        )
    return value


class DisplayKeywords(TypedDict, total=False):
    """The fields of `Display`, for type checkers and editors."""

    smooth: bool
    opacity: float
    cmap: Colormap
    scale: Literal["each", "shared"]
    log: bool
    clip: bool
    outline: bool


class PageKeywords(TypedDict, total=False):
    """The fields of `Page`, likewise."""

    width: str | float
    font_size: float
    dpi: int
    title: str
    text: dict[str, str]
    bare: bool

"""How a file is read, how a map is coloured, and how a figure is set on the page."""

import re
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypedDict

from pydantic import Field, field_validator, model_validator

from vitviz.declaration import Options, Spelled, read_numbers
from vitviz.errors import VitvizError, did_you_mean

if TYPE_CHECKING:
    from matplotlib.colors import Colormap

COLORMAPS = ("inferno", "viridis", "magma", "plasma", "cividis", "turbo", "coolwarm")
"""Those that a list offers."""
# (text width, column gap) in inches, from each venue's style file; docs/figures.md names them.
VENUE_PAGES: dict[str, tuple[float, float | None]] = {
    "NeurIPS": (5.5, None),
    "ICLR": (5.5, None),
    "CVPR": (6.875, 0.3125),
    "ICCV": (6.875, 0.3125),
    "ECCV": (122 / 25.4, None),
    "MICCAI": (122 / 25.4, None),
    "ICML": (6.75, 0.25),
    "AAAI": (7, 0.375),
    "IEEE": (516 / 72.27, 12 / 72.27),
}
VENUES = {
    name: width
    for venue, (text, gap) in VENUE_PAGES.items()
    for name, width in (
        [(venue.lower(), (text - gap) / 2), (f"{venue.lower()}-full", text)] if gap else [(venue.lower(), text)]
    )
}
PER_INCH = {"in": 1, "mm": 25.4, "cm": 2.54, "pt": 72.27}  # TeX's point, as \the\columnwidth prints it


class Reading(Options):
    """For files that hold more than a photo. None leaves the choice to the file."""

    bands: Annotated[tuple[int, ...] | None, Spelled(read=read_numbers)] = Field(
        None,
        title="Bands",
        description="The band to show as grey, or three as red, green and blue, as 4,3,2. They count from 1.",
    )
    window: Annotated[tuple[float, ...] | None, Spelled(read=read_numbers)] = Field(
        None, title="Window", description="The values to show as black and white, as -160,240."
    )
    normalized: Annotated[bool | None, Spelled("--normalized/--not-normalized")] = Field(
        None,
        title="Its values are",
        description="The file holds the model's input, fed as it is; or floats from 0 to 1, to be preprocessed.",
    )
    frames: Annotated[tuple[int, ...] | None, Spelled(read=read_numbers)] = Field(
        None,
        title="Frame",
        description="The frame or slice for a picture model, from 0; or a clip's start and step, as 40,2.",
    )
    orientation: str | None = Field(
        None,
        title="Orientation",
        description="Towards which sides a scan's three axes run. By default RAS, and SPL (axial) for a picture model.",
    )

    def keywords(self) -> dict[str, Any]:
        """Those that are set, as `Model.trace` takes them."""
        return {name: value for name, value in self if value is not None}

    @field_validator("bands", "frames", mode="before")
    @classmethod
    def _is_listed(cls, numbers: Any) -> Any:
        return (numbers,) if isinstance(numbers, Integral) else numbers

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        if self.bands is not None and (len(self.bands) not in (1, 3) or min(self.bands) < 1):
            raise VitvizError(f"Name one band or three, counted from 1; got {list(self.bands)}.")
        if self.window is not None and (len(self.window) != 2 or self.window[0] == self.window[1]):
            raise VitvizError(f"A window is two different values, for black and white; got {list(self.window)}.")
        frames = self.frames
        if frames is not None and (len(frames) not in (1, 2) or min(frames) < 0 or 0 in frames[1:]):
            raise VitvizError(f"Give frames as a number from 0, or as a start and a step above 0; got {list(frames)}.")
        codes = self.orientation
        if codes is not None and sorted(codes.translate(str.maketrans("LPI", "RAS"))) != sorted("RAS"):
            raise VitvizError(
                f"An orientation has R or L, A or P, and S or I, in any order, as RAS; got {codes!r:.20}."
            )
        return self


def _read_slices(text: str) -> str | list[float]:
    return text if text == "all" else read_numbers(text)


class Display(Options):
    smooth: Annotated[bool, Spelled("--smooth/--cells")] = Field(
        True, title="Smooth between patches", description="Smoothed, or true patch cells."
    )
    opacity: float = Field(0.9, ge=0, le=1, title="Opacity", description="Of the map where it is highest.")
    cmap: Annotated[str | tuple[str, ...] | None, Spelled(read=str)] = Field(
        None, title="Colour map", description="Any of Matplotlib's. By default inferno, or blue to red for signed maps."
    )
    scale: Literal["each", "shared"] = Field(
        "each", title="Scale", description="Each map has its own colour range, or all share one."
    )
    log: bool = Field(False, title="Log scale", description="A log scale over three decades.")
    vmin: float | None = Field(None, title="Lowest value", description="Fixes the colour range, as across figures.")
    vmax: float | None = Field(None, title="Highest value", description="Fixes the colour range, as across figures.")
    clip: Annotated[bool, Spelled("--clip/--no-clip")] = Field(
        True,
        title="Sinks do not set the range",
        description="Sinks, the few patches that most queries attend to, are ringed and left out of the colour range.",
    )
    frame: Literal["tile", "whole"] = Field(
        "tile", title="Show", description="Equal tiles filled with what the model saw, or whole photos."
    )
    grey: Annotated[bool, Spelled("--grey/--colour")] = Field(
        True, title="Grey photo under a map", description="The photo under a map is greyed, or keeps its colours."
    )
    notes: bool = Field(
        False, title="Numbers under each map", description="Each map's range, and its share on extra tokens."
    )
    outline: bool = Field(
        False,
        title="Outline 60% of the attention",
        description="Outline the highest part of a map, which holds 60% of it.",
    )
    slices: Annotated[Literal["all"] | tuple[int, ...] | None, Spelled(read=_read_slices)] = Field(
        None,
        title="Slices",
        description="For a model of clips or volumes: a strip of these slices of tokens, as 0,3,7, or all.",
    )
    through: Annotated[tuple[int, int, int] | None, Spelled(read=read_numbers)] = Field(
        None,
        title="Cut through",
        description="Or three cuts through this patch, as SLICE,ROW,COL. By default the query, or else the peak.",
    )

    @property
    def shares_a_scale(self) -> bool:
        return self.scale == "shared" or self.vmin is not None or self.vmax is not None

    @field_validator("cmap", mode="before")
    @classmethod
    def _is_a_colour_map(cls, cmap: Any) -> Any:
        """One that Matplotlib has no name for is kept as its colours, so that a recipe can hold it."""
        if cmap is None:
            return None
        from matplotlib import colormaps, colors

        if isinstance(cmap, colors.Colormap):
            is_listed = colormaps.get(cmap.name) == cmap
            return cmap.name if is_listed else tuple(colors.to_hex(cmap(step / 255)) for step in range(256))
        if isinstance(cmap, list | tuple) and len(cmap) > 1 and all(map(colors.is_color_like, cmap)):
            return tuple(map(colors.to_hex, cmap))
        if not isinstance(cmap, str) or cmap not in colormaps:
            raise VitvizError(f"Matplotlib has no colour map {cmap!r:.60}.{did_you_mean(str(cmap), list(colormaps))}")
        return cmap

    @field_validator("slices", mode="before")
    @classmethod
    def _are_listed(cls, slices: Any) -> Any:
        return (slices,) if isinstance(slices, Integral) else slices

    @model_validator(mode="after")
    def _is_cut_one_way(self) -> Self:
        if self.slices and self.through:
            raise VitvizError("slices makes a strip and through makes three cuts; give one of them.")
        return self

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.vmin is not None and self.vmax is not None and self.vmin >= self.vmax:
            raise VitvizError(f"vmin must be below vmax; got {self.vmin:g} and {self.vmax:g}.")
        if self.vmin is None and self.vmax is not None and self.vmax <= 0:
            raise VitvizError(f"A scale starts at 0, so it cannot end at {self.vmax:g}; give vmin too.")
        if self.log and any(end is not None and end <= 0 for end in (self.vmin, self.vmax)):
            raise VitvizError("A log scale has no place for zero; give a vmin and vmax above it.")
        return self


def _read_replacements(texts: list[str]) -> dict[str, str]:
    return dict(text.partition("=")[::2] for text in texts)


class Page(Options):
    width: Annotated[str | float, Spelled(read=str)] = Field(
        "neurips", title="Width", description=f"As 3.25in or 83mm, or a venue: {', '.join(VENUES)}."
    )
    font: str = Field(
        "sans", max_length=200, title="Font", description="sans, serif (like Times) or any installed family."
    )
    font_size: float = Field(8, ge=4, le=24, title="Type size (pt)", description="In points, true at that width.")
    dpi: int = Field(300, ge=50, le=1200, title="DPI", description="Of a PNG, and of the photos in a PDF or SVG.")
    title: str = Field("", max_length=500, title="Title", description="Above the figure. $…$ is math.")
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
    cmap: "str | Colormap | None"
    scale: Literal["each", "shared"]
    log: bool
    vmin: float | None
    vmax: float | None
    clip: bool
    frame: Literal["tile", "whole"]
    grey: bool
    notes: bool
    outline: bool
    slices: Literal["all"] | tuple[int, ...] | None
    through: tuple[int, int, int] | None


class PageKeywords(TypedDict, total=False):
    """The fields of `Page`, likewise."""

    width: str | float
    font: str
    font_size: float
    dpi: int
    title: str
    text: dict[str, str]
    bare: bool

"""How a map is coloured, and how a figure is set on the page."""

import re
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from vitviz.errors import VitvizError

Colormap = Literal["inferno", "viridis", "magma", "plasma", "cividis"]

# Inches, from each venue's style file. CVPR: \textwidth 6.875, \columnsep 0.3125. ICML: 6.75 and 0.25.
VENUES = {"cvpr": 3.28125, "cvpr-full": 6.875, "neurips": 5.5, "iclr": 5.5, "icml": 3.25, "icml-full": 6.75}
PER_INCH = {"in": 1, "mm": 25.4, "cm": 2.54, "pt": 72.27}  # TeX's point, as \the\columnwidth prints it


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Any) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"])) or "the options"
            cause = "there is no such option" if problem["type"] == "extra_forbidden" else problem["msg"]
            raise VitvizError(f"Cannot use {where}: {cause[0].lower()}{cause[1:]}.") from error


class Display(Options):
    smooth: bool = True
    opacity: float = Field(0.6, ge=0, le=1)
    cmap: Colormap = "inferno"
    scale: Literal["each", "shared"] = "each"
    log: bool = False
    clip: bool = False
    """Leave sink patches out of the colour range."""
    outline: bool = False
    """Outline the fewest patches that hold 60% of the map."""


class Page(Options):
    width: str | float = "neurips"
    font_size: float = Field(8, ge=4, le=24)
    dpi: int = Field(300, ge=50, le=1200)
    title: str = Field("", max_length=500)
    text: dict[str, str] = {}
    """Replacements for the figure's own words; an empty one hides them."""
    bare: bool = False
    """Pictures alone: no words and no colour bar."""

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


def split(options: dict[str, Any]) -> tuple[Display, Page]:
    display = {name: value for name, value in options.items() if name in Display.model_fields}
    return Display.checked(display), Page.checked({name: options[name] for name in options.keys() - display.keys()})

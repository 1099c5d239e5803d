"""A Matplotlib figure that is right for print however it is saved: exact width, real text, the same bytes."""

import contextlib
import io
import re
import threading
from bisect import bisect
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

import matplotlib.style
import numpy as np
import pandas as pd
import pypdfium2
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, get_font_names
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.textpath import text_to_path

from vitviz.errors import VitvizError
from vitviz.images.limits import MAX_PIXELS
from vitviz.options import Page
from vitviz.render.overlays import encoded

Format = Literal["pdf", "svg", "png"]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS")
LAYOUT_DPI = 300
LINE = 1.25  # ems
NO_DATE: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}

_style_lock = threading.RLock()  # Matplotlib's settings are shared between threads
_pdfium_lock = threading.Lock()


@cache
def _fonts() -> list[str]:
    installed = get_font_names()
    return ["DejaVu Sans", *[name for name in CJK_FONTS if name in installed][:1], "sans-serif"]


@contextlib.contextmanager
def print_style(page: Page) -> Iterator[None]:
    sizes = ("font.size", "axes.titlesize", "axes.labelsize", "figure.titlesize", "legend.fontsize")
    settings = dict.fromkeys(sizes, page.font_size) | {
        "font.family": _fonts(),
        "text.parse_math": False,
        "pdf.fonttype": 42,
        "ps.fonttype": 42,
        "svg.fonttype": "none",
        "svg.hashsalt": "vitviz",
        "image.composite_image": False,
        "savefig.dpi": page.dpi,
        "axes.linewidth": 0.6,
        "axes.titlepad": 4,
        "axes.labelpad": 2.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        **{
            f"{axis}tick.major.{part}": value
            for axis in "xy"
            for part, value in (("width", 0.6), ("size", 2.5), ("pad", 2))
        },
    }
    with _style_lock, matplotlib.style.context(["default", settings]):
        yield


class PrintFigure(Figure):
    """Build it inside `print_style`. `caption` and `numbers` say what it shows."""

    def __init__(self, page: Page, **options: Any) -> None:
        super().__init__(figsize=(page.inches, 1), **options)
        self.page = page
        self.caption = ""
        self.numbers: pd.DataFrame | dict[str, np.ndarray] = {}
        self.words: dict[str, None] = {}
        """The figure's own words, each of which `page.text` may replace."""

    def say(self, words: str, width: float, most_lines: int = 3) -> str:
        """`words` as the user wants them, wrapped to `width` inches."""
        if words:
            self.words[words] = None
        return "" if self.page.bare else self.wrapped(self.page.text.get(words, words), width, most_lines)

    def width_of(self, text: str) -> float:
        font = FontProperties(family=_fonts(), size=self.page.font_size)
        return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n")) / 72

    def height_of(self, text: str) -> float:
        return LINE * self.page.em * len(text.splitlines())

    def wrapped(self, text: str, width: float, most_lines: int) -> str:
        rest = " ".join("".join(letter if letter.isprintable() else " " for letter in text[:500]).split())
        lines: list[str] = []
        while rest and len(lines) < most_lines:
            ending = "…" if len(lines) == most_lines - 1 else ""
            fits = len(rest)
            if self.width_of(rest) > width:
                fits = max(
                    1,
                    bisect(range(1, len(rest)), width, key=lambda count: self.width_of(rest[:count] + ending)),
                )
                breaks = [found.end() for found in re.finditer(r"[_@/-]|.(?= )", rest) if found.end() <= fits]
                # A count stays with its noun where it can.
                breaks = [at for at in breaks if not re.match(r"\d pictures?\b|y \d", rest[at - 1 :])] or breaks
                fits = breaks[-1] if breaks and not ending else fits
            lines.append(rest[:fits] + ending if fits < len(rest) else rest)
            rest = rest[fits:].lstrip()
        return "\n".join(lines)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with print_style(self.page):
            self.fix_layout()
            super().savefig(*args, **kwargs)

    def fix_layout(self) -> None:
        """The layout solver's last digits differ from run to run, and would show in the file's bytes."""
        if isinstance(engine := self.get_layout_engine(), ConstrainedLayoutEngine):
            dpi = self.dpi
            self.set_dpi(LAYOUT_DPI)
            engine.execute(self)
            self.set_layout_engine("none")
            self.set_dpi(dpi)
            for axes in self.axes:
                axes.set_position(tuple(np.round(axes.get_position(original=True).bounds, 4)))

    def check_pixels(self) -> None:
        if self.get_size_inches().prod() * self.page.dpi**2 > MAX_PIXELS:
            raise VitvizError(
                f"That figure has more than {MAX_PIXELS // 10**6} megapixels; lower the DPI or the width."
            )

    def to_bytes(self, kind: Format) -> bytes:
        self.check_pixels()
        stream = io.BytesIO()
        self.savefig(stream, format=kind, metadata=NO_DATE[kind])
        return _each_image_once(stream.getvalue().decode()).encode() if kind == "svg" else stream.getvalue()

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format="png", dpi=150)
        return stream.getvalue()


def pdf_as_png(pdf: bytes, width: int) -> bytes:
    """The file itself, as a viewer draws it."""
    with _pdfium_lock, pypdfium2.PdfDocument(pdf) as document:
        scale = min(width / document[0].get_width(), 8 * width / document[0].get_height())
        return encoded(document[0].render(scale=scale).to_pil(), "PNG", compress_level=1)


def _each_image_once(svg: str) -> str:
    """Matplotlib embeds a photo again for every panel."""
    images: dict[str, int] = {}

    def reference(image: re.Match[str]) -> str:
        placing = re.search(r' transform="[^"]*"', image[0])
        bare = re.sub(r'\s(transform|id|clip-path)="[^"]*"', "", image[1])
        return f'<use xlink:href="#picture{images.setdefault(bare, len(images))}"{placing[0] if placing else ""}/>'

    body, closing, rest = re.sub(r"<image(\s[^<>]*)/>", reference, svg).rpartition("</svg>")
    defined = "".join(f'<image id="picture{number}"{bare}/>\n' for bare, number in images.items())
    return f"{body}<defs>{defined}</defs>\n{closing}{rest}"

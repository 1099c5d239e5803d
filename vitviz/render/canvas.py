"""A Matplotlib figure that is right for print however it is saved: exact width, real text, the same bytes."""

import contextlib
import io
import re
import threading
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Literal, TypeAlias

import matplotlib.style
import numpy as np
import pandas as pd
import pypdfium2
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from vitviz.errors import VitvizError
from vitviz.images.limits import MAX_PIXELS
from vitviz.options import Page
from vitviz.render.formulas import as_read
from vitviz.render.lettering import Lettering, font_settings
from vitviz.render.overlays import encoded

Format = Literal["pdf", "svg", "png"]
Numbers: TypeAlias = "pd.DataFrame | dict[str, np.ndarray]"

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LAYOUT_DPI = 300
NO_DATE: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}

_style_lock = threading.RLock()  # Matplotlib's settings are shared between threads
_pdfium_lock = threading.Lock()


@contextlib.contextmanager
def print_style(page: Page) -> Iterator[None]:
    sizes = ("font.size", "axes.titlesize", "axes.labelsize", "figure.titlesize", "legend.fontsize")
    settings = dict.fromkeys(sizes, page.font_size) | {
        **font_settings(page.font),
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


class PrintFigure(Figure, Lettering):
    """Build it inside `print_style`. `caption` and `numbers` say what it shows."""

    def __init__(self, page: Page, **options: Any) -> None:
        Figure.__init__(self, figsize=(page.inches, 1), **options)
        Lettering.__init__(self, page)
        self.marked_caption = ""
        """With the author's formulas marked, as `formulas.typed` leaves them."""
        self.latex_table = ""
        """The same numbers as a table, for its LaTeX snippet."""
        self.origin: Any = None
        """What the library made it from, for `vitviz.save`."""
        self._numbers: Numbers = {}

    @property
    def caption(self) -> str:
        return as_read(self.marked_caption)

    @caption.setter
    def caption(self, caption: str) -> None:
        self.marked_caption = caption

    @property
    def numbers(self) -> Numbers:
        return self._numbers

    @numbers.setter
    def numbers(self, numbers: Numbers) -> None:
        """A copy, since the maps are remembered for the next figure. pandas copies a table when it is changed."""
        self._numbers = numbers.copy(deep=False) if isinstance(numbers, pd.DataFrame) else deepcopy(numbers)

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

"""Export, the same from every view. The preview is the file itself."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from vitviz.figures.canvas import Format, pdf_as_png
from vitviz.figures.options import VENUES, Page
from vitviz.figures.overlays import data_url
from vitviz.recipes.export import Export
from vitviz.recipes.kinds import Kind
from vitviz.recipes.sources import Sources
from vitviz.ui.controls import KEPT, choose
from vitviz.ui.words import explained

FORMATS: dict[Format, str] = {"pdf": "PDF", "svg": "SVG", "png": "PNG"}
MEDIA = {"pdf": "application/pdf", "svg": "image/svg+xml", "png": "image/png"}
WIDTHS = {
    "neurips": "NeurIPS",
    "iclr": "ICLR",
    "cvpr": "CVPR, one column",
    "cvpr-full": "CVPR, both columns",
    "icml": "ICML, one column",
    "icml-full": "ICML, both columns",
}
PREVIEW_PIXELS = 1600

Subject = Callable[[], tuple[Kind, Sources]]
"""Gives what to export, and may show controls of its own in the dialog."""


def export_button(
    stem: str, subject: Subject, label: str = "Export", *, type: Any = "primary", disabled: bool = False
) -> None:
    if st.button(label, icon=":material/download:", key=f"export_{stem}", type=type, disabled=disabled):
        _dialog(stem, subject)


@st.dialog("Export", width="large")
def _dialog(stem: str, subject: Subject) -> None:
    controls, preview = st.columns([1, 2.2], gap="medium")
    with controls, explained():
        kind, sources = subject()
        format = choose("Format", FORMATS, "export_format")
        names = {name: f"{venue} ({VENUES[name]:.3g} in)" for name, venue in WIDTHS.items()}
        about = "Or type one, as 3.25in or 83mm."
        width = st.selectbox(
            "Width",
            list(names),
            format_func=lambda name: names.get(name, name),
            accept_new_options=True,
            key="export_width",
            help=about,
            **KEPT,
        )
        left, right = st.columns(2)
        font_size = left.number_input("Type size (pt)", 4.0, 24.0, 8.0, 0.5, "%g", key="export_font", **KEPT)
        dpi = right.number_input(
            "DPI",
            50,
            1200,
            300,
            50,
            key="export_dpi",
            help="Of a PNG, and of the photos in a PDF or SVG.",
            **KEPT,
        )
        with (wording := st.expander("Title and labels")):
            title = st.text_input("Title", max_chars=200, key=f"export_title_{stem}", **KEPT)
            bare = st.toggle("Bare: no words, no colour bar", key=f"export_bare_{stem}", **KEPT)
        text = st.session_state.setdefault(f"export_text_{stem}", {})
        page = Page.checked(
            {"width": width, "font_size": font_size, "dpi": dpi, "title": title, "text": text, "bare": bare}
        )
        export = Export(kind, sources, page, format)
        with preview:
            with st.spinner("Drawing…"):
                shown = pdf_as_png(export.file, PREVIEW_PIXELS) if format == "pdf" else export.file
            st.html(
                '<img class="preview" alt="The figure" '
                f'src="{data_url(shown, "svg+xml" if format == "svg" else "png")}">'
            )
        with wording:
            _edit_words(list(export.figure.words), text)
        quiet: dict[str, Any] = {"on_click": "ignore", "width": "stretch"}
        st.download_button(
            f"Download {FORMATS[format]}",
            export.file,
            f"{stem}.{format}",
            MEDIA[format],
            type="primary",
            **quiet,
        )
        about = (
            "The figure, its numbers, a LaTeX snippet, its pictures, and a recipe from which `vitviz redo` "
            "makes it again."
        )
        st.download_button(
            "ZIP with numbers and recipe",
            lambda: export.zipped(stem),
            f"{stem}.zip",
            "application/zip",
            help=about,
            **quiet,
        )


def _edit_words(words: list[str], text: dict[str, str]) -> None:
    if original := st.selectbox("Label to change", words, None):
        st.session_state.export_wording = text.get(original, original)
        about = "Leave it empty to hide the label."
        st.text_input(
            "Show it as",
            key="export_wording",
            help=about,
            on_change=lambda: text.update({original: st.session_state.export_wording}),
        )

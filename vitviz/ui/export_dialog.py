"""Export, the same from every view. The preview is the file itself."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from vitviz.options import VENUES, Page
from vitviz.recipes.export import Export
from vitviz.render.canvas import Format, pdf_as_png
from vitviz.render.overlays import data_url
from vitviz.ui.controls import KEPT, choose, described, option
from vitviz.ui.words import explained, listed_or_typed
from vitviz.views.sources import Sources
from vitviz.views.view import View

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
LISTED_SIZES = {"font_size": (6, 7, 8, 9, 10, 12), "dpi": (150, 300, 600)}
TYPING = "0ms"  # every key reaches the figure at once, so Download never gives the one before
PREVIEW_PIXELS = 1600

Subject = Callable[[], tuple[View, Sources]]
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
        view, sources = subject()
        format, sizes = choose("Format", FORMATS, "export_format"), _sizes()
        with (wording := st.expander("Title and labels")):
            title = st.text_input(
                **described(Page(), "title"), max_chars=200, key=f"export_title_{stem}", live=TYPING, **KEPT
            )
            bare = option(Page(), "bare", key=f"export_bare_{stem}")
        text = st.session_state.setdefault(f"export_text_{stem}", {})
        export = Export(view, sources, Page.checked(sizes | {"title": title, "text": text, "bare": bare}), format)
        with preview:
            with st.spinner("Drawing…"):
                shown = pdf_as_png(export.file, PREVIEW_PIXELS) if format == "pdf" else export.file
            url = data_url(shown, "svg+xml" if format == "svg" else "png")
            st.html(f'<img class="preview" alt="The figure" src="{url}">')
        with wording:
            _edit_words(list(export.figure.words), text)
        _downloads(export, stem)


def _sizes() -> dict[str, Any]:
    """Lists, not number fields: a typed number would reach the figure only after the click on Download."""
    names = {name: f"{venue} ({VENUES[name]:.3g} in)" for name, venue in WIDTHS.items()}
    usual = Page()
    index = list(names).index(str(usual.width))
    sizes = {
        "width": listed_or_typed(names=names, index=index, key="export_width", **described(usual, "width"), **KEPT)
    }
    for column, (name, listed) in zip(st.columns(len(LISTED_SIZES)), LISTED_SIZES.items(), strict=True):
        sizes[name] = column.selectbox(
            options=[str(size) for size in listed],
            index=listed.index(getattr(usual, name)),
            key=f"export_{name}",
            accept_new_options=True,
            **described(usual, name),
            **KEPT,
        )
    return sizes


def _edit_words(words: list[str], text: dict[str, str]) -> None:
    if original := st.selectbox("Label to change", words, None):
        key = f"export_wording_{id(text)}_{original}"
        st.session_state.setdefault(key, text.get(original, original))
        st.text_input(
            "Show it as",
            key=key,
            help="Leave it empty to hide the label.",
            live=TYPING,
            on_change=lambda: text.update({original: st.session_state[key]}),
        )


def _downloads(export: Export, stem: str) -> None:
    """page.css holds these still while a newer figure is being drawn."""
    quiet: dict[str, Any] = {"on_click": "ignore", "width": "stretch"}
    name, media = f"{stem}.{export.format}", MEDIA[export.format]
    st.download_button(f"Download {FORMATS[export.format]}", export.file, name, media, type="primary", **quiet)
    about = "The figure, its numbers, a LaTeX snippet, its pictures, and a recipe for `vitviz redo`."
    st.download_button("ZIP with numbers and recipe", lambda: export.zipped(stem), f"{stem}.zip", help=about, **quiet)
    if any(choice.weights for choice, _ in export.sources.models):
        st.caption("The ZIP leaves out your checkpoint; keep it to rebuild the figure.")

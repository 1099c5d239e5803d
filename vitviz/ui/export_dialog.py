"""Export, the same from every view. The preview is the file itself."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import streamlit as st
from pydantic import Field

from vitviz.declaration import Options
from vitviz.options import VENUE_PAGES, VENUES, Page
from vitviz.recipes.export import Export
from vitviz.render.canvas import Format, pdf_as_png
from vitviz.render.overlays import data_url
from vitviz.ui import controls, session, widgets
from vitviz.ui.words import explained, plain
from vitviz.views.sources import Sources
from vitviz.views.view import View

FORMATS: dict[Format, str] = {"pdf": "PDF", "svg": "SVG", "png": "PNG"}
MEDIA = {"pdf": "application/pdf", "svg": "image/svg+xml", "png": "image/png"}
FONTS = {"sans": "Sans serif", "serif": "Serif, like Times"}
LISTED_SIZES = {"font_size": (6, 7, 8, 9, 10, 12), "dpi": (150, 300, 600)}
PREVIEW_PIXELS = 1600
# A download offered during a rerun would be the figure from before the change. In page.css it would slow every page.
HELD_STILL = """<style>
body:has([data-test-script-state="running"], [data-test-script-state="rerunRequested"])
  [role="dialog"] [data-testid="stDownloadButton"] * { pointer-events: none; color: #8888; }
</style>"""

Figure = TypeVar("Figure")
Subject = Callable[[], tuple[View, Sources]]
"""Gives what to export, and may show controls of its own in the dialog."""


class ExportForm(Options):
    format: Format = Field("pdf", title="Format")
    variant: str = Field("", title="Figure")
    label: str = Field("", title="Label to change")


def export_button(
    stem: str, subject: Subject, label: str = "Export", *, type: Any = "primary", disabled: bool = False
) -> None:
    if st.button(label, icon=":material/download:", key=f"export_{stem}", type=type, disabled=disabled):
        session.current().figure = stem
        page = session.current().chosen(Page)
        _dialog(stem, subject, is_reworded=bool(page.title or page.text or page.bare))


def variant(figures: Mapping[str, Figure]) -> Figure:
    """For a `Subject` that can be one of several figures, by the words on their buttons."""
    form = session.current().chosen(ExportForm)
    chosen = form.variant if form.variant in figures else next(iter(figures))
    widgets.buttons(names={name: name for name in figures}, value=chosen, **controls.binding(form, "variant"))
    return figures[chosen]


@st.dialog("Export", width="large")
def _dialog(stem: str, subject: Subject, *, is_reworded: bool) -> None:
    side, preview = st.columns([1, 2.2], gap="medium")
    with side, explained():
        view, sources = subject()
        form, page = session.current().chosen(ExportForm), session.current().chosen(Page)
        controls.option(form, "format", FORMATS)
        _sizes(page)
        with (wording := st.expander("Title and labels", expanded=is_reworded)):
            controls.option(page, "title", max_chars=200)
            controls.typed_option(page, "font", FONTS)
            controls.option(page, "bare")
        export = Export(view, sources, page, form.format)
        with preview:
            with st.spinner("Drawing…"):
                shown = pdf_as_png(export.file, PREVIEW_PIXELS) if form.format == "pdf" else export.file
            url = data_url(shown, "svg+xml" if form.format == "svg" else "png")
            st.html(f'<img class="preview" alt="The figure" src="{url}">{HELD_STILL}')
        with wording:
            _edit_words(list(export.figure.words), form, page)
        _downloads(export, stem)


def _sizes(page: Page) -> None:
    """Lists, not number fields: a typed number would reach the figure only after the click on Download."""
    widths = {}
    for venue, (_, gap) in VENUE_PAGES.items():
        for suffix, columns in {"": ", one column", "-full": ", both columns"}.items() if gap else [("", "")]:
            name = venue.lower() + suffix
            widths[name] = f"{venue}{columns} ({VENUES[name]:.3g} in)"
    controls.typed_option(page, "width", widths)
    for column, (name, listed) in zip(st.columns(len(LISTED_SIZES)), LISTED_SIZES.items(), strict=True):
        with column:
            controls.typed_option(page, name, {size: str(size) for size in listed})


def _edit_words(words: list[str], form: ExportForm, page: Page) -> None:
    visit, original = session.current(), form.label
    widgets.menu(names={word: word for word in words}, value=original, **controls.binding(form, "label"))
    if original in words:
        widgets.field(
            st.text_input,
            "Show it as",
            page.text.get(original, original),
            lambda text: visit.choose(Page, text=visit.chosen(Page).text | {original: text}),
            (visit.slot(Page, "text"), original),
            help="Leave it empty to hide the label.",
            live=controls.TYPING,
        )


def _downloads(export: Export, stem: str) -> None:
    quiet: dict[str, Any] = {"on_click": "ignore", "width": "stretch"}
    name, media = f"{stem}.{export.format}", MEDIA[export.format]
    st.download_button(f"Download {FORMATS[export.format]}", export.file, name, media, type="primary", **quiet)
    about = (
        "The figure, its numbers, a LaTeX snippet, its pictures, and a recipe. `vitviz redo` takes the ZIP as it is."
    )
    st.download_button("ZIP with numbers and recipe", lambda: export.zipped(stem), f"{stem}.zip", help=about, **quiet)
    if export.left_out:
        st.caption(plain(export.left_out))
    if any(choice.weights for choice, _ in export.sources.models):
        st.caption("The ZIP leaves out your checkpoint; keep it to rebuild the figure.")

"""The frame around every page. It paints before torch is imported."""

import warnings
from functools import partial
from importlib import import_module
from importlib.resources import files

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from vitviz.errors import VitvizError, VitvizWarning
from vitviz.ui import first_sight, link, model_picker, picture_picker, session
from vitviz.ui.words import explained

PAGES = {
    "explore": ("Explore", "Point at a patch and see every head answer."),
    "heads": ("Heads", "Every head of one layer, over the photo."),
    "rollout": ("Rollout", "Attention followed through all layers."),
    "distance": ("Distance", "How far each head looks, on one picture or many."),
    "compare": ("Compare", "Several pictures and models on one sheet."),
    "features": ("Features", "What the tokens hold, and what the first layer has learned."),
    "explain": ("Explain", "The patches and heads that decide a class."),
    "evaluate": ("Evaluate", "Does the model look at the right thing, over a data set?"),
    "how_it_works": ("How it works", "The computation, step by step."),
}
# Drawn here, because Streamlit fetches its own icons from Google.
ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><path d="M0 0h2v2H0z" fill="#57106e"/>'
    '<path d="M1 0h1v1H1z" fill="#fca50a"/><path d="M0 1h1v1H0z" fill="#bc3754"/></svg>'
)
STYLE = f"<style>{files('vitviz.ui').joinpath('page.css').read_text('utf-8')}</style>"

warnings.filterwarnings("ignore", category=VitvizWarning)  # the page shows them; the log would leak file names


def run() -> None:
    st.set_page_config("vitviz", layout="wide")
    st.html(STYLE)
    waiting = st.empty()  # one place for all waiting, so that the page below does not move
    is_new = "session" not in st.session_state
    if is_new:
        waiting.progress(0, "Starting…")
    st.set_page_config(page_icon=ICON)  # after the first paint, since it imports NumPy
    pages = {
        name: st.Page(
            partial(_page, name, waiting),
            title=title,
            url_path=name.replace("_", "-"),
            help=about,
            default=name == "explore",
        )
        for name, (title, about) in PAGES.items()
    }
    saved_links = st.Page(_embeddings, title="Embeddings", url_path="embeddings", visibility="hidden")
    opened = st.navigation([*pages.values(), saved_links], position="top")
    with st.container(key="unseen"):
        keys = session.browser_keys()
    st.html(f'<style>:root {{ --page-title: "{opened.title}" }}</style>')
    if is_new:
        if not keys:
            return  # the browser's answer runs this again
        link.arrive(session.start(*keys))
    page = session.page()
    page.pages, page.visit.page = pages, opened.title
    page.begin_run()
    with st.sidebar:
        picture_picker.show()
        model_picker.show()
    link.write_sidebar()
    opened.run()


def _embeddings() -> None:
    """The address of a part of the Features page."""
    session.current().linked = {"part": "embeddings"}
    st.switch_page(session.page().pages["features"])


def _page(name: str, waiting: DeltaGenerator) -> None:
    with explained():
        with (meanwhile := st.empty()):
            if name == "explore":
                first_sight.show()
        try:
            with waiting:
                sources = model_picker.ready(for_pictures=name == "evaluate")
        except VitvizError:
            waiting.empty()
            raise
        with st.sidebar:
            model_picker.show_result(sources)
        from vitviz.ui import focus, opening  # they import torch

        page = import_module(f"vitviz.ui.pages.{name}")
        waiting.empty()
        meanwhile.empty()
        first_sight.hand_over(is_exploring=name == "explore")
        focus.place_linked_cell(sources.traces[0][0])
        opening.finish(sources)
        page.show(sources)
    session.current().linked = {}

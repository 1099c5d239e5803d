"""The frame around every page. It paints before torch is imported."""

import warnings
from functools import partial
from importlib import import_module
from importlib.resources import files
from typing import TYPE_CHECKING

import streamlit as st

from vitviz.errors import VitvizWarning
from vitviz.ui import link, model_picker, picture_picker, session
from vitviz.ui.words import explained

if TYPE_CHECKING:
    from vitviz.recipes.sources import Sources

PAGES = {
    "explore": ("Explore", "Point at a patch and see every head answer."),
    "heads": ("Heads", "Every head of one layer, over the photo."),
    "rollout": ("Rollout", "Attention followed through all layers."),
    "distance": ("Distance", "How far each head looks, on one picture or many."),
    "compare": ("Compare", "Several pictures and models on one sheet."),
    "embeddings": ("Embeddings", "What the first layer has learned."),
    "explain": ("Explain", "The patches and heads that decide a class."),
    "how_it_works": ("How it works", "The computation, step by step."),
}
STYLE = f"<style>{files('vitviz.ui').joinpath('page.css').read_text('utf-8')}</style>"

warnings.filterwarnings("ignore", category=VitvizWarning)  # the page shows them; the log would leak file names


def run() -> None:
    st.set_page_config("vitviz", ":material/grid_view:", layout="wide")
    st.html(STYLE)
    state = session.current()
    state.pages = {
        name: st.Page(
            partial(_page, name),
            title=title,
            url_path=name.replace("_", "-"),
            help=about,
            default=name == "explore",
        )
        for name, (title, about) in PAGES.items()
    }
    page = st.navigation(list(state.pages.values()), position="top")
    with st.sidebar:
        picture_picker.show()
        model_picker.show()
    link.write(state)
    page.run()


def _page(name: str) -> None:
    status = st.empty()
    with explained():
        with status:
            sources = model_picker.ready()
        with st.sidebar:
            model_picker.show_result(sources)
        _body(name, sources)


@st.fragment
def _body(name: str, sources: "Sources") -> None:
    """A view option reruns only this."""
    with explained():
        import_module(f"vitviz.ui.pages.{name}").show(sources)

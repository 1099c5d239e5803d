"""The sidebar's phrases, which are the classes of a CLIP or SigLIP."""

from contextlib import suppress
from functools import partial
from operator import setitem
from typing import TYPE_CHECKING

import streamlit as st

from vitviz.errors import VitvizError
from vitviz.ui import session, widgets
from vitviz.ui.words import explained

if TYPE_CHECKING:
    from vitviz.models.model import Model

MOST_PHRASES = 32
MOST_CHARACTERS = 4000
EXAMPLE = "Type one on each line, such as: a photo of a dog"


def with_phrases(name: str, model: "Model") -> "Model":
    """Without any while one of them is refused; `show` says why."""
    with suppress(VitvizError):
        return _read(name, model)
    return model


def show(model: "Model") -> None:
    from vitviz.models.phrases import NO_PROBABILITY

    visit = session.current()
    if model.network.text is None:
        return
    widgets.field(
        st.text_area,
        "Phrases",
        visit.phrases_of(visit.model),
        partial(setitem, visit.phrases, visit.model),
        visit.model,
        placeholder=EXAMPLE,
        height="content",
        help="One on each line. They become the model's classes, just as you write them.",
    )
    if not model.prompts:
        with explained():
            _read(visit.model, model)
    elif model.task == "regression":
        st.caption(NO_PROBABILITY)


def _read(name: str, model: "Model") -> "Model":
    text = session.current().phrases_of(name)
    if not (phrases := [line for line in text.splitlines() if line.strip()]):
        return model
    if len(phrases) > MOST_PHRASES or len(text) > MOST_CHARACTERS:
        raise VitvizError(f"The app takes {MOST_PHRASES} phrases and {MOST_CHARACTERS} characters; remove some.")
    with st.spinner("Reading the phrases…"):
        return session.page().hold((model, text), partial(model.with_prompts, phrases))

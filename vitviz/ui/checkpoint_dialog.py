"""Adding the user's own checkpoint to the list of models, and changing what was said of it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import streamlit as st

from vitviz.errors import AmbiguousError
from vitviz.files import unused_name
from vitviz.models.catalog import CATALOG, HUB_PREFIX
from vitviz.models.choice import ModelChoice, load_options
from vitviz.ui import server, session
from vitviz.ui.model_loader import waited_for
from vitviz.ui.words import completed, explained, plain

TASKS = {
    "": "As the checkpoint shows",
    "classes": "One of several classes",
    "labels": "Classes that can hold at once",
    "regression": "Values, as in a regression",
    "features": "Features: show no predictions",
}
NUMBERS = {
    "size": ("Trained size", "e.g. 224x224"),
    "mean": ("Mean", "0.5, or one a band"),
    "std": ("Std", "0.5, or one a band"),
}
TYPED = (*NUMBERS, "task", "arch")
UPLOADERS = ("checkpoint", "labels")


def _key(name: str) -> str:
    """Each form has keys of its own, so that the next starts clean."""
    return f"{name}_of_form_{session.page().upload_round}"


def _clear() -> None:
    session.page().discard_uploads([file for name in UPLOADERS if (file := st.session_state.get(_key(name)))])


@st.dialog("Your own checkpoint", width="medium", on_dismiss=_clear)
def add_checkpoint() -> None:
    visit = session.current()
    names = {source: f"{listed.name} · {source}" for source, listed in CATALOG.items()}
    current = visit.choice.source.removeprefix(HUB_PREFIX)
    typed = st.selectbox(
        "Architecture",
        list(names),
        list(names).index(current) if current in names else None,
        format_func=lambda one: names.get(one, one),
        key=_key("architecture"),
        accept_new_options=True,
        placeholder="Choose one, or type any",
        help="What the checkpoint was trained as: a timm name or a Hub id.",
    )
    source = completed(typed, names)
    about = (
        "A PyTorch, safetensors or .npz file, as your training script saved it. No code in it is run. "
        "It stays in the server's memory, for this browser alone."
    )
    weights: Any = st.file_uploader("Checkpoint", key=_key("checkpoint"), help=about)
    name = st.text_input("Name in figures", placeholder="By default, the file's name", max_chars=80, key=_key("name"))
    with st.expander("Labels and preprocessing"):
        read_options = _training_fields({})
    # While an upload is under way there is no file yet, and the name would land on the published weights.
    look: Any
    label, look = ("Add to the list", "primary") if weights else ("Add its published weights instead", "tertiary")
    if st.button(label, type=look, disabled=not source) and source and not server.is_shared():
        with explained():
            session.visitors().make_room(visit.own, weights.size if weights else 0)
            file = weights and session.as_file(weights)
            choice = ModelChoice(HUB_PREFIX + source.strip(), None, file, read_options())
            name = unused_name(name.strip() or (file.name.rsplit(".", 1)[0] if file else source), visit.own.models)
            with suppress(AmbiguousError):  # the page asks
                waited_for(choice.named(name))
            visit.study(visit.own.add_model(choice, name))
            _clear()
            st.rerun()


@st.dialog("Labels and preprocessing", width="medium", on_dismiss=_clear)
def edit_model() -> None:
    """The checkpoint stays, so that a forgotten mean needs no second upload. So does the model, if the edit fails."""
    visit = session.current()
    choice = visit.choice
    st.caption(plain(f"How {choice.name} was trained. An empty box leaves it to the model's own files."))
    read_options = _training_fields(choice.options)
    if st.button("Apply", type="primary"):
        with explained():
            typed = read_options()
            replaced = {*TYPED, "normalization"} if typed.keys() & {"mean", "std"} else set(TYPED)
            kept = {name: value for name, value in choice.options.items() if name not in replaced}
            edited = replace(choice, options=kept | typed)
            with suppress(AmbiguousError):  # the page asks
                waited_for(edited)
            visit.own.models[visit.model] = edited
            _clear()
            st.rerun()


def _training_fields(given: dict[str, Any]) -> Callable[[], dict[str, Any]]:
    """They start from the options `given`. The result reads them as a model's options, or says what is wrong."""
    labels = st.file_uploader("Class names: text, CSV or JSON", key=_key("labels"), max_upload_size=16)
    if given.get("labels") and not labels:
        st.caption("The class names that you gave stay, unless you upload others.")
    size, mean, std = (
        column.text_input(label, str(given.get(name, "")).strip("[]"), placeholder=example, key=_key(name))
        for column, (name, (label, example)) in zip(st.columns(len(NUMBERS)), NUMBERS.items(), strict=True)
    )
    chosen_task = list(TASKS).index(given.get("task", ""))
    task = st.selectbox("Its output", list(TASKS), chosen_task, format_func=TASKS.__getitem__, key=_key("task"))
    arch = st.text_input(
        "Architecture arguments",
        " ".join(f"{name}={value}".replace(" ", "") for name, value in given.get("arch", {}).items()),
        key=_key("arch"),
        placeholder="e.g. num_heads=12 global_pool=avg",
        help="What weights do not reveal.",
    )
    return lambda: load_options(session.as_file(labels) if labels else None, size, mean, std, arch.split(), task=task)

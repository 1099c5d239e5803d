"""The sidebar's model: choosing it, waiting for it, and what it makes of the picture."""

import threading
from concurrent.futures import Future, wait
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

import streamlit as st

from vitviz.errors import VitvizError
from vitviz.files import unused_name
from vitviz.models.catalog import CATALOG
from vitviz.models.choice import HUB_PREFIX, ModelChoice, load_options
from vitviz.ui import caches, link, server, session
from vitviz.ui.words import explained, plain, show_classes

if TYPE_CHECKING:
    from vitviz.models.model import Model
    from vitviz.recipes.sources import Sources

_importing = threading.Lock()  # torch and transformers do not survive being imported by two threads at once


def show() -> None:
    state, shared = session.current(), server.is_shared()
    st.session_state.model, st.session_state.size = state.model, state.size or ""
    annotated = {name: _annotated(choice) for name, choice in state.models.items()}
    about = None if shared else "Type to search, or enter any timm name or Hugging Face Hub id."
    st.selectbox(
        "Model",
        list(state.models),
        key="model",
        on_change=_picked,
        accept_new_options=not shared,
        help=about,
        format_func=lambda name: annotated.get(name, name),
    )
    with st.container(horizontal=True, gap="small"):
        if not shared and st.button("Your checkpoint", icon=":material/add:", type="tertiary"):
            _add_checkpoint()
        if not state.shows_listed_model:
            st.button("Remove", icon=":material/close:", type="tertiary", on_click=_drop)
    sizes = {"": "As the model was trained"} | {
        size: f"Whole picture, {size.removeprefix('long:')} px" for size in [*link.SIZES, state.size] if size
    }
    about = (
        "Most models were trained on a small square, cut from the middle or squashed. "
        "A whole picture keeps its shape, with that longer side."
    )
    st.selectbox("Input", list(sizes), key="size", format_func=sizes.__getitem__, on_change=_sized, help=about)


def _annotated(choice: ModelChoice) -> str:
    listed = CATALOG.get(choice.source.removeprefix(HUB_PREFIX)) if choice.weights is None else None
    return f"{choice.name} · {listed.good_for} · {listed.megabytes} MB" if listed else str(choice.name)


def _picked() -> None:
    state, name = session.current(), (st.session_state.model or "").strip()
    if name in state.models:
        state.model = name
    elif name and not server.is_shared():
        state.add_model(ModelChoice(HUB_PREFIX + name), name)  # the prefix rules out a path on this machine


def _sized() -> None:
    size = st.session_state.size
    session.current().size = size if size in (*link.SIZES, server.settings.size) else None


def _drop() -> None:
    state = session.current()
    if not state.shows_listed_model:
        del state.models[state.model]
    state.model = state.last_good_model if state.last_good_model in state.models else next(iter(state.models))


def loaded(choice: ModelChoice) -> "Model":
    """Loading has its own thread, so that a click does not start a download again."""
    done: list[int] = []

    def load() -> "Model":
        with _importing:
            for name in ("vitviz.models.from_timm", "vitviz.recipes.export"):
                import_module(name)
        return choice.load(server.settings.device, lambda *counts: done.__setitem__(slice(None), counts))

    if choice.key in caches.models:
        return caches.models.get(choice.key, load)
    future: Future[Model] = Future()

    def work() -> None:
        try:
            future.set_result(caches.models.get(choice.key, load))
        except BaseException as error:
            future.set_exception(error)

    bar = st.progress(0, f"Loading {plain(str(choice.name))}…")
    threading.Thread(target=work, daemon=True).start()
    ticks = 0
    while wait([future], 0.25).not_done:
        ticks += 1
        if done and done[0] < done[1]:
            bar.progress(
                done[0] / done[1],
                f"Downloading {plain(str(choice.name))}: {done[0] // 10**6} of {done[1] // 10**6} MB",
            )
        else:
            bar.progress(ticks / (ticks + 16), f"Loading {plain(str(choice.name))}… {ticks // 4} s")
    bar.empty()
    return future.result()


def ready() -> "Sources":
    """The current picture and model, traced. A model that fails gives way to the last one that worked."""
    state = session.current()
    choice = state.models[state.model]
    try:
        model = loaded(choice)
    except VitvizError as error:
        if state.last_good_model not in state.models or state.last_good_model == state.model:
            raise
        state.problems.append(str(error))
        _drop()
        st.rerun()
    from vitviz.ui.cached_sources import CachedSources, shots_of

    state.last_good_model = state.model
    sources = CachedSources([(choice, model)], shots_of([state.picture]), state.size)
    sources.traces  # noqa: B018 - every page reads it
    return sources


def show_result(sources: "Sources") -> None:
    (choice, model), trace = sources.models[0], sources.traces[0][0]
    if len(sets := model.network.weight_sets) > 1:
        picked = st.selectbox(
            "Set of weights", sets, sets.index(str(model.weight_set)), help="The checkpoint holds several."
        )
        if picked != model.weight_set:
            session.current().models[str(choice.name)] = replace(
                choice, options=choice.options | {"weight_set": picked}
            )
            st.rerun()
    height, width = trace.input.shape[1:]
    facts = (
        f"{height}×{width} px in {trace.grid[0]}×{trace.grid[1]} patches  \n{trace.depth} layers × "
        f"{max(trace.heads)} heads"
    )
    st.caption(facts + "".join(f"  \n{plain(note)}" for note in (*model.notes, *trace.notes)))
    if trace.labels:
        show_classes(trace.top_classes())
    else:
        st.caption("This model has no classifier, so it predicts nothing.")


@st.dialog("Your own checkpoint", width="medium")
def _add_checkpoint() -> None:
    state = session.current()
    about = "What the checkpoint was trained as: a timm name or a Hub id."
    source = st.selectbox(
        "Architecture",
        list(CATALOG),
        None,
        placeholder="Choose one, or type any",
        accept_new_options=True,
        help=about,
    )
    about = "A PyTorch or safetensors file, as your training script saved it. No code in it is run."
    weights: Any = st.file_uploader("Checkpoint", key=f"checkpoint_{state.uploads}", help=about)
    name = st.text_input("Name in figures", placeholder="Ours", max_chars=80)
    with st.expander("Labels and preprocessing"):
        labels = st.file_uploader("Class names: text, one a line, or JSON", max_upload_size=16)
        size, mean, std = (
            column.text_input(label, placeholder=example)
            for column, label, example in zip(
                st.columns(3), ("Trained size", "Mean", "Std"), ("224x224", "0.5", "0.5"), strict=True
            )
        )
        arch = st.text_input(
            "Architecture arguments",
            placeholder="num_heads=12 global_pool=avg",
            help="What weights do not reveal.",
        )
    if st.button("Add to the list", type="primary", disabled=not source) and source and not server.is_shared():
        with explained():
            file = weights and session.as_file(weights)
            options = load_options(session.as_file(labels) if labels else None, size, mean, std, arch.split())
            choice = ModelChoice(HUB_PREFIX + source.strip(), None, file, options)
            name = unused_name(name.strip() or (file.name.rsplit(".", 1)[0] if file else source), state.models)
            loaded(choice.named(name))
            state.add_model(choice, name)
            state.take_uploads([weights] if weights else [])
            st.rerun()

"""The sidebar's model: choosing it, waiting for it, and what it makes of the picture."""

from html import escape
from itertools import groupby
from typing import TYPE_CHECKING

import streamlit as st

from vitviz.errors import VitvizError
from vitviz.models.catalog import CATALOG, HUB_PREFIX
from vitviz.models.choice import ModelChoice
from vitviz.ui import link, server, session
from vitviz.ui.checkpoint_dialog import add_checkpoint
from vitviz.ui.model_loader import answer, loaded
from vitviz.ui.words import plain, show_predictions

if TYPE_CHECKING:
    from vitviz.views.sources import Sources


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
            add_checkpoint()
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
    # Enter after a few letters means the model that the search found.
    found = (
        listed
        for listed, choice in state.models.items()
        if name.casefold() in _annotated(choice).casefold()
        or (choice.source == HUB_PREFIX + name and not choice.weights)
    )
    if listed := name if name in state.models else name and next(found, None):
        state.model = listed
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
    from vitviz.ui.cached_sources import CachedSources, pictures_named
    from vitviz.views.settings import RunSettings

    state.last_good_model = state.model
    sources = CachedSources([(choice, model)], pictures_named([state.picture]), RunSettings(size=state.size))
    _ = sources.traces  # here, where the page shows that it is waiting
    return sources


def show_result(sources: "Sources") -> None:
    from vitviz.models.loading import RAW_OUTPUT

    (choice, model), trace = sources.models[0], sources.traces[0][0]
    if len(sets := model.network.weight_sets) > 1:
        picked = st.selectbox(
            "Set of weights", sets, sets.index(str(model.weight_set)), help="The checkpoint holds several."
        )
        if picked != model.weight_set:
            answer(choice, weight_set=picked)
            st.rerun()
    height, width = trace.input.shape[1:]
    fewest, most = min(trace.heads), max(trace.heads)
    heads = f"{most}" if fewest == most else f"{fewest} to {most}"
    stages = " → ".join(dict.fromkeys(str(layer.queries.grid) for layer in trace.layers))
    facts = f"{height}×{width} px in {stages} patches  \n{trace.depth} layers × {heads} heads"
    notes = [note for note in (*model.notes, *trace.notes) if note != RAW_OUTPUT]
    st.caption(facts + "".join(f"  \n{plain(note)}" for note in notes))
    if trace.labels:
        show_predictions(trace)
    elif not trace.detections:
        st.caption(plain(model.network.why_no_predictions))
    if trace.logits is not None and len(trace.logits) == 1 and (trace.task is None or "task" in choice.options):
        _ask_task(choice)
    by_origin = groupby(model.facts(sources.settings.size), key=lambda fact: fact[2])
    groups = (
        "".join(f"<b>{what.capitalize()}</b> {escape(fact)}<br>" for what, fact, _ in facts)
        + f"<small>{escape(origin)}</small>"
        for origin, facts in by_origin
    )
    st.html(f'<div class="facts">{"".join(f"<p>{group}</p>" for group in groups)}</div>')


def _ask_task(choice: ModelChoice) -> None:
    tasks, now = {"regression": "A value", "labels": "A logit"}, choice.options.get("task")
    about = "Until you say, it is shown raw. A logit is shown as a probability."
    picked = st.segmented_control(
        "Its one output is",
        list(tasks),
        default=now if now in tasks else None,
        format_func=tasks.__getitem__,
        help=about,
    )
    if picked and picked != now:
        answer(choice, task=picked)
        st.rerun()

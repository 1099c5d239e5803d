"""The sidebar's model: choosing it, waiting for it, and what it makes of the picture."""

from functools import partial
from html import escape
from itertools import groupby
from typing import TYPE_CHECKING, NoReturn

import streamlit as st

from vitviz.errors import PictureError, UnstatedError, VitvizError
from vitviz.models.catalog import CATALOG, HUB_PREFIX
from vitviz.models.choice import ModelChoice
from vitviz.ui import link, phrase_box, server, session, widgets
from vitviz.ui.belongings import listed_models, samples
from vitviz.ui.checkpoint_dialog import add_checkpoint, edit_model
from vitviz.ui.model_loader import answer, loaded
from vitviz.ui.words import SHOWN_CLASSES, plain, show_predictions

if TYPE_CHECKING:
    from vitviz.views.sources import Sources


def show() -> None:
    visit, shared = session.current(), server.is_shared()
    about = None if shared else "Type to search, or enter any timm name or Hugging Face Hub id."
    names = {name: _annotated(choice) for name, choice in visit.own.models.items()}
    widgets.menu("Model", names, visit.model, _pick, accept_new_options=not shared, help=about)
    with st.container(horizontal=True, gap="small"):
        if not shared and st.button("Your checkpoint", icon=":material/add:", type="tertiary"):
            add_checkpoint()
        if not visit.shows_listed_model:
            if st.button("Edit", type="tertiary", help="Its labels, mean and std, and size"):
                edit_model()
            st.button("Remove", type="tertiary", on_click=visit.drop_model)
    sizes: dict[str | None, str] = {None: "As the model was trained"}
    for size in filter(None, [*link.SIZES, server.settings.size, visit.size]):
        sizes[size] = f"Whole picture, {size.removeprefix('long:').replace('x', '×')} px"
    about = (
        "Most models were trained on a small square, cut from the middle or squashed. "
        "A whole picture keeps its shape, with that longer side."
    )
    widgets.menu("Input", sizes, visit.size, partial(setattr, visit, "size"), help=about)


def _annotated(choice: ModelChoice) -> str:
    listed = CATALOG.get(choice.source.removeprefix(HUB_PREFIX)) if choice.weights is None else None
    return f"{choice.name} · {listed.good_for} · {listed.megabytes} MB" if listed else str(choice.name)


def _pick(typed: str | None) -> None:
    """A model of the list, by its name or its source; or else a new one."""
    visit, name = session.current(), (typed or "").strip()
    published = {choice.source: listed for listed, choice in visit.own.models.items() if not choice.weights}
    # Enter after a few letters means the built-in model that the search found. Any name may be part of a checkpoint's.
    found = (
        listed
        for listed, choice in listed_models().items()
        if not choice.weights and name.casefold() in _annotated(choice).casefold()
    )
    if not name:
        return
    if listed := name if name in visit.own.models else published.get(HUB_PREFIX + name) or next(found, None):
        visit.study(listed)
    elif not server.is_shared():
        visit.study(visit.own.add_model(ModelChoice(HUB_PREFIX + name), name))  # the prefix rules out a local path


def ready(*, for_pictures: bool) -> "Sources":
    """The current picture and model, traced. A model that fails gives way to the last one that worked."""
    visit = session.current()
    try:
        model = loaded(visit.choice)
    except VitvizError as error:
        if visit.last_good_model not in visit.own.models or visit.last_good_model == visit.model:
            raise
        session.page().problems.append(str(error))
        visit.drop_model()
        st.rerun()
    from vitviz.ui import reading_panel
    from vitviz.ui.cached_sources import CachedSources, pictures_of
    from vitviz.views.settings import RunSettings

    visit.last_good_model = visit.model
    if for_pictures and model.slices:  # before it asks for a clip, which would not help
        raise VitvizError(f"{model.name} takes clips or volumes, and this page is for pictures; choose another model.")
    model = phrase_box.with_phrases(visit.model, model)
    settings = RunSettings(size=visit.size, reading=reading_panel.show(model.slices))
    sources = CachedSources([(visit.choice, model)], pictures_of([visit.picture]), settings)
    _trace_or_ask(sources)  # here, where the page shows that it is waiting
    return sources


def _trace_or_ask(sources: "Sources") -> None:
    """What the visitor has yet to bring or say is no error. The page stops, so a link's options wait too."""
    model, file = sources.model, sources.picture.file
    try:
        _ = sources.traces
    except UnstatedError:
        _ask(f"{file.name} holds floats. In the sidebar, say what its values are, or give a window in their units.")
    except PictureError:
        own = model.network.preprocessing
        if file.digest not in samples() or (own.takes_light and not (own.slices or own.medium)):
            raise
        wanted = own.medium or ("volume" if own.slices else "file with the bands that it was trained on")
        _ask(f"{model.name} takes a {wanted}, and the samples are photos. Upload one in the sidebar.")


def _ask(words: str) -> NoReturn:
    st.info(plain(words))
    st.stop()


def show_result(sources: "Sources") -> None:
    from vitviz.models.loading import RAW_OUTPUT
    from vitviz.render.plot_words import size_of

    (choice, model), trace = sources.models[0], sources.traces[0][0]
    if len(sets := model.network.weight_sets) > 1:
        widgets.menu(
            "Set of weights",
            {name: name for name in sets},
            str(model.weight_set),
            lambda name: answer(choice, weight_set=name),
            choice.name,
            help="The checkpoint holds several.",
        )
    size = size_of([trace.scene])
    fewest, most = min(trace.heads), max(trace.heads)
    heads = f"{most}" if fewest == most else f"{fewest} to {most}"
    stages = " → ".join(dict.fromkeys(str(layer.queries.grid) for layer in trace.layers))
    facts = f"{size}, on a grid of {stages}  \n{trace.depth} layers × {heads} heads"
    own = [note.removeprefix(f"{trace.name}: ") for note in trace.notes]
    notes = [note for note in (*model.notes, *(note[0].upper() + note[1:] for note in own)) if note != RAW_OUTPUT]
    st.caption(facts + "".join(f"  \n{plain(note)}" for note in notes))
    phrase_box.show(model)
    if trace.labels:
        show_predictions(trace, count=max(len(model.prompts), SHOWN_CLASSES))
    elif not (trace.detections or model.network.text):
        st.caption(plain(model.network.why_no_predictions))
    if trace.logits is not None and len(trace.logits) == 1 and (trace.task is None or "task" in choice.options):
        _ask_task(choice)
    by_origin = groupby(model.facts(sources.settings.size), key=lambda fact: fact[2])
    groups = (
        "".join(f"<b>{what.capitalize()}</b> {escape(fact)}<br>" for what, fact, _ in facts)
        + f"<small>{escape(origin)}</small>"
        for origin, facts in by_origin
    )
    with st.expander("Preprocessing and readout", type="compact"):
        st.html(f'<div class="facts">{"".join(f"<p>{group}</p>" for group in groups)}</div>')


def _ask_task(choice: ModelChoice) -> None:
    widgets.buttons(
        "Its one output is",
        {"regression": "A value", "labels": "A logit"},
        choice.options.get("task", ""),
        lambda task: answer(choice, task=task),
        choice.name,
        help="Until you say, it is shown raw. A logit is shown as a probability.",
    )

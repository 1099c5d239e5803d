"""Asking for an evaluation: its pictures and settings, the question about its labels, and what was left out."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st
from pydantic import Field

from vitviz.analysis.score_tables import problems
from vitviz.declaration import Options
from vitviz.errors import listed
from vitviz.experiments.evaluation.methods import usual_methods
from vitviz.models.labels import short_label
from vitviz.options import Reading
from vitviz.render.score_words import method_name
from vitviz.render.sheets import counted
from vitviz.ui import annotations_panel, controls, session, survey_panel, widgets
from vitviz.ui.evaluation_run import EvaluationRun, Request
from vitviz.ui.survey_panel import MOST_LISTED, SurveyForm
from vitviz.ui.words import plain
from vitviz.views.protocol import Protocol
from vitviz.views.settings import RunSettings
from vitviz.views.sources import Sources
from vitviz.vocabulary import MAP_NAMES

MOST_MATCHED = 24
TARGETS = {None: "Automatic", "prediction": "The prediction", "label": "The label"}
COVERS = {None: "Automatic", "input": "The input", "picture": "The picture"}


class Matches(Options):
    classes: dict[str, int | str | None] = Field({})
    """By label."""


def show(sources: Sources) -> EvaluationRun | None:
    """The last evaluation, if it is the one that the page asks for."""
    own = session.current().own
    survey_panel.watch(own.evaluation_attempt)
    own.settle_attempts()
    request = _request(sources)
    run, attempt = (one if one and one.request == request else None for one in (own.evaluation, own.evaluation_attempt))
    if not run:
        st.markdown(
            "**Does the model look at the right thing?** Bring a folder of pictures, sorted into class folders if they "
            "have labels. With masks of the objects, every map and head gets a score."
        )
    with st.expander("Pictures to evaluate", expanded=not (run or (attempt and attempt.question))):
        _form(sources, request)
    if attempt and attempt.question:
        _ask(attempt, sources)
    elif last := attempt or run:
        survey_panel.report(last)
    elif own.evaluation:
        _offer_the_last(own.evaluation.request, request)
    if run:
        survey_panel.offer_to_go_on(run, partial(_go_on, run, sources))
        _list_unscored(run)
    return run


def _request(sources: Sources) -> Request:
    visit = session.current()
    form = survey_panel.chosen_form(with_sidebar=False)
    place = "server" if form.place == "server" else "upload"
    return Request(
        place,
        () if place == "server" else tuple(visit.own.to_survey),
        annotations_panel.of(place),
        tuple((choice.name, choice.key, model.prompts) for choice, model in sources.models),
        sources.settings,
        visit.chosen(Protocol),
        form.limit,
    )


def _form(sources: Sources, request: Request) -> None:
    with st.container():  # an upload adds a line, which would move the expander and so close it
        form = survey_panel.choose_pictures(with_sidebar=False)
    with st.expander("Labels, masks and your own maps"):
        annotations_panel.show(request.place)
    with controls.toolbar():
        if survey_panel.run_button("Run the evaluation", form):
            _start(EvaluationRun(replace(sources, pictures=[]), survey_panel.files_of(form), request))
            st.rerun()
        with st.popover("Settings"), st.container(width=controls.POPOVER_WIDTH):
            _settings(request, sources)


def _settings(request: Request, sources: Sources) -> None:
    visit, protocol = session.current(), request.protocol
    usual = ", ".join(map(method_name, usual_methods([model for _, model in sources.models])))
    methods: dict[str, Any] = controls.binding(protocol, "methods") | {"help": f"By default: {usual}."}
    names = {name: method_name(name) for name in MAP_NAMES}
    widgets.several(names=names, values=protocol.methods, placeholder="The usual ones", **methods)
    controls.option(protocol, "target", TARGETS)
    widgets.field(
        st.text_input,
        "Objects that count",
        ", ".join(map(str, protocol.objects)),
        lambda text: visit.choose(Protocol, objects=[one.strip() for one in text.split(",") if one.strip()]),
        placeholder="person, dog",
        help="Classes of the masks, by name or number; or all. By default the label's, where they have names.",
    )
    controls.option(protocol, "deletion")
    if request.annotations.maps or protocol.on:
        controls.option(protocol, "on", COVERS, label="Your maps cover")


def _start(run: EvaluationRun) -> None:
    session.current().own.evaluation_attempt = run
    run.worker.start()


def _go_on(run: EvaluationRun, sources: Sources) -> None:
    _start(run.continued(sources))


def _ask(attempt: EvaluationRun, sources: Sources) -> None:
    """The answer is for this run alone, since another folder may have the same names in another sense."""
    question, visit = attempt.question, session.current()
    assert question
    classes = next(model for _, model in sources.models if model.name == question.model).require_labels()
    counts = Counter(classes)
    names: dict[int | str | None, str] = {None: "None of its classes"}
    # By name where that is clear, since another model may number its classes otherwise.
    names |= {name if counts[name] == 1 else at: short_label(name) for at, name in enumerate(classes)}
    chosen = {label: own if own in names else None for label, own in visit.chosen(Matches).classes.items()}
    quoted = [f"“{label}”" for label in question.labels]

    def answer(classes: Any) -> None:
        earlier = attempt.protocol.classes
        classes = earlier | classes if isinstance(earlier, dict) and isinstance(classes, dict) else classes
        _start(EvaluationRun(sources, attempt.files, attempt.request, classes))

    def keep(label: str, own: int | str | None) -> None:
        visit.choose(Matches, classes=visit.chosen(Matches).classes | {label: own})

    with st.container(border=True, width=640):
        st.subheader("What do the labels stand for?", anchor=False)
        st.markdown(plain(f"It is unclear which class of {question.model} is meant by {listed(quoted)}."))
        for words, choice in question.choices.items():
            st.button(words, on_click=answer, kwargs=dict(choice), width="stretch")
        if len(question.labels) <= MOST_MATCHED:
            with st.expander("Choose a class for each"):
                for label in question.labels:
                    widgets.menu(plain(f"“{label}” is"), names, chosen.get(label), partial(keep, label))
                matches = {label: chosen.get(label) for label in question.labels}
                st.button("Use these classes", type="primary", on_click=answer, args=(matches,))


def _offer_the_last(last: Request, now: Request) -> None:
    visit, names = session.current(), [name for name, *_ in last.models]

    def go_back() -> None:
        visit.compared, visit.size = names, str(last.settings.size) if last.settings.size else None
        visit.phrases |= {name: "\n".join(phrases) for name, _, phrases in last.models}
        visit.choose(RunSettings, same_part=last.settings.same_part)
        visit.choose(Reading, **dict(last.settings.reading))
        visit.choose(Protocol, **dict(last.protocol))
        visit.choose(SurveyForm, limit=last.limit)

    if (last.place, last.uploaded, last.annotations) != (now.place, now.uploaded, now.annotations):
        st.info("The files have changed since the last evaluation; run it again.")
        return
    st.info("The models, their input or a setting have changed since the last evaluation; run it again.")
    if all(name in visit.own.models and visit.own.models[name].key == key for name, key, _ in last.models):
        st.button("Go back to its settings", on_click=go_back)


def _list_unscored(run: EvaluationRun) -> None:
    assert run.table is not None
    if unscored := problems(run.table):
        count = len({name for names in unscored.values() for name in names})
        with st.expander(f"Not scored: {count:,} of {counted(len(run.used), 'picture')}", icon=":material/warning:"):
            lines = [f"{name}: {reason}" for reason, names in unscored.items() for name in names[:MOST_LISTED]]
            st.text("\n".join(lines))

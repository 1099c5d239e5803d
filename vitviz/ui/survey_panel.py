"""Choosing a survey's pictures, starting it, and watching it. An evaluation does these in the same way."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import streamlit as st
from pydantic import Field

from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.folders import sample, without_masks
from vitviz.images.companions import masks_among
from vitviz.images.listing import pictures_among, pictures_in
from vitviz.render.sheets import counted
from vitviz.ui import controls, server, session, widgets
from vitviz.ui.belongings import Belongings, samples
from vitviz.ui.cached_sources import surveyed
from vitviz.ui.evaluation_run import Annotations
from vitviz.ui.survey_run import SurveyRun
from vitviz.ui.uploader import uploader
from vitviz.ui.words import plain
from vitviz.views.settings import RunSettings
from vitviz.views.sources import Sources

PAPER_PICTURES = 128
MOST_LISTED = 200


class SurveyForm(Options):
    place: str = Field("", title="From")
    limit: int = Field(
        PAPER_PICTURES,
        ge=1,
        title="At most",
        description="A seeded random sample where there are more. The paper uses 128.",
    )
    bfloat16: bool = Field(False, title="bfloat16", description=RunSettings.model_fields["precision"].description)

    @property
    def is_upload(self) -> bool:
        return self.place in ("folder", "files")


def show(sources: Sources) -> Sources | None:
    """The last survey's result, if there is one."""
    own = session.current().own
    watch(own.survey_attempt)
    own.settle_attempts()
    run, last = own.survey, own.survey_attempt or own.survey
    outdated = run is not None and _setting(run.choices, run.settings) != _setting(
        [choice for choice, _ in sources.models], sources.settings
    )
    with st.expander("Pictures to survey", expanded=run is None or outdated or last is not run):
        _form(sources, own)
    if last:
        report(last)
    if run and last is not run:
        st.info("That survey has no result, so the one before it is shown.")
    if run:
        offer_to_go_on(run, None if outdated else lambda: _start(own, run.continued(sources)))
    if outdated:
        st.info("The models or their input have changed since this survey; run it again to see them.")
    return surveyed(run) if run else None


def _setting(choices: list[Any], settings: RunSettings) -> tuple[Any, ...]:
    """Without what is settled only when a survey starts."""
    return [choice.key for choice in choices], settings.changed(precision="float32", ranges=None)


def report(run: SurveyRun) -> None:
    if run.problem:
        st.error(plain(run.problem))
    if run.skipped:
        title = f"{len(run.skipped):,} of {run.total:,} files were skipped"
        with st.expander(title, run.table is None, icon=":material/warning:"):
            st.text("\n".join(run.skipped[:MOST_LISTED]))


def offer_to_go_on(run: SurveyRun, go_on: Callable[[], None] | None) -> None:
    if not run.is_whole:
        part = f"{len(run.used):,} of {run.total:,} pictures"
        with st.container(horizontal=True, vertical_alignment="center"):
            st.info(f"This {run.noun} was stopped after {part}, which are a random part of them.")
            if go_on:
                st.button("Go on", on_click=go_on)


def _form(sources: Sources, own: Belongings) -> None:
    form = choose_pictures()
    with controls.toolbar():
        clicked = run_button("Run the survey", form)
        controls.option(form, "bfloat16")
    if clicked:
        precise = replace(sources.with_settings(precision="bfloat16" if form.bfloat16 else "float32"), pictures=[])
        _start(own, SurveyRun(precise, list(sample(without_masks(files_of(form)), form.limit, seed=0))))
        st.rerun()


def _start(own: Belongings, run: SurveyRun) -> None:
    own.survey_attempt = run
    run.worker.start()


def _places(*, with_sidebar: bool) -> dict[str, str]:
    folder, own = server.settings.images, session.current().own
    places = {"server": plain(f"Folder {folder.name}")} if folder else {}
    places |= {"folder": "Upload a folder", "files": "Upload files"}
    return places | ({"list": "The sidebar's uploads" if own.uploads else "The samples"} if with_sidebar else {})


def chosen_form(*, with_sidebar: bool) -> SurveyForm:
    form, places = session.current().chosen(SurveyForm), _places(with_sidebar=with_sidebar)
    return form if form.place in places else form.changed(place=next(iter(places)))


def choose_pictures(*, with_sidebar: bool = True) -> SurveyForm:
    form = chosen_form(with_sidebar=with_sidebar)
    controls.switch(form, "place", _places(with_sidebar=with_sidebar))
    if form.is_upload:
        upload_many(session.current().own, "directory" if form.place == "folder" else True)
    return form


def run_button(label: str, form: SurveyForm) -> bool:
    widgets.field(st.number_input, value=form.limit, min_value=1, width=140, **controls.binding(form, "limit"))
    return st.button(label, type="primary", disabled=form.is_upload and not session.current().own.to_survey)


def files_of(form: SurveyForm) -> list[InputFile]:
    own, folder = session.current().own, server.settings.images
    if form.place == "server" and folder:
        return pictures_in(folder)
    return own.to_survey if form.is_upload else list((own.uploads or samples()).values())


def upload_many(own: Belongings, many: Any) -> None:
    """Masks among the pictures are set aside for an evaluation."""
    given = own.annotations.get("upload", Annotations())

    def keep(files: list[InputFile]) -> None:
        if not (pictures := pictures_among(files)):
            raise VitvizError("Those files hold no pictures; choose others.")
        every = _distinct([*own.to_survey, *pictures])
        if masks := set(masks_among(every)):
            own.annotations["upload"] = replace(given, masks=tuple(_distinct([*given.masks, *masks])))
        own.to_survey = [file for file in every if file not in masks]

    def remove() -> None:
        own.to_survey, own.annotations["upload"] = [], Annotations()

    uploader("Pictures", keep, accept_multiple_files=many, label_visibility="collapsed")
    if own.to_survey:
        held = counted(len(own.to_survey), "picture") + (" with masks" if given.masks else "")
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(f"{held} uploaded; further ones join them.", width="content")
            st.button("Remove them", type="tertiary", on_click=remove)


def _distinct(files: list[InputFile]) -> list[InputFile]:
    return sorted({(file.name, file.digest): file for file in files}.values(), key=lambda file: file.name)


def watch(run: SurveyRun | None) -> None:
    """The page ends here while the run is under way. Any click interrupts this loop; the run goes on."""
    if not (run and run.worker.is_alive()):
        return
    bar = st.empty()
    st.button("Stop, and keep what is done", on_click=run.stop, disabled=run.stopping.is_set())
    while run.worker.is_alive():
        bar.progress(*run.progress())
        run.worker.join(0.3)
    st.rerun()

"""Choosing a survey's pictures, starting it, and watching it."""

from dataclasses import replace
from typing import Any, NoReturn

import streamlit as st
from pydantic import Field

from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.folders import sample
from vitviz.images.listing import pictures_among, pictures_in
from vitviz.render.sheets import counted
from vitviz.ui import controls, server, session, widgets
from vitviz.ui.belongings import Belongings, samples
from vitviz.ui.cached_sources import surveyed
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


def show(sources: Sources) -> Sources | None:
    """The last survey's result, if there is one."""
    own = session.current().own
    if own.attempt and own.attempt.worker.is_alive():
        _watch(own.attempt)
    own.settle_survey()
    run, last = own.survey, own.attempt or own.survey
    outdated = run is not None and _setting(run.choices, run.settings) != _setting(
        [choice for choice, _ in sources.models], sources.settings
    )
    with st.expander("Pictures to survey", expanded=run is None or outdated or last is not run):
        _form(sources, own)
    if last:
        _report(last)
    if run and last is not run:
        st.info("That survey has no result, so the one before it is shown.")
    if run and not run.is_whole:
        part = f"{len(run.used):,} of {len(run.files):,} pictures"
        st.info(f"This survey was stopped after {part}, which are a random part of them.")
    if outdated:
        st.info("The models or their input have changed since this survey; run it again to see them.")
    return surveyed(run) if run else None


def _setting(choices: list[Any], settings: RunSettings) -> tuple[Any, ...]:
    """Without what is settled only when a survey starts."""
    return [choice.key for choice in choices], settings.changed(precision="float32", ranges=None)


def _report(run: SurveyRun) -> None:
    if run.problem:
        st.error(plain(run.problem))
    if run.skipped:
        title = f"{len(run.skipped):,} of {len(run.files):,} files were skipped"
        with st.expander(title, run.table is None, icon=":material/warning:"):
            st.text("\n".join(run.skipped[:MOST_LISTED]))


def _form(sources: Sources, own: Belongings) -> None:
    folder = server.settings.images
    places = {"server": plain(f"Folder {folder.name}")} if folder else {}
    places |= {"folder": "Upload a folder", "files": "Upload files"}
    places |= {"list": "The sidebar's uploads" if own.uploads else "The samples"}
    form = session.current().chosen(SurveyForm)
    form = form if form.place in places else form.changed(place=next(iter(places)))
    controls.switch(form, "place", places)
    is_upload = form.place in ("folder", "files")
    if is_upload:
        upload_many(own, "directory" if form.place == "folder" else True)
    with controls.toolbar():
        widgets.field(st.number_input, value=form.limit, min_value=1, width=140, **controls.binding(form, "limit"))
        clicked = st.button("Run the survey", type="primary", disabled=is_upload and not own.to_survey)
        controls.option(form, "bfloat16")
    if not clicked:
        return
    files = own.to_survey if is_upload else list((own.uploads or samples()).values())
    if form.place == "server" and folder:
        files = pictures_in(folder)
    precise = replace(sources.with_settings(precision="bfloat16" if form.bfloat16 else "float32"), pictures=[])
    own.attempt = SurveyRun(precise, list(sample(files, form.limit, seed=0)))
    own.attempt.worker.start()
    st.rerun()


def upload_many(own: Belongings, many: Any) -> None:
    def keep(files: list[InputFile]) -> None:
        if not (pictures := pictures_among(files)):
            raise VitvizError("Those files hold no pictures; choose others.")
        distinct = {(file.name, file.digest): file for file in (*own.to_survey, *pictures)}
        own.to_survey = sorted(distinct.values(), key=lambda file: file.name)

    uploader("Pictures", keep, accept_multiple_files=many, label_visibility="collapsed")
    if own.to_survey:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(f"{counted(len(own.to_survey), 'picture')} uploaded; further ones join them.", width="content")
            st.button("Remove them", type="tertiary", on_click=setattr, args=(own, "to_survey", []))


def _watch(run: SurveyRun) -> NoReturn:
    """Any click interrupts this loop; the survey goes on."""
    bar = st.empty()
    st.button("Stop, and keep what is done", on_click=run.stop, disabled=run.stopping.is_set())
    while run.worker.is_alive():
        bar.progress(*run.progress())
        run.worker.join(0.3)
    st.rerun()

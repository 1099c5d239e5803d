"""Choosing a survey's pictures, starting it, and watching it."""

from typing import Any, NoReturn

import streamlit as st

from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.folders import is_picture, pictures_in
from vitviz.ui import controls, server, session
from vitviz.ui.controls import KEPT
from vitviz.ui.survey_run import SurveyRun
from vitviz.ui.words import plain
from vitviz.views.sources import Sources

PAPER_PICTURES = 128
MOST_LISTED = 200


def show(sources: Sources) -> Sources | None:
    """The last survey's result, if there is one."""
    run: SurveyRun | None = session.current().survey
    if run and run.worker.is_alive():
        _watch(run)
    result = run.worker.result if run else None
    outdated = result is not None and _setting(result) != _setting(sources)
    with st.expander("Pictures to survey", expanded=result is None or outdated):
        _start(sources, run)
    if run and run.worker.problem:
        st.error(plain(run.worker.problem))
    if run and (skipped := run.worker.survey.skipped):
        with st.expander(
            f"{len(skipped):,} of {run.total:,} files were skipped", not result, icon=":material/warning:"
        ):
            st.text("\n".join(skipped[:MOST_LISTED]))
    if outdated:
        st.info("The models or their input have changed since this survey; run it again to see them.")
    return result


def _setting(sources: Sources) -> tuple[Any, ...]:
    """Without what is settled only when a survey starts."""
    return [choice.key for choice, _ in sources.models], sources.settings.changed(precision="float32", ranges=None)


def _start(sources: Sources, last: SurveyRun | None) -> None:
    state, folder = session.current(), server.settings.images
    places = {"last": "The same again"} if last else {}
    places |= {"server": plain(f"Folder {folder.name}")} if folder else {}
    places |= {"folder": "Upload a folder", "files": "Upload files", "list": "The sidebar's pictures"}
    place = controls.choose("From", places, f"survey_from_{bool(last)}", label_visibility="collapsed")
    uploaded: Any = None
    if place in ("folder", "files"):
        many: Any = "directory" if place == "folder" else True
        limits: dict[str, Any] = {"max_upload_size": server.PICTURE_MEGABYTES, "label_visibility": "collapsed"}
        uploaded = st.file_uploader("Pictures", None, many, f"survey_{place}_{id(last)}", **limits)
    with controls.toolbar():
        about = "A seeded random sample where there are more. The paper uses 128."
        limit = st.number_input("At most", 1, None, PAPER_PICTURES, key="survey_limit", help=about, width=140, **KEPT)
        clicked = st.button("Run the survey", type="primary", disabled=uploaded == [])
        about = controls.described(sources.settings, "precision")["help"]
        precision = "bfloat16" if st.toggle("bfloat16", key="survey_bfloat16", help=about, **KEPT) else "float32"
    if not clicked:
        return
    files: list[InputFile] = list(state.pictures.values())
    if uploaded:
        files = sorted(filter(is_picture, state.take_uploads(uploaded)), key=lambda file: file.name)
    elif place == "server" and folder:
        files = pictures_in(folder)
    elif place == "last" and last:
        files = last.offered
    if not files:
        raise VitvizError("Those files hold no pictures; choose others.")
    state.survey = SurveyRun(sources.with_settings(precision=precision), files, limit)
    st.rerun()


def _watch(run: SurveyRun) -> NoReturn:
    """Any click interrupts this loop; the survey goes on."""
    bar = st.empty()
    st.button("Stop, and keep what is done", on_click=run.stop, disabled=run.worker.stopping.is_set())
    while run.worker.is_alive():
        bar.progress(*run.progress())
        run.worker.join(0.3)
    st.rerun()

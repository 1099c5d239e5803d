"""A page's map over every frame. It is offered only where the chosen upload is a video."""

from pathlib import PurePath
from typing import Any

import streamlit as st
from pydantic import Field

from vitviz.declaration import Options
from vitviz.images.video import Video, is_video
from vitviz.ui import controls, session, widgets
from vitviz.ui.video_run import VideoRun
from vitviz.ui.words import explained, plain
from vitviz.views.filming import Filming
from vitviz.views.frame_by_frame import FrameByFrame, Shown, VideoFormat
from vitviz.views.sources import Sources

POLL_SECONDS = 0.5
FIELD_WIDTH, PLAYER_WIDTH = 120, 800
MEDIA = {"mp4": "video/mp4", "gif": "image/gif"}


class VideoForm(Options):
    format: VideoFormat = Field("mp4", title="Save as")


def show(sources: Sources, shown: Shown, **of_page: Any) -> None:
    """`of_page` are the options of `FrameByFrame` that the page's own controls have set."""
    with sources.picture.file.open() as stream:
        if sources.model.slices or not is_video(stream):
            return
    own = session.current().own
    with st.expander("Over the whole video", icon=":material/movie:"), explained():
        if own.video and own.video.worker.is_alive():
            _watch(own.video)
            return
        _form(sources, shown, of_page)
        if own.video and own.video.subject == (sources.picture.file.digest, shown):
            _result(own.video, f"{PurePath(sources.picture.file.name).stem}-{shown}")


def _form(sources: Sources, shown: Shown, of_page: dict[str, Any]) -> None:
    visit = session.current()
    view, form = (
        visit.chosen(FrameByFrame, show=shown, **FrameByFrame.unused_by(shown) | of_page),
        visit.chosen(VideoForm),
    )
    with controls.toolbar():
        if shown == "attention":
            heads = range(sources.model.heads[of_page["layer"]])
            view = view if view.head in heads else view.changed(head=None)
            controls.option(
                view, "head", {None: "Mean"} | {head: f"Head {head}" for head in heads}, help=None, width=160
            )
        _number(view, "start", float(view.start), min_value=0.0, step=1.0, format="%g")
        _number(view, "end", view.end, min_value=0.0, step=1.0, format="%g", placeholder="End")
        _number(view, "every", view.every, min_value=1)
        controls.option(form, "format", {kind: kind.upper() for kind in MEDIA})
        is_asked = st.button("Make the video", type="primary")
    if is_asked:
        visit.own.video = VideoRun(Filming(view, Video.open(sources.picture.file), form.format), sources)
        visit.own.video.worker.start()
        st.rerun()


def _number(view: FrameByFrame, name: str, value: float | None, **settings: Any) -> None:
    settings |= controls.binding(view, name) | {"help": None}
    widgets.field(st.number_input, value=value, width=FIELD_WIDTH, **settings)


@st.fragment(run_every=POLL_SECONDS)
def _watch(run: VideoRun) -> None:
    if not run.worker.is_alive():
        st.rerun()
    st.progress(*run.progress)
    st.button("Stop", on_click=run.stopping.set, disabled=run.stopping.is_set())


def _result(run: VideoRun, stem: str) -> None:
    if run.problem:
        st.error(plain(run.problem))
    if not run.result:
        return
    with st.container(key="video", width=PLAYER_WIDTH):
        if run.format == "mp4":
            st.video(run.result, loop=True, muted=True)
        else:
            st.image(run.result)
        with st.container(horizontal=True, vertical_alignment="center"):
            label, name = f"Download {run.format.upper()}", f"{stem}.{run.format}"
            st.download_button(
                label, run.result, name, MEDIA[run.format], icon=":material/download:", on_click="ignore"
            )
            st.caption(f"By {plain(run.model_name)}. A colour means the same in every frame.", width="content")

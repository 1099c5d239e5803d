"""A page's map over every frame. It is offered only where the chosen upload is a video."""

from pathlib import PurePath
from typing import Any

import streamlit as st
from pydantic import Field

from vitviz.declaration import Options
from vitviz.images.video import Video
from vitviz.ui import caches, controls, session, widgets
from vitviz.ui.cached_sources import CachedSources
from vitviz.ui.video_run import VideoRun
from vitviz.ui.words import explained, plain
from vitviz.views.filming import Filming
from vitviz.views.frame_by_frame import FrameByFrame, Shown, VideoFormat

POLL_SECONDS = 0.5
FIELD_WIDTH, PLAYER_WIDTH = 120, 800
MEDIA = {"mp4": "video/mp4", "gif": "image/gif"}


class VideoForm(Options):
    format: VideoFormat = Field("mp4", title="Save as")


def show(sources: CachedSources, shown: Shown, **of_page: Any) -> None:
    """`of_page` are the options of `FrameByFrame` that the page's own controls have set."""
    visit, model, file = session.current(), sources.model, sources.picture.file
    if model.slices or not caches.is_video(file):
        return
    run, form = visit.own.video, visit.chosen(VideoForm)
    view = visit.chosen(FrameByFrame, show=shown, **FrameByFrame.unused_by(shown) | of_page)
    heads = range(model.heads[of_page["layer"]] if shown == "attention" else 0)
    view = view if view.head in heads else view.changed(head=None)
    request = sources.key(model, sources.picture), sources.settings.size, view, form.format
    with st.expander("Over the whole video", icon=":material/movie:"), explained():
        if run and run.worker.is_alive():
            _watch(run)
        elif _is_asked(view, form, heads):
            visit.own.video = VideoRun(Filming(view, Video.open(file), form.format), sources, request)
            visit.own.video.worker.start()
            st.rerun()
        elif run and run.request == request:
            _result(run, f"{PurePath(file.name).stem}-{shown}", form.format)
        elif run and run.result:
            st.info("The last video was made with other settings; make it again to see these.")


def _is_asked(view: FrameByFrame, form: VideoForm, heads: range) -> bool:
    """Shows the form, and tells whether its button was clicked."""
    with controls.toolbar():
        if heads:
            names = {None: "Mean"} | {head: f"Head {head}" for head in heads}
            controls.option(view, "head", names, help=None, width=160)
        _number(view, "start", float(view.start), min_value=0.0, step=1.0, format="%g")
        _number(view, "end", view.end, min_value=0.0, step=1.0, format="%g", placeholder="End")
        _number(view, "every", view.every, min_value=1)
        controls.option(form, "format", {kind: kind.upper() for kind in MEDIA})
        return st.button("Make the video", type="primary")


def _number(view: FrameByFrame, name: str, value: float | None, **settings: Any) -> None:
    settings |= controls.binding(view, name) | {"help": None}
    widgets.field(st.number_input, value=value, width=FIELD_WIDTH, **settings)


@st.fragment(run_every=POLL_SECONDS)
def _watch(run: VideoRun) -> None:
    if not run.worker.is_alive():
        st.rerun()
    st.progress(*run.progress)
    st.button("Stop", on_click=run.stop, disabled=run.stopping.is_set())


def _result(run: VideoRun, stem: str, format: VideoFormat) -> None:
    if run.problem:
        st.error(plain(run.problem))
    if not run.result:
        return
    with st.container(key="video", width=PLAYER_WIDTH):
        if format == "mp4":
            st.video(run.result, loop=True, muted=True)
        else:
            st.image(run.result)
        with st.container(horizontal=True, vertical_alignment="center"):
            label, name = f"Download {format.upper()}", f"{stem}.{format}"
            st.download_button(label, run.result, name, MEDIA[format], icon=":material/download:", on_click="ignore")
            st.caption("A colour means the same in every frame.", width="content")

"""The sidebar's picture: a sample, an upload or the camera, and its crop."""

import contextlib
from functools import partial
from typing import Any

import streamlit as st

from vitviz.errors import UnstatedError, VitvizError
from vitviz.files import InputFile
from vitviz.options import Reading
from vitviz.ui import caches, session, widgets
from vitviz.ui.uploader import uploader
from vitviz.ui.words import explained, plain

CROP_PREVIEW = 900


def show() -> None:
    visit, problems = session.current(), session.page().problems
    names = {digest: file.name for digest, file in visit.own.pictures.items()}
    widgets.menu("Picture", names, visit.picture, partial(setattr, visit, "picture"))
    with st.container(key="picture_tools", horizontal=True, vertical_alignment="center", gap="xsmall"):
        uploader("Upload pictures", _add, label_visibility="collapsed", width=94)
        if st.button(":material/photo_camera:", key="camera", help="Take a picture with the camera"):
            _camera()
        look: Any = "primary" if visit.picture in visit.crops else "secondary"
        if st.button(":material/crop:", key="crop", help="Crop to the subject", type=look):
            _crop()
    while problems:
        st.error(plain(problems.pop(0)))
    session.page().under_picture = st.container()


def _add(files: list[InputFile]) -> None:
    from vitviz.images.listing import with_series

    visit, problems, readable = session.current(), session.page().problems, []
    for file in with_series(files):
        try:
            with contextlib.suppress(UnstatedError):  # the sidebar will ask
                caches.picture(file, Reading())
        except VitvizError as error:
            problems.append(str(error))
        else:
            readable.append(file)
    if readable:
        if dropped := visit.own.add_pictures(readable):
            problems.append(dropped)
        visit.picture = readable[-1].digest


@st.dialog("Camera")
def _camera() -> None:
    page = session.page()
    # With no resolution, it restarts after a second to fit the dialog, and a photo taken then is black.
    if taken := st.camera_input(
        "Camera", f"camera_{page.upload_round}", resolution="720p", label_visibility="collapsed"
    ):
        with explained():
            _add([InputFile("camera.jpg", page.take_uploads([taken])[0].source)])
            st.rerun()


@st.dialog("Crop to the subject", width="medium")
def _crop() -> None:
    from vitviz.render import overlays

    visit = session.current()
    with explained():
        image = caches.picture(visit.file, visit.chosen(Reading), session.page().slices).image
        whole = (0, 0, *image.size)
        left, top, right, bottom = map(min, visit.crops.get(visit.picture, whole), image.size * 2)
        preview = st.empty()
        left, right = st.slider("Left and right edge", 0, image.width, (left, right), format="%d px")
        top, bottom = st.slider("Top and bottom edge", 0, image.height, (top, bottom), format="%d px")
        crop = (left, top, right, bottom)
        shown = overlays.encoded(overlays.veiled(image, crop, CROP_PREVIEW), "JPEG", quality=85)
        preview.html(
            f'<img class="whole" style="max-height:45vh" alt="The crop" src="{overlays.data_url(shown, "jpeg")}">'
        )
        with st.container(horizontal=True):
            if st.button("Crop", type="primary", disabled=left >= right or top >= bottom or crop == whole):
                visit.crops[visit.picture] = crop
                st.rerun()
            if st.button("Use the whole picture"):
                visit.crops.pop(visit.picture, None)
                st.rerun()

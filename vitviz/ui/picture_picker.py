"""The sidebar's picture: a sample, an upload or the camera, and its crop."""

import streamlit as st

from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.ui import caches, server, session
from vitviz.ui.words import explained, plain

CROP_PREVIEW = 900


def show() -> None:
    state = session.current()
    st.session_state.picture = state.picture
    st.selectbox("Picture", list(state.pictures), key="picture", on_change=_picked)
    with st.container(key="picture_tools", horizontal=True, vertical_alignment="center", gap="xsmall"):
        key = f"upload_{state.uploads}"
        st.file_uploader(
            "Upload pictures",
            accept_multiple_files=True,
            key=key,
            on_change=lambda: _add(state.take_uploads(st.session_state.get(key) or [])),
            max_upload_size=server.PICTURE_MEGABYTES,
            label_visibility="collapsed",
            width=94,
        )
        if st.button(":material/photo_camera:", key="camera", help="Take a picture with the camera"):
            _camera()
        cropped = state.picture in state.crops
        if st.button(
            ":material/crop:",
            key="crop",
            help="Crop to the subject",
            type="primary" if cropped else "secondary",
        ):
            _crop()
    while state.problems:
        st.error(plain(state.problems.pop(0)))


def _picked() -> None:
    state = session.current()
    state.picture = st.session_state.picture if st.session_state.picture in state.pictures else state.picture


def _add(files: list[InputFile]) -> None:
    state = session.current()
    for file in files:
        try:
            caches.picture(file)
        except VitvizError as error:
            state.problems.append(str(error))
        else:
            state.add_picture(file)
    if len(files) > session.MOST_UPLOADS:
        state.problems.append(
            f"Only the last {session.MOST_UPLOADS} pictures are kept here; survey more on the Distance page."
        )


@st.dialog("Camera")
def _camera() -> None:
    state = session.current()
    if taken := st.camera_input("Camera", key=f"camera_{state.uploads}", label_visibility="collapsed"):
        _add([InputFile("camera.jpg", state.take_uploads([taken])[0].source)])
        st.rerun()


@st.dialog("Crop to the subject", width="medium")
def _crop() -> None:
    from vitviz.render import overlays

    state = session.current()
    with explained():
        image = caches.picture(state.pictures[state.picture]).image
        whole = (0, 0, *image.size)
        left, top, right, bottom = map(min, state.crops.get(state.picture, whole), image.size * 2)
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
                state.crops[state.picture] = crop
                st.rerun()
            if st.button("Use the whole picture"):
                state.crops.pop(state.picture, None)
                st.rerun()

"""An uploader that hands its files over at once and empties, since Streamlit's would lose them with the page."""

from collections.abc import Callable
from typing import Any

import streamlit as st
from streamlit.typing import UploadedFile

from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.ui import server, session


def uploader(label: str, keep: Callable[[list[InputFile]], object], **settings: Any) -> None:
    page = session.page()
    key = f"{label}_{page.upload_round}"

    def take() -> None:
        # A click before the page is redrawn reports the files again, with a stand-in for each that was taken.
        uploaded = [one for one in st.session_state.get(key) or () if isinstance(one, UploadedFile)]
        try:
            if uploaded:
                keep(page.take_uploads(uploaded))
        except VitvizError as error:
            page.problems.append(str(error))

    settings = {"accept_multiple_files": True, "max_upload_size": server.PICTURE_MEGABYTES} | settings
    st.file_uploader(label, key=key, on_change=take, **settings)

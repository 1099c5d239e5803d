"""An uploader that hands its files over at once and empties, since Streamlit's would lose them with the page."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.ui import server, session


def uploader(label: str, keep: Callable[[list[InputFile]], object], **settings: Any) -> None:
    page = session.page()
    key = f"{label}_{page.uploads}"

    def take() -> None:
        try:
            if uploaded := st.session_state.get(key):
                keep(page.take_uploads(uploaded))
        except VitvizError as error:
            page.problems.append(str(error))

    settings = {"accept_multiple_files": True, "max_upload_size": server.PICTURE_MEGABYTES} | settings
    st.file_uploader(label, key=key, on_change=take, **settings)

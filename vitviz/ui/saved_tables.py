"""Tables from earlier surveys, to plot in place of a new one."""

import streamlit as st

from vitviz.files import InputFile, unused_name
from vitviz.ui import session
from vitviz.ui.uploader import uploader
from vitviz.ui.words import plain
from vitviz.views.sources import Sources


def show() -> Sources | None:
    own = session.current().own

    def keep(files: list[InputFile]) -> None:
        tables = list(own.tables)
        for file in files:
            if file.digest not in (one.digest for one in tables):
                tables.append(InputFile(unused_name(file.name, [one.name for one in tables]), file.source))
        _joined(tables).table()  # a table that cannot join the others is refused, and they stay
        own.tables = tables

    def remove(file: InputFile) -> None:
        own.tables = [one for one in own.tables if one is not file]

    uploader("CSV tables from earlier surveys; several are joined", keep, type=["csv"])
    with st.container(horizontal=True):
        for file in own.tables:
            st.button(plain(file.name), file.digest, "Remove this table", remove, (file,), icon=":material/close:")
    return _joined(own.tables) if own.tables else None


def _joined(tables: list[InputFile]) -> Sources:
    return session.page().hold(tuple(tables), lambda: Sources([], [], table_files=tables))

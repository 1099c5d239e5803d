"""The Explore page while it shows "is similar to": one model, on one picture or two."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st
from pydantic import Field

from vitviz.declaration import Options
from vitviz.files import digest_of
from vitviz.ui import controls, session, widgets
from vitviz.ui.cached_sources import CachedSources, pictures_of
from vitviz.ui.export_dialog import export_button
from vitviz.viewer import similar
from vitviz.viewer.body import framed
from vitviz.viewer.selection import Selection, centre
from vitviz.views.similarity import Similarity
from vitviz.vocabulary import Point


class SecondPicture(Options):
    digest: str | None = Field(None, title="Second picture")


def show(sources: CachedSources, has: object, explore: Callable[[bytes, str], None]) -> None:
    """`has` tells what the script holds. `explore` hands it a payload, with the name that its changes come under."""
    visit, explorer = session.current(), st.container()
    second, every = visit.chosen(SecondPicture), visit.own.every_picture()
    others: dict[str | None, str] = {one: f"Beside {file.name}" for one, file in every.items() if one != visit.picture}
    beside = [second.digest] if second.digest and second.digest in others else []
    with (toolbar := st.container(horizontal=True, vertical_alignment="center")):
        names = {None: "One picture" if beside else "Add a second picture…", **others}
        shown, settings = next(iter(beside), None), controls.binding(second, "digest")
        widgets.menu(names=names, value=shown, label_visibility="collapsed", width=220, **settings)
        st.space("stretch")
    sources = replace(sources, pictures=[sources.picture, *pictures_of(beside)])
    traces = [trace for (trace,) in sources.traces]
    selection = visit.chosen(Selection).fitted(traces[0])
    keys = [digest_of(repr((sources.key(sources.model, one), visit.size)).encode()) for one in sources.pictures]
    is_there = has == similar.contents(keys)
    with explorer:
        explore(framed({"id": has}) if is_there else similar.pack(traces, selection, keys), keys[0])
    query = selection.query if isinstance(selection.query, Point) else centre(traces[0])
    display = selection.display.changed(scale="each", log=False, outline=False, vmin=None, vmax=None)
    with toolbar:
        export_button("similarity", lambda: (Similarity(query=query, layer=selection.after, display=display), sources))

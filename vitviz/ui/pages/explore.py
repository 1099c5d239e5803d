"""The explorer. The script draws; only its selection comes back."""

from dataclasses import asdict, replace
from typing import Any

import streamlit as st

from vitviz.errors import VitvizError
from vitviz.files import digest_of
from vitviz.ui import controls, session
from vitviz.ui.cached_sources import CachedSources, pictures_named
from vitviz.ui.export_dialog import export_button
from vitviz.viewer import assets, payload
from vitviz.viewer.selection import Selection, centre
from vitviz.viewer.standalone import view
from vitviz.views.chosen_heads import ChosenHeads
from vitviz.views.cross import Cross
from vitviz.views.sources import Sources
from vitviz.views.view import View

_viewer = st.components.v2.component("vitviz_explorer", js=assets.SCRIPT, css=assets.STYLE)


def show(sources: CachedSources) -> None:
    state, trace = session.current(), sources.traces[0][0]
    if state.pins_centre:
        state.selection["query"], state.pins_centre = asdict(centre(trace)), False
    try:
        selection = Selection.checked(state.selection).fitted(trace)
    except VitvizError:  # a mistyped link
        selection = Selection().fitted(trace)
    name = digest_of(f"{sources.key(sources.model, sources.picture)} {sources.settings.size}".encode())
    needed = f"{name} {payload.contents(trace, selection)}"
    is_there = _report().get("has") == needed
    data = payload.framed({"id": needed}) if is_there else payload.pack(trace, selection, name)
    _viewer(key="explorer", data=data, on_report_change=_keep_selection)

    def figure_of(heads: list[Any]) -> ChosenHeads:
        return ChosenHeads(heads=heads, query=selection.query, direction=selection.direction, display=selection.display)

    def selected() -> tuple[View, Sources]:
        layer, head = selection.layer or 0, selection.head
        if selection.cross:
            return Cross(
                layer=layer, queries=[selection.cross_query or 0], head=head, display=selection.display
            ), sources
        return figure_of([(layer, head)]), sources

    def starred() -> tuple[View, Sources]:
        names = controls.several(
            "A row for each picture", list(state.every_picture()), [state.picture], "starred_rows", max_selections=12
        )
        return figure_of(selection.starred), replace(sources, pictures=pictures_named(names))

    with st.container(horizontal=True, horizontal_alignment="right"):
        about = "This explorer as one file that needs no network, for a paper's supplement."
        st.download_button(
            "Save as HTML",
            lambda: view(trace, **dict(selection)).html,
            "heads.html",
            "text/html",
            help=about,
            on_click="ignore",
        )
        count = len(selection.starred)
        export_button("starred-heads", starred, f"Export starred ({count})", type="secondary", disabled=not count)
        export_button("head", selected)


def _report() -> dict[str, Any]:
    report = st.session_state.get("explorer", {}).get("report")
    return report if isinstance(report, dict) else {}


def _keep_selection() -> None:
    state = session.current()
    for changes in _report().get("changes", {}).values():
        try:
            state.selection = Selection.checked(state.selection | changes).model_dump(exclude_defaults=True)
        except VitvizError:
            return

"""The explorer. The script draws; only its selection comes back."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import streamlit as st
from pydantic import Field

from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.files import digest_of
from vitviz.ui import controls, focus, link, session
from vitviz.ui.cached_sources import CachedSources, pictures_of
from vitviz.ui.export_dialog import export_button
from vitviz.viewer import assets, payload
from vitviz.viewer.selection import Selection
from vitviz.viewer.standalone import view
from vitviz.views.chosen_heads import ChosenHeads
from vitviz.views.cross import Cross
from vitviz.views.sources import Sources
from vitviz.views.view import View
from vitviz.vocabulary import Head

_viewer = st.components.v2.component("vitviz_explorer", js=assets.SCRIPT, css=assets.STYLE)


class ExplorePage(Options):
    starred_rows: list[str] | None = Field(None, title="A row for each picture")


@dataclass
class _Stars:
    """As the script has them."""

    heads: list[Head]
    revision: int = 0
    """Part of the trace's name, so that the script starts anew when another tab has changed them."""


def show(sources: CachedSources) -> None:
    visit, trace = session.current(), sources.traces[0][0]
    if linked := link.follow(Selection):
        visit.own.restar(visit.model, [], linked.starred)
    selection = focus.selection(trace)
    stars = st.session_state.setdefault("stars", _Stars(selection.starred))
    if set(stars.heads) != set(selection.starred):
        stars.heads, stars.revision = selection.starred, stars.revision + 1
    name = digest_of(f"{sources.key(sources.model, sources.picture)} {visit.size} {stars.revision}".encode())
    needed = f"{name} {payload.contents(trace, selection)}"
    is_there = _report().get("has") == needed
    data = payload.framed({"id": needed}) if is_there else payload.pack(trace, selection, name)
    _viewer(key="explorer", data=data, on_report_change=partial(_keep_changes, name, (visit.model, visit.picture)))
    link.carry(visit.chosen(Selection), "view")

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
        rows = controls.pictures(visit.chosen(ExplorePage), "starred_rows", [visit.picture], most=12)
        query = selection.query if rows == [visit.picture] else focus.for_every_picture(trace, selection.query)
        return figure_of(selection.starred).changed(query=query), replace(sources, pictures=pictures_of(rows))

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


def _keep_changes(name: str, drawn_for: tuple[str, str]) -> None:
    """A report about a model or a picture that has since been left is dropped."""
    visit, stars = session.current(), st.session_state.stars
    with suppress(VitvizError):
        if drawn_for == (visit.model, visit.picture) and (changes := _report().get("changes", {}).get(name)):
            if "starred" in changes:
                now = Selection.checked({"starred": changes["starred"]}).starred
                visit.own.restar(visit.model, stars.heads, now)
                stars.heads = now
            visit.choose(Selection, **changes)

"""The explorer. The script draws; only what the user changed comes back."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import streamlit as st

from vitviz.errors import VitvizError
from vitviz.files import digest_of
from vitviz.ui import first_sight, focus, link, session, similar_explorer, widgets
from vitviz.ui.cached_sources import CachedSources, with_models
from vitviz.ui.explorer_exports import selected_heads, starred_heads
from vitviz.ui.export_dialog import export_button
from vitviz.ui.words import explained
from vitviz.viewer import assets, payload
from vitviz.viewer.selection import ModelSelection, Selection, check_side_by_side, fitted_together
from vitviz.viewer.side import Side
from vitviz.vocabulary import Head

_viewer = st.components.v2.component("vitviz_explorer", js=assets.SCRIPT, css=assets.STYLE)


@dataclass
class _Stars:
    """One model's, as the script has them."""

    heads: list[Head]
    revision: int = 0
    """Part of the trace's name, so that the script starts anew when another tab has changed them."""


def show(sources: CachedSources) -> None:
    visit = session.current()
    _follow_link()
    if visit.chosen(Selection).fitted(sources.traces[0][0]).similar:
        similar_explorer.show(sources, _report().get("has"), _explore_similar)
        _carry_link([visit.model])
        return
    waiting, note, explorer = st.empty(), st.empty(), st.container()
    with (toolbar := st.container(horizontal=True, vertical_alignment="center", key="below_explorer")):
        _pick_beside()
        st.space("stretch")
    if visit.beside and visit.beside != visit.model:
        with waiting, explained():
            sources = _with_beside(sources, visit.beside)
    models = [visit.model, str(visit.beside)][: len(sources.models)]
    sides = _sides(sources, models)
    with note:
        focus.note_unseen_pin(sources.traces[0])

    is_there = _report().get("has") == payload.contents(sides)
    keep = partial(_keep_changes, {side.name: model for side, model in zip(sides, models, strict=True)}, visit.picture)
    with explorer:
        data = payload.reminder(sides) if is_there else payload.pack(sides, can_save=True)
        _viewer(key="explorer", data=data, on_report_change=keep)
    if not is_there:
        first_sight.keep(data)
    _carry_link(models)
    with toolbar:
        count, starred = sum(len(side.selection.starred) for side in sides), partial(starred_heads, sides, sources)
        export_button("starred-heads", starred, f"Export starred ({count})", type="secondary", disabled=not count)
        export_button("head", partial(selected_heads, sides, sources))


def _explore_similar(data: bytes, name: str) -> None:
    visit = session.current()
    _viewer(key="explorer", data=data, on_report_change=partial(_keep_changes, {name: visit.model}, visit.picture))


def _pick_beside() -> None:
    visit = session.current()
    names: dict[str | None, str] = {None: "One model"}
    names |= {name: f"Beside {name}" for name in visit.own.models if name != visit.model}
    shown, keep = visit.beside if visit.beside in names else None, partial(setattr, visit, "beside")
    widgets.menu("Second model", names, shown, keep, label_visibility="collapsed", width=220)


def _with_beside(sources: CachedSources, beside: str) -> CachedSources:
    """Each model keeps its own crop, so that adding one changes nothing of the other."""
    both = replace(sources, models=[*sources.models, *with_models(sources, [beside]).models])
    both = both.with_settings(same_part=False)
    check_side_by_side(*both.traces[0])  # here, where a failure leaves the first model on the page
    return both


def _sides(sources: CachedSources, models: list[str]) -> list[Side]:
    visit, traces, sides = session.current(), sources.traces[0], []
    chosen = [replace(visit, model=name).chosen(Selection, starred=visit.own.stars.get(name, [])) for name in models]
    for place, selection in enumerate(fitted_together(chosen, traces)):
        stars = st.session_state.setdefault("stars", {}).setdefault(models[place], _Stars(selection.starred))
        if set(stars.heads) != set(selection.starred):
            stars.heads, stars.revision = selection.starred, stars.revision + 1
        key = sources.key(sources.models[place][1], sources.picture), models[place], visit.size, stars.revision
        sides.append(Side(traces[place], selection, digest_of(repr(key).encode())))
    return sides


def _follow_link() -> None:
    visit = session.current()
    beside = visit.linked.pop("beside", None)
    if linked := link.follow(Selection):
        visit.own.restar(visit.model, [], linked.starred)
    if beside and visit.beside:
        with suppress(VitvizError):
            own = ModelSelection.checked(beside).model_dump(exclude_unset=True, exclude={"starred"})
            replace(visit, model=visit.beside).choose(ModelSelection, **own)


def _carry_link(models: list[str]) -> None:
    visit, left_out = session.current(), {"starred"}
    view = visit.chosen(Selection).model_dump(exclude_defaults=True, exclude=left_out)
    for beside in models[1:]:
        view["beside"] = (
            replace(visit, model=beside).chosen(ModelSelection).model_dump(exclude_defaults=True, exclude=left_out)
        )
    link.write({"view": json.dumps(view, separators=(",", ":"))})


def _report() -> dict[str, Any]:
    report = st.session_state.get("explorer", {}).get("report")
    return report if isinstance(report, dict) else {}


def _keep_changes(models: dict[str, str], picture: str) -> None:
    """`models` are those that were drawn, by their traces' names. A report about a picture since left is dropped."""
    visit, reported = session.current(), _report().get("changes") or {}
    for name, model in models.items():
        with suppress(VitvizError):
            if picture == visit.picture and (changes := reported.get(name)):
                if "starred" in changes:
                    stars, now = (
                        st.session_state.stars[model],
                        Selection.checked({"starred": changes["starred"]}).starred,
                    )
                    visit.own.restar(model, stars.heads, now)
                    stars.heads = now
                replace(visit, model=model).choose(Selection, **changes)

"""An evaluation's pictures in the order in which to look at them. A click opens one, and ticked ones go to a sheet."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st
from pydantic import Field

from vitviz.analysis.score_tables import cases, scores_in
from vitviz.declaration import Options
from vitviz.render.evaluation_sheets import cases_sheet
from vitviz.render.score_words import answer_words, method_name
from vitviz.ui import controls, gallery, session, widgets
from vitviz.ui.evaluation_result import EvaluationResult
from vitviz.ui.export_dialog import export_button
from vitviz.ui.opening import open_picture
from vitviz.ui.words import METHODS, plain
from vitviz.views.cases import USUAL_COUNT, Cases
from vitviz.views.evidence import Evidence
from vitviz.vocabulary import SCORE_NAMES

AT_A_TIME = 12


class CaseForm(Options):
    model: str = Field("", title="Model shown")
    scored: str = Field("", title="Map")
    of_class: str | None = Field(None, title="Class")
    by: str | None = Field(None, title="Sort by")
    highest_first: bool = Field(False, title="Reversed")
    start: int = Field(0, title="Cases")
    ticked: tuple[str, ...] = ()


def show(result: EvaluationResult) -> None:
    visit, run, table = session.current(), result.evaluation, result.table
    form, view = visit.chosen(CaseForm), visit.chosen(Cases)

    def menu(name: str, names: dict[Any, str], width: int) -> Any:
        """A choice that this evaluation lacks gives way to the first."""
        value = getattr(form, name) if getattr(form, name) in names else next(iter(names))
        if len(names) > 1:
            keep: dict[str, Any] = {"keep": lambda one: visit.choose(CaseForm, **{"start": None, name: one})}
            widgets.menu(names=names, value=value, width=width, **controls.binding(form, name) | keep)
        return value

    orders: dict[str | None, str] = {None: "Worth a look", **{one: SCORE_NAMES[one] for one in scores_in(table)}}
    orders |= {"probability": "Probability"} if table["probability"].notna().any() else {}
    labels = sorted(set(table["label"]) - {""})
    with controls.toolbar():
        model = menu("model", {one.name: one.name for one in run.models}, 172)
        method = menu("scored", {one: method_name(one) for one in run.methods}, 172)
        label = menu("of_class", {None: "All classes"} | {one: one for one in labels}, 136)
        by = menu("by", orders, 172)
        rows = cases(table, model=model, method=method, label=label, by=by, highest_first=form.highest_first)
        starts = range(0, len(rows), AT_A_TIME)
        start = menu("start", {at: f"{at + 1:,}–{min(at + AT_A_TIME, len(rows)):,}" for at in starts}, 110)
        controls.option(form, "highest_first")
    shown, ticked = rows[start : start + AT_A_TIME], [name for name in form.ticked if name in result.pictures]
    words = ["Click a picture to open it, or tick some for a sheet."]
    if rows["pointing"].notna().any():
        if by is None and not form.highest_first and rows["correct"].notna().any():
            words.append("Right answers from the wrong place come first.")
        words.append("The place is wrong where the map's peak is off the mask.")
    with controls.toolbar():
        st.caption(" ".join(words))
        if ticked:
            st.button("Untick all", type="tertiary", on_click=partial(visit.choose, CaseForm, ticked=None))
        subject = partial(result.subject, view, ticked or shown["image"][:USUAL_COUNT].tolist())
        export_button("cases", subject, f"Export {len(ticked)} ticked" if ticked else "Export")
    score = by or next(iter(scores_in(table)), "probability")
    with st.container(key="cases"):
        for row in shown.to_dict("records"):
            with st.container(border=True, gap="xsmall", height="stretch"):
                _card(result, view, row, score, is_ticked=row["image"] in ticked)


def _card(result: EvaluationResult, view: Cases, row: dict[Any, Any], score: Any, *, is_ticked: bool) -> None:
    visit, run, name = session.current(), result.evaluation, row["image"]
    at = [model.name for model in run.models].index(row["model"])
    chosen = {name: result.pictures[name].file}
    sheet = session.page().hold((result, name, view.display), lambda: cases_sheet(run, chosen, view.display))
    (panels,) = sheet.rows
    maps = [panel for panel in panels if panel.models == (row["model"],)]
    beside = panels[1] if run.masks and panels[1].map else panels[0]
    own = replace(maps[list(run.methods).index(row["method"])], names_models=False)

    def tick(is_on: bool) -> None:
        others = [one for one in visit.chosen(CaseForm).ticked if one != name]
        visit.choose(CaseForm, ticked=[*others, name] if is_on else others)

    with st.container(key=(key := f"case_{run.rows.places[name]}"), gap=None):
        gallery.show_sheet(replace(sheet, rows=[[beside, own]], row_labels=()), flow=80, tallest=30)
        if st.button(plain(f"Open {name}"), f"open_{key}", type="tertiary"):
            _open(result, row, at)
    widgets.field(st.checkbox, plain(name), is_ticked, tick, "case")
    answer = answer_words(row["label"], row["prediction"], is_right=row["correct"] is True)
    number = "" if math.isnan(row[score]) else f"{SCORE_NAMES.get(score, 'Probability')} {row[score]:.2f}"
    lines = [f"**{row['verdict'].capitalize()}**"] if row["verdict"] else []
    st.caption("  \n".join([*lines, *map(plain, filter(None, [answer, number, row["problem"].capitalize()]))]))


def _open(result: EvaluationResult, row: dict[Any, Any], at: int) -> None:
    """Evidence opens in Explain, for the class that was scored; any other map in the explorer."""
    visit, run, name = session.current(), result.evaluation, row["image"]

    def explain() -> None:
        model = run.models[at]
        target = int(run.rows.of_model(run.rows.numbers([name]), model)["target"][0])
        targets = [model.require_labels()[target] if model.prompts else target]
        visit.choose(Evidence, method=row["method"], targets=targets, against=None)
        visit.linked = {"kind": "evidence"}

    is_evidence = row["method"] in METHODS
    open_picture(result.of_model(at), result.pictures[name].file, explain if is_evidence else None)

"""Builds a sheet of pictures by columns."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st
from pydantic import Field

from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.options import Display
from vitviz.ui import column_builder, controls, gallery, link, session, widgets
from vitviz.ui.belongings import listed_models, samples
from vitviz.ui.cached_sources import pictures_of, with_models
from vitviz.ui.column_builder import MOST_COLUMNS, ListedColumn
from vitviz.ui.export_dialog import export_button
from vitviz.ui.words import plain
from vitviz.viewer.selection import Pin, Selection
from vitviz.views.grid import Column, Grid
from vitviz.views.sources import Sources
from vitviz.vocabulary import Point

MOST_PICTURES = 10


class ComparePage(Options):
    pictures: list[str] | None = Field(None, title="Pictures", max_length=MOST_PICTURES)
    columns: list[ListedColumn] | None = Field(None, max_length=MOST_COLUMNS)
    """Until the visitor builds their own: the rollout of each model that is compared."""
    labels: dict[str, str] = Field({})
    places: dict[str, Pin | None] = Field({})
    """Each picture's label and query, by its digest."""
    transpose: bool = Field(True, title="Pictures side by side")
    show_input: bool = Field(True, title="Show the input")
    display: Display = Display()


def show(sources: Sources) -> None:
    visit = session.current()
    link.follow(ComparePage)
    page = visit.chosen(ComparePage)
    takes_photos = sources.model.network.preprocessing.takes_photos  # or the samples would not fit
    first = list(dict.fromkeys([visit.picture, *reversed(visit.own.pictures)]))[: 4 if takes_photos else 1]
    pictures = controls.pictures(page, "pictures", first, MOST_PICTURES)
    columns = [listed for listed in page.columns or () if listed.model in visit.own.models] or [
        ListedColumn(model=name, column=Column(show="rollout")) for name in visit.models_to_compare() or [visit.model]
    ]
    names = list(dict.fromkeys(listed.model for listed in columns))[: controls.MOST_COMPARED]
    columns = [listed for listed in columns if listed.model in names]
    sources = with_models(sources, names)
    models = {name: model for name, (_, model) in zip(names, sources.models, strict=True)}
    with st.expander("Columns", expanded=not session.is_on_a_phone()):
        column_builder.build(columns, models, partial(_keep_columns, pictures))
        sources = sources.with_settings(same_part=controls.same_part(names))
    if not pictures:
        st.info("Choose at least one picture.")
        return
    fitted = [one.fitted(models[one.model]).changed(model=names.index(one.model), minus=None) for one in columns]
    is_public = set(pictures) <= samples().keys() and set(names) <= listed_models().keys()
    _sheet(replace(sources, pictures=pictures_of(pictures)), pictures, fitted, columns if is_public else None)


def _keep_columns(pictures: list[str], columns: list[ListedColumn]) -> None:
    """A sheet that the visitor has begun to build no longer follows the sidebar."""
    if len({listed.model for listed in columns}) > controls.MOST_COMPARED:
        raise VitvizError(f"A sheet compares at most {controls.MOST_COMPARED} models; remove a column first.")
    session.current().choose(ComparePage, pictures=pictures, columns=columns)


@controls.reruns_alone
def _sheet(sources: Sources, pictures: list[str], columns: list[Column], public: list[ListedColumn] | None) -> None:
    """`public` are the columns, if they and the pictures may go in the URL."""
    page, has_slices = session.current().chosen(ComparePage), bool(sources.models[0][1].slices)
    labels, places = ({one: own[one] for one in pictures if own.get(one)} for own in (page.labels, page.places))
    view = Grid(
        columns=columns,
        queries=list(map(page.places.get, pictures)) if places else [],
        row_labels=[page.labels.get(digest, "") for digest in pictures] if labels else [],
        **page.model_dump(include={"transpose", "show_input", "display"}),
    )
    with controls.toolbar():
        if not has_slices:
            controls.option(page, "transpose")
        controls.option(page, "show_input")
        st.space("stretch")
        with st.popover("Labels and queries"):
            for number, (digest, picture) in enumerate(zip(pictures, sources.pictures, strict=True), 1):
                _row(page, digest, number, plain(picture.file.name), has_slices=has_slices)
        controls.display(page.display, sources.traces[0][0].grid)
        export_button("compare", lambda: (view, sources))
    own: dict[str, Any] = {"pictures": pictures, "columns": public, "labels": labels, "places": places}
    link.carry(page.changed(**own) if public else ComparePage(display=page.display))
    gallery.show_sheet(view.sheet(sources), tallest=26)


def _row(page: ComparePage, digest: str, number: int, name: str, *, has_slices: bool) -> None:
    visit = session.current()

    def keep_label(text: str) -> None:
        visit.choose(ComparePage, labels=visit.chosen(ComparePage).labels | {digest: text})

    def keep_place(place: Pin | str | None) -> None:
        if isinstance(place, str) and has_slices:
            if not (found := re.fullmatch(r"\D*(\d{1,6})\D+(\d{1,6})\D+(\d{1,6})\D*", place)):
                raise VitvizError("Type a patch as its slice, row and column, as in 2, 7, 7.")
            place = int(found[1]), int(found[2]), int(found[3])
        elif isinstance(place, str):
            if not (found := re.fullmatch(r"\D*(\d{1,6})\D+(\d{1,6})\D*", place)):
                raise VitvizError("Type a place in pixels of the picture, x and then y, as in 120, 80.")
            place = Point(int(found[1]), int(found[2]))
        visit.choose(ComparePage, places=visit.chosen(ComparePage).places | {digest: place})

    pin, place = replace(visit, picture=digest).chosen(Selection).query, page.places.get(digest)
    names: dict[Pin | None, str] = {None: "Readout"}
    names |= {one: f"{one.x:g}, {one.y:g}" for one in (place, pin) if isinstance(one, Point)}
    names |= {one: ", ".join(map(str, one)) for one in (place, pin) if isinstance(one, tuple)}
    about = "Where heads and rollout start: the readout, this picture's pin from Explore, or a place that you type."
    with controls.toolbar():
        label_box = partial(st.text_input, placeholder="Label", max_chars=80, width=170)
        widgets.field(label_box, f"{number}\\. {name}", page.labels.get(digest, ""), keep_label, digest)
        widgets.menu(
            f"Query {number}", names, place, keep_place, digest, accept_new_options=True, help=about, width=140
        )

"""A sheet of pictures by models."""

from dataclasses import replace
from typing import Literal

import streamlit as st
from pydantic import Field

from vitviz.declaration import Options
from vitviz.options import Display
from vitviz.ui import controls, gallery, link, session
from vitviz.ui.cached_sources import pictures_of, with_models
from vitviz.ui.export_dialog import export_button
from vitviz.views.grid import Column, Grid
from vitviz.views.rollout import Rollout
from vitviz.views.sources import Sources

MAPS = {"heatmap": "Rollout", "brightness": "Rollout as brightness", "attention": "Last layer"}


class ComparePage(Options):
    pictures: list[str] | None = Field(None, title="Pictures")
    map: Literal["heatmap", "brightness", "attention"] = Field("heatmap", title="Map")


def show(sources: Sources) -> None:
    visit = session.current()
    if linked := link.follow(Rollout, LayerMeans):
        visit.choose(ComparePage, map=linked.look if isinstance(linked, Rollout) else "attention")
    with controls.toolbar():
        first = list(dict.fromkeys([visit.picture, *reversed(visit.own.pictures)]))[:3]
        pictures = controls.pictures(visit.chosen(ComparePage), "pictures", first, most=10)
        models = controls.models_to_compare()
    if not (pictures and models):
        st.info("Choose at least one picture and one model.")
        return
    sources = sources.with_settings(same_part=controls.same_part(models))
    _sheet(replace(with_models(sources, models), pictures=pictures_of(pictures)))


@controls.reruns_alone
def _sheet(sources: Sources) -> None:
    page, display = session.current().chosen(ComparePage), session.current().chosen(Display)
    view = LayerMeans(display=display) if page.map == "attention" else Rollout(display=display, look=page.map)
    with controls.toolbar():
        controls.switch(page, "map", MAPS)
        controls.display(display)
        st.space("stretch")
        export_button("compare", lambda: (view, sources))
    link.carry(view)
    st.caption(
        "A row for each picture and a column for each model. To compare their attention distance, use "
        "the Distance page."
    )
    gallery.show_sheet(view.sheet(sources), tallest=26)

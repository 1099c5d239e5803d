"""A sheet of pictures by models."""

from dataclasses import replace

import streamlit as st

from vitviz.ui import controls, gallery, link, session
from vitviz.ui.cached_sources import pictures_named, with_models
from vitviz.ui.export_dialog import export_button
from vitviz.views.layer_means import LayerMeans
from vitviz.views.rollout import Rollout
from vitviz.views.sources import Sources

MAPS = {"heatmap": "Rollout", "brightness": "Rollout as brightness", "attention": "Last layer"}


def show(sources: Sources) -> None:
    state = session.current()
    with controls.toolbar():
        first = list(dict.fromkeys([state.picture, *reversed(state.pictures)]))[:3]
        pictures = controls.several("Pictures", list(state.every_picture()), first, "sheet_rows", max_selections=10)
        models = controls.models_to_compare()
    sources = sources.with_settings(same_part=controls.same_part(models))
    _sheet(replace(with_models(sources, models), pictures=pictures_named(pictures)))


@controls.reruns_alone
def _sheet(sources: Sources) -> None:
    start = link.starting_view(Rollout, LayerMeans)
    with controls.toolbar():
        first = start.look if isinstance(start, Rollout) else "attention"
        shown = controls.choose("Map", MAPS, "compare_map", first, label_visibility="collapsed")
        display = controls.display(start.display)
        view = LayerMeans(display=display) if shown == "attention" else Rollout(display=display).changed(look=shown)
        st.space("stretch")
        export_button("compare", lambda: (view, sources))
    link.carry(view)
    st.caption(
        "A row for each picture and a column for each model. To compare their attention distance, use "
        "the Distance page."
    )
    sheet = view.sheet(sources)
    gallery.show_sheet(sheet, tallest=26)
    controls.offer_clipping(sheet)

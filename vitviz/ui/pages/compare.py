"""A sheet of pictures by models."""

from dataclasses import replace

import streamlit as st

from vitviz.recipes.kinds import LayerMeans, Rollout
from vitviz.ui import controls, gallery, session
from vitviz.ui.cached_sources import pictures_named, with_models
from vitviz.ui.export_dialog import export_button
from vitviz.views.sources import Sources

MAPS = {"heatmap": "Rollout", "brightness": "Rollout as brightness", "attention": "Last layer"}


def show(sources: Sources) -> None:
    state = session.current()
    with controls.toolbar():
        first = list(dict.fromkeys([state.picture, *reversed(state.pictures)]))[:3]
        pictures = controls.several("Pictures", list(state.every_picture()), first, "sheet_rows", max_selections=10)
        models = controls.models_to_compare()
    same_part = controls.same_part() if len(models) > 1 else True
    _sheet(replace(with_models(sources, models), pictures=pictures_named(pictures), same_part=same_part))


@controls.reruns_alone
def _sheet(sources: Sources) -> None:
    with controls.toolbar():
        shown = controls.choose("Map", MAPS, "compare_map", label_visibility="collapsed")
        display = controls.display()
        kind = (
            LayerMeans(display=display)
            if shown == "attention"
            else Rollout.checked({"look": shown, "display": display})
        )
        st.space("stretch")
        export_button("compare", lambda: (kind, sources))
    st.caption(
        "A row for each picture and a column for each model. To compare their attention distance, use "
        "the Distance page."
    )
    sheet = kind.sheet(sources)
    gallery.show_sheet(sheet, tallest=26)
    controls.offer_clipping(sheet)

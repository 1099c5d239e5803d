"""CKA on the Features page: which two models, which pictures, and the heatmap."""

from dataclasses import replace

import streamlit as st
from pydantic import Field

from vitviz.declaration import Options
from vitviz.files import InputFile
from vitviz.folders import pictures_in, sample, without_masks
from vitviz.options import Page
from vitviz.render.sheets import counted
from vitviz.ui import controls, plots, server, session, widgets
from vitviz.ui.cached_sources import on_request, with_models
from vitviz.ui.export_dialog import export_button
from vitviz.ui.survey_panel import PAPER_PICTURES, upload_many
from vitviz.ui.words import plain
from vitviz.views.cka import Cka
from vitviz.views.sources import ChosenPicture, Sources

STEADY = 100


class CkaForm(Options):
    other_model: str = Field("", title="Against")
    over: str = Field("", title="Over")


def show(sources: Sources) -> None:
    visit = session.current()
    form, places = visit.chosen(CkaForm), _places()
    likely = next((name for name in visit.models_to_compare() if name != visit.model), visit.model)
    against = form.other_model if form.other_model in visit.own.models else likely
    over = form.over if form.over in places else next(iter(places))
    names = {name: "Itself" if name == visit.model else name for name in visit.own.models}
    with controls.toolbar():
        widgets.menu(names=names, value=against, width=260, **controls.binding(form, "other_model"))
        widgets.buttons(names=places, value=over, **controls.binding(form, "over"))
        actions = controls.toolbar_end()
    st.caption("How alike two layers' features are over many pictures, from 0 to 1: see what fine-tuning changed.")
    if over == "uploaded":
        upload_many(visit.own, "directory")
    files = list(sample(_files(over), PAPER_PICTURES, seed=0))
    sources = with_models(sources, list(dict.fromkeys([visit.model, against])))
    sources = replace(sources, pictures=list(map(ChosenPicture, files)))
    if (table := on_request(Cka(), sources, actions)) is None:
        return
    sources = replace(sources, surveyed=table)
    with actions:
        export_button("cka", lambda: (Cka(), sources))
    plots.show(Cka().draw(sources, plots.fitting(Page(width=4.5, font_size=7))))
    if skipped := len(table.attrs["skipped"]):
        st.caption(f"{counted(skipped, 'file')} could not be read.")
    if table["images"].iloc[0] < STEADY:
        st.caption(f"Over {counted(table['images'].iloc[0], 'picture')} it is only rough; give {STEADY} or more.")


def _places() -> dict[str, str]:
    folder, own = server.settings.images, session.current().own
    places = {"server": plain(f"Folder {folder.name}")} if folder else {}
    listed, uploaded = {"listed": "The sidebar's pictures"}, {"uploaded": "An uploaded folder"}
    return places | (uploaded | listed if own.to_survey else listed | uploaded)


def _files(place: str) -> list[InputFile]:
    own, folder = session.current().own, server.settings.images
    if place == "server" and folder:
        return without_masks(pictures_in(folder))
    return own.to_survey if place == "uploaded" else list(own.pictures.values())

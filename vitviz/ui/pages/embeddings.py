"""The patch filters and the position embeddings."""

from dataclasses import replace

import streamlit as st

from vitviz.analysis.embeddings import embedding_filters, position_similarity
from vitviz.errors import VitvizError
from vitviz.render.overlays import colour_table
from vitviz.render.print_embeddings import bands_words, filter_mosaic, position_picture, thinning_words
from vitviz.render.sheets import Bar, counted
from vitviz.ui import caches, controls, gallery, session
from vitviz.ui.cached_sources import surveyed
from vitviz.ui.export_dialog import export_button, variant
from vitviz.ui.words import plain
from vitviz.views.depth import Depth
from vitviz.views.embeddings import Embeddings
from vitviz.views.sources import Sources
from vitviz.views.view import View

PARTS_ALONE = {"Both": ["filters", "positions"], "Filters": ["filters"], "Positions": ["positions"]}


def show(sources: Sources) -> None:
    choice, model = sources.models[0]
    if model.slices:
        st.info("Filters and positions are drawn for models of pictures, and this one takes clips or volumes.")
        return
    with controls.toolbar():
        st.caption("What the first layer has learned. It comes from the weights, whatever the picture.")
        export_button("embeddings", lambda: _subject(sources))
    left, right = st.columns(2, gap="large")
    left.subheader("Embedding filters", anchor=False)
    right.subheader("Position similarity", anchor=False)
    with left:
        try:
            filters = caches.results.get(("filters", choice.key), lambda: embedding_filters(model))
            about = "The main patterns that a patch is measured against: the filters' principal components."
            st.caption(about + bands_words(filters))
            gallery.show_picture(filter_mosaic(filters), "Embedding filters")
        except VitvizError as absent:
            st.info(plain(str(absent)))
    with right:
        try:
            pixels, steps = position_picture(
                caches.results.get(("positions", choice.key), lambda: position_similarity(model))
            )
            thinned = f" Only {words} is shown." if (words := thinning_words(steps)) else ""
            st.caption(f"Each tile is one position, and shows how like it every other is.{thinned}")
            gallery.show_picture(pixels, "Position similarity")
            st.html(gallery.colour_bar(Bar("Cosine", ("−1", "1"), colour_table("viridis"))))
        except VitvizError as absent:
            st.info(plain(str(absent)))


def _subject(sources: Sources) -> tuple[View, Sources]:
    if parts := variant({"With distance": [], **PARTS_ALONE}):
        return Embeddings.checked({"parts": parts}), replace(sources, pictures=[])
    run, choice = session.current().own.survey, sources.models[0][0]
    if run and choice.key in (one.key for one in run.choices):
        if run.settings.size != sources.settings.size:
            st.caption("The distances are this picture's, since your survey was made at another input.")
            return Embeddings(depth=Depth(from_trace=True)), sources
        if own_part := surveyed(run).only(choice):
            st.caption(f"The distances are your survey's, over {counted(len(run.used), 'picture')}.")
            return Embeddings(depth=Depth()), own_part
    st.caption("The distances are this picture's. Survey many on the Distance page to use those.")
    return Embeddings(depth=Depth(from_trace=True)), sources

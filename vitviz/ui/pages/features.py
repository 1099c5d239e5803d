"""What the tokens hold: their principal components first, and the other ways to see them a click away."""

from dataclasses import replace
from functools import partial
from typing import Literal

import streamlit as st
from pydantic import Field

from vitviz.core.grid import Grid
from vitviz.core.trace import Trace
from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.experiments.readings import readable_layers
from vitviz.models.planes import check_fit
from vitviz.options import Display, Page
from vitviz.render.diagrams import cells_of, input_picture
from vitviz.ui import cka_panel, controls, focus, gallery, link, plots, session, video_panel, widgets
from vitviz.ui.belongings import samples
from vitviz.ui.cached_sources import CachedSources, pictures_of, with_models
from vitviz.ui.export_dialog import export_button, variant
from vitviz.ui.pages import embeddings
from vitviz.ui.patch_grid import patch_grid
from vitviz.viewer.selection import Pin, centre, query_on
from vitviz.views.norms import Norms
from vitviz.views.of_features import BY_DEPTH
from vitviz.views.patch_classes import PatchClasses
from vitviz.views.pca import FOREGROUND, Pca
from vitviz.views.readings import Readings
from vitviz.views.similarity import Similarity
from vitviz.views.sources import Sources
from vitviz.vocabulary import Point, RelativePoint

MOST_OTHERS = 7
PARTS = {
    "pca": "PCA",
    "similarity": "Similarity",
    "norms": "Norms",
    "readings": "Each layer's answer",
    "cka": "CKA",
    "embeddings": "Embeddings",
}


class FeaturesPage(Options):
    part: Literal["pca", "similarity", "norms", "readings", "cka", "embeddings"] = Field("pca", title="Part")
    others: list[str] | None = Field(None, title="With other pictures", max_length=MOST_OTHERS)
    after: int | None = Field(None, title="After")
    """A layer, or None for the model's output."""
    query: str | Pin | None = None
    by_depth: bool = BY_DEPTH
    foreground: bool = FOREGROUND
    display: Display = Display()


def show(sources: CachedSources) -> None:
    link.follow(FeaturesPage)
    page = session.current().chosen(FeaturesPage)
    controls.switch(page, "part", PARTS)
    link.carry(page.changed(others=page.others and [one for one in page.others if one in samples()]))
    trace = sources.traces[0][0]
    if page.part == "embeddings":
        embeddings.show(sources)
    elif not trace.outputs:
        raise VitvizError(trace.why_no_features)
    elif page.part == "cka":
        cka_panel.show(sources)
    else:
        page = page.changed(after=page.after if page.after is None else focus.within(page.after, trace.depth))
        {"pca": _pca, "similarity": _similarity, "norms": _norms, "readings": _readings}[page.part](sources, page)


def _with_others(sources: Sources, page: FeaturesPage) -> Sources:
    """By default those of the visitor's latest uploads that the model takes, which are likely to belong together."""
    visit = session.current()
    latest = [one for one in reversed(visit.own.uploads) if one != visit.picture][:3]
    default = [one for one in latest if visit.picture in visit.own.uploads and _fits(sources, one)]
    others = controls.pictures(page, "others", default, MOST_OTHERS)
    return replace(sources, pictures=pictures_of(list(dict.fromkeys([visit.picture, *others]))))


def _fits(sources: Sources, digest: str) -> bool:
    alone, model = replace(sources, pictures=pictures_of([digest])), sources.model
    try:
        check_fit(alone.decoded(alone.pictures[0], model.slices), model.network.preprocessing)
    except VitvizError:
        return False
    return True


def _layer_controls(page: FeaturesPage, layers: range | list[int], last: str) -> None:
    names = {None: last} | {layer: f"Layer {layer}" for layer in layers}
    controls.option(page, "after", names, disabled=page.by_depth, width=160 if len(names) > 3 else "content")
    controls.option(page, "by_depth")


def _show(view: Pca | Similarity | Norms | PatchClasses, sources: Sources) -> None:
    sheet = view.sheet(sources)
    if len(sheet.rows) == 1:
        gallery.show_sheet(sheet, flow=150 if view.by_depth else 220, tallest=26 if view.by_depth else 52)
    else:
        gallery.show_sheet(replace(sheet, transpose=not view.by_depth), tallest=30)


def _cut_alike(view: type[Pca | PatchClasses], page: FeaturesPage) -> Display:
    """Their colours are their own, but a clip or a volume is cut as on the other pages."""
    return view().display.changed(slices=page.display.slices, through=page.display.through)


def _pca(sources: CachedSources, page: FeaturesPage) -> None:
    depth, together = sources.traces[0][0].depth, _with_others(sources, page)
    view = Pca(layer=page.after, by_depth=page.by_depth, foreground=page.foreground, display=_cut_alike(Pca, page))
    with controls.toolbar():
        _layer_controls(page, range(depth), "The last norm")
        controls.option(page, "foreground")
        with controls.toolbar_end():
            export_button("pca", lambda: (view, together))
    video_panel.show(sources, "pca", layer=page.after, foreground=page.foreground)
    st.caption(
        "Patches that the model describes alike have like colours, in every picture. DINOv2 at a large input, with "
        "several pictures of one kind of thing, shows it best."
    )
    _show(view, together)


def _similarity(sources: Sources, page: FeaturesPage) -> None:
    trace, preprocessing = sources.traces[0][0], sources.model.network.preprocessing
    pin, sources = focus.query(trace), _with_others(sources, page)
    grid = trace.features_of(page.after).tokens.grid.within(trace.scene.filled)
    place = pin if isinstance(pin, Point) else RelativePoint(0.5, 0.5)
    query = query_on(trace, pin if isinstance(pin, tuple) else centre(trace), grid) if trace.scene.stack else place
    view = session.current().chosen(Similarity, query=query, layer=page.after, by_depth=page.by_depth)
    with controls.toolbar():
        _layer_controls(page, range(trace.depth), "The last norm")
        with controls.toolbar_end():
            controls.display(view.display, trace.grid)
            export_button("similarity", lambda: (view, sources))
    if isinstance(query, tuple):
        st.caption("Choose a patch to see which others are like it.")
        _cell_sliders(trace, grid, query)
        _show(view, sources)
        return
    st.caption(
        "Click a patch to see which others are like it. In another picture, a white square marks the best match."
    )
    left, right = st.columns([1, 2], gap="medium")
    with left:
        cut = cells_of(input_picture(trace.scene, preprocessing), grid)
        (rows, cols), (row, col) = grid.shape, trace.cell_of(place, grid)
        patch_grid(cut, (rows, cols), (row, col), partial(focus.pin_cell, trace, grid))
    with right:
        sheet = view.sheet(sources, bare=True)
        if page.by_depth and len(sheet.rows) > 1:
            gallery.show_sheet(sheet, tallest=26)
        else:
            named = [replace(panel, title=panel.scene.name) for panel in sheet.panels]
            one_row = replace(sheet, rows=[sheet.panels if page.by_depth else named])
            gallery.show_sheet(one_row, flow=130 if page.by_depth else 220, tallest=26 if page.by_depth else 52)


def _cell_sliders(trace: Trace, grid: Grid, cell: tuple[int, ...]) -> None:
    def keep(axis: int, index: int) -> None:
        focus.pin_cell(trace, grid, (*cell[:axis], index, *cell[axis + 1 :]))

    with st.container(horizontal=True, gap="medium"):
        for axis, label in enumerate(("Patch slice", "Patch row", "Patch column")):
            widgets.slider(label, grid.shape[axis], cell[axis], partial(keep, axis), session.current().picture)


def _norms(sources: Sources, page: FeaturesPage) -> None:
    left, right = st.columns(2)
    with left:
        sources = _with_others(sources, page)
    with right:
        names = controls.models_to_compare() or [session.current().model]
    sources = with_models(sources, names)
    depth = min(len(model.heads) for _, model in sources.models)
    layer, by_depth = -1 if page.after is None else min(page.after, depth - 1), page.by_depth and len(names) == 1
    maps = session.current().chosen(Norms, layer=layer, by_depth=by_depth)
    views = {"Maps": maps, "Distribution": Norms(distribution=True)}
    with controls.toolbar():
        _layer_controls(page.changed(by_depth=by_depth), range(depth), "The last layer")
        with controls.toolbar_end():
            controls.display(maps.display, sources.traces[0][0].grid)
            export_button("norms", lambda: (variant(views), sources))
    st.caption(
        "A few patches with far larger norms than the rest are being used as scratch space. Add a model with "
        "registers to compare."
        if len(names) == 1
        else "Each model's norms. By depth takes one model at a time."
    )
    is_small = len(names) == len(sources.pictures) == 1 and not by_depth
    left, right = st.columns([3, 2], gap="medium") if is_small else (st.container(), st.container())
    with left:
        _show(maps, sources)
    with right:
        plots.show(views["Distribution"].draw(sources, plots.fitting(Page(width=min(1.5 + 2.5 * len(names), 9)))))


def _readings(sources: Sources, page: FeaturesPage) -> None:
    trace = sources.traces[0][0]
    layers = readable_layers(trace)
    page = page.changed(after=page.after if page.after in layers else None)
    layer = -1 if page.after is None else page.after
    patches = PatchClasses(layer=layer, by_depth=page.by_depth, display=_cut_alike(PatchClasses, page))
    views = {"By layer": Readings(), "By patch": patches}
    with controls.toolbar():
        _layer_controls(page, layers, "The last layer")
        with controls.toolbar_end():
            export_button("readings", lambda: (variant(views), sources))
    st.caption(
        "The model's own head, applied after each layer, and to each patch alone. These are readings, not "
        "predictions: the head was trained on the last layer only."
    )
    plot = views["By layer"].draw(sources, plots.fitting(Page(width=4)))
    left, right = st.columns([2, 3], gap="medium")
    with left:
        plots.show(plot)
    if trace.has_probabilities:
        with right:
            sheet = patches.sheet(sources, bare=True)
            gallery.show_sheet(sheet, flow=130 if page.by_depth else 220, tallest=26 if page.by_depth else 48)

"""Every head of one layer."""

import streamlit as st

from vitviz.core.trace import Trace
from vitviz.options import Display
from vitviz.ui import controls, focus, gallery, link, session, video_panel, widgets
from vitviz.ui.cached_sources import CachedSources
from vitviz.ui.export_dialog import export_button
from vitviz.viewer.selection import Selection, cross_name
from vitviz.views.cross import Cross
from vitviz.views.heads import Heads
from vitviz.views.sources import Sources
from vitviz.vocabulary import Point

LOOKS = {"heatmap": "Heatmaps", "masks": "Masks", "colors": "One picture"}
MEANINGS = {"heatmap": "bright is more", "masks": "a mask holds its top 60%", "colors": "each has a colour"}


@controls.reruns_alone
def show(sources: CachedSources) -> None:
    visit, trace = session.current(), sources.traces[0][0]
    if linked := link.follow(Heads, Cross):
        focus.choose_layer(linked.layer, cross=isinstance(linked, Cross))
    if trace.cross_layers:
        cross, parts = visit.chosen(Selection).cross, {False: "Encoder", True: cross_name(trace)}
        widgets.buttons("Part", parts, cross, _choose_part, visit.model, label_visibility="collapsed")
        if cross:
            _cross(sources)
            return
    view = visit.chosen(Heads, layer=focus.layer(trace), query=focus.query(trace), weighted=focus.is_weighted(trace))
    with controls.toolbar():
        focus.layer_slider(trace, view.layer)
        focus.query_control(trace)
        right = controls.toolbar_end()
    with right:
        with st.popover("Method"):
            controls.option(view, "direction", {"from": "Looks at", "to": "Looked at by"})
            controls.option(view, "weighted", disabled=not trace.has_values)
            controls.option(view, "look", LOOKS)
        controls.display(view.display, trace.grid)
        export_button("heads", lambda: (view, sources))
    link.carry(view)
    video_panel.show(sources, "attention", layer=view.layer, **view.asked._asdict())
    st.caption(_caption(view, trace))
    narrow = trace.image.width < 1.2 * trace.image.height and trace.heads[view.layer] > 8
    tallest = 60 if view.look == "colors" else 32
    gallery.show_sheet(view.sheet(sources), flow=140 if narrow else 200, tallest=tallest)


def _caption(view: Heads, trace: Trace) -> str:
    who = "the pinned patch" if isinstance(view.query, Point | tuple) else str(view.query or trace.readout.name)
    who = f"the {who}" if who.startswith("mean of") else who
    looks = "the patches look, on average," if who.startswith("the mean of p") else f"{who} looks"
    what = f"Where {looks}" if view.direction == "from" else f"Which patches look at {who}"
    words = f"{what} in each head{', weighted by value' if view.weighted else ''}: {MEANINGS[view.look]}."
    if view.display.notes and view.direction == "from" and trace.layers[view.layer].keys.extras:
        words += " Extra is the share that stayed on tokens that are not patches."
    return words


def _choose_part(cross: bool) -> None:
    focus.choose_layer(None, cross=cross)


def _cross(sources: Sources) -> None:
    trace = sources.traces[0][0]
    display = session.current().chosen(Display)
    view = Cross(layer=focus.layer(trace, cross=True), weighted=focus.is_weighted(trace), display=display)
    with controls.toolbar():
        focus.layer_slider(trace, view.layer, cross=True)
        controls.option(view, "weighted", disabled=not trace.has_values)
        st.space("stretch")
        controls.display(view.display)
        export_button("cross", lambda: (view, sources))
    link.carry(view)
    gallery.show_sheet(view.sheet(sources), flow=220, tallest=32)

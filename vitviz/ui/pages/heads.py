"""Every head of one layer."""

import streamlit as st

from vitviz.options import Display
from vitviz.ui import controls, focus, gallery, link, session, widgets
from vitviz.ui.export_dialog import export_button
from vitviz.viewer.selection import Selection, cross_name
from vitviz.views.cross import Cross
from vitviz.views.heads import Heads
from vitviz.views.sources import Sources
from vitviz.vocabulary import Point


@controls.reruns_alone
def show(sources: Sources) -> None:
    visit, trace = session.current(), sources.traces[0][0]
    if linked := link.follow(Heads, Cross):
        focus.choose_layer(linked.layer, cross=isinstance(linked, Cross))
    if trace.cross_layers:
        cross, parts = visit.chosen(Selection).cross, {False: "Encoder", True: cross_name(trace)}
        widgets.buttons("Part", parts, cross, _choose_part, visit.model, label_visibility="collapsed")
        if cross:
            _cross(sources)
            return
    view = visit.chosen(Heads, layer=focus.layer(trace), query=focus.query(trace))
    layer, query, readout = view.layer, view.query, trace.readout.name
    with controls.toolbar():
        focus.layer_slider(trace, layer)
        focus.query_control(trace)
        if query is not None or view.direction == "to":
            controls.option(view, "direction", {"from": "Looks at", "to": "Looked at by"})
        st.space("stretch")
        controls.display(view.display)
        export_button("heads", lambda: (view, sources))
    link.carry(view)
    extra = " Extra is the share that stayed on tokens that are not patches." if trace.layers[layer].keys.extras else ""
    who = "the pinned patch" if isinstance(query, Point) else str(query or readout)
    if view.direction == "to":
        st.caption(f"Which patches look at {who} in each head: bright is more.")
    else:
        looks = "the patches look, on average," if who.startswith("mean of p") else f"{who} looks"
        st.caption(f"Where {looks} in each head: bright is more.{extra}")
    sheet = view.sheet(sources)
    narrow = trace.image.width < 1.2 * trace.image.height and trace.heads[layer] > 8
    gallery.show_sheet(sheet, flow=140 if narrow else 200, tallest=32)


def _choose_part(cross: bool) -> None:
    focus.choose_layer(None, cross=cross)


def _cross(sources: Sources) -> None:
    trace = sources.traces[0][0]
    view = Cross(layer=focus.layer(trace, cross=True), display=session.current().chosen(Display))
    with controls.toolbar():
        focus.layer_slider(trace, view.layer, cross=True)
        st.space("stretch")
        controls.display(view.display)
        export_button("cross", lambda: (view, sources))
    link.carry(view)
    gallery.show_sheet(view.sheet(sources), flow=220, tallest=32)

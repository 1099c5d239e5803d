"""Every head of one layer."""

import streamlit as st

from vitviz.ui import controls, gallery, link
from vitviz.ui.export_dialog import export_button
from vitviz.views.cross import Cross
from vitviz.views.heads import Heads
from vitviz.views.sources import Sources


@controls.reruns_alone
def show(sources: Sources) -> None:
    start, trace = link.starting_view(Heads), sources.traces[0][0]
    readout = trace.readout.name
    if trace.cross_layers:
        parts = {"": "Encoder", "cross": "Decoder's queries" if trace.detections else "Pooling head"}
        if controls.choose("Part", parts, "heads_part", label_visibility="collapsed"):
            _cross(sources)
            return
    with controls.toolbar():
        layer = controls.index_slider(
            count=trace.depth, key="heads_layer", default=start.layer, **controls.described(start, "layer")
        )
        query = None
        if readout != "CLS" and "CLS" in trace.tokens.extras:
            query = controls.choose("Query", {"": readout, "CLS": "CLS"}, "heads_query", start.query) or None
        st.space("stretch")
        view = Heads(layer=layer, query=query, display=controls.display(start.display))
        export_button("heads", lambda: (view, sources))
    link.carry(view)
    extra = " Extra is the share that stayed on tokens that are not patches." if trace.layers[layer].keys.extras else ""
    who = (
        "the patches look, on average,"
        if not query and readout.startswith("mean of p")
        else f"{query or readout} looks"
    )
    st.caption(f"Where {who} in each head: bright is more.{extra}")
    sheet = view.sheet(sources)
    narrow = trace.image.width < 1.2 * trace.image.height and trace.heads[layer] > 8
    gallery.show_sheet(sheet, flow=140 if narrow else 200, tallest=32)
    controls.offer_clipping(sheet)


def _cross(sources: Sources) -> None:
    start, depth = link.starting_view(Cross), len(sources.traces[0][0].cross_layers)
    with controls.toolbar():
        layer = controls.index_slider(
            count=depth, key="cross_layer", default=start.layer, **controls.described(start, "layer")
        )
        st.space("stretch")
        view = Cross(layer=layer, display=controls.display(start.display))
        export_button("cross", lambda: (view, sources))
    link.carry(view)
    gallery.show_sheet(view.sheet(sources), flow=220, tallest=32)

"""Every head of one layer."""

import streamlit as st

from vitviz.ui import controls, gallery, link
from vitviz.ui.export_dialog import export_button
from vitviz.views.heads import Heads
from vitviz.views.sources import Sources


@controls.reruns_alone
def show(sources: Sources) -> None:
    start, trace = link.starting_view(Heads), sources.traces[0][0]
    readout = trace.tokens.readout_name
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
    st.caption(
        f"Where {query or readout} looks in each head: bright is more. Extra is the share that stayed on "
        "tokens that are not patches."
    )
    sheet = view.sheet(sources)
    narrow = trace.image.width < 1.2 * trace.image.height and trace.heads[layer] > 8
    gallery.show_sheet(sheet, flow=140 if narrow else 200, tallest=32)
    controls.offer_clipping(sheet)

"""Every head of one layer."""

import streamlit as st

from vitviz.recipes.kinds import Heads
from vitviz.ui import controls, gallery
from vitviz.ui.export_dialog import export_button
from vitviz.views.sources import Sources


@controls.reruns_alone
def show(sources: Sources) -> None:
    trace = sources.traces[0][0]
    readout = trace.tokens.readout_name
    with controls.toolbar():
        layer = controls.index_slider("Layer", trace.depth, "heads_layer", default=trace.depth - 1)
        query = None
        if readout != "CLS" and "CLS" in trace.tokens.extras:
            query = controls.choose("Query", {"": readout, "CLS": "CLS"}, "heads_query") or None
        st.space("stretch")
        kind = Heads(layer=layer, query=query, display=controls.display())
        export_button("heads", lambda: (kind, sources))
    st.caption(
        f"Where {query or readout} looks in each head: bright is more. Extra is the share that stayed on "
        "tokens that are not patches."
    )
    sheet = kind.sheet(sources)
    narrow = trace.image.width < 1.2 * trace.image.height and trace.heads[layer] > 8
    gallery.show_sheet(sheet, flow=140 if narrow else 200, tallest=32)
    controls.offer_clipping(sheet)

"""Attention rollout, in both looks and building up by depth."""

from dataclasses import replace
from typing import Any

import streamlit as st

from vitviz.recipes.kinds import Kind, Rollout
from vitviz.ui import controls, gallery
from vitviz.ui.controls import KEPT
from vitviz.ui.export_dialog import export_button
from vitviz.views.sources import Sources


@controls.reruns_alone
def show(sources: Sources) -> None:
    trace = sources.traces[0][0]
    with controls.toolbar():
        st.caption(
            f"How much of {trace.tokens.readout_name} comes from each patch, with attention followed "
            "through the layers."
        )
        with st.popover("Method"):
            last = trace.depth - 1
            layers = st.slider("Layers", 0, last, (0, last), key=f"rollout_layers_{last}", **KEPT) if last else (0, 0)
            fusion: Any = controls.choose("Join heads by", {"mean": "Mean", "max": "Max", "min": "Min"}, "fusion")
            discard = st.slider("Discard each row's weakest weights", 0, 95, 0, 5, "%d%%", key="discard", **KEPT) / 100
            st.caption("The ViT paper uses all layers and the mean, and discards nothing.")
        heatmap = Rollout(layers=layers, fusion=fusion, discard=discard, display=controls.display())
        kinds = {
            "Heatmap": heatmap,
            "Brightness": heatmap.model_copy(update={"look": "brightness"}),
            "By depth": heatmap.model_copy(update={"by_depth": True}),
        }

        def subject() -> tuple[Kind, Sources]:
            return kinds[controls.choose("Figure", {name: name for name in kinds}, "rollout_figure")], sources

        export_button("rollout", subject)
    sheet, bright = heatmap.sheet(sources), kinds["Brightness"].sheet(sources)
    gallery.show_sheet(
        sheet,
        flow=220,
        tallest=44,
        more=[(bright, replace(bright.maps[0], title="As brightness, the paper's look"))],
    )
    controls.offer_clipping(sheet)
    gallery.show_sheet(replace(kinds["By depth"].sheet(sources), quiet=True), flow=78, tallest=14)

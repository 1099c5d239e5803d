"""Attention rollout, in both looks and building up by depth."""

from dataclasses import replace

import streamlit as st

from vitviz.ui import controls, gallery, link
from vitviz.ui.controls import KEPT
from vitviz.ui.export_dialog import export_button
from vitviz.views.rollout import Rollout
from vitviz.views.sources import Sources
from vitviz.views.view import View


@controls.reruns_alone
def show(sources: Sources) -> None:
    start, trace = link.starting_view(Rollout), sources.traces[0][0]
    with controls.toolbar():
        st.caption(
            f"How much of the readout ({trace.readout.name}) comes from each patch, "
            "with attention followed through the layers."
        )
        with st.popover("Method"):
            layers = _pick_layers(start, trace.depth)
            fusion = controls.option(start, "fusion")
            discard = controls.option(start, "discard", format="percent")
            st.caption("The ViT paper uses all layers and the mean, and discards nothing.")
        heatmap = Rollout(layers=layers, fusion=fusion, discard=discard, display=controls.display(start.display))
        views = {
            "Heatmap": heatmap,
            "Brightness": heatmap.changed(look="brightness"),
            "By depth": heatmap.changed(by_depth=True),
        }

        def subject() -> tuple[View, Sources]:
            return views[controls.choose("Figure", {name: name for name in views}, "rollout_figure")], sources

        export_button("rollout", subject)
    link.carry(heatmap)
    sheet, bright = heatmap.sheet(sources), views["Brightness"].sheet(sources)
    gallery.show_sheet(
        sheet,
        flow=220,
        tallest=44,
        more=[(bright, replace(bright.maps[0], title="As brightness, the paper's look"))],
    )
    if any(layer.placement.windows for layer in trace.layers):
        st.caption(
            "In windowed models such as Swin, rollout often ends in the corners, which are sinks. That is the model's "
            "own attention. Explain asks about one class, and can test whether a map deserves trust."
        )
    controls.offer_clipping(sheet)
    gallery.show_sheet(replace(views["By depth"].sheet(sources), quiet=True), flow=78, tallest=14)


def _pick_layers(start: Rollout, depth: int) -> tuple[int, int]:
    if depth == 1:
        return 0, 0
    first, last = sorted(controls.within(layer, depth) for layer in start.layers)
    words = controls.described(start, "layers")
    return st.slider(min_value=0, max_value=depth - 1, value=(first, last), key=f"layers_{depth}", **words, **KEPT)

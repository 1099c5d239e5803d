"""Attention rollout, in both looks and building up by depth."""

from dataclasses import replace

import streamlit as st

from vitviz.declaration import Options
from vitviz.ui import controls, focus, gallery, link, session, video_panel, widgets
from vitviz.ui.cached_sources import CachedSources
from vitviz.ui.export_dialog import export_button, variant
from vitviz.viewer.selection import Selection
from vitviz.views.rollout import Rollout


class RolloutPage(Options):
    first_layer: int = 0


@controls.reruns_alone
def show(sources: CachedSources) -> None:
    visit, trace = session.current(), sources.traces[0][0]
    if (linked := link.follow(Rollout)) and "layers" in linked.model_fields_set:
        _choose_layers(linked.layers)
    is_chosen = visit.chosen(Selection).layer is not None
    last = focus.layer(trace) if is_chosen else trace.depth - 1
    first = min(focus.within(visit.chosen(RolloutPage).first_layer, trace.depth), last)
    heatmap = visit.chosen(Rollout, layers=(first, last), query=focus.query(trace), look="heatmap", by_depth=False)
    views = {
        "Heatmap": heatmap,
        "Brightness": heatmap.changed(look="brightness"),
        "By depth": heatmap.changed(by_depth=True),
    }
    with controls.toolbar():
        widgets.slider("Layers", trace.depth, (first, last), _choose_layers, visit.model)
        focus.query_control(trace)
        right = controls.toolbar_end()
    with right:
        with st.popover("Method"):
            controls.option(heatmap, "fusion")
            controls.option(heatmap, "discard", format="percent")
            st.caption("The ViT paper uses all layers and the mean, and discards nothing.")
        controls.display(heatmap.display, trace.grid)
        export_button("rollout", lambda: (variant(views), sources))
    video_panel.show(
        sources, "rollout", **{name: getattr(heatmap, name) for name in ("layers", "query", "fusion", "discard")}
    )
    through = "all layers" if (first, last) == (0, trace.depth - 1) else f"layers {first} to {last}"
    what = "the pinned token" if heatmap.query else f"the readout ({trace.readout.name})"
    st.caption(f"How much of {what} comes from each patch, with attention followed through {through}.")
    link.carry(heatmap)
    sheet, (bright,) = heatmap.sheet(sources), views["Brightness"].sheet(sources).maps
    both = [
        *sheet.panels,
        replace(bright, title="Brightness" if trace.scene.stack else "As brightness, the paper's look"),
    ]
    gallery.show_sheet(replace(sheet, rows=[both]), flow=220, tallest=44)
    if not trace.scene.stack and any(layer.placement.windows for layer in trace.layers):
        st.caption(
            "In windowed models such as Swin, rollout often ends in the corners, which are sinks. That is the model's "
            "own attention. Explain asks about one class, and can test whether a map deserves trust."
        )
    gallery.show_sheet(views["By depth"].sheet(sources), flow=78, tallest=14)


def _choose_layers(layers: tuple[int, int]) -> None:
    """The last is the layer that the pages share."""
    session.current().choose(RolloutPage, first_layer=layers[0])
    focus.choose_layer(layers[1])

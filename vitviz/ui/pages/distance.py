"""Heads by depth: on this picture, over a survey of many, or from a saved table."""

from typing import Literal

import streamlit as st
from pydantic import Field

from vitviz.analysis.tables import to_csv
from vitviz.declaration import Options
from vitviz.render.interactive import depth_figure
from vitviz.ui import controls, link, saved_tables, session, survey_panel
from vitviz.ui.cached_sources import with_models
from vitviz.ui.export_dialog import export_button
from vitviz.ui.opening import open_head
from vitviz.views.depth import Depth
from vitviz.views.sources import Sources

STATISTICS = {
    None: "Distance",
    "distance": "Distance, not renormalised",
    "distance_renormalized": "Distance, renormalised",
    "entropy": "Entropy",
    "extra_share": "Share on extra tokens",
}
LAYOUTS = {"shared": "Shared axes", "panels": "Side by side", "heatmap": "Heatmap"}


class DistancePage(Options):
    over: Literal["one", "many", "table"] = Field("one", title="Over")


def show(sources: Sources) -> None:
    link.follow(Depth)
    page = session.current().chosen(DistancePage)
    with controls.toolbar():
        controls.option(page, "over", {"one": "This picture", "many": "Many pictures", "table": "A saved table"})
        names = controls.models_to_compare() if page.over != "table" else []
    shown: Sources | None = None
    if page.over == "table":
        shown = saved_tables.show()
    elif not names:
        st.info("Choose at least one model.")
    else:
        shown = with_models(sources, names).with_settings(same_part=controls.same_part(names))
        shown = survey_panel.show(shown) if page.over == "many" else shown
    if shown:
        _plot(shown, from_trace=page.over == "one")


@controls.reruns_alone
def _plot(sources: Sources, *, from_trace: bool) -> None:
    view = session.current().chosen(Depth, from_trace=from_trace)
    layout = view.layout
    with controls.toolbar():
        controls.option(view, "statistic", STATISTICS, width=250)
        controls.option(view, "layout", LAYOUTS)
        with st.popover("Axes"):
            controls.option(view, "relative_depth")
            controls.option(view, "relative_distance")
        plot = view.plot(sources)
        st.space("stretch")
        st.download_button("Save table", lambda: to_csv(plot.table), "survey.csv", "text/csv", on_click="ignore")
        export_button("distance", lambda: (view, sources))
    link.carry(view)
    words = [f"Each {'cell' if layout == 'heatmap' else 'dot'} is a head; click it to open it in the explorer."]
    if plot.statistic.startswith("distance"):
        words.append("Low is local, high is global.")
    if layout != "heatmap" and any(model.pictures > 1 for model in plot.models):
        words.append("Bars are 95% intervals over pictures.")
    st.caption(" ".join(words))
    st.plotly_chart(
        depth_figure(plot, layout),
        key="depth_plot",
        on_select=lambda: open_head(sources, controls.clicked_head("depth_plot")),
        selection_mode="points",
        config=controls.PLOT,
    )

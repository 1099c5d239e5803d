"""Heads by depth: on this picture, over a survey of many, or from a saved table."""

from typing import Any, Literal

import streamlit as st
from pydantic import Field

from vitviz.analysis.columns import DISTANCES, own_statistics
from vitviz.analysis.head_stats import SLICE_AXES, SPECTROGRAM_AXES
from vitviz.analysis.series import has_labels
from vitviz.analysis.tables import table_of, to_csv
from vitviz.declaration import Options
from vitviz.render.depth_words import QUANTITIES, DepthWords
from vitviz.render.interactive_depth import depth_figure
from vitviz.render.maps import remembered
from vitviz.render.sheets import counted
from vitviz.ui import controls, link, saved_tables, session, survey_panel, widgets
from vitviz.ui.cached_sources import with_models
from vitviz.ui.export_dialog import export_button
from vitviz.ui.opening import open_head
from vitviz.views.depth import OF_CHOSEN_LAYERS, Depth, read_numbers
from vitviz.views.sources import Sources

STATISTICS = {
    None: "Distance",
    "distance": "Distance, not renormalised",
    "distance_renormalized": "Distance, renormalised",
    "entropy": "Entropy",
    "extra_share": "Share on extra tokens",
}
AXES = (*SLICE_AXES, *SPECTROGRAM_AXES)
LAYOUTS = {
    None: "Automatic",
    "shared": "Shared axes",
    "panels": "Side by side",
    "heatmap": "Heatmap",
    "lines": "Mean and band",
    "sorted": "Sorted heads",
    "steps": "By training step",
}
UNITS = {None: "Automatic", False: "Pixels", True: "Fractions"}


class DistancePage(Options):
    over: Literal["one", "many", "table"] = Field("one", title="Over")


def show(sources: Sources) -> None:
    link.follow(Depth)
    page = session.current().chosen(DistancePage)
    with controls.toolbar():
        controls.switch(page, "over", {"one": "This picture", "many": "Many pictures", "table": "A saved table"})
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
    can_split = not from_trace and has_labels(sources.table())
    view = view if can_split else view.changed(by_label=False)
    more = own_statistics(remembered(table_of, sources.traces[0][0]) if from_trace else sources.table())
    view = view.changed(statistic=None) if view.statistic in AXES and view.statistic not in more else view
    with controls.toolbar():
        _options(view, more)
        if can_split:
            controls.option(view, "by_label")
        bar_end = st.container(horizontal=True, horizontal_alignment="right")
    plot = view.plot(sources)
    chart = view.chart(plot)
    with bar_end:
        st.download_button("Save table", lambda: to_csv(plot.table), "survey.csv", "text/csv", on_click="ignore")
        export_button("distance", lambda: (view, sources))
    link.carry(view)
    words = DepthWords(plot, picture="picture").marks(chart) if chart else ["Each cell is a head."]
    if chart is None or chart.lines[0].dots is not None:
        words.append("Click a head to open it in the explorer.")
    if plot.statistic in DISTANCES:
        words.append("Low is local, high is global.")
    if len(plot.models) > 1 and not from_trace and len(counts := {model.pictures for model in plot.models}) == 1:
        each = " of each label" if view.by_label else ""
        words.insert(0, f"Over {counted(counts.pop(), 'picture')}{each}.")  # the legend names only what differs
    st.caption(" ".join(words))
    st.plotly_chart(
        depth_figure(plot, chart),
        key="depth_plot",
        on_select=lambda: open_head(sources, controls.clicked_head("depth_plot")),
        selection_mode="points",
        config=controls.PLOT,
    )


def _options(view: Depth, own_columns: list[str]) -> None:
    visit = session.current()

    def keep_layout(layout: str | None) -> None:
        """What the new layout has no control for goes back to its default."""
        unused = ["relative_depth"] if layout in OF_CHOSEN_LAYERS else ["layers"]
        visit.choose(Depth, layout=layout, steps=None, **dict.fromkeys(unused))

    def numbers(name: str, **settings: Any) -> None:
        settings |= controls.binding(view, name)
        settings["keep"] = lambda text: visit.choose(Depth, **{name: read_numbers(text)})
        widgets.field(st.text_input, value=", ".join(f"{one:.10g}" for one in getattr(view, name)), **settings)

    controls.option(
        view, "statistic", STATISTICS | {name: QUANTITIES.get(name, name) for name in own_columns}, width=250
    )
    controls.option(view, "layout", LAYOUTS, keep=keep_layout, width=200)
    if view.layout == "steps" or view.steps:
        numbers("steps", placeholder="One for each model", width=200)
    if view.has_chosen_layers:
        numbers("layers", placeholder="Automatic", width=130)
    with st.popover("Axes"):
        if not view.has_chosen_layers:
            controls.option(view, "relative_depth")
        controls.option(view, "relative_distance", UNITS, label="Distance in")

"""Heads by depth: on this picture, over a survey of many, or from a saved table."""

from dataclasses import replace
from typing import Any

import streamlit as st

from vitviz.analysis.tables import to_csv
from vitviz.figures.interactive import depth_figure
from vitviz.recipes.kinds import Depth
from vitviz.ui import controls, server, session, survey_panel
from vitviz.ui.cached_sources import with_models
from vitviz.ui.controls import KEPT
from vitviz.ui.export_dialog import export_button
from vitviz.ui.words import plain
from vitviz.views.sources import Sources

STATISTICS = {
    "": "Distance",
    "distance": "Distance, not renormalised",
    "distance_renormalized": "Distance, renormalised",
    "entropy": "Entropy",
    "extra_share": "Share on extra tokens",
}
ABOUT_STATISTICS = (
    "Extra tokens are those that are not patches, such as CLS. The ViT paper drops attention to CLS "
    "without renormalising, so a head that rests on CLS looks local. Renormalised "
    "distance counts patches alone. Plain Distance does as the paper does, unless a model has registers."
)


def show(sources: Sources) -> None:
    with controls.toolbar():
        over = controls.choose(
            "Over",
            {"one": "This picture", "many": "Many pictures", "table": "A saved table"},
            "distance_over",
        )
        names = controls.models_to_compare() if over != "table" else []
    shown: Sources | None = None
    if over == "table":
        shown = _saved_tables()
    else:
        shown = replace(with_models(sources, names), same_part=controls.same_part() if len(names) > 1 else True)
        shown = survey_panel.show(shown) if over == "many" else shown
    if shown:
        _plot(shown, from_trace=over == "one")


def _saved_tables() -> Sources | None:
    """They are kept in the session, since an uploader forgets its files on another page."""
    state = session.current()
    key = f"tables_{state.uploads}"

    def keep() -> None:
        files = state.take_uploads(st.session_state.get(key) or [])
        state.tables = Sources([], [], table_files=files) if files else None

    label = "CSV tables from earlier surveys; several are joined"
    st.file_uploader(label, ["csv"], True, key, on_change=keep, max_upload_size=server.PICTURE_MEGABYTES)
    if state.tables:
        st.caption(plain(", ".join(file.name for file in state.tables.table_files)))
    return state.tables


@controls.reruns_alone
def _plot(sources: Sources, *, from_trace: bool) -> None:
    with controls.toolbar():
        statistic: Any = st.selectbox(
            "Statistic",
            list(STATISTICS),
            format_func=STATISTICS.__getitem__,
            key="statistic",
            help=ABOUT_STATISTICS,
            width=250,
            **KEPT,
        )
        layout: Any = controls.choose(
            "Layout", {"shared": "Shared axes", "panels": "Side by side", "heatmap": "Heatmap"}, "layout"
        )
        with st.popover("Axes"):
            depth = st.toggle(
                "Depth as a fraction",
                key="relative_depth",
                help="To compare models of different depth.",
                **KEPT,
            )
            distance = st.toggle("Distance as a fraction of the input's side", key="relative_distance", **KEPT)
        kind = Depth(
            statistic=statistic or None,
            layout=layout,
            relative_depth=depth,
            relative_distance=distance,
            from_trace=from_trace,
        )
        plot = kind.plot(sources)
        st.space("stretch")
        st.download_button("Save table", lambda: to_csv(plot.table), "survey.csv", "text/csv", on_click="ignore")
        export_button("distance", lambda: (kind, sources))
    has_bars = layout != "heatmap" and any(model.pictures > 1 for model in plot.models)
    bars = " Bars are 95% intervals over pictures." * has_bars
    reading = " Low is local, high is global." * plot.statistic.startswith("distance")
    st.caption(
        f"Each {'cell' if layout == 'heatmap' else 'dot'} is a head; "
        f"click it to open it in the explorer.{reading}{bars}"
    )
    st.plotly_chart(
        depth_figure(plot, layout),
        key="depth_plot",
        on_select=_open_head,
        selection_mode="points",
        config=controls.PLOT,
    )


def _open_head() -> None:
    state = session.current()
    if clicked := controls.clicked_head("depth_plot"):
        if clicked[0] not in state.models:
            state.problems.append(
                f"{clicked[0]} is not in the list of models; add it under that name to open its heads."
            )
            st.rerun()
        controls.keep_choice("compared")
        state.model = clicked[0]
        state.selection = state.selection | {"layer": clicked[1], "head": clicked[2], "direction": "from"}
        state.pins_centre = True  # how far a head looks shows from a patch, not from CLS
        st.switch_page(state.pages["explore"])

"""Heads by depth: on this picture, over a survey of many, or from a saved table."""

import streamlit as st

from vitviz.analysis.tables import to_csv
from vitviz.render.interactive import depth_figure
from vitviz.ui import controls, link, server, session, survey_panel
from vitviz.ui.cached_sources import with_models
from vitviz.ui.export_dialog import export_button
from vitviz.ui.words import plain
from vitviz.views.depth import Depth
from vitviz.views.sources import Sources

STATISTICS = {
    "": "Distance",
    "distance": "Distance, not renormalised",
    "distance_renormalized": "Distance, renormalised",
    "entropy": "Entropy",
    "extra_share": "Share on extra tokens",
}
LAYOUTS = {"shared": "Shared axes", "panels": "Side by side", "heatmap": "Heatmap"}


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
        shown = with_models(sources, names).with_settings(same_part=controls.same_part(names))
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
    start = link.starting_view(Depth)
    with controls.toolbar():
        statistic = controls.option(start, "statistic", STATISTICS, width=250) or None
        layout = controls.option(start, "layout", LAYOUTS)
        with st.popover("Axes"):
            axes = {name: controls.option(start, name) for name in ("relative_depth", "relative_distance")}
        view = Depth(statistic=statistic, layout=layout, from_trace=from_trace, **axes)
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
        state.selection |= {"layer": clicked[1], "head": clicked[2], "direction": "from", "cross": False}
        state.pins_centre = True  # how far a head looks shows from a patch, not from CLS
        st.switch_page(state.pages["explore"])

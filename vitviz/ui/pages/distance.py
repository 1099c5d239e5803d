"""Heads by depth: on this picture, over a survey of many, or from a saved table."""

from dataclasses import replace
from typing import Any, NoReturn

import streamlit as st

from vitviz.analysis.tables import to_csv
from vitviz.errors import VitvizError
from vitviz.figures.interactive import depth_figure
from vitviz.files import InputFile
from vitviz.folders import is_picture, pictures_in, sample
from vitviz.recipes.kinds import Depth
from vitviz.recipes.sources import Sources
from vitviz.ui import controls, server, session
from vitviz.ui.cached_sources import with_models
from vitviz.ui.controls import KEPT
from vitviz.ui.export_dialog import export_button
from vitviz.ui.survey_run import SurveyRun
from vitviz.ui.words import plain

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
PAPER_PICTURES = 128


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
        files = st.file_uploader(
            "CSV tables from earlier surveys",
            ["csv"],
            accept_multiple_files=True,
            max_upload_size=server.PICTURE_MEGABYTES,
        )
        shown = Sources([], [], table_files=[session.as_file(file) for file in files]) if files else None
    else:
        shown = replace(with_models(sources, names), same_part=controls.same_part() if len(names) > 1 else True)
        shown = _survey(shown) if over == "many" else shown
    if shown:
        _plot(shown, from_trace=over == "one")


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
    bars = " Bars are 95% intervals over pictures." * (
        layout != "heatmap" and any(model.pictures > 1 for model in plot.models)
    )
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
        state.model = clicked[0]
        state.selection = state.selection | {"layer": clicked[1], "head": clicked[2], "direction": "from"}
        state.pins_centre = True  # how far a head looks shows from a patch, not from CLS
        st.switch_page(state.pages["explore"])


def _survey(sources: Sources) -> Sources | None:
    state = session.current()
    run: SurveyRun | None = state.survey
    if run and run.worker.is_alive():
        _watch(run)
    with st.expander("Pictures to survey", expanded=not (run and run.worker.result)):
        _start(sources)
    if run is None:
        return None
    if run.worker.problem:
        st.error(plain(run.worker.problem))
    if skipped := run.worker.survey.skipped:
        with st.expander(
            f"{len(skipped):,} of {run.total:,} files were skipped",
            icon=":material/warning:",
            expanded=not run.worker.result,
        ):
            st.text("\n".join(skipped[:200]))
    result = run.worker.result
    if result and ([choice.key for choice, _ in result.models], result.size, result.same_part) != (
        [choice.key for choice, _ in sources.models],
        sources.size,
        sources.same_part,
    ):
        st.info("The models or their input have changed since this survey; run it again to see them.")
    return result


def _start(sources: Sources) -> None:
    state, folder = session.current(), server.settings.images
    places = ({"server": plain(f"Folder {folder.name}")} if folder else {}) | {
        "folder": "Upload a folder",
        "files": "Upload files",
        "list": "The sidebar's pictures",
    }
    place = controls.choose("From", places, "survey_from", label_visibility="collapsed")
    uploaded: Any = []
    if place in ("folder", "files"):
        many: Any = "directory" if place == "folder" else True
        uploaded = st.file_uploader(
            "Pictures",
            accept_multiple_files=many,
            key=f"survey_{place}",
            max_upload_size=server.PICTURE_MEGABYTES,
            label_visibility="collapsed",
        )
    with controls.toolbar():
        about = "A seeded random sample where there are more. The paper uses 128."
        limit = st.number_input("At most", 1, None, PAPER_PICTURES, key="survey_limit", help=about, width=140, **KEPT)
        clicked = st.button("Run the survey", type="primary", disabled=place in ("folder", "files") and not uploaded)
        about = "Faster where the hardware has it, and less exact. The recipe records it."
        precision: Any = "bfloat16" if st.toggle("bfloat16", key="survey_bfloat16", help=about, **KEPT) else "float32"
    if clicked:
        files: list[InputFile] = list(state.pictures.values())
        if place != "list":
            files = (
                pictures_in(folder)
                if folder and place == "server"
                else sorted(filter(is_picture, map(session.as_file, uploaded)), key=lambda file: file.name)
            )
        if not files:
            raise VitvizError("Those files hold no pictures; choose others.")
        state.survey = SurveyRun(replace(sources, precision=precision), list(sample(files, limit, seed=0)))
        st.rerun()


def _watch(run: SurveyRun) -> NoReturn:
    """Any click interrupts this loop; the survey goes on."""
    bar = st.empty()
    st.button("Stop, and keep what is done", on_click=run.stop, disabled=run.worker.stopping.is_set())
    while run.worker.is_alive():
        bar.progress(*run.progress())
        run.worker.join(0.3)
    st.rerun()

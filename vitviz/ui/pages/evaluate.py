"""Does the model look at the right thing, over a data set: scores, heads, cases, average maps and patterns."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

import pandas as pd
import streamlit as st
from pydantic import Field

from vitviz.analysis.score_tables import scores_in
from vitviz.analysis.tables import to_csv
from vitviz.datasets import examples_of
from vitviz.declaration import Options
from vitviz.errors import listed
from vitviz.experiments.patterns import PatternRun
from vitviz.options import Page
from vitviz.render.canvas import PrintFigure
from vitviz.render.evaluation_sheets import MOST_CLASSES
from vitviz.render.interactive import object_heads_figure
from vitviz.render.score_plots import ObjectHeadsPlot
from vitviz.render.score_words import method_name
from vitviz.render.sheets import counted
from vitviz.ui import case_gallery, controls, evaluation_panel, gallery, plots, session, widgets
from vitviz.ui.cached_sources import key_of_table, on_request, with_models
from vitviz.ui.evaluation_result import EvaluationResult
from vitviz.ui.export_dialog import export_button
from vitviz.ui.opening import open_head
from vitviz.ui.words import plain
from vitviz.views.averages import Averages
from vitviz.views.object_heads import ObjectHeads
from vitviz.views.patterns import Patterns
from vitviz.views.scores import Scores, score_table
from vitviz.views.sources import Sources
from vitviz.vocabulary import CENTRE, CHANCE

PARTS = {
    "scores": "Summary",
    "heads": "Which heads",
    "averages": "Average map",
    "cases": "Cases to look at",
    "patterns": "Head patterns",
}
WIDE = Page(width=7, font_size=7)


class EvaluatePage(Options):
    part: str = Field("", title="Result")
    baseline: str = Field(CENTRE, title="Differences from")
    patterns_of: str = Field("", title="Patterns of")


def show(sources: Sources) -> None:
    with controls.toolbar():
        names = controls.models_to_compare()
        sources = with_models(sources, names).with_settings(same_part=controls.same_part(names))
    if not names:
        st.info("Choose at least one model.")
    elif run := evaluation_panel.show(sources):
        _parts(session.page().hold(run, partial(EvaluationResult, run, sources)))


def _parts(result: EvaluationResult) -> None:
    page, scores = session.current().chosen(EvaluatePage), scores_in(result.table)
    lacking = {"scores": not scores, "heads": "jaccard" not in scores}
    parts = {name: words for name, words in PARTS.items() if not lacking.get(name)}
    page = page if page.part in parts else page.changed(part=next(iter(parts)))
    with controls.toolbar():
        controls.switch(page, "part", parts)
        with controls.toolbar_end():
            about = "A row for each model, picture and method."
            table = partial(to_csv, result.table)
            st.download_button("Save table", table, "scores.csv", "text/csv", help=about, on_click="ignore")
    shows = {"scores": _summary, "heads": _heads, "averages": _averages, "cases": case_gallery.show}
    if page.part == "patterns":
        _patterns(result)
        return
    controls.reruns_alone(shows[page.part])(result)
    if page.part != "averages" or not result.evaluation.masks:
        st.caption(plain(_about_masks(result)))


def _about_masks(result: EvaluationResult) -> str:
    masks, objects = result.evaluation.masks, result.protocol.objects
    if not masks:
        return "There are no masks. With them, every map and every head gets a score against the object."
    if objects and "all" not in objects:
        return f"The object is {listed(list(map(str, objects)))} in the masks."
    if masks.follow_labels and result.evaluation.labels:
        return "The object is the masks' class that a picture's label names."
    return "All that a mask marks counts as the object, but for 255 among classes; Settings can choose some."


def _summary(result: EvaluationResult) -> None:
    run, page = result.evaluation, session.current().chosen(EvaluatePage)
    names = {method: method_name(method) for method in (CENTRE, CHANCE, *run.methods)}
    names |= {model.name: model.name for model in run.models if len(run.models) > 1}
    view = Scores(against=page.baseline if page.baseline in names else CENTRE)
    with controls.toolbar():
        widgets.menu(names=names, value=view.against, width=220, **controls.binding(page, "baseline"))
        with controls.toolbar_end():
            latex = partial(score_table, result.table, against=view.against)
            about = "The same numbers, for the booktabs package."
            st.download_button("LaTeX table", latex, "scores.tex", "text/x-tex", help=about, on_click="ignore")
            export_button("scores", partial(result.subject, view))
    _show_figure((result, view.against), lambda page: view.plot_of(result.table).figure(page))


def _show_figure(key: Hashable, draw: Callable[[Page], PrintFigure]) -> None:
    """It is drawn once, and not again for each change in the form above it."""

    def drawn() -> tuple[str, str]:
        return plots.html_of(figure := draw(plots.fitting(WIDE))), figure.caption

    html, caption = session.page().hold(key, drawn)
    st.html(html)
    st.caption(plain(caption))


def _heads(result: EvaluationResult) -> None:
    plot = ObjectHeadsPlot(result.evaluation.heads())
    with controls.toolbar():
        st.caption(
            "Which heads find the object: each one's mean Jaccard between the mask and the patches that hold 60% of "
            "its attention from the readout. Click a head to open it in the explorer."
        )
        export_button("object-heads", partial(result.subject, ObjectHeads()))
    for at, model in enumerate(result.evaluation.models):
        if (best := plot.best.get(model.name)) is None:
            continue
        key = f"object_heads_{at}"
        st.markdown(
            plain(
                f"{model.name}: the best is layer {best['layer']}, head {best['head']}, with {best['jaccard']:.2f} "
                f"over {counted(best['images'], 'picture')}. A centred Gaussian has {best[CENTRE]:.2f}, "
                f"and chance {best[CHANCE]:.2f}."
            )
        )
        st.plotly_chart(
            object_heads_figure(plot.table, model.name),
            key=key,
            on_select=partial(_open_head, result.of_model(at), key),
            selection_mode="points",
            config=controls.PLOT,
        )


def _open_head(sources: Sources, key: str) -> None:
    open_head(sources, controls.clicked_head(key), from_readout=True)


def _averages(result: EvaluationResult) -> None:
    view, labels = session.current().chosen(Averages), sorted(set(result.table["label"]) - {""})
    view = view.changed(labels=[label for label in view.labels if label in labels])
    with controls.toolbar():
        if labels:
            settings = controls.binding(view, "labels")
            settings["max_selections"] = MOST_CLASSES
            settings["placeholder"] = "All" if len(labels) <= MOST_CLASSES else f"The {MOST_CLASSES} largest"
            widgets.several(names={label: label for label in labels}, values=view.labels, width=320, **settings)
        st.caption("A shortcut that always sits in one place shows as a bright spot in the average of its class.")
        with st.container(horizontal=True, width="content"):
            controls.display(view.display)
            export_button("average-maps", partial(result.subject, view))
    sheet = view.sheet(result.subject(view)[1])
    gallery.show_sheet(sheet, tallest=26)
    st.caption(plain(sheet.description))


def _patterns(result: EvaluationResult) -> None:
    """They take a pass of their own, so they wait for a click."""
    visit, models = session.current(), [model.name for model in result.evaluation.models]
    page, view = visit.chosen(EvaluatePage), visit.chosen(Patterns)
    name = page.patterns_of if page.patterns_of in models else models[0]
    with controls.toolbar():
        if len(models) > 1:
            widgets.menu(
                names={one: one for one in models}, value=name, width=220, **controls.binding(page, "patterns_of")
            )
        widgets.field(st.number_input, value=view.reach, min_value=1, width=130, **controls.binding(view, "reach"))
        actions = controls.toolbar_end()
    st.caption("Each head's average pattern around its query: local, strided, or at a fixed offset.")
    sources = result.of_model(models.index(name))
    key = key_of_table(view, sources)
    run = session.page().hold((key, "so far"), partial(view.new_run, sources))
    table = on_request(view, sources, actions, partial(_finished, run), "Go on" if run.done else "")
    if table is not None:
        sources = replace(sources, surveyed=table)
        with actions:
            export_button("patterns", lambda: (view, sources))
        _show_figure((key, view.reach), partial(view.draw, sources))
    elif done := len(run.done):
        st.info(
            f"This was stopped after {done:,} of {len(sources.pictures):,} pictures, which are a random part of them."
        )
        _show_figure((key, view.reach, done), lambda page: view.draw(replace(sources, surveyed=run.table()), page))


def _finished(run: PatternRun, sources: Sources) -> pd.DataFrame:
    files = [picture.file for picture in sources.pictures]
    list(run.advance(sources.model, examples_of(files, shuffled=True), sources.progress))
    return run.table()

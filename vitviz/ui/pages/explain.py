"""Why this class: the patches, whether the maps can be trusted, and the heads."""

from dataclasses import replace
from functools import partial
from typing import Literal

import streamlit as st
from pydantic import Field

from vitviz.declaration import Options
from vitviz.experiments.head_effects import ablation_table
from vitviz.render.interactive import deletion_figure, effects_figure
from vitviz.ui import controls, gallery, link, session, widgets
from vitviz.ui.cached_sources import CachedSources
from vitviz.ui.export_dialog import export_button, variant
from vitviz.ui.words import plain
from vitviz.views.deletion import Deletion
from vitviz.views.effects import Effects
from vitviz.views.evidence import Evidence
from vitviz.views.rollout import Rollout
from vitviz.views.settings import RunSettings
from vitviz.views.sources import Sources
from vitviz.views.view import View

VIEWS = {"evidence": "Which patches", "effects": "Which heads", "deletion": "Can the map be trusted?"}
METHODS = {"libra": "Libra FullGrad+", "gradient_rollout": "Gradient-weighted rollout"}


class ExplainPage(Options):
    kind: Literal["evidence", "effects", "deletion"] = Field("evidence", title="View")
    measured: str = ""
    """What the deletion curves were last asked for."""


def show(sources: CachedSources) -> None:
    if sources.model.labels is None:
        why = sources.model.network.why_no_predictions
        st.info(plain(f"There is no class to explain. {why} ViT-B/16, for one, has a classifier."))
        return
    visit = session.current()
    if linked := link.follow(Evidence, Effects, Deletion):
        visit.choose(ExplainPage, kind=linked.kind)
        if isinstance(linked, Effects) and linked.target is not None:
            visit.choose(Evidence, targets=[linked.target])
    page = visit.chosen(ExplainPage)
    controls.switch(page, "kind", VIEWS)
    {"evidence": _patches, "effects": _heads, "deletion": _trust}[page.kind](sources)


def _pick_classes(sources: CachedSources, *boxes: str) -> list[int]:
    """Each by its index. The likeliest come first, and fill the boxes that the visitor has left alone."""
    visit, trace = session.current(), sources.traces[0][0]
    names = {
        index: f"{name} · {trace.score_text(score)}"
        for index, name, score in trace.predictions(len(sources.model.require_labels()))
    }
    chosen = [target for target in visit.chosen(Evidence).targets if isinstance(target, int) and target in names]
    targets = [*chosen, *(index for index in list(names)[: len(boxes)] if index not in chosen)]

    def keep(place: int, index: int) -> None:
        kept = targets[: max(len(chosen), len(boxes))]
        visit.choose(Evidence, targets=[*kept[:place], index, *kept[place + 1 :]])

    for place, (label, target) in enumerate(zip(boxes, targets, strict=False)):
        widgets.menu(label, names, target, partial(keep, place), visit.slot(Evidence, "targets"))
    return targets[: len(boxes)]


@controls.reruns_alone
def _patches(sources: CachedSources) -> None:
    with controls.toolbar():
        view = session.current().chosen(Evidence, targets=_pick_classes(sources, "Class", "Beside"))
        controls.option(view, "method", METHODS)
        controls.display(view.display, signed=view.method == "libra")
        export_button("why", lambda: (view, sources))
    link.carry(view)
    st.caption(
        "Red patches speak for the class and blue ones against it."
        if view.method == "libra"
        else "Bright patches speak for the class."
    )
    gallery.show_sheet(view.sheet(sources), flow=220)


def _trust(sources: CachedSources) -> None:
    st.caption(
        "A faithful map drops the prediction fast when its top patches are deleted, and slowly the other "
        "way. A larger gap is better; chance is 0."
    )
    link.carry(Deletion())
    visit, this = session.current(), f"{sources.key(sources.model, sources.picture)} {sources.settings.size}"
    if visit.chosen(ExplainPage).measured != this:
        st.button("Measure on this picture", type="primary", on_click=partial(visit.choose, ExplainPage, measured=this))
        return
    curves = Deletion().curves(sources)
    st.plotly_chart(deletion_figure(curves), config=controls.PLOT)
    with controls.toolbar():
        st.caption("One picture is a noisy test: a method's gap varies by about 0.2 from picture to picture.")
        export_button("faithfulness", lambda: (Deletion(), sources))


def _heads(sources: CachedSources) -> None:
    visit, trace = session.current(), sources.traces[0][0]
    every = {(layer, head): f"{layer}.{head}" for layer, count in enumerate(trace.heads) for head in range(count)}
    off = [head for head in visit.chosen(RunSettings).heads_off if head in every]

    def keep(heads: list[tuple[int, int]]) -> None:
        visit.choose(RunSettings, heads_off=heads)

    with controls.toolbar():
        (target,) = _pick_classes(sources, "Class")
        effects, evidence = Effects(target=target), visit.chosen(Evidence, targets=[target])
        about = "Click a head below"
        widgets.several("Heads switched off (layer.head)", every, off, keep, visit.model, placeholder=about)
        controls.option(evidence, "method", METHODS)
        ablated, rollout = sources.with_settings(heads_off=sorted(off)), Rollout(display=evidence.display)

        def subject() -> tuple[View, Sources]:
            figures: dict[str, tuple[View, Sources]] = {
                "Effects": (effects, sources),
                "Evidence": (evidence, ablated),
                "Rollout": (rollout, ablated),
            }
            return figures[variant({name: name for name in figures})]

        export_button("head-effects", subject)
    link.carry(effects)

    def switch() -> None:
        if clicked := controls.clicked_head(plot_key):
            head = clicked[1:]
            keep([one for one in off if one != head] if head in off else [*off, head])

    left, right = st.columns(2, gap="large")
    with left:
        st.caption(
            "**Estimate**, from one backward pass with all heads on: red heads raise the class's logit, "
            "blue ones lower it."
        )
        plot_key = f"effects_{off}"  # a new key forgets the click, so the same head can be clicked again
        st.plotly_chart(
            effects_figure(effects.table(sources), frozenset(off)).update_layout(
                hoverdistance=-1
            ),  # any part of a cell
            key=plot_key,
            on_select=switch,
            selection_mode="points",
            config=controls.PLOT,
        )
    with right:
        st.caption("**Exact**, from running the model with those heads off.")
        scores = "percent" if trace.has_probabilities else "%.5g"
        st.dataframe(
            ablation_table(trace, ablated.traces[0][0], target),
            hide_index=True,
            column_config=dict.fromkeys(("All on", "Switched off"), st.column_config.NumberColumn(format=scores))
            | {"Fall in logit": st.column_config.NumberColumn(format="%.3f")},
        )
        for column, view in zip(st.columns(2), (evidence, rollout), strict=True):
            with column:
                sheet = view.sheet(ablated)
                gallery.show_sheet(replace(sheet, rows=[sheet.maps]), tallest=26)

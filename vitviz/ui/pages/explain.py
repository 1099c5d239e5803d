"""Why this class: the patches, whether the maps can be trusted, and the heads."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import streamlit as st
from pydantic import Field

from vitviz.declaration import Options
from vitviz.experiments.head_effects import ablation_table
from vitviz.render.interactive import deletion_figure, effects_figure
from vitviz.ui import controls, gallery, link, session, widgets
from vitviz.ui.cached_sources import CachedSources
from vitviz.ui.export_dialog import export_button, variant
from vitviz.ui.words import METHODS, plain
from vitviz.views.ablation import Ablation
from vitviz.views.deletion import Deletion
from vitviz.views.effects import Effects
from vitviz.views.evidence import SIGNED_METHODS, Evidence
from vitviz.views.rollout import Rollout
from vitviz.views.settings import RunSettings
from vitviz.views.sources import Sources
from vitviz.views.view import View

VIEWS = {"evidence": "Which patches", "effects": "Which heads", "deletion": "Can the map be trusted?"}


class ExplainPage(Options):
    kind: Literal["evidence", "effects", "deletion"] = Field("evidence", title="View")
    measured: str = ""
    """What the deletion curves were last asked for."""
    tried_each_head: str = ""
    """The same, of the exact effects."""


def show(sources: CachedSources) -> None:
    model, visit = sources.model, session.current()
    if model.labels is None and not sources.traces[0][0].detections:
        why = model.network.why_no_predictions
        remedy = "Type phrases in the sidebar." if model.network.text else f"{why} ViT-B/16, for one, has a classifier."
        st.info(plain(f"There is no class to explain. {remedy}"))
        return
    if linked := link.follow(Evidence, Effects, Deletion):
        visit.choose(ExplainPage, kind=linked.kind)
        if not isinstance(linked, Evidence) and linked.target is not None:
            visit.choose(Evidence, targets=[linked.target])
    if model.labels is None:
        _patches(sources)
        return
    page = visit.chosen(ExplainPage)
    controls.switch(page, "kind", VIEWS)
    {"evidence": _patches, "effects": _heads, "deletion": _trust}[page.kind](sources)


def _choices(sources: CachedSources) -> dict[int | str, str]:
    """The likeliest first. A phrase is kept as itself, since an edit of the list would give its index to another."""
    model, trace = sources.model, sources.traces[0][0]
    if model.labels is None:
        return {one.query: one.name for one in trace.detections}
    return {
        str(name) if model.prompts else index: f"{name} · {trace.score_text(score)}"
        for index, name, score in trace.predictions(len(model.labels))
    }


def _pick_classes(sources: CachedSources, *boxes: str) -> list[int | str]:
    """The likeliest fill the boxes that the visitor has left alone."""
    visit, names = session.current(), _choices(sources)
    chosen = [target for target in visit.chosen(Evidence).targets if target in names]
    targets = [*chosen, *(one for one in list(names)[: len(boxes)] if one not in chosen)]

    def keep(place: int, target: int | str) -> None:
        kept = targets[: max(len(chosen), len(boxes))]
        visit.choose(Evidence, targets=[*kept[:place], target, *kept[place + 1 :]])

    for place, (label, target) in enumerate(zip(boxes, targets, strict=False)):
        widgets.menu(label, names, target, partial(keep, place), visit.slot(Evidence, "targets"))
    return targets[: len(boxes)]


def _evidence(targets: list[int | str], against: int | str | None = None) -> Evidence:
    """With those of the visitor's options that the method can obey. The page has no control for layers."""
    view = session.current().chosen(Evidence, targets=targets, against=against, layers=None)
    if view.signed and view.method in SIGNED_METHODS:
        return view.changed(display=view.display.changed(log=False))
    return view.changed(signed=False)


@controls.reruns_alone
def _patches(sources: CachedSources) -> None:
    has_classes = sources.model.labels is not None
    with controls.toolbar():
        targets = _pick_classes(sources, "Class" if has_classes else "Detection", "Beside")
        others = {one: name for one, name in _choices(sources).items() if has_classes and one != targets[0]}
        against = session.current().chosen(Evidence).against
        against = against if against in others else None
        view = _evidence([target for target in targets if target != against], against)
        if others:
            # A menu even for two, since buttons would read a name as Markdown.
            names: dict[Any, str] = {None: "No class in particular", **others}
            widgets.menu(names=names, value=against, **controls.binding(view, "against"))
        controls.option(view, "method", METHODS)
        controls.display(view.display, sources.traces[0][0].grid, signed=view.signed)
        export_button("why", lambda: (view, sources))
    if view.method in SIGNED_METHODS:
        controls.option(view, "signed")
    link.carry(view)
    sheet = view.sheet(sources)
    gallery.show_sheet(sheet, flow=220)
    st.caption(plain(sheet.description))


def _asked(sources: CachedSources, option: str, target: int | str, button: str, **look: Any) -> bool:
    """Whether the visitor has asked for some slow work on this picture and class. Until then, a button offers it."""
    visit, this = session.current(), f"{sources.key(sources.model, sources.picture)} {sources.settings.size} {target}"
    if getattr(visit.chosen(ExplainPage), option) == this:
        return True
    st.button(button, on_click=partial(visit.choose, ExplainPage, **{option: this}), **look)
    return False


def _trust(sources: CachedSources) -> None:
    with controls.toolbar():
        (target,) = _pick_classes(sources, "Class")
    view = Deletion(target=target)
    link.carry(view)
    st.caption(
        "A faithful map drops the prediction fast when its top patches are deleted, and slowly the other "
        "way. A larger gap is better; chance is 0."
    )
    if not _asked(sources, "measured", target, "Measure on this picture", type="primary"):
        return
    st.plotly_chart(deletion_figure(view.curves(sources)), config=controls.PLOT)
    with controls.toolbar():
        st.caption("One picture is a noisy test: a method's gap varies by about 0.2 from picture to picture.")
        export_button("faithfulness", lambda: (view, sources))


def _heads(sources: CachedSources) -> None:
    visit, trace = session.current(), sources.traces[0][0]
    every = {(layer, head): f"{layer}.{head}" for layer, count in enumerate(trace.heads) for head in range(count)}
    off = [head for head in visit.chosen(RunSettings).heads_off if head in every]

    def keep(heads: list[tuple[int, int]]) -> None:
        visit.choose(RunSettings, heads_off=heads)

    def subject() -> tuple[View, Sources]:
        figures: dict[str, tuple[View, Sources]] = {"Effects": (effects, sources)}
        if off:
            figures["Before and after"] = Ablation(target=target, method=evidence.method, display=shown), ablated
        figures |= {"Evidence": (evidence, ablated), "Rollout": (rollout, ablated)}
        return variant(figures)

    def switch() -> None:
        if clicked := controls.clicked_head(plot_key):
            head = clicked[1:]
            keep([one for one in off if one != head] if head in off else [*off, head])

    with (toolbar := controls.toolbar()):
        (target,) = _pick_classes(sources, "Class")
        evidence, about = _evidence([target]), "Click a head below"
        widgets.several("Heads switched off (layer.head)", every, off, keep, visit.model, placeholder=about)
        controls.option(evidence, "method", METHODS)
    shown = evidence.display
    ablated, rollout = sources.with_settings(heads_off=sorted(off)), Rollout(display=shown)
    left, right = st.columns(2, gap="large")
    with left:
        above = st.container()
        exact = _asked(sources, "tried_each_head", target, f"Measure each head exactly ({len(every)} passes)")
        effects = Effects(target=target, exact=exact)
        how = "**Exact**, from a pass without each head" if exact else "**Estimate**, from one backward pass"
        above.caption(f"{how}: red heads raise the class's logit, blue ones lower it.")
        plot_key = f"effects_{off}"  # a new key forgets the click, so the same head can be clicked again
        with above:
            progress = partial(
                controls.with_a_bar, words=lambda done, total: f"Switching off head {done + 1} of {total}"
            )
            table = effects.table(replace(sources, progress=progress))
            st.plotly_chart(
                effects_figure(table, frozenset(off)).update_layout(hoverdistance=-1),  # any part of a cell
                key=plot_key,
                on_select=switch,
                selection_mode="points",
                config=controls.PLOT,
            )
    with toolbar:
        export_button("head-effects", subject)
    link.carry(Effects(target=target))
    with right:
        st.caption("**Exact**, from running the model with those heads off.")
        scores = "percent" if trace.has_probabilities else "%.5g"
        st.dataframe(
            ablation_table(trace, ablated.traces[0][0], target),
            hide_index=True,
            column_config=dict.fromkeys(("All on", "Switched off"), st.column_config.NumberColumn(format=scores))
            | {"Fall in logit": st.column_config.NumberColumn(format="%.3f")},
        )
        columns = [st.container(), st.container()] if trace.scene.stack else st.columns(2)
        for column, view in zip(columns, (evidence, rollout), strict=True):
            with column:
                sheet = view.sheet(ablated)
                gallery.show_sheet(replace(sheet, rows=[sheet.maps]), tallest=26)

"""Why this class: the patches, whether the maps can be trusted, and the heads."""

from dataclasses import replace

import streamlit as st

from vitviz.experiments.head_effects import ablation_table
from vitviz.models.labels import short_label
from vitviz.render.interactive import deletion_figure, effects_figure
from vitviz.ui import controls, gallery, link
from vitviz.ui.cached_sources import CachedSources
from vitviz.ui.export_dialog import export_button
from vitviz.ui.words import plain
from vitviz.views.deletion import Deletion
from vitviz.views.effects import Effects
from vitviz.views.evidence import Evidence
from vitviz.views.rollout import Rollout
from vitviz.views.sources import Sources
from vitviz.views.view import View

VIEWS = {"evidence": "Which patches", "effects": "Which heads", "deletion": "Can the map be trusted?"}
METHODS = {"libra": "Libra FullGrad+", "gradient_rollout": "Gradient-weighted rollout"}


def show(sources: CachedSources) -> None:
    if sources.model.labels is None:
        why = sources.model.network.why_no_predictions
        st.info(plain(f"There is no class to explain. {why} ViT-B/16, for one, has a classifier."))
        return
    start = link.starting_view(Evidence, Effects, Deletion)
    kind = controls.choose("View", VIEWS, "explain_view", start.kind, label_visibility="collapsed")
    {"evidence": _patches, "effects": _heads, "deletion": _trust}[kind](sources)


def _pick_class(sources: CachedSources, label: str, rank: int, start: int | str | None) -> int:
    """The likeliest come first; typing searches the rest. Without a `start`, it is the class of that rank."""
    trace = sources.traces[0][0]
    names = {
        index: f"{name} · {trace.score_text(score)}"
        for index, name, score in trace.predictions(len(sources.model.require_labels()))
    }
    key = f"class_{rank}_{hash(sources.key(sources.model, sources.picture))}"
    at = list(names).index(start) if isinstance(start, int) and start in names else min(rank, len(names) - 1)
    return st.selectbox(label, list(names), at, format_func=names.__getitem__, key=key, **controls.KEPT)


@controls.reruns_alone
def _patches(sources: CachedSources) -> None:
    start = link.starting_view(Evidence)
    with controls.toolbar():
        boxes, linked = ("Class", "Beside")[: len(sources.model.require_labels())], dict(enumerate(start.targets))
        targets: list[int | str] = [
            _pick_class(sources, label, rank, linked.get(rank)) for rank, label in enumerate(boxes)
        ]
        method = controls.option(start, "method", METHODS)
        display = controls.display(start.display, signed=method == "libra", clip_key="clip_evidence")
        view = Evidence(targets=targets, method=method, display=display)
        export_button("why", lambda: (view, sources))
    link.carry(view)
    st.caption(
        "Red patches speak for the class and blue ones against it."
        if method == "libra"
        else "Bright patches speak for the class."
    )
    gallery.show_sheet(view.sheet(sources), flow=220)


def _trust(sources: CachedSources) -> None:
    st.caption(
        "A faithful map drops the prediction fast when its top patches are deleted, and slowly the other "
        "way. A larger gap is better; chance is 0."
    )
    link.carry(Deletion())
    this = (sources.key(sources.model, sources.picture), sources.settings.size)
    if st.session_state.get("trust_asked") != this:
        st.button(
            "Measure on this picture",
            type="primary",
            on_click=lambda: st.session_state.update(trust_asked=this),
        )
        return
    curves = Deletion().curves(sources)
    st.plotly_chart(
        deletion_figure(curves, short_label(sources.traces[0][0].predictions(1)[0][1])), config=controls.PLOT
    )
    with controls.toolbar():
        st.caption("One picture is a noisy test: a method's gap varies by about 0.2 from picture to picture.")
        export_button("faithfulness", lambda: (Deletion(), sources))


def _heads(sources: CachedSources) -> None:
    model, trace = sources.model, sources.traces[0][0]
    key = f"off_{hash(sources.models[0][0].key)}"
    every = {f"{layer}.{head}": (layer, head) for layer, count in enumerate(model.heads) for head in range(count)}
    with controls.toolbar():
        target = _pick_class(sources, "Class", 0, link.starting_view(Effects).target)
        effects = Effects(target=target)
        chosen = st.multiselect(
            "Heads switched off (layer.head)",
            list(every),
            key=key,
            placeholder="Click a head below",
            select_all=False,
            **controls.KEPT,
        )
        method = controls.option(Evidence(), "method", METHODS)
        ablated = sources.with_settings(heads_off=sorted(every[name] for name in chosen if name in every))
        evidence = Evidence(targets=[target], method=method)

        def subject() -> tuple[View, Sources]:
            figures: dict[str, tuple[View, Sources]] = {
                "Effects": (effects, sources),
                "Evidence": (evidence, ablated),
                "Rollout": (Rollout(), ablated),
            }
            return figures[controls.choose("Figure", {name: name for name in figures}, "effects_figure")]

        export_button("head-effects", subject)
    link.carry(effects)

    def switch() -> None:
        if clicked := controls.clicked_head(plot_key):
            name = f"{clicked[1]}.{clicked[2]}"
            st.session_state[key] = [one for one in chosen if one != name] if name in chosen else [*chosen, name]

    left, right = st.columns(2, gap="large")
    with left:
        st.caption(
            "**Estimate**, from one backward pass with all heads on: red heads raise the class's logit, "
            "blue ones lower it."
        )
        plot_key = f"effects_{'_'.join(chosen)}"  # a new key forgets the click, so the same head can be clicked again
        st.plotly_chart(
            effects_figure(effects.table(sources), frozenset(ablated.settings.heads_off)),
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
        for column, view in zip(st.columns(2), (evidence, Rollout()), strict=True):
            with column:
                sheet = view.sheet(ablated)
                gallery.show_sheet(replace(sheet, rows=[sheet.maps]), tallest=26)

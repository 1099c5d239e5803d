"""Why this class: the patches, whether the maps can be trusted, and the heads."""

from dataclasses import replace
from typing import Any

import streamlit as st

from vitviz.experiments.deletion import faithfulness
from vitviz.experiments.head_effects import ablation_table, head_effects
from vitviz.figures.interactive import deletion_figure, effects_figure
from vitviz.models.labels import short_label
from vitviz.recipes.kinds import Deletion, Effects, Evidence, Kind, Rollout
from vitviz.ui import controls, gallery
from vitviz.ui.cached_sources import CachedSources
from vitviz.ui.export_dialog import export_button
from vitviz.ui.words import plain
from vitviz.views.sources import Sources

VIEWS = {"patches": "Which patches", "heads": "Which heads", "trust": "Can the map be trusted?"}
METHODS = {"libra": "Libra FullGrad+", "gradient_rollout": "Gradient-weighted rollout"}


def show(sources: CachedSources) -> None:
    if sources.model.labels is None:
        why = sources.model.network.why_no_predictions
        st.info(plain(f"There is no class to explain. {why} ViT-B/16, for one, has a classifier."))
        return
    view = controls.choose("View", VIEWS, "explain_view", label_visibility="collapsed")
    {"patches": _patches, "heads": _heads, "trust": _trust}[view](sources)


def _pick_class(sources: CachedSources, label: str, rank: int) -> int:
    """The likeliest come first; typing searches the rest."""
    trace = sources.traces[0][0]
    names = {
        index: f"{name} · {trace.score_text(score)}"
        for index, name, score in trace.predictions(len(sources.model.require_labels()))
    }
    key = f"class_{rank}_{hash(sources.key(sources.model, sources.picture))}"
    return st.selectbox(
        label, list(names), min(rank, len(names) - 1), format_func=names.__getitem__, key=key, **controls.KEPT
    )


def _pick_method() -> Any:
    return st.selectbox(
        "Method", list(METHODS), format_func=METHODS.__getitem__, key="method", width=230, **controls.KEPT
    )


@controls.reruns_alone
def _patches(sources: CachedSources) -> None:
    with controls.toolbar():
        boxes = ("Class", "Beside")[: len(sources.model.require_labels())]
        targets: list[int | str] = [_pick_class(sources, label, rank) for rank, label in enumerate(boxes)]
        method = _pick_method()
        kind = Evidence(
            targets=targets,
            method=method,
            display=controls.display(signed=method == "libra", of_evidence=True),
        )
        export_button("why", lambda: (kind, sources))
    st.caption(
        "Red patches speak for the class and blue ones against it."
        if method == "libra"
        else "Bright patches speak for the class."
    )
    gallery.show_sheet(kind.sheet(sources), flow=220)


def _trust(sources: CachedSources) -> None:
    st.caption(
        "A faithful map drops the prediction fast when its top patches are deleted, and slowly the other "
        "way. A larger gap is better; chance is 0."
    )
    this = (sources.key(sources.model, sources.picture), sources.size)
    if st.session_state.get("trust_asked") != this:
        st.button(
            "Measure on this picture",
            type="primary",
            on_click=lambda: st.session_state.update(trust_asked=this),
        )
        return
    curves = sources.run(faithfulness, sources.model, sources.picture, size=sources.size)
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
        target = _pick_class(sources, "Class", 0)
        chosen = st.multiselect(
            "Heads switched off (layer.head)",
            list(every),
            key=key,
            placeholder="Click a head below",
            select_all=False,
            **controls.KEPT,
        )
        method = _pick_method()
        ablated = replace(sources, heads_off=tuple(sorted(every[name] for name in chosen if name in every)))
        evidence = Evidence(targets=[target], method=method)

        def subject() -> tuple[Kind, Sources]:
            figures: dict[str, tuple[Kind, Sources]] = {
                "Effects": (Effects(target=target), sources),
                "Evidence": (evidence, ablated),
                "Rollout": (Rollout(), ablated),
            }
            return figures[controls.choose("Figure", {name: name for name in figures}, "effects_figure")]

        export_button("head-effects", subject)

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
        effects = sources.run(head_effects, model, sources.picture, target=target, size=sources.size)
        plot_key = f"effects_{'_'.join(chosen)}"  # a new key forgets the click, so the same head can be clicked again
        st.plotly_chart(
            effects_figure(effects, frozenset(ablated.heads_off)),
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
        for column, kind in zip(st.columns(2), (evidence, Rollout()), strict=True):
            with column:
                sheet = kind.sheet(ablated)
                gallery.show_sheet(replace(sheet, rows=[sheet.maps]), tallest=26)

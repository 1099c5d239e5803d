"""Controls that several pages share, so that they use the same words and keep the same values."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, get_args

import streamlit as st

from vitviz.figures.sheets import Sheet
from vitviz.options import Colormap, Display
from vitviz.ui import session
from vitviz.ui.words import explained

Value = TypeVar("Value")

KEPT: dict[str, Any] = {"persist_state": "session"}
PLOT = {"displayModeBar": False}


def reruns_alone(view: Callable[..., None]) -> Callable[..., None]:
    """Its options skip the sidebar and the menu. They cannot interrupt a run, so keep long waits outside it."""
    return st.fragment(explained()(view))


def toolbar() -> Any:
    return st.container(horizontal=True, vertical_alignment="bottom")


def choose(label: str, options: Mapping[Value, str], key: str, **settings: Any) -> Value:
    """One of a few, the first by default."""
    first = next(iter(options))
    picked = st.segmented_control(
        label,
        list(options),
        default=first,
        required=True,
        format_func=options.__getitem__,
        key=key,
        **KEPT,
        **settings,
    )
    return picked if picked in options else first


def index_slider(label: str, count: int, key: str, default: int) -> int:
    """0 to count − 1. Each count keeps its own value, so a change of model cannot leave it out of range."""
    return (
        st.slider(label, 0, count - 1, min(default, count - 1), key=f"{key}_{count}", width=250, **KEPT)
        if count > 1
        else 0
    )


def several(label: str, names: Sequence[str], default: Sequence[str], key: str, **settings: Any) -> list[str]:
    """Follows the sidebar until the user makes a choice of their own."""
    chosen = [name for name in st.session_state.get(f"{key}_chosen", ()) if name in names]
    st.session_state[key] = chosen or list(default)

    return [
        name
        for name in st.multiselect(
            label, names, key=key, on_change=keep_choice, args=(key,), select_all=False, **settings
        )
        if name in names
    ]


def keep_choice(key: str) -> None:
    if key in st.session_state:
        st.session_state[f"{key}_chosen"] = st.session_state[key]


def models_to_compare() -> list[str]:
    state = session.current()
    about = "Add your own in the sidebar. Where their crops differ, all are given the whole picture."
    current = state.models[state.model]
    baseline = [
        name
        for name, one in state.models.items()
        if current.weights and one.source == current.source and not one.weights
    ]
    return several("Models", list(state.models), [*baseline[:1], state.model], "compared", help=about, max_selections=6)


def same_part() -> bool:
    about = "Otherwise one model's crop against another's squash would confound the comparison."
    return st.toggle("All models see the same part of a picture", True, key="same_part", help=about, **KEPT)


def display(*, signed: bool = False, of_evidence: bool = False) -> Display:
    with st.popover("Display"):
        values: dict[str, Any] = {
            "smooth": st.toggle("Smooth between patches", True, key="smooth", **KEPT),
            "opacity": st.slider("Opacity", 0.0, 1.0, Display().opacity, 0.05, key="opacity", **KEPT),
            "scale": choose("Scale", {"each": "Each map its own", "shared": "Shared"}, "scale"),
            "clip": st.toggle(
                "Clip sink patches",
                of_evidence,
                key="clip_evidence" if of_evidence else "clip",
                help="A few patches that most queries attend to.",
                **KEPT,
            ),
        }
        if not signed:
            values |= {
                "cmap": st.selectbox("Colour map", get_args(Colormap), key="cmap", **KEPT),
                "log": st.toggle("Log scale", key="log", **KEPT),
                "outline": st.toggle(
                    "Outline 60% of the attention",
                    key="outline",
                    help="The fewest patches that hold it, as in DINO.",
                    **KEPT,
                ),
            }
    return Display.checked(values)


def offer_clipping(sheet: Sheet) -> None:
    if sheet.flattened and not sheet.display.clip:
        with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="center"):
            st.caption("A few sink patches flatten these maps.", width="content")
            st.button("Clip them", type="tertiary", on_click=lambda: st.session_state.update(clip=True))


def clicked_head(key: str) -> tuple[str, int, int] | None:
    """(model, layer, head) of the point just clicked in a Plotly chart."""
    for point in st.session_state[key].selection.points:
        if found := point.get("customdata"):
            model, layer, head = found.values() if isinstance(found, Mapping) else found
            return str(model), int(layer), int(head)
    return None

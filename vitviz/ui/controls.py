"""Controls that several pages share, so that they use the same words and keep the same values."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, get_args

import streamlit as st

from vitviz.declaration import Options
from vitviz.options import COLORMAPS, Display
from vitviz.render.sheets import Sheet
from vitviz.ui import session
from vitviz.ui.words import explained
from vitviz.views.settings import RunSettings

Value = TypeVar("Value")

KEPT: dict[str, Any] = {"persist_state": "session"}
MOST_BUTTONS = 3
SLIDER_STEP = 0.05
PLOT = {"displayModeBar": False}


def reruns_alone(view: Callable[..., None]) -> Callable[..., None]:
    """Its options skip the sidebar and the menu. They cannot interrupt a run, so keep long waits outside it."""
    return st.fragment(explained()(view))


def toolbar() -> Any:
    return st.container(horizontal=True, vertical_alignment="bottom")


def choose(label: str, options: Mapping[Value, str], key: str, start: Any = None, **settings: Any) -> Value:
    """One of a few: at first `start` if it is among them, or else the first."""
    first = start if start in options else next(iter(options))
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


def described(options: Options, name: str) -> dict[str, Any]:
    """The label and the help of a declared option, as Streamlit's controls take them."""
    field = type(options).model_fields[name]
    return {"label": field.title, "help": field.description}


def option(start: Options, name: str, names: Mapping[Any, str] | None = None, **settings: Any) -> Any:
    """The control of a declared switch, fraction or choice, at first as in `start`. `names` are for the choices."""
    field, value = type(start).model_fields[name], getattr(start, name)
    settings = described(start, name) | {"key": name} | settings
    if field.annotation is bool:
        return st.toggle(value=value, **KEPT, **settings)
    if field.annotation is float:
        stays_below_one = any(hasattr(bound, "lt") for bound in field.metadata)
        top = 1 - SLIDER_STEP if stays_below_one else 1.0
        value = min(float(value), top)
        return st.slider(min_value=0.0, max_value=top, value=value, step=SLIDER_STEP, **KEPT, **settings)
    names = names or {choice: choice.capitalize() for choice in get_args(field.annotation)}
    if len(names) <= MOST_BUTTONS:
        return choose(options=names, start=value, **settings)
    at = list(names).index(value) if value in names else 0
    return st.selectbox(options=list(names), index=at, format_func=names.__getitem__, **KEPT, **settings)


def index_slider(label: str, count: int, key: str, default: int, **settings: Any) -> int:
    """0 to count − 1. Each count keeps its own value, so a change of model cannot leave it out of range."""
    if count < 2:
        return 0
    return st.slider(label, 0, count - 1, within(default, count), key=f"{key}_{count}", width=250, **KEPT, **settings)


def within(index: int, count: int) -> int:
    """The nearest index from 0 to count − 1, where −1 is the last."""
    return min(index, count - 1) if index >= 0 else max(index + count, 0)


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


def same_part(models: Sequence[str]) -> bool:
    usual = RunSettings()
    return option(usual, "same_part") if len(models) > 1 else usual.same_part


def display(start: Display, *, signed: bool = False, clip_key: str = "clip") -> Display:
    """A signed map has fixed colours. A page that clips by default keeps that choice under a key of its own."""
    with st.popover("Display"):
        values = {name: option(start, name) for name in ("smooth", "opacity")}
        values["scale"] = option(start, "scale", {"each": "Each map its own", "shared": "Shared"})
        values["clip"] = option(start, "clip", key=clip_key)
        if not signed:
            values |= {name: option(start, name) for name in ("log", "outline")}
            values["cmap"] = option(start, "cmap", {name: name.capitalize() for name in COLORMAPS})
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

"""The view of a sample picture as a URL. A link can only choose among what the page already lists."""

import contextlib
import json
import re
from typing import TYPE_CHECKING, Any, TypeVar

import streamlit as st

from vitviz.errors import VitvizError
from vitviz.ui import session
from vitviz.ui.session import Session

if TYPE_CHECKING:
    from vitviz.views.view import View

AnyView = TypeVar("AnyView", bound="View")

RESOLUTIONS = (224, 336, 448, 672, 896)
SIZES = [f"long:{side}" for side in RESOLUTIONS]


def opened_session() -> Session:
    """A new visitor's, as their link asks."""
    state, asked = session.fresh(), st.query_params
    if asked.get("picture") in state.pictures:
        state.picture = asked["picture"]
    if asked.get("model") in state.models:
        state.model = asked["model"]
    if asked.get("size") in SIZES:
        state.size = asked["size"]
    if crop := re.fullmatch(r"(\d{1,6})_(\d{1,6})_(\d{1,6})_(\d{1,6})", asked.get("crop", "")):
        state.crops[state.picture] = int(crop[1]), int(crop[2]), int(crop[3]), int(crop[4])
    state.selection = _json_object(asked.get("view", ""))
    state.linked = {(state.picture, state.model): _json_object(asked.get("options", ""))}
    return state


def _json_object(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        return dict(json.loads(text))
    return {}


def starting_view(*views: type[AnyView]) -> AnyView:
    """Where a page's controls start: the link's view if it is one of these, or else the first with its defaults."""
    state = session.current()
    for view in views:
        with contextlib.suppress(VitvizError):
            return view.checked(state.linked.get((state.picture, state.model), {}))
    return views[0].checked({})


def carry(view: "View") -> None:
    """Puts the options of the page's view in the URL."""
    state, options = session.current(), {"kind": view.kind} | view.model_dump(exclude_defaults=True)
    state.page_options[state.page] = json.dumps(options, separators=(",", ":"))
    write(state)


def write(state: Session) -> None:
    """An upload's name stays out of the address bar, and so out of the browser's history."""
    parts = {
        "picture": state.picture,
        "model": state.model,
        "size": state.size,
        "crop": "_".join(map(str, state.crops.get(state.picture, ()))),
        "view": state.selection and json.dumps(state.selection, separators=(",", ":")),
        "options": state.page_options.get(state.page),
    }
    wanted = (
        {name: str(value) for name, value in parts.items() if value}
        if state.shows_sample and state.shows_listed_model
        else {}
    )
    if wanted != st.query_params.to_dict():
        st.query_params.from_dict(wanted)

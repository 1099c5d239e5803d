"""The view of a sample picture as a URL. A link can only choose among what the page already lists."""

import contextlib
import json
import re
from typing import TYPE_CHECKING

import streamlit as st

if TYPE_CHECKING:
    from vitviz.ui.session import Session

RESOLUTIONS = (224, 336, 448, 672, 896)
SIZES = [f"long:{side}" for side in RESOLUTIONS]


def read(state: "Session") -> None:
    asked = st.query_params
    if asked.get("picture") in state.pictures:
        state.picture = asked["picture"]
    if asked.get("model") in state.models:
        state.model = asked["model"]
    if asked.get("size") in SIZES:
        state.size = asked["size"]
    if crop := re.fullmatch(r"(\d{1,6})_(\d{1,6})_(\d{1,6})_(\d{1,6})", asked.get("crop", "")):
        state.crops[state.picture] = int(crop[1]), int(crop[2]), int(crop[3]), int(crop[4])
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        state.selection = dict(json.loads(asked.get("view", "{}")))


def write(state: "Session") -> None:
    """An upload's name stays out of the address bar, and so out of the browser's history."""
    parts = {
        "picture": state.picture,
        "model": state.model,
        "size": state.size,
        "crop": "_".join(map(str, state.crops.get(state.picture, ()))),
        "view": state.selection and json.dumps(state.selection, separators=(",", ":")),
    }
    wanted = (
        {name: str(value) for name, value in parts.items() if value}
        if state.shows_sample and state.shows_listed_model
        else {}
    )
    if wanted != st.query_params.to_dict():
        st.query_params.from_dict(wanted)

"""The view of a sample picture as a URL. A link can only choose among what the page already lists."""

import contextlib
import json
import re
from typing import Any

import streamlit as st

from vitviz.declaration import Options
from vitviz.errors import VitvizError
from vitviz.ui import server, session
from vitviz.ui.belongings import listed_models, samples
from vitviz.ui.visit import Visit

RESOLUTIONS = (224, 336, 448, 672, 896)
SIZES = [f"long:{side}" for side in RESOLUTIONS]
PARAMETERS = ("picture", "model", "phrases", "beside", "size", "crop", "view", "options")
OF_A_PAGE = ("view", "options")


def is_allowed(size: str) -> bool:
    """One that the owner named, or no larger than those that the sidebar lists."""
    sides = re.fullmatch(r"(?:long:|([1-9]\d{1,2})x)([1-9]\d{1,2})", size)
    return size == server.settings.size or bool(sides and max(map(int, sides.groups("0"))) <= RESOLUTIONS[-1])


def arrive(page: session.Session) -> None:
    """A link starts afresh, so that it shows everyone the same. The tab's own address, as in a reload, is no link."""
    asked = {name: st.query_params[name] for name in PARAMETERS if name in st.query_params}
    if not asked or (page.tab in page.visitor.tabs and asked == page.visit.address):
        return
    visit = page.visit = Visit.fresh(page.visitor.own)
    named = (digest for digest, file in samples().items() if file.name == asked.get("picture"))
    visit.picture = next(named, visit.picture)
    if asked.get("model") in listed_models():
        visit.study(asked["model"])
        visit.phrases = {visit.model: asked["phrases"]} if "phrases" in asked else {}
    if asked.get("beside") in listed_models():
        visit.beside = asked["beside"]
    if is_allowed(asked.get("size", "")):
        visit.size = asked["size"]
    if crop := re.fullmatch(r"(\d{1,6})_(\d{1,6})_(\d{1,6})_(\d{1,6})", asked.get("crop", "")):
        visit.crops[visit.picture] = int(crop[1]), int(crop[2]), int(crop[3]), int(crop[4])
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        visit.linked = dict(json.loads(asked.get("view") or asked.get("options", "")))


def follow(*views: type[Options]) -> Any:
    """If the page was opened by a link to one of these views, its options become the visitor's. Returns it, once."""
    visit = session.current()
    options, visit.linked = visit.linked, {}
    for view in views if options else ():
        with contextlib.suppress(VitvizError):
            linked = view.checked(options)
            visit.choose(view, **linked.model_dump(exclude_unset=True))
            return linked
    return None


def carry(shown: Options, parameter: str = "options") -> None:
    """Puts what the page shows in the URL. Stars are the visitor's own, and stay out."""
    options = shown.model_dump(include={"kind"}) | shown.model_dump(exclude_defaults=True, exclude={"starred"})
    write({parameter: json.dumps(options, separators=(",", ":"))})


def write(of_page: dict[str, str]) -> None:
    """An upload's name stays out of the address bar, and so out of the browser's history."""
    visit = session.current()
    parts = {
        "picture": visit.file.name,
        "model": visit.model,
        "phrases": visit.phrases.get(visit.model),
        "beside": visit.beside if visit.beside in listed_models() else None,
        "size": visit.size,
        "crop": "_".join(map(str, visit.crops.get(visit.picture, ()))),
        **of_page,
    }
    is_public = visit.picture not in visit.own.uploads and visit.shows_listed_model
    visit.address = {name: value for name, value in parts.items() if value} if is_public else {}
    if visit.address != st.query_params.to_dict():
        st.query_params.from_dict(visit.address)


def write_sidebar() -> None:
    """Before the page has its say, which may be after a long wait for the model."""
    write({name: st.query_params[name] for name in OF_A_PAGE if name in st.query_params})

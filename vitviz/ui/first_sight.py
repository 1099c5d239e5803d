"""The default model's explorer on a sample, kept on disk, so that a later start shows it while the model loads."""

from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import streamlit as st

from vitviz.errors import VitvizError
from vitviz.files import digest_of, write_whole
from vitviz.models.catalog import DEFAULT_MODEL, HUB_PREFIX
from vitviz.ui import caches, server, session
from vitviz.ui.belongings import samples
from vitviz.viewer import assets

LIBRARIES = ("torch", "transformers", "numpy", "pillow", "matplotlib")
KEY = "first_sight"


def show() -> None:
    """Only what this very code made of these very weights. The page's own explorer takes its place."""
    _code()
    if session.current().choice.key in caches.models or not (key := _key()):
        return
    with suppress(OSError):
        kept_for, _, payload = _file().read_bytes().partition(b"\n")
        if kept_for == key:
            viewer = st.components.v2.component("vitviz_first_sight", js=assets.SCRIPT, css=assets.STYLE)
            viewer(key=KEY, data=payload, on_report_change=_keep_changes)


def keep(payload: bytes) -> None:
    with suppress(OSError, VitvizError):
        if (key := _key()) and not (_file().is_file() and _file().read_bytes().startswith(key)):
            write_whole({_file(): key + b"\n" + payload})


def hand_over(*, is_exploring: bool) -> None:
    """What the visitor chose meanwhile reaches the page as a link's options do."""
    if (changes := st.session_state.pop("chosen_at_first_sight", None)) and is_exploring and _key():
        session.current().linked = changes


def _keep_changes() -> None:
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        (changes,) = st.session_state[KEY]["report"]["changes"].values()
        st.session_state.chosen_at_first_sight = dict(changes)


def _key() -> bytes | None:
    """Of all that the payload depends on. None for a visit that differs from a newcomer's."""
    visit = session.current()
    choice = visit.choice
    is_default = choice.source == HUB_PREFIX + DEFAULT_MODEL and not (choice.weights or choice.options)
    chosen = visit.size, visit.beside, visit.crops, visit.linked, visit.options, *visit.own.stars.values()
    if not is_default or visit.picture != next(iter(samples())) or any(chosen):
        return None
    from vitviz.models.sources import hub

    if not (config := hub.cached(DEFAULT_MODEL, "config.json")):
        return None
    weights = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(config.parent.iterdir())]
    made_from = _code(), weights, choice.key, visit.file.name, visit.picture, server.settings.device
    return digest_of(repr(made_from).encode()).encode()


@cache
def _code() -> list[str]:
    """Read at the start, since the files may change under a running server."""
    files = sorted(file for file in Path(__file__).parents[1].rglob("*") if file.suffix in (".py", ".js"))
    return [*map(version, LIBRARIES), *(digest_of(file.read_bytes()) for file in files)]


def _file() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE) / "vitviz" / "first-explorer"

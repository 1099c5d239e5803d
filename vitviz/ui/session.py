"""One open page, joined to its browser's belongings and its tab's visit. Streamlit may end a session at any time."""

import gc
import re
import threading
import time
from collections import ChainMap
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import streamlit as st
from starlette.formparsers import MultiPartParser
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from vitviz.files import InputFile
from vitviz.ui import server
from vitviz.ui.caches import ByteCache
from vitviz.ui.visit import Visit
from vitviz.ui.visitors import GIGABYTE, Visitor, Visitors

if TYPE_CHECKING:
    from vitviz.views.sources import Sources

SWEEP_SECONDS = 30
PHONE_PIXELS = 520  # as in page.css
MOST_BYTES, MOST_BYTES_SHARED = 12 * GIGABYTE, 4 * GIGABYTE
SCRIPT = files("vitviz.ui").joinpath("browser.js").read_text("utf-8")

MultiPartParser.spool_max_size = 0  # no limit: past it, an upload would go through a temporary file

_starting = threading.Lock()


@dataclass
class Session:
    key: str
    tab: str
    visitor: Visitor
    visit: Visit
    opened_from: "Sources | None" = None
    """What was plotted, from the click on one of its heads until the explorer shows that head."""
    pages: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """To be shown once."""
    upload_round: int = 0
    """Part of each uploader's key, so that all of them empty when it goes up."""
    under_picture: Any = None
    """The sidebar's place for a file's own controls, which wait for the model."""
    slices: int | None = None
    """The current model's."""
    held: ChainMap[Any, Any] = field(default_factory=lambda: ChainMap({}, {}))
    """What this run and the last one used. A page too large for the caches still runs no model twice."""

    def begin_run(self) -> None:
        if self.held.maps[0]:
            self.held = ChainMap({}, self.held.maps[0])
        visitor = self.visitor = visitors().arrive(self.key, _session_id())
        visitor.tabs[self.tab] = visitor.last_tab = self.visit
        self.visit.own = visitor.own
        visitor.own.settle_attempts()
        gone = self.visit.leave_what_is_gone()
        self.problems += [visitor.notice] if visitor.notice else gone
        visitor.notice = ""

    def hold(self, key: Hashable, make: Callable[[], Any]) -> Any:
        value = self.held[key] = self.held[key] if key in self.held else make()
        return value

    def recall(self, cache: ByteCache, key: Hashable, make: Callable[[], Any], waiting: Callable[[Any], Any]) -> Any:
        """`waiting` is given the work to do, when there is any, so that it can show progress."""
        work = partial(cache.get, key, make)
        return self.hold(key, work if key in cache else partial(waiting, work))

    def discard_uploads(self, uploaded: list[Any]) -> None:
        """Streamlit would keep its own copy of each until the visitor leaves."""
        context = get_script_run_ctx()
        for one in uploaded if context else ():
            context.uploaded_file_mgr.remove_file(context.session_id, one.file_id)  # type: ignore[union-attr]
        self.upload_round += 1

    def take_uploads(self, uploaded: list[Any]) -> list[InputFile]:
        """For keeping, if the server has room for them."""
        self.discard_uploads(uploaded)
        visitors().make_room(self.visit.own, sum(one.size for one in uploaded))
        return [as_file(one) for one in uploaded]


def as_file(uploaded: Any) -> InputFile:
    return InputFile(uploaded.name, uploaded.getvalue())


def page() -> Session:
    return st.session_state.session


def current() -> Visit:
    return page().visit


def browser_keys() -> tuple[str, str] | None:
    """(browser, tab), once the browser has answered. It is asked only by a new session."""
    asks = "session" not in st.session_state
    script = st.components.v2.component("vitviz_browser", js=SCRIPT)
    script(key="browser", data={"asks": asks and _session_id()}, on_keys_change=lambda: None)
    _wake()
    keys = str(_browsers_answer().get("browser")), str(_browsers_answer().get("tab"))
    return keys if all(re.fullmatch(r"[0-9a-f]{32}", key) for key in keys) else None


def is_on_a_phone() -> bool:
    """By the window's width when the page was loaded."""
    return _browsers_answer().get("width") in range(PHONE_PIXELS + 1)


def _browsers_answer() -> dict[str, Any]:
    answer = st.session_state.get("browser", {}).get("keys")
    return answer if isinstance(answer, dict) else {}


@st.fragment(run_every="7d")
def _wake() -> None:
    """A page with a timer is run again as soon as it reconnects. Any other would lose the next click to that."""


def start(key: str, tab: str) -> Session:
    visitor = visitors().arrive(key, _session_id())
    st.session_state.session = Session(key, tab, visitor, visitor.visit_for(tab))
    return page()


def visitors() -> Visitors:
    with _starting:
        return _swept_visitors()


@cache
def _swept_visitors() -> Visitors:
    everyone = Visitors(MOST_BYTES_SHARED if server.is_shared() else MOST_BYTES, _is_connected)

    def sweep() -> None:
        while True:
            time.sleep(SWEEP_SECONDS)
            everyone.sweep()
            gc.collect()

    threading.Thread(target=sweep, daemon=True).start()
    return everyone


def _is_connected(session: str) -> bool:
    return runtime.exists() and runtime.get_instance().is_active_session(session)


def _session_id() -> str:
    context = get_script_run_ctx()
    assert context
    return context.session_id

"""Every browser's belongings and tabs, kept for a while after it leaves, within one bound on memory."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import LRUCache

from vitviz.errors import VitvizError
from vitviz.ui.belongings import Belongings
from vitviz.ui.visit import Visit

KEPT_HOURS = 2
MOST_BROWSERS = 1000
MOST_TABS = 16
GIGABYTE = 2**30


@dataclass(eq=False)
class Visitor:
    own: Belongings = field(default_factory=Belongings)
    tabs: LRUCache[str, Visit] = field(default_factory=lambda: LRUCache(MOST_TABS))
    last_tab: Visit | None = None
    sessions: set[str] = field(default_factory=set)
    """Streamlit's, of which those that are connected count."""
    seen: float = 0
    notice: str = ""
    """What was dropped during an absence."""

    def visit_for(self, tab: str) -> Visit:
        """A tab goes on where it was, and a new one starts from the last. Two pages never share one `Visit`."""
        earlier = self.tabs.get(tab) or self.last_tab
        return earlier.copy() if earlier else Visit.fresh(self.own)

    def give_up(self, why: str) -> None:
        if self.own.give_up():
            self.notice = f"Your uploads, checkpoints, stars and surveys were dropped {why}; add them again."


class Visitors:
    def __init__(
        self, most_bytes: int, is_connected: Callable[[str], bool], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._most_bytes, self._is_connected, self._clock = most_bytes, is_connected, clock
        self._by_key: dict[str, Visitor] = {}
        self._lock = threading.RLock()

    def arrive(self, key: str, session: str) -> Visitor:
        with self._lock:
            visitor = self._by_key.get(key) or self._by_key.setdefault(key, Visitor())
            visitor.sessions.add(session)
            visitor.seen = self._clock()
            if len(self._by_key) > MOST_BROWSERS:
                self._forget_one()
            return visitor

    def sweep(self) -> None:
        """Called now and then. It also stops a survey that nobody can come back to."""
        with self._lock:
            for visitor in self._absent():
                if self._clock() - visitor.seen > KEPT_HOURS * 3600:
                    visitor.give_up(f"after {KEPT_HOURS} hours away")

    def make_room(self, own: Belongings, more: int) -> None:
        """For `more` bytes in `own`, at the cost of those who have been away longest."""
        with self._lock:
            absent = [visitor for visitor in self._absent() if visitor.own is not own and visitor.own.nbytes]
            excess = sum(visitor.own.nbytes for visitor in self._by_key.values()) + more - self._most_bytes
            if excess > sum(visitor.own.nbytes for visitor in absent):
                raise VitvizError(
                    f"The server keeps {self._most_bytes / GIGABYTE:g} GB of uploads, and has no room for this; "
                    "remove a checkpoint or a survey's pictures, or upload less."
                )
            for visitor in absent:
                if excess > 0:
                    excess -= visitor.own.nbytes
                    visitor.give_up("while you were away, to make room for others")

    def _absent(self) -> list[Visitor]:
        """Those who have been away longest come first."""
        for visitor in self._by_key.values():
            if any(map(self._is_connected, visitor.sessions)):
                visitor.seen = self._clock()
            visitor.sessions = set(filter(self._is_connected, visitor.sessions))
        return sorted((one for one in self._by_key.values() if not one.sessions), key=lambda one: one.seen)

    def _forget_one(self) -> None:
        """One with nothing to lose, if there is any."""
        if absent := self._absent():
            oldest = min(absent, key=lambda visitor: visitor.own.nbytes > 0)
            oldest.own.give_up()
            self._by_key = {key: visitor for key, visitor in self._by_key.items() if visitor is not oldest}

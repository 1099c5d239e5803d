"""Text on the page. Whatever a user typed or named stays text."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from typing import TYPE_CHECKING, Any

import streamlit as st

from vitviz.errors import VitvizError

if TYPE_CHECKING:
    from vitviz.core.trace import Trace


def plain(text: str) -> str:
    """Markdown that shows `text` as it is."""
    # Links and emoji are found after unescaping, so a word joiner breaks those up.
    text = re.sub(r"(:(?=\S)|www(?=\.)|@(?=[\w-]+\.[a-z]))", "\\1\u2060", " ".join(text.split()))
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except VitvizError as error:
        st.error(plain(str(error)))


def listed_or_typed(label: str, names: Mapping[str, str], **settings: Any) -> str:
    """One of a list, or the user's own words. Enter after part of a listed name means that one."""
    chosen = st.selectbox(
        label, list(names), format_func=lambda one: names.get(one, one), accept_new_options=True, **settings
    )
    chosen = (chosen or "").strip()
    starts = (one for one, name in names.items() if chosen and name.casefold().startswith(chosen.casefold()))
    return chosen if chosen in names else next(starts, chosen)


def show_predictions(trace: "Trace", logits: Any = None) -> None:
    """Of the trace, or of other `logits` of its model."""
    rows = (
        f'<span title="{escape(name)}">{escape(name)}</span><span>{trace.score_text(score)}</span>'
        + (f'<i style="width:{max(score, 0.01):.1%}"></i>' if trace.has_probabilities else "")
        for _, name, score in trace.predictions(logits=logits)
    )
    st.html(f'<div class="classes">{"".join(rows)}</div>')

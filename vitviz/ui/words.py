"""Text on the page. Whatever a user typed or named stays text."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from typing import TYPE_CHECKING, Any, get_args

import streamlit as st

from vitviz.errors import VitvizError
from vitviz.vocabulary import MAP_NAMES, Method

if TYPE_CHECKING:
    from vitviz.core.trace import Trace

SHOWN_CLASSES = 5
METHODS = {method: MAP_NAMES[method][0].upper() + MAP_NAMES[method][1:] for method in get_args(Method)}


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


def completed(chosen: Any, names: Mapping[Any, str]) -> Any:
    """One of a list, or the user's own words. Enter after the start of a listed name means that one."""
    if chosen in names or not isinstance(chosen, str):
        return chosen
    typed = chosen.strip()
    return next((one for one, name in names.items() if typed and name.casefold().startswith(typed.casefold())), typed)


def show_predictions(trace: "Trace", logits: Any = None, count: int = SHOWN_CLASSES) -> None:
    """Of the trace, or of other `logits` of its model."""
    rows = (
        f'<span title="{escape(name)}">{escape(name)}</span><span>{trace.score_text(score)}</span>'
        + (f'<i style="--share:{score:.1%}"></i>' if trace.has_probabilities else "")
        for _, name, score in trace.predictions(count, logits)
    )
    st.html(f'<div class="classes">{"".join(rows)}</div>')

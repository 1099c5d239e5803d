"""Widgets that keep nothing: each shows a value of the visit, and hands a change back before the page is drawn."""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import streamlit as st

from vitviz.errors import VitvizError
from vitviz.ui.words import plain

Value = TypeVar("Value")
Keep = Callable[[Any], object]
"""Puts a new value in the visit. A VitvizError refuses it, and is shown under the widget."""

_serials = itertools.count()


@dataclass
class _Drawn:
    """A widget as the browser has it."""

    key: str
    subject: Hashable
    value: Any
    problem: str = ""


def _bound(widget: Callable[..., Any], label: str, value: Any, keep: Keep, of: Hashable, **settings: Any) -> None:
    """A page has one widget of each label. It is made anew if its value has changed elsewhere, or what it is `of`.

    Streamlit would go on showing the browser's old value under the same key, and report that as a change.
    """
    every: dict[str, _Drawn] = st.session_state.setdefault("widgets", {})
    drawn, problem = every.get(label), ""
    if drawn:
        problem, drawn.problem = drawn.problem, ""
    if not drawn or (drawn.subject, drawn.value) != (of, value):
        drawn = every[label] = _Drawn(f"widget_{next(_serials)}", of, value)

    def changed(drawn: _Drawn = drawn) -> None:
        drawn.value = st.session_state[drawn.key]
        try:
            keep(drawn.value)
        except VitvizError as error:
            drawn.problem = str(error)

    widget(label, key=drawn.key, on_change=changed, **settings)
    if problem:
        st.error(plain(problem))


def buttons(label: str, names: Mapping[Value, str], value: Value, keep: Keep, of: Hashable = None, **more: Any) -> None:
    """One of a few."""
    words = _Words(names)
    settings = {"options": words.all, "default": words.of(value), "required": True} | more
    _bound(
        st.segmented_control, label, words.of(value), lambda word: keep(words.value(word)), (of, words.all), **settings
    )


def menu(label: str, names: Mapping[Value, str], value: Value, keep: Keep, of: Hashable = None, **more: Any) -> None:
    """One of many. With `accept_new_options`, `keep` may be given the user's own words."""
    words = _Words(names, takes_others=more.get("accept_new_options", False))
    settings = {"options": words.all, "index": list(names).index(value) if value in names else None} | more
    _bound(st.selectbox, label, words.of(value), lambda word: keep(words.value(word)), (of, words.all), **settings)


def several(
    label: str, names: Mapping[Value, str], values: Sequence[Value], keep: Keep, of: Hashable = None, **more: Any
) -> None:
    words = _Words(names)
    shown = list(map(words.of, values))
    settings = {"options": words.all, "default": shown, "select_all": False} | more
    _bound(
        st.multiselect, label, shown, lambda listed: keep(list(map(words.value, listed))), (of, words.all), **settings
    )


def slider(label: str, count: int, value: int | tuple[int, int], keep: Keep, of: Hashable = None, **more: Any) -> None:
    """An index, or a range of them, from 0 to count − 1."""
    if count > 1:
        field(
            st.slider, label, value, keep, (of, count), **{"min_value": 0, "max_value": count - 1, "width": 250} | more
        )


def field(widget: Callable[..., Any], label: str, value: Any, keep: Keep, of: Hashable = None, **more: Any) -> None:
    """A switch, a slider, or a box for a number or a text."""
    _bound(partial(widget, value=value), label, value, keep, of, **more)


class _Words:
    """The browser knows an option by its words alone, so those that are alike are told apart by their values."""

    def __init__(self, names: Mapping[Any, str], *, takes_others: bool = False) -> None:
        self._takes_others = takes_others
        counts = Counter(names.values())
        words = {value: f"{name} ({value})" if counts[name] > 1 else name for value, name in names.items()}
        self.all, self.of = tuple(words.values()), words.get
        self._values = {word: value for value, word in words.items()}

    def value(self, word: str) -> Any:
        if word not in self._values and not self._takes_others:
            raise VitvizError("That is not in the list; choose one that is.")
        return self._values.get(word, word)

"""The layer, head and pin that the pages share, as a trace can show them. Showing one never changes the choice."""

import contextlib
from collections.abc import Sequence
from typing import Any

import streamlit as st

from vitviz.core.grid import Grid
from vitviz.core.trace import Trace
from vitviz.errors import VitvizError
from vitviz.ui import session, widgets
from vitviz.viewer.selection import Pin, Selection, has_one_grid, place_of
from vitviz.vocabulary import Point, Query, RelativePoint


def place_linked_cell(trace: Trace) -> None:
    """A link may give a (row, col). It is kept as a place, which any grid can show."""
    linked = session.current().linked
    match linked.get("query"):
        case [int(row), int(col)]:
            linked["query"] = None
            with contextlib.suppress(VitvizError):
                tokens = trace.ends(linked.get("layer", -1), linked.get("direction", "from"))[0]
                tokens.index((row, col))  # refuses one that is off the grid
                linked["query"] = place_of(trace, tokens.grid, (row, col))
        case [int(), int(), int()] if trace.scene.stack:
            pass
        case list() | {"across": _}:
            linked["query"] = None


def query(trace: Trace) -> str | Pin | None:
    """The pin, or None if there is none that this model can see. A cell means one place only if there is one grid."""
    pin = _pin_on(trace)
    return None if isinstance(pin, tuple) and not has_one_grid(trace) else pin


def _pin_on(trace: Trace) -> str | Pin | None:
    return session.current().chosen(Selection, wants_readout=True).fitted(trace).query


def is_weighted(trace: Trace) -> bool:
    return session.current().chosen(Selection).weighted and trace.has_values


def for_every_picture(trace: Trace, query: Query) -> Query:
    """A pin, as the same part of any picture."""
    if not isinstance(query, Point):
        return query
    left, top, right, bottom = trace.scene.seen
    return RelativePoint((query.x - left) / (right - left), (query.y - top) / (bottom - top))


def layer(trace: Trace, *, cross: bool = False) -> int:
    """The explorer's, if that is among the encoder's layers, or with `cross` the decoder's. Or else the last."""
    shown = session.current().chosen(Selection).fitted(trace)
    if shown.layer is not None and shown.cross == cross:
        return shown.layer
    return (len(trace.cross_layers) if cross else trace.depth) - 1


def within(index: int, count: int) -> int:
    """The nearest index from 0 to count − 1, where −1 is the last."""
    return min(index, count - 1) if index >= 0 else max(index + count, 0)


def choose_layer(number: int | None, *, cross: bool = False) -> None:
    session.current().choose(Selection, layer=number, cross=cross)


def layer_slider(trace: Trace, shown: int, *, cross: bool = False) -> None:
    count = len(trace.cross_layers) if cross else trace.depth
    of = (session.current().model, cross)
    widgets.slider("Layer", count, shown, lambda number: choose_layer(number, cross=cross), of)


def query_control(trace: Trace) -> None:
    """Shown where there is a choice: between the readout, CLS and the pin."""
    visit, shown = session.current(), query(trace)
    names: dict[Any, str] = {None: trace.readout.name[0].upper() + trace.readout.name[1:]}
    if trace.readout.name != "CLS" and "CLS" in trace.tokens.extras:
        names["CLS"] = "CLS"
    if shown is not None and shown != trace.readout.name:
        names[shown] = shown if isinstance(shown, str) else _pin_name(shown)
    if len(names) > 1:
        about = "Pin a patch on the Explore page."
        widgets.buttons("Query", names, shown if shown in names else None, _choose_query, visit.picture, help=about)
    else:
        note_unseen_pin([trace])


def _pin_name(pin: Pin) -> str:
    return f"Pin at ({pin.x:.0f}, {pin.y:.0f})" if isinstance(pin, Point) else f"Pin at patch {pin}"


def note_unseen_pin(traces: Sequence[Trace]) -> None:
    if isinstance(session.current().chosen(Selection).query, Point | tuple) and not any(map(_pin_on, traces)):
        who = "This model does not see" if len(traces) == 1 else "Neither model sees"
        st.caption(f"{who} your pin at this input.", width="content")


def _choose_query(query: str | Pin | None) -> None:
    session.current().choose(Selection, query=query, wants_readout=query is None)


def pin_cell(trace: Trace, grid: Grid, cell: tuple[int, ...]) -> None:
    _choose_query(place_of(trace, grid, cell))

"""Under the sidebar's picture, the choices that its file calls for. A photo has none."""

import contextlib
from typing import Any

import streamlit as st

from vitviz.declaration import read_numbers
from vitviz.errors import PictureError
from vitviz.images.choosing import FED_AS, PLANES
from vitviz.images.offers import Offer
from vitviz.images.picture import Window
from vitviz.options import Reading
from vitviz.ui import caches, controls, session, widgets

VALUES = {None: "In the file's own units", False: "From 0 to 1, like a photo's", True: "The model's input, as it is"}


def show(slices: int | None) -> Reading:
    """`slices` is the model's."""
    page, visit = session.page(), session.current()
    page.slices, reading = slices, visit.chosen(Reading)
    try:
        offer = caches.offer(visit.file, reading, slices)
    except PictureError:
        if reading != Reading():  # or no control would be left to undo it
            page.under_picture.button("Read it as by default", on_click=_forget)
        raise
    with page.under_picture:
        if slices is None:
            _one_frame(reading, offer)
        else:
            _stack(reading, offer)
        if offer.has_values:
            _values(reading, offer, slices)
    return reading


def _forget() -> None:
    session.current().choose(Reading, **dict(Reading()))


def _one_frame(reading: Reading, offer: Offer) -> None:
    visit = session.current()

    def turn(axes: str) -> None:
        visit.choose(Reading, orientation=axes, frames=None)
        visit.crops.pop(visit.picture, None)

    if offer.axes and offer.frames > 1:
        planes = {PLANES[plane]: plane.capitalize() for plane in reversed(PLANES)}
        widgets.buttons("Plane", planes, offer.axes, turn, visit.picture, label_visibility="collapsed", width="stretch")
    number = reading.frames[0] if reading.frames else offer.first
    settings = controls.binding(reading, "frames")
    settings |= {"label": "Slice" if offer.is_volume else "Frame", "help": None}
    widgets.slider(count=offer.frames, value=number, width="stretch", **settings)


def _stack(reading: Reading, offer: Offer) -> None:
    if offer.axes:
        about = "Towards which sides of the body the model's three axes ran in training."
        _typed(reading, "orientation", FED_AS, str.upper, help=about)
    elif offer.frames > 1 and not offer.is_volume:
        about = f"Of its {offer.frames} frames, counted from 0, as 40, 2."
        _typed(reading, "frames", "Evenly over all", label="First frame and step", help=about)


def _values(reading: Reading, offer: Offer, slices: int | None) -> None:
    shown = Window((0,), (), ())
    with contextlib.suppress(PictureError):  # the page will say why, beside these controls
        shown = caches.picture(session.current().file, reading, slices).window or shown
    *for_bands, for_window = st.columns([2, 3] if offer.bands > 1 or reading.bands else 1, gap="xsmall")
    for column in for_bands:
        with column:
            about = f"Of its {offer.bands}, counted from 1: one as grey, or three as red, green and blue, as 4, 3, 2."
            _typed(reading, "bands", _listed([band + 1 for band in shown.bands]), help=about)
    with for_window:
        _typed(reading, "window", _listed(sorted([*shown.black[:1], *shown.white[:1]])) or "black, white")
    if offer.may_be_input:
        widgets.menu(names=VALUES, value=reading.normalized, **controls.binding(reading, "normalized"))
    else:
        settings = controls.binding(reading, "normalized")
        settings |= {"label": "Feed its values as they are", "help": "For a file that holds the model's own input."}
        keep = settings.pop("keep")
        widgets.field(st.toggle, value=bool(reading.normalized), keep=lambda is_on: keep(is_on or None), **settings)


def _typed(reading: Reading, name: str, default: str, read: Any = read_numbers, **more: Any) -> None:
    """An empty box leaves the choice to the file, and shows what that is."""
    value, settings = getattr(reading, name), controls.binding(reading, name) | more
    keep = settings.pop("keep")
    widgets.field(
        st.text_input,
        value=_listed(value) if isinstance(value, tuple) else value or "",
        keep=lambda text: keep(read(text.strip()) or None),
        placeholder=default,
        **settings,
    )


def _listed(numbers: Any) -> str:
    return ", ".join(f"{number:g}" for number in numbers)

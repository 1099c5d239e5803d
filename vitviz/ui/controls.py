"""Controls for declared options, and those that several pages share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, get_args

import streamlit as st

from vitviz.declaration import Options, read_numbers
from vitviz.errors import VitvizError
from vitviz.options import COLORMAPS, Display
from vitviz.ui import session, widgets
from vitviz.ui.words import completed, explained
from vitviz.views.settings import RunSettings

MOST_BUTTONS = 3
MOST_COMPARED = 6
POPOVER_WIDTH = 290  # px: the maps stay in sight
SLIDER_STEP = 0.05
TYPING = "0ms"  # every key reaches the figure at once, so Download never gives the one before
PLOT = {"displayModeBar": False}


def reruns_alone(view: Callable[..., None]) -> Callable[..., None]:
    """Its options skip the sidebar and the menu. They cannot interrupt a run, so keep long waits outside it."""
    return st.fragment(explained()(view))


def with_a_bar(items: Sequence[Any], words: Callable[[int, int], str]) -> Iterator[Any]:
    """As tqdm does. `words` is given how many are done, and of how many."""
    bar = st.empty()
    for done, item in enumerate(items):
        bar.progress(done / len(items), words(done, len(items)))
        yield item
    bar.empty()


def toolbar() -> Any:
    return st.container(horizontal=True, vertical_alignment="bottom")


def toolbar_end() -> Any:
    """For buttons at the right, which wrap together on a phone."""
    st.space("stretch")
    return st.container(horizontal=True, width="content")


def binding(shown: Options, name: str) -> dict[str, Any]:
    """What any of the `widgets` needs to stand for a declared option, but for its value."""
    visit, declared = session.current(), type(shown)
    field = declared.model_fields[name]
    return {
        "label": field.title,
        "help": field.description,
        "keep": lambda value: visit.choose(declared, **{name: value}),
        "of": visit.slot(declared, name),
    }


def option(shown: Options, name: str, names: Mapping[Any, str] | None = None, **settings: Any) -> None:
    """The control of one option of `shown`, which came from `Visit.chosen`. `names` are the words for its choices."""
    field, value = type(shown).model_fields[name], getattr(shown, name)
    settings = binding(shown, name) | settings
    if names is None and field.annotation is bool:
        widgets.field(st.toggle, value=value, **settings)
    elif names is None and field.annotation is float:
        stays_below_one = any(hasattr(bound, "lt") for bound in field.metadata)
        top = max(1 - SLIDER_STEP if stays_below_one else 1.0, value)
        widgets.field(st.slider, value=float(value), min_value=0.0, max_value=top, step=SLIDER_STEP, **settings)
    elif names is None and field.annotation == float | None:
        widgets.field(partial(st.number_input, format="%g", placeholder="Automatic"), value=value, **settings)
    elif names is None and field.annotation is str:
        widgets.field(st.text_input, value=value, live=TYPING, **settings)
    else:
        names = names or {choice: choice.capitalize() for choice in get_args(field.annotation)}
        (widgets.buttons if len(names) <= MOST_BUTTONS else widgets.menu)(names=names, value=value, **settings)


def switch(shown: Options, name: str, names: Mapping[Any, str]) -> None:
    """A row of buttons with no label, for what a page shows."""
    widgets.buttons(names=names, value=getattr(shown, name), label_visibility="collapsed", **binding(shown, name))


def typed_option(shown: Options, name: str, names: Mapping[Any, str]) -> None:
    """A list that also takes the user's own words, which the option's declaration checks."""
    value, settings = getattr(shown, name), binding(shown, name)
    if value not in names:
        names = {**names, value: f"{value:g}" if isinstance(value, float) else str(value)[:40]}
    keep = settings.pop("keep")
    widgets.menu(
        names=names, value=value, keep=lambda one: keep(completed(one, names)), accept_new_options=True, **settings
    )


def pictures(shown: Options, name: str, default: Sequence[str], most: int) -> list[str]:
    """An option that lists pictures by digest, or is None for the `default`."""
    names = {digest: file.name for digest, file in session.current().own.every_picture().items()}
    chosen = getattr(shown, name)
    digests = [digest for digest in (default if chosen is None else chosen) if digest in names]
    widgets.several(
        names=names, values=digests, max_selections=most, placeholder="Add a picture", **binding(shown, name)
    )
    return digests


def models_to_compare() -> list[str]:
    visit = session.current()
    widgets.several(
        "Models",
        {name: name for name in visit.own.models},
        models := visit.models_to_compare(),
        partial(setattr, visit, "compared"),
        help="Add your own in the sidebar. Where their crops differ, all are given the whole picture.",
        max_selections=MOST_COMPARED,
    )
    return models


def same_part(models: Sequence[str]) -> bool:
    settings = session.current().chosen(RunSettings) if len(models) > 1 else RunSettings()
    if len(models) > 1:
        option(settings, "same_part")
    return settings.same_part


def display(shown: Display, grid: tuple[int, ...] = (), *, signed: bool = False) -> None:
    """A signed map has no log scale and no outline. A `grid` of three axes can be cut."""
    with st.popover("Display"), st.container(width=POPOVER_WIDTH):
        if len(grid) == 3:
            _cutting(shown, grid)
        typed_option(shown, "cmap", {None: "Default"} | {name: name.capitalize() for name in COLORMAPS})
        option(shown, "opacity")
        option(shown, "scale", {"each": "Each map its own", "shared": "Shared"})
        for name in ("smooth", "clip") if signed else ("smooth", "clip", "log", "outline"):
            option(shown, name)
        with st.expander("More", expanded=shown.vmin is not None or shown.vmax is not None):
            option(shown, "frame", {"tile": "Equal tiles", "whole": "Whole photos"})
            option(shown, "grey")
            option(shown, "notes")
            option(shown, "vmin")
            option(shown, "vmax")


def _cutting(shown: Display, grid: tuple[int, ...]) -> None:
    """A strip or three cuts: choosing one drops the other."""
    visit, names = session.current(), {index: str(index) for index in range(grid[0])}

    def keep_slices(slices: list[int]) -> None:
        visit.choose(Display, slices=sorted(slices) or None, through=None)

    def keep_through(text: str) -> None:
        cell = read_numbers(text)
        if cell and (len(cell) != 3 or any(at not in range(count) for at, count in zip(cell, grid, strict=True))):
            raise VitvizError(f"Type a patch of the {'×'.join(map(str, grid))} grid as slice, row, col, from 0.")
        visit.choose(Display, through=cell or None, slices=None)

    slices = [index for index in names if shown.slices == "all" or index in (shown.slices or ())]
    about = "A strip of these slices of tokens."
    widgets.several("Slices", names, slices, keep_slices, visit.model, help=about, placeholder="Automatic")
    box = partial(st.text_input, placeholder="slice, row, col", help="Or three cuts through this patch.")
    widgets.field(box, "Cut through", ", ".join(map(str, shown.through or ())), keep_through, visit.model)


def clicked_head(key: str) -> tuple[str, int, int] | None:
    """(model, layer, head) of the point just clicked in a Plotly chart."""
    for point in st.session_state[key].selection.points:
        if found := point.get("customdata"):
            model, layer, head = found.values() if isinstance(found, Mapping) else found
            return str(model), int(layer), int(head)
    return None

"""The Compare page's columns: adding, naming, ordering and removing them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import streamlit as st

from vitviz.declaration import Options
from vitviz.models.labels import short_label
from vitviz.models.model import Model
from vitviz.ui import focus, session, widgets
from vitviz.ui.words import METHODS
from vitviz.views.grid import LOOKS_OF, Column

MOST_COLUMNS = 12
MAPS = {"rollout": "Rollout", "head": "Head", "evidence": "Evidence"}
LOOKS = {"heatmap": "Heatmap", "masks": "60% mask", "brightness": "Brightness"}


class ListedColumn(Options):
    model: str
    """Its name in the visitor's list."""
    column: Column

    def fitted(self, model: Model) -> Column:
        """As that model can show it."""
        column = self.column if self.column.show in MAPS else Column()
        if model.prompts and column.target not in model.prompts:
            column = column.changed(target=None)
        if column.show != "head":
            return column
        layer = focus.within(column.layer, len(model.heads))
        return column.changed(layer=layer, head=column.head if column.head in range(model.heads[layer]) else None)


def build(
    columns: Sequence[ListedColumn], models: dict[str, Model], keep: Callable[[list[ListedColumn]], None]
) -> None:
    def replace(at: int, *new: ListedColumn) -> None:
        keep([*columns[:at], *new, *columns[at + 1 :]])

    def swap(at: int) -> None:
        keep([*columns[: at - 1], columns[at], columns[at - 1], *columns[at + 1 :]])

    for at, listed in enumerate(columns):
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            _edit(at + 1, listed, models[listed.model], partial(replace, at))
            st.space("stretch")
            actions = {
                "arrow_upward": ("Move earlier", partial(swap, at), at == 0),
                "arrow_downward": ("Move later", partial(swap, at + 1), at == len(columns) - 1),
                "close": ("Remove", partial(replace, at), len(columns) == 1),
            }
            together = st.container(horizontal=True, gap="xsmall", width="content")
            for icon, (about, act, disabled) in actions.items():
                together.button(f":material/{icon}:", f"{icon}_{at}", about, act, type="tertiary", disabled=disabled)
    last = columns[-1]
    added = ListedColumn(model=last.model, column=Column(show="head" if last.column.show == "rollout" else "rollout"))
    is_full = len(columns) >= MOST_COLUMNS
    st.button("Add a column", icon=":material/add:", on_click=keep, args=([*columns, added],), disabled=is_full)


def _edit(number: int, listed: ListedColumn, model: Model, keep: Callable[[ListedColumn], None]) -> None:
    shown = listed.fitted(model)

    def menu(option: str, label: str, names: dict[Any, str], width: int) -> None:
        widgets.menu(f"{label} {number}", names, getattr(shown, option), partial(change, option), width=width, **quiet)

    def change(option: str, value: Any) -> None:
        """Another kind of map starts afresh."""
        column = Column(show=value, name=shown.name) if option == "show" else listed.column.changed(**{option: value})
        keep(listed.changed(column=column))

    def change_model(name: str) -> None:
        keep(ListedColumn(model=name, column=listed.column.changed(target=None)))  # a class is its model's own

    quiet: dict[str, Any] = {"label_visibility": "collapsed"}
    name_box = partial(st.text_input, placeholder="Name", max_chars=80, width=140, **quiet)
    widgets.field(name_box, f"Name {number}", shown.name, partial(change, "name"))
    names = {name: name for name in session.current().own.models}
    widgets.menu(f"Model {number}", names, listed.model, change_model, width=180, **quiet)
    menu("show", "Map", MAPS, 115)
    if shown.show == "head":
        menu("layer", "Layer", {layer: f"Layer {layer}" for layer in range(len(model.heads))}, 115)
        menu("head", "Head", {None: "Mean"} | {head: f"Head {head}" for head in range(model.heads[shown.layer])}, 115)
        menu("weighted", "Weights", {False: "Plain", True: "By value"}, 115)
    if shown.show == "evidence":
        classes: dict[Any, str] = dict(enumerate(map(short_label, model.labels or ())))
        if model.prompts:  # an edit of the list would give a phrase's index to another
            classes = {str(phrase): phrase for phrase in model.prompts}
        menu("target", "Class", {None: "Predicted class"} | classes, 180)
        menu("method", "Method", METHODS, 180)
    else:
        menu("look", "Look", {look: LOOKS[look] for look in LOOKS_OF[shown.show]}, 130)

"""Uploading what goes with a set of pictures: labels, masks, and the visitor's own maps."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import streamlit as st

from vitviz.errors import VitvizError
from vitviz.files import InputFile, unused_name
from vitviz.images.companions import SUFFIXES
from vitviz.render.sheets import counted
from vitviz.ui import session
from vitviz.ui.evaluation_run import Annotations
from vitviz.ui.uploader import uploader
from vitviz.ui.words import plain
from vitviz.vocabulary import CENTRE, CHANCE, MAP_NAMES

HELP = {
    "labels": "A row for each picture, with its file's name and its label. Without one, class folders are the labels.",
    "masks": "Each is named as its picture is: 7.png or 7_mask.png for 7.jpg. Masks among the pictures are found.",
    "mask_classes": "A CSV, JSON or text file that names the numbers in masks of classes.",
    "maps": "PNG or .npy files, named as the pictures are. They are scored as a method, under the folder's name.",
}


def of(place: str) -> Annotations:
    return session.current().own.annotations.get(place, Annotations())


def show(place: str) -> None:
    given = of(place)

    def keep(**changes: Any) -> None:
        session.current().own.annotations[place] = replace(of(place), **changes)

    def slot(label: str, name: str, take: Callable[[list[InputFile]], Any], **settings: Any) -> None:
        uploader(label, lambda files: keep(**{name: take(files)}), width=185, **{"help": HELP[name]} | settings)

    def with_method(files: list[InputFile]) -> dict[str, tuple[InputFile, ...]]:
        folder, slash, _ = files[0].name.partition("/")
        return of(place).maps | {unused_name(folder if slash else "Yours", [CENTRE, CHANCE, *MAP_NAMES]): _below(files)}

    with st.container(horizontal=True, key="annotations"):
        slot("Labels, as CSV", "labels", _one)
        slot("A folder of masks", "masks", _below, accept_multiple_files="directory")
        slot("Masks as COCO JSON", "masks", _one, type="json", help="In place of a folder of masks.")
        slot("The masks' class names", "mask_classes", _one)
        slot("A folder of your own maps", "maps", with_method, accept_multiple_files="directory")
    for name, words in (("labels", "Labels"), ("masks", "Masks"), ("mask_classes", "The masks' class names")):
        if files := getattr(given, name):
            _held(words, files, keep, {name: ()})
    for method, files in given.maps.items():
        others = {name: own for name, own in given.maps.items() if name != method}
        _held(f"Your maps, {method}", files, keep, {"maps": others})


def _held(words: str, files: tuple[InputFile, ...], keep: Callable[..., None], without: dict[str, Any]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(plain(f"{words}: {counted(len(files), 'file') if files[1:] else files[0].name}"), width="content")
        st.button("Remove", f"remove {words}", type="tertiary", on_click=keep, kwargs=without)


def _one(files: list[InputFile]) -> tuple[InputFile, ...]:
    if len(files) > 1:
        raise VitvizError(f"That takes one file, and {len(files)} were chosen; choose one.")
    return tuple(files)


def _below(files: list[InputFile]) -> tuple[InputFile, ...]:
    """Named from the folder that was chosen, as they are on the command line."""
    kept = [
        replace(file, name=file.name.split("/", 1)[-1])
        for file in files
        if file.name.lower().endswith(SUFFIXES) and not PurePosixPath(file.name).name.startswith(".")
    ]
    if not kept:
        raise VitvizError("That folder holds no masks or maps; choose a folder of PNG or .npy files.")
    return tuple(kept)

"""Waiting for a model, with progress. It loads in its own thread, so a click does not start a download again."""

import gc
import threading
import time
from concurrent.futures import Future, wait
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

import streamlit as st

from vitviz.models.choice import ModelChoice
from vitviz.ui import caches, server
from vitviz.ui.words import plain

if TYPE_CHECKING:
    from vitviz.models.model import Model

LIBRARIES = ("vitviz.models.from_timm", "vitviz.recipes.export", "transformers.modeling_utils")
USUAL_SECONDS = 4

_importing = threading.Lock()  # torch and transformers do not survive being imported by two threads at once


@cache
def _import_libraries() -> None:
    for name in LIBRARIES:
        import_module(name)
    gc.freeze()  # Streamlit collects garbage after each rerun, and would walk their million objects every time


class _Loading(threading.Thread):
    def __init__(self, choice: ModelChoice) -> None:
        super().__init__(daemon=True)
        self.choice, self.downloaded = choice, (0, 0)
        self.model: Future[Model] = Future()

    def load(self) -> "Model":
        with _importing:
            _import_libraries()
        return self.choice.load(server.settings.device, self._note_download)

    def _note_download(self, done: int, total: int) -> None:
        self.downloaded = done, total

    def run(self) -> None:
        try:
            self.model.set_result(caches.models.get(self.choice.key, self.load))
        except BaseException as error:
            self.model.set_exception(error)


def loaded(choice: ModelChoice) -> "Model":
    loading = _Loading(choice)
    if choice.key in caches.models:
        return caches.models.get(choice.key, loading.load)
    name, began = plain(str(choice.name)), time.monotonic()
    bar = st.progress(0, f"Loading {name}…")
    loading.start()
    while wait([loading.model], 0.25).not_done:
        (done, total), seconds = loading.downloaded, time.monotonic() - began
        if done < total:
            bar.progress(done / total, f"Downloading {name}: {done // 10**6} of {total // 10**6} MB")
        else:
            bar.progress(seconds / (seconds + USUAL_SECONDS), f"Loading {name}… {seconds:.0f} s")
    bar.empty()
    return loading.model.result()

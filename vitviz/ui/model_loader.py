"""Waiting for a model, with progress. It loads in its own thread, so a click does not start a download again."""

import gc
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

import streamlit as st

from vitviz.errors import AmbiguousError, VitvizError, first_line
from vitviz.importing import collector_paused
from vitviz.models.choice import ModelChoice
from vitviz.ui import caches, server, session
from vitviz.ui.words import plain

if TYPE_CHECKING:
    from vitviz.models.model import Model

LIBRARIES = ("vitviz.models.sources.from_timm", "vitviz.recipes.export", "transformers.modeling_utils")
USUAL_SECONDS = 4

_importing = threading.Lock()  # torch and transformers do not survive being imported by two threads at once


@cache
def _import_libraries() -> None:
    # Their million objects are not garbage, but each collection would walk them.
    with collector_paused():
        for name in LIBRARIES:
            import_module(name)
        gc.freeze()


def loaded(choice: ModelChoice) -> "Model":
    """The model; or the page stops here, at a question about it."""
    try:
        return waited_for(choice)
    except AmbiguousError as question:
        _ask(choice, question)


def answer(choice: ModelChoice, **options: Any) -> None:
    session.current().own.models[str(choice.name)] = choice.given(**options)


def _ask(choice: ModelChoice, question: AmbiguousError) -> NoReturn:
    with st.container(border=True, width=640):
        st.subheader(plain(f"How was {choice.name} trained?"), anchor=False)
        st.markdown(plain(f"{question.doubt}. The wrong choice would give maps that look right and are not."))
        for label, options in question.choices.items():
            st.button(plain(label), on_click=answer, args=(choice,), kwargs=dict(options), width="stretch")
    st.stop()


def load(choice: ModelChoice, progress: Callable[[int, int], None] | None = None) -> "Model":
    with _importing:
        _import_libraries()
    try:
        return choice.load(server.settings.device, progress)
    except VitvizError:
        raise
    except Exception as error:  # the model's own, for which a page has no room for a traceback
        raise VitvizError(f"{choice.name} raised {type(error).__name__}: {first_line(error)}.") from error


def waited_for(choice: ModelChoice) -> "Model":
    """Without its phrases, which change more often than the weights."""
    choice = choice.given(prompts=())
    name, download = plain(str(choice.name)), {"done": 0, "total": 0}
    make = partial(load, choice, lambda done, total: download.update(done=done, total=total))

    def waiting(work: Callable[[], "Model"]) -> "Model":
        bar, began, model = st.progress(0, f"Loading {name}…"), time.monotonic(), _in_background(work)
        while wait([model], 0.25).not_done:
            (done, total), seconds = download.values(), time.monotonic() - began
            if done < total:
                bar.progress(done / total, f"Downloading {name}: {done // 10**6} of {total // 10**6} MB")
            else:
                bar.progress(seconds / (seconds + USUAL_SECONDS), f"Loading {name}… {seconds:.0f} s")
        bar.empty()
        return model.result()

    return session.page().recall(caches.models, choice.key, make, waiting)


def _in_background(work: Callable[[], "Model"]) -> "Future[Model]":
    """A daemon thread, unlike a pool's, lets Ctrl-C stop the server during a download."""
    future: Future[Model] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future

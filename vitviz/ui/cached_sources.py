"""The app's sources: the same as the command's, but no pass is run twice."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from vitviz.core.trace import Trace
from vitviz.images import Picture
from vitviz.images.brightness import Extent
from vitviz.models.model import Model
from vitviz.render.overlays import screen_photo
from vitviz.render.sheets import counted
from vitviz.ui import caches, controls, session
from vitviz.ui.model_loader import loaded
from vitviz.ui.phrase_box import with_phrases
from vitviz.ui.survey_run import SurveyRun
from vitviz.ui.words import explained
from vitviz.views.sources import ChosenPicture, Sources
from vitviz.views.streamed import Streamed

WAITING = {
    "trace": "Running the model…",
    "reduced_trace": "Running the model…",
    "trace_of_features": "Running the model…",
    "layer_readings": "Reading the head after each layer…",
    "likeliest_classes": "Reading the head on each patch…",
    "faithfulness": "Deleting patches: about 70 passes of the model…",
    "head_effects": "Finding each head's effect…",
    "walk_through": "Following the picture through the model…",
}


def reduced_trace(model: Model, picture: Picture, **options: Any) -> Trace:
    return _at_screen_size(model.trace(picture, features=False, **options))


def trace_of_features(model: Model, picture: Picture, **options: Any) -> Trace:
    return _at_screen_size(model.trace(picture, **options).without_attention())


def _at_screen_size(trace: Trace) -> Trace:
    """64 photos of 48 megapixels would take 12 GB."""
    return replace(trace, scene=replace(trace.scene, image=screen_photo(trace.scene)))


class CachedSources(Sources):
    def decoded(self, picture: ChosenPicture, slices: int | None = None) -> Picture:
        return caches.picture(picture.file, self.settings.reading, slices, self.ranges)

    def extent(self, picture: ChosenPicture, slices: int | None) -> Extent | None:
        return caches.extent(picture.file, self.settings.reading, slices)

    def of_many(self, kept_of: Callable[[Trace], Trace], *, features: bool = False) -> list[list[Trace]]:
        """The next rerun may ask for other maps, so all are kept."""
        return self.traced(trace_of_features if features else reduced_trace)

    def key(self, model: Model, picture: ChosenPicture) -> str:
        choice = next(choice for choice, loaded in self.models if loaded is model)
        shown = picture.file.name, picture.file.digest, picture.crop, self.settings.reading, self.ranges or None
        return repr((choice.key, model.prompts, *shown))

    def run(self, function: Callable[..., Any], model: Model, picture: ChosenPicture, **options: Any) -> Any:
        key = (function.__name__, self.key(model, picture), repr(sorted(options.items())))

        def waiting(work: Callable[[], Any]) -> Any:
            with st.spinner(WAITING.get(function.__name__, "Running the model forward and back…"), show_time=True):
                return work()

        return session.page().recall(
            caches.results, key, partial(super().run, function, model, picture, **options), waiting
        )


def pictures_of(digests: Sequence[str]) -> list[ChosenPicture]:
    visit = session.current()
    files = visit.own.every_picture()
    return [ChosenPicture(files[digest], visit.crops.get(digest)) for digest in digests]


def with_models(sources: Sources, names: Sequence[str]) -> Sources:
    choices = session.current().own.models
    return replace(sources, models=[(choices[name], with_phrases(name, loaded(choices[name]))) for name in names])


def key_of_table(view: Streamed, sources: Sources) -> Hashable:
    files = [picture.file.digest for picture in sources.pictures]
    return view.kind, repr(([choice.key for choice, _ in sources.models], files, sources.settings))


def on_request(
    view: Streamed, sources: Sources, place: Any, measure: Callable[[Sources], Any] | None = None, label: str = ""
) -> Any:
    """A table over many pictures, once the visitor has asked for it with the button that this puts in `place`."""
    key, button = key_of_table(view, sources), place.empty()
    count, is_done = len(sources.pictures), key in caches.results or key in session.page().held
    if not is_done:
        if not button.button(label or f"Run on {counted(count, 'picture')}", type="primary", disabled=not count):
            return None
        button.button("Stop")  # any click ends this run of the page
    progress = partial(controls.with_a_bar, words=lambda done, total: f"{done:,} of {total:,} pictures")
    make = partial(measure or view.table, replace(sources, progress=progress))
    with st.empty(), explained():  # a problem takes the bar's place
        table = session.page().recall(caches.results, key, make, lambda work: work())
        if not is_done:
            st.rerun()
        return table
    button.empty()
    return None


def surveyed(run: SurveyRun) -> Sources:
    """The same object for as long as the page shows it, since its plots are remembered by that."""
    models = [(choice, loaded(choice)) for choice in run.choices]
    return session.page().hold(
        run, lambda: Sources(models, list(map(ChosenPicture, run.used)), run.settings, surveyed=run.table)
    )

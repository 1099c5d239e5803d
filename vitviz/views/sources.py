"""What a figure is made from: models as the user named them, and pictures."""

import contextlib
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, repeat
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from vitviz.analysis.joining import read_tables
from vitviz.core.trace import Trace
from vitviz.datasets.labels import class_folders
from vitviz.errors import VitvizError
from vitviz.experiments.batched import Batched
from vitviz.experiments.survey import Survey
from vitviz.experiments.survey_feed import Feeder
from vitviz.files import InputFile
from vitviz.images import Box, Picture, ReadingKeywords, extent_of, open_picture
from vitviz.images.brightness import Extent, ranges_of
from vitviz.models.choice import ModelChoice
from vitviz.models.model import Model, Prepared, same_view, uses_device
from vitviz.options import Reading
from vitviz.render.shelf import Shelf
from vitviz.views.settings import RunSettings
from vitviz.vocabulary import Progress, Ranges, Size

MOST_TRACES = 64
MOST_WHOLE_PHOTOS = 4


@dataclass(frozen=True, eq=False)
class ChosenPicture:
    """A picture, and the part of it that the user chose."""

    file: InputFile
    crop: Box | None = None


@dataclass(eq=False)
class Sources:
    models: list[tuple[ModelChoice, Model]]
    pictures: list[ChosenPicture]
    settings: RunSettings = field(default_factory=RunSettings)
    table_files: list[InputFile] = field(default_factory=list)
    """Saved tables, plotted in place of a survey."""
    surveyed: pd.DataFrame | None = None
    progress: Progress = iter
    map_files: list[InputFile] = field(default_factory=list)
    """The user's own maps and masks, for a grid."""

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=self.settings.changed(**changes))

    @property
    def model(self) -> Model:
        if len(self.models) != 1:
            raise VitvizError(f"This figure shows one model; name one, not {len(self.models)}.")
        return self.models[0][1]

    @property
    def picture(self) -> ChosenPicture:
        if len(self.pictures) != 1:
            raise VitvizError(f"This figure shows one picture; name one, not {len(self.pictures)}.")
        return self.pictures[0]

    @property
    def sizes(self) -> list[Size]:
        return same_view([model for _, model in self.models], self.settings.size, same_part=self.settings.same_part)

    @cached_property
    def ranges(self) -> Ranges | None:
        """From black to white, for all the deep pictures of a sheet. A lone picture finds its own."""
        every_slices = {model.slices for _, model in self.models} or {None}
        extents = (self.extent(picture, slices) for picture in self.pictures for slices in every_slices)
        return ranges_of(extents) if len(self.pictures) > 1 else None

    def extent(self, picture: ChosenPicture, slices: int | None) -> Extent | None:
        return extent_of(picture.file, slices=slices, **self.settings.reading.keywords())

    @cached_property
    def _last_picture(self) -> dict[tuple[InputFile, int | None], Picture]:
        return {}

    def decoded(self, picture: ChosenPicture, slices: int | None = None) -> Picture:
        """Decoded once for all the models with those `slices`. Only the last is kept, as each may take a gigabyte."""
        if (key := (picture.file, slices)) not in self._last_picture:
            self._last_picture.clear()
            reading = self.settings.reading.keywords()
            self._last_picture[key] = open_picture(
                picture.file, self.ranges, with_digest=True, slices=slices, **reading
            )
        return self._last_picture[key]

    def run(self, function: Callable[..., Any], model: Model, picture: ChosenPicture, **options: Any) -> Any:
        """A pass of a model over a picture, which the app caches."""
        return function(model, self.decoded(picture, model.slices), crop=picture.crop, **options)

    @cached_property
    def traces(self) -> list[list[Trace]]:
        """[picture][model]. Those of many pictures hold no features."""
        return self.of_many(lambda trace: trace) if self._are_many else self.traced(Model.trace)

    @cached_property
    def feature_traces(self) -> list[list[Trace]]:
        """Likewise, but those of many pictures hold no attention."""
        return self.of_many(Trace.without_attention, features=True) if self._are_many else self.traces

    def traces_for(self, kept_of: Callable[[Trace], Trace]) -> list[list[Trace]]:
        """Likewise, but of many pictures only what one sheet keeps."""
        return self.of_many(kept_of) if self._are_many else self.traces

    @property
    def _are_many(self) -> bool:
        return len(self.pictures) > MOST_WHOLE_PHOTOS

    def pictures_of_a_sheet(self) -> list[ChosenPicture]:
        if not 0 < len(self.pictures) * len(self.models) <= MOST_TRACES:
            raise VitvizError(f"A sheet holds 1 to {MOST_TRACES} maps of pictures; name fewer pictures or models.")
        return self.pictures

    def traced(self, trace: Callable[..., Trace]) -> list[list[Trace]]:
        return [
            [
                self.run(trace, model, picture, **self.settings.changed(size=size).of_a_pass())
                for (_, model), size in zip(self.models, self.sizes, strict=True)
            ]
            for picture in self.progress(self.pictures_of_a_sheet())
        ]

    def of_many(self, kept_of: Callable[[Trace], Trace], *, features: bool = False) -> list[list[Trace]]:
        """Every photo is decoded and put by before the first pass, which doubles the memory that a model takes."""
        shelf, models = Shelf(), [model for _, model in self.models]

        def put_by(model: Model, size: Size, picture: ChosenPicture) -> Prepared:
            prepared = model.prepared(self.decoded(picture, model.slices), size, picture.crop)
            return prepared._replace(scene=shelf.put_by(prepared.scene))

        def kept(model: Model, prepared: Prepared) -> Trace:
            return kept_of(uses_device(Model.trace_of)(model, prepared, self.settings.heads_off, features=features))

        pictures = self.progress(self.pictures_of_a_sheet())
        rows = [list(map(put_by, models, self.sizes, repeat(picture))) for picture in pictures]
        self._last_picture.clear()
        return [list(map(kept, models, row)) for row in self.progress(rows)]

    def part(self, picture: int, model: int) -> Self:
        """One picture and one model, by their places, seen as they are among the others."""
        alone = replace(
            self.with_settings(size=self.sizes[model]), models=[self.models[model]], pictures=[self.pictures[picture]]
        )
        vars(alone).update(ranges=self.ranges, traces=[[self.traces[picture][model]]])
        return alone

    def only(self, choice: ModelChoice) -> "Sources | None":
        """One model's part of a survey, with the view of the pictures that it had there."""
        for (own, model), size in zip(self.models, self.sizes, strict=True):
            if own.key == choice.key:
                rows = self.table().loc[lambda table, name=model.name: table["model"] == name]
                return replace(self.with_settings(size=size), models=[(own, model)], surveyed=rows)
        return None

    def table(self) -> pd.DataFrame:
        if self.surveyed is None and self.table_files:
            self.surveyed = read_tables(self.table_files)
        if self.surveyed is None:
            survey = self.survey()
            return self.finish(survey, survey.advance([picture.file for picture in self.pictures]))
        return self.surveyed

    def survey(self) -> Survey:
        models, settings = [model for _, model in self.models], self.settings
        feeder = Feeder(settings.ranges, reading=cast(ReadingKeywords, settings.reading.keywords()))
        return Survey(models, settings.size, settings.precision, settings.same_part, feeder)

    def follow(self, run: Batched[Any], batches: Generator[Any]) -> None:
        """Takes a run over `pictures` to its end, and shows its progress."""
        bar, shown = iter(self.progress(self.pictures)), 0
        with contextlib.closing(batches):
            for _ in batches:
                shown += len(list(islice(bar, run.done + len(run.skipped) - shown)))

    def finish(self, survey: Survey, batches: Generator[Any]) -> pd.DataFrame:
        """Takes a survey of `pictures` to its end. Afterwards they are only the pictures that could be read."""
        self.follow(survey, batches)
        self.pictures = [picture for picture in self.pictures if picture.file.name in survey.rows.places]
        self.settings = self.settings.changed(ranges=survey.feeder.ranges)
        self.surveyed = survey.table([picture.file.name for picture in self.pictures])
        return self.surveyed

    def rehearsal(self) -> "Sources":
        """These sources with a survey of a blank picture for each label, to try a figure's options first."""
        own = self.models[0][1].network.preprocessing
        if own.takes_photos:
            survey, blank = self.with_settings(reading=Reading()).survey(), np.zeros((8, 8), np.uint8)
        else:
            survey = self.with_settings(reading=Reading(normalized=True), size=None).survey()
            blank = np.zeros(own.given_shape, np.uint8)
        list(survey.advance([blank]))
        table = survey.table()
        if labels := set(class_folders(picture.file.name for picture in self.pictures).values()):
            table = pd.concat([table.assign(image=label, label=label) for label in sorted(labels)], ignore_index=True)
        return replace(self, pictures=[], surveyed=table)

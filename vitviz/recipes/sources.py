"""What a figure is made from: models as the user named them, and pictures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from vitviz.analysis.tables import read_table
from vitviz.errors import VitvizError
from vitviz.experiments.survey import Precision, Survey
from vitviz.files import InputFile
from vitviz.images import Box, Picture, open_picture
from vitviz.models.choice import ModelChoice
from vitviz.models.model import Model, same_view
from vitviz.models.preprocessing import Size
from vitviz.trace import Trace

MOST_TRACES = 64


@dataclass(frozen=True, eq=False)
class Shot:
    """A picture, and the part of it that the user chose."""

    file: InputFile
    crop: Box | None = None


@dataclass(eq=False)
class Sources:
    models: list[tuple[ModelChoice, Model]]
    shots: list[Shot]
    size: Size = None
    same_part: bool = True
    precision: Precision = "float32"
    heads_off: tuple[tuple[int, int], ...] = ()
    table_files: list[InputFile] = field(default_factory=list)
    """Saved tables, plotted in place of a survey."""
    surveyed: pd.DataFrame | None = None
    progress: Callable[[Sequence[Any]], Iterable[Any]] = iter
    """Wraps a list of pictures, as tqdm does."""

    @property
    def model(self) -> Model:
        if len(self.models) != 1:
            raise VitvizError(f"This figure shows one model; name one, not {len(self.models)}.")
        return self.models[0][1]

    @property
    def shot(self) -> Shot:
        if len(self.shots) != 1:
            raise VitvizError(f"This figure shows one picture; name one, not {len(self.shots)}.")
        return self.shots[0]

    @property
    def sizes(self) -> list[Size]:
        return same_view([model for _, model in self.models], self.size, same_part=self.same_part)

    @cached_property
    def _pictures(self) -> dict[InputFile, Picture]:
        return {}

    def picture(self, shot: Shot) -> Picture:
        """Decoded once, however many models and passes use it; the traces keep it in memory anyway."""
        if shot.file not in self._pictures:
            self._pictures[shot.file] = open_picture(shot.file)
        return self._pictures[shot.file]

    def run(self, function: Callable[..., Any], model: Model, shot: Shot, **options: Any) -> Any:
        """Every pass of a model over a picture comes through here, where the app can cache it."""
        return function(model, self.picture(shot), crop=shot.crop, **options)

    @cached_property
    def traces(self) -> list[list[Trace]]:
        """[picture][model]"""
        if not 0 < len(self.shots) * len(self.models) <= MOST_TRACES:
            raise VitvizError(f"A sheet holds 1 to {MOST_TRACES} maps of pictures; name fewer pictures or models.")
        return [
            [
                self.run(Model.trace, model, shot, size=size, heads_off=self.heads_off)
                for (_, model), size in zip(self.models, self.sizes, strict=True)
            ]
            for shot in self.progress(self.shots)
        ]

    @property
    def one_trace_each(self) -> list[Trace]:
        self.model  # noqa: B018 - refuses several models
        return [row[0] for row in self.traces]

    def only(self, choice: ModelChoice) -> "Sources | None":
        """One model's part of a survey, with the view of the pictures that it had there."""
        for (own, model), size in zip(self.models, self.sizes, strict=True):
            if own.key == choice.key:
                rows = self.table().loc[lambda table, name=model.name: table["model"] == name]
                return replace(self, models=[(own, model)], size=size, surveyed=rows)
        return None

    def table(self) -> pd.DataFrame:
        """Afterwards `shots` holds only the pictures that could be read."""
        if self.surveyed is None and self.table_files:
            self.surveyed = pd.concat(map(read_table, self.table_files), ignore_index=True)
        if self.surveyed is None:
            survey = Survey([model for _, model in self.models], self.size, self.precision, self.same_part)
            used = {
                id(file) for batch in survey.advance(shot.file for shot in self.progress(self.shots)) for file in batch
            }
            self.surveyed = survey.table()
            self.shots = [shot for shot in self.shots if id(shot.file) in used]
        return self.surveyed

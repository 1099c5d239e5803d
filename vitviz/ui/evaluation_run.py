"""An evaluation in the background: a survey's run, with labels, masks and saved maps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.ui.survey_run import SurveyRun

if TYPE_CHECKING:
    from vitviz.experiments.evaluation.classes import UnknownLabelsError
    from vitviz.experiments.evaluation.run import Evaluation
    from vitviz.views.protocol import Protocol
    from vitviz.views.settings import RunSettings
    from vitviz.views.sources import Sources


@dataclass(frozen=True)
class Annotations:
    """What was uploaded to go with a set of pictures."""

    labels: tuple[InputFile, ...] = ()
    masks: tuple[InputFile, ...] = ()
    mask_classes: tuple[InputFile, ...] = ()
    maps: dict[str, tuple[InputFile, ...]] = field(default_factory=dict)
    """By the method's name."""

    @property
    def files(self) -> list[InputFile]:
        return [*self.labels, *self.masks, *self.mask_classes, *(file for own in self.maps.values() for file in own)]


@dataclass(frozen=True)
class Request:
    """All that decides an evaluation. Its result is shown only while the page asks for the same."""

    place: str
    uploaded: tuple[InputFile, ...]
    annotations: Annotations
    models: tuple[tuple[Any, ...], ...]
    """Each one's name, key and phrases."""
    settings: "RunSettings"
    protocol: "Protocol"
    limit: int


class EvaluationRun(SurveyRun):
    noun = "evaluation"

    def __init__(self, sources: "Sources", files: list[InputFile], request: Request, classes: Any = None) -> None:
        """`files` are all the pictures, and any masks among them. `classes` answers an earlier run's `question`."""
        self.request, self.protocol = request, request.protocol.changed(classes=classes)
        self.question: UnknownLabelsError | None = None
        super().__init__(sources, files)

    @property
    def inputs(self) -> list[InputFile]:
        return [*self.files, *self.request.annotations.files]

    def _new(self, sources: "Sources") -> tuple["Evaluation", Sequence[Any]]:
        from vitviz.models.labels import names_by_number
        from vitviz.views.protocol import companion_files
        from vitviz.views.sources import ChosenPicture

        given = self.request.annotations
        if given.mask_classes:
            self.protocol = self.protocol.changed(mask_classes=names_by_number(*given.mask_classes))
        companions = companion_files(given.masks, given.maps)
        sources = replace(sources, pictures=list(map(ChosenPicture, self.files)), map_files=companions)
        return self.protocol.evaluation(sources, next(iter(given.labels), None), self.request.limit)

    def _fail(self, error: VitvizError) -> None:
        from vitviz.experiments.evaluation.classes import UnknownLabelsError

        if isinstance(error, UnknownLabelsError):
            self.question = UnknownLabelsError(*error.args)  # without the traceback, which holds the models
        else:
            super()._fail(error)

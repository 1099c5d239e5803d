"""What one browser has brought and made. All its tabs share it, and it is only ever in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from vitviz.errors import VitvizError, listed
from vitviz.files import InputFile, unused_name
from vitviz.models.catalog import CATALOG, HUB_PREFIX, Listed
from vitviz.models.choice import ModelChoice
from vitviz.ui import server
from vitviz.ui.evaluation_run import Annotations, EvaluationRun
from vitviz.ui.survey_run import SurveyRun
from vitviz.ui.video_run import VideoRun
from vitviz.vocabulary import Head

FIRST_SAMPLE = "bee.jpg"
MOST_OFFERED = 500
MOST_STARS = 64
MOST_UPLOADS = 32
MOST_UPLOAD_BYTES = 512 * 2**20
MOST_CHECKPOINT_BYTES = 8 * 2**30


@cache
def samples() -> dict[str, InputFile]:
    """By digest."""
    paths = sorted((server.HOME / "assets").glob("*.jpg"), key=lambda path: (path.name != FIRST_SAMPLE, path))
    return {file.digest: file for file in map(InputFile.of, paths)}


def owners_models() -> dict[str, ModelChoice]:
    models: dict[str, ModelChoice] = {}
    for choice in server.settings.models:
        name = Path(choice.source).name + (f"@{Path(choice.weights.name).stem}" if choice.weights else "")
        known = _in_catalog(choice)
        _add_model(models, choice, choice.name or (known.name if known else name))
    return models


def _in_catalog(choice: ModelChoice) -> Listed | None:
    """With weights or options of its own, it is another model."""
    return None if choice.weights or choice.options else CATALOG.get(choice.source.removeprefix(HUB_PREFIX))


def listed_models() -> dict[str, ModelChoice]:
    """The owner's models, then the rest of the catalog's."""
    models = owners_models()
    if not (models and server.is_shared()):
        already = set(map(_in_catalog, models.values()))
        for source, known in CATALOG.items():
            if known not in already:
                _add_model(models, ModelChoice(HUB_PREFIX + source), known.name)
    return models


def _add_model(models: dict[str, ModelChoice], choice: ModelChoice, name: str) -> str:
    name = unused_name(name, models)
    models[name] = choice.named(name)
    return name


def bytes_held(files: Iterable[InputFile | None]) -> int:
    """A file on the server's disk takes none, and one that is listed twice counts once."""
    contents = {id(part.source): part.source for file in files if file for part in file.parts}
    return sum(len(content) for content in contents.values() if isinstance(content, bytes))


@dataclass(eq=False)
class Belongings:
    uploads: dict[str, InputFile] = field(default_factory=dict)
    """The sidebar's pictures by digest, the oldest first."""
    models: dict[str, ModelChoice] = field(default_factory=listed_models)
    """By name: the listed ones and the visitor's own, with what the visitor has said about each."""
    stars: dict[str, list[Head]] = field(default_factory=dict)
    """By model."""
    to_survey: list[InputFile] = field(default_factory=list)
    survey: SurveyRun | None = None
    """The last that has a result."""
    survey_attempt: SurveyRun | None = None
    """A later one, which is under way or has failed."""
    annotations: dict[str, Annotations] = field(default_factory=dict)
    """By the pictures that they go with: "upload" or "server"."""
    evaluation: EvaluationRun | None = None
    evaluation_attempt: EvaluationRun | None = None
    tables: list[InputFile] = field(default_factory=list)
    video: VideoRun | None = None
    """The last, made or under way."""

    @property
    def pictures(self) -> dict[str, InputFile]:
        return samples() | self.uploads

    def every_picture(self) -> dict[str, InputFile]:
        """The sidebar's, and then the last survey's, each under a name of its own."""
        pictures = self.pictures
        names = {file.name for file in pictures.values()}
        for file in sorted(self.survey.used[:MOST_OFFERED] if self.survey else [], key=lambda file: file.name):
            if file.digest not in pictures:
                names.add(name := unused_name(file.name, names))
                pictures[file.digest] = file if name == file.name else InputFile(name, file.source)
        return pictures

    def add_pictures(self, files: list[InputFile]) -> str:
        """Says which older ones had to go, if any."""
        uploads = dict(self.uploads)
        for file in files:
            uploads.pop(file.digest, None)
            names = [one.name for digest, one in (samples() | uploads).items() if digest != file.digest]
            uploads[file.digest] = InputFile(unused_name(file.name, names), file.source)
        dropped = []
        while len(uploads) > MOST_UPLOADS or (len(uploads) > 1 and bytes_held(uploads.values()) > MOST_UPLOAD_BYTES):
            dropped.append(uploads.pop(next(iter(uploads))).name)
        self.uploads = uploads
        limits = f"{MOST_UPLOADS} uploads or {MOST_UPLOAD_BYTES >> 20} MB"
        return f"The list keeps the last {limits}, so it has dropped {listed(dropped)}." if dropped else ""

    def add_model(self, choice: ModelChoice, name: str) -> str:
        """Gives the name that it is listed under."""
        if bytes_held(one.weights for one in (*self.models.values(), choice)) > MOST_CHECKPOINT_BYTES:
            raise VitvizError(
                f"Your checkpoints would pass {MOST_CHECKPOINT_BYTES >> 30} GB; remove one from the list first."
            )
        return _add_model(self.models, choice, name)

    def remove_model(self, name: str) -> None:
        self.models.pop(name, None)
        self.stars.pop(name, None)

    def restar(self, model: str, before: list[Head], after: list[Head]) -> None:
        """Only the difference counts, since another tab may have starred heads meanwhile."""
        kept = [head for head in self.stars.get(model, []) if head in after or head not in before]
        self.stars[model] = [*kept, *(head for head in after if head not in (*before, *kept))][:MOST_STARS]

    def settle_attempts(self) -> None:
        """An attempt replaces the last survey or evaluation only once it has something to show."""
        if (attempt := self.survey_attempt) and attempt.table is not None:
            self.survey, self.survey_attempt = attempt, None
        if (evaluation := self.evaluation_attempt) and evaluation.table is not None:
            self.evaluation, self.evaluation_attempt = evaluation, None

    @property
    def runs(self) -> list[SurveyRun]:
        return [run for run in (self.survey, self.survey_attempt, self.evaluation, self.evaluation_attempt) if run]

    @property
    def nbytes(self) -> int:
        runs = self.runs
        choices = [*self.models.values(), *(choice for run in runs for choice in run.choices)]
        files = [*self.uploads.values(), *self.to_survey, *self.tables, *(file for run in runs for file in run.inputs)]
        files += [file for given in self.annotations.values() for file in given.files]
        made = sum(run.nbytes for run in runs) + (len(self.video.result) if self.video else 0)
        return bytes_held([*files, *(choice.weights for choice in choices)]) + made

    def give_up(self) -> bool:
        """In place, since a session that Streamlit has yet to free may hold this object. Whether anything was lost."""
        had_any = bool(self.nbytes or self.runs or any(self.stars.values()))
        for run in self.runs:
            run.stop()
        if self.video:
            self.video.stop()
        vars(self).update(vars(Belongings()))
        return had_any

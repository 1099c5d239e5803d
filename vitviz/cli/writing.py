"""From a command's options to its files. Mistakes are reported before the work, and a survey's work is kept."""

import contextlib
import glob
import signal
import sys
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from vitviz.cli.shared import ModelOptions, progress_bar
from vitviz.errors import PictureError, tell
from vitviz.files import Content, InputFile, as_text, check_writable
from vitviz.options import Page
from vitviz.views.patterns import Patterns
from vitviz.views.settings import RunSettings
from vitviz.views.streamed import Streamed
from vitviz.views.view import View

if TYPE_CHECKING:
    from vitviz.experiments.batched import Batched
    from vitviz.experiments.saved_patterns import SavedPatterns
    from vitviz.experiments.saved_survey import SavedSurvey
    from vitviz.recipes.export import Export
    from vitviz.render.canvas import Format
    from vitviz.views.sources import ChosenPicture, Sources

PAPER_EXAMPLES = 6


@dataclass(frozen=True)
class Job:
    """One figure to write."""

    view: View
    page: Page
    format: "Format"
    output: Path
    named: bool
    """The user chose the name. A file under a name that vitviz chose may be the user's own."""

    @classmethod
    def of(cls, view: View, page: Page, given: Path | None, default: str | Path) -> Self:
        from vitviz.recipes.side_files import format_of

        output = given or Path(default)
        return cls(view, page, format_of(output), output, named=given is not None)

    def check_place(self, inputs: list[InputFile]) -> None:
        from vitviz.recipes.side_files import check_replaceable

        paths = [self.output, *map(self.output.with_suffix, (".json", ".tex", self.view.numbers_suffix))]
        for path in paths:
            check_writable(path)
        check_replaceable(self.output, paths, inputs, named=self.named)

    def rehearse(self, rehearsal: "Sources") -> None:
        self._export(rehearsal).rehearse(self.output)

    def write(self, sources: "Sources", *, alone: bool = True, more: dict[str, Content] | None = None) -> list[str]:
        """Returns the figure's words. Among several figures, a label of --text need not be in this one."""
        from vitviz.render.lettering import check_replacements

        export = self._export(sources)
        if alone:
            check_replacements(self.page, list(export.figure.words))
        print(*export.write(self.output, named=self.named, more=more), sep="\n")
        return list(export.figure.words)

    def _export(self, sources: "Sources") -> "Export":
        from vitviz.recipes.export import Export

        return Export(self.view, sources, self.page, self.format)


def make(job: Job, pictures: list[InputFile], models: ModelOptions, settings: RunSettings) -> None:
    from vitviz.render.lettering import check_replacements

    sources = checked_sources([job], pictures, models, settings)
    if isinstance(job.view, Streamed):
        rehearsal = replace(sources, pictures=[], surveyed=job.view.blank_table(sources))
        job.rehearse(rehearsal)
        check_replacements(job.page, list(job.view.draw(rehearsal, job.page).words))
    with _patterned(job.view, sources, job.output) if isinstance(job.view, Patterns) else contextlib.nullcontext():
        job.write(sources)


def make_from_tables(job: Job, tables: list[InputFile]) -> None:
    from vitviz.views.sources import Sources

    job.check_place(tables)
    job.write(Sources([], [], table_files=tables))


def make_distance(job: Job, pictures: list[InputFile], models: ModelOptions, settings: RunSettings) -> None:
    sources = checked_sources([job], pictures, models, settings)
    job.rehearse(sources.rehearsal())
    with _surveyed(sources, job.output):
        job.write(sources)


def make_paper(
    jobs: list[Job], pictures: list[InputFile], models: ModelOptions, settings: RunSettings, seed: int
) -> None:
    """The figures that need no survey come first."""
    from vitviz.render.lettering import check_replacements

    attention, filters, positions, distance, three_panels, *comparisons = jobs
    sources = checked_sources(jobs, pictures, models, settings)

    def of_the_survey(everything: "Sources") -> list[tuple[Job, "Sources"]]:
        first = everything.only(everything.models[0][0])
        assert first
        return [(distance, first), (three_panels, first), *((job, everything) for job in comparisons)]

    for job, rehearsal in of_the_survey(sources.rehearsal()):
        job.rehearse(rehearsal)
    examples = replace(sources.with_settings(precision="float32"), pictures=_examples(sources, seed))
    words = attention.write(examples, alone=False)
    for job in (filters, positions):
        words += job.write(
            replace(sources, models=sources.models[:1], pictures=[], settings=RunSettings()), alone=False
        )
    with _surveyed(sources, distance.output):
        for job, surveyed in of_the_survey(sources):
            words += job.write(surveyed, alone=False)
    check_replacements(attention.page, words)


def checked_sources(
    jobs: list[Job], pictures: list[InputFile], models: ModelOptions, settings: RunSettings
) -> "Sources":
    for job in jobs:
        job.check_place(pictures)
    sources = replace(models.sources(pictures, settings), progress=progress_bar(jobs[0].view))
    for _, model in sources.models:
        model.name = as_text(model.name)  # it may be a file's name
    return sources


def _examples(sources: "Sources", seed: int) -> list["ChosenPicture"]:
    """A seeded sample of those that can be read. The survey reports the others."""
    from vitviz.folders import sample

    readable, left = set(), list(sources.pictures)
    while unchecked := [picture for picture in sample(left, PAPER_EXAMPLES, seed) if picture not in readable]:
        try:
            sources.models[0][1].open(unchecked[0].file, **sources.settings.reading.keywords())
            readable.add(unchecked[0])
        except PictureError:
            left.remove(unchecked[0])
            if not left:
                raise
    return list(sample(left, PAPER_EXAMPLES, seed))


@contextlib.contextmanager
def _surveyed(sources: "Sources", output: Path) -> Iterator[None]:
    survey = sources.survey()
    with kept_beside(output, survey, sources) as batches:
        sources.finish(survey, batches)
        yield


@contextlib.contextmanager
def _patterned(view: Patterns, sources: "Sources", output: Path) -> Iterator[None]:
    from vitviz.experiments.saved_patterns import SavedPatterns

    run = view.new_run(sources)
    saved = SavedPatterns(run, sources.model, [picture.file for picture in sources.pictures], output)
    with _kept(saved, output):
        saved.finish(sources.progress)
        sources.surveyed = run.table()
        yield


@contextlib.contextmanager
def kept_beside(output: Path, run: "Batched[Any]", sources: "Sources") -> Iterator[Generator[None]]:
    """Gives the run's steps. What they measure is kept beside `output` until the block has written its figures."""
    from vitviz.experiments.saved_survey import SavedSurvey

    saved = SavedSurvey(run, [picture.file for picture in sources.pictures], output)
    with _kept(saved, output):
        yield saved.advance()


@contextlib.contextmanager
def _kept(saved: "SavedSurvey | SavedPatterns", output: Path) -> Iterator[None]:
    for other in sorted(set(output.parent.glob(f"{glob.escape(output.stem)}.partial-*.csv")) - {saved.table_path}):
        tell(f"{other} is from other weights or settings, so it is not used.")
    # By default SIGTERM, which a cluster sends before it kills, ends Python with no `finally`.
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except BaseException:
        if saved.kept:
            done = f"{saved.kept:,} of {len(saved.files):,} pictures"
            tell(f"{done} are kept in {saved.table_path}; the same command goes on from there.")
        raise
    finally:
        signal.signal(signal.SIGTERM, usual)
    saved.tidy_up()

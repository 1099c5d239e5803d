"""The command that scores a model's maps over a data set."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from vitviz.cli.figures import Limit, Seed, existing
from vitviz.cli.groups import Without, with_groups
from vitviz.cli.shared import ModelOptions
from vitviz.cli.writing import Job, checked_sources, kept_beside
from vitviz.errors import AmbiguousError, VitvizError, tell
from vitviz.files import InputFile
from vitviz.options import Page
from vitviz.views.averages import Averages
from vitviz.views.cases import USUAL_COUNT, Cases
from vitviz.views.object_heads import ObjectHeads
from vitviz.views.protocol import Protocol, companion_files
from vitviz.views.scores import Scores
from vitviz.views.settings import RunSettings
from vitviz.vocabulary import CENTRE, CHANCE

if TYPE_CHECKING:
    from vitviz.datasets import Example
    from vitviz.experiments.evaluation.run import Evaluation
    from vitviz.views.sources import Sources


@with_groups
def evaluate(
    images: Annotated[list[Path], Argument(metavar="IMAGE_OR_FOLDER...", help="Or a saved scores.csv.")],
    protocol: Protocol,
    summary: Scores,
    models: ModelOptions,
    settings: Annotated[RunSettings, Without(("precision", "heads_off"))],
    page: Page,
    masks: Annotated[
        Path | None, Option(help="A folder of masks, or COCO's JSON. By default any masks among the pictures.")
    ] = None,
    mask_classes: Annotated[Path | None, Option(help="A file that names the numbers in masks of classes.")] = None,
    truth: Annotated[Path | None, Option(help="A CSV file of each picture's label. By default class folders.")] = None,
    maps: Annotated[
        list[str] | None, Option(metavar="NAME=FOLDER", help="Your own method, as saved maps. Repeatable.")
    ] = None,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write to.")] = Path("evaluation"),
    format: Annotated[Literal["pdf", "svg", "png"], Option()] = "pdf",
    limit: Limit = None,
    seed: Seed = 0,
) -> None:
    """Does the model look at the right thing? Scores against masks, the heads that find them, and average maps."""
    from vitviz.folders import data_set_files
    from vitviz.models.labels import names_by_number
    from vitviz.views.sources import Sources

    views = {"scores": summary, "heads": ObjectHeads(), "averages": Averages(), "cases": Cases()}
    jobs = {name: Job.of(view, page, None, output / f"{name}.{format}") for name, view in views.items()}
    if tables := [InputFile.of(path) for path in images if path.suffix.lower() == ".csv"]:
        if len(images) > 1 or models.model or masks or maps or truth or limit or protocol != Protocol():
            raise VitvizError("A saved table is plotted as it is; give one, with only the options of its figure.")
        jobs["scores"].check_place(tables)
        jobs["scores"].write(Sources([], [], table_files=tables))
        return
    companions = _companions(masks, maps or [])
    protocol = protocol.changed(mask_classes=names_by_number(mask_classes)) if mask_classes else protocol
    files = data_set_files(existing(images))
    sources = replace(checked_sources([*jobs.values()], files, models, settings), map_files=companions)
    try:
        run, examples = protocol.evaluation(sources, truth, limit, seed)
    except AmbiguousError as error:
        answers = [f"--classes {choice['classes']} ({meaning})" for meaning, choice in error.choices.items()]
        raise VitvizError(f"{error.doubt}; give {', '.join(answers)} or --classes LABEL=CLASS.") from error
    if summary.against not in (None, CENTRE, CHANCE, *run.methods, *(model.name for model in run.models)):
        raise VitvizError(f"--against {summary.against} is none of the methods or models; choose one of those.")
    chosen = {one.name for one in examples}
    sources.pictures = [one for one in sources.pictures if one.file.name in chosen]
    with kept_beside(jobs["scores"].output, run, sources) as batches:
        sources.follow(run, batches)
        _write(jobs, protocol, sources, run, examples)


def _companions(masks: Path | None, maps: list[str]) -> list[InputFile]:
    from vitviz.images.companions import files_at

    if not all("=" in text for text in maps):
        raise VitvizError("--maps is a name and a folder, as in --maps Ours=our-maps.")
    saved = {name: files_at(folder) for name, _, folder in (text.partition("=") for text in maps)}
    return companion_files(files_at(masks) if masks else [], saved)


def _write(
    jobs: dict[str, Job], protocol: Protocol, sources: "Sources", run: "Evaluation", examples: list["Example"]
) -> None:
    from vitviz.analysis.score_tables import cases, scores_in
    from vitviz.recipes.side_files import numbers_file
    from vitviz.render.lettering import check_replacements
    from vitviz.views.evaluated import settled

    run.tell_problems()
    table, words = run.table(), []
    pictures = {one.file.name: one for one in sources.pictures}
    first_cases = replace(sources, pictures=[pictures[name] for name in cases(table)["image"][:USUAL_COUNT]])
    answers = table.loc[:, "model":"correct"].drop_duplicates(["model", "image"])
    left_out = {"scores": not scores_in(table), "heads": "jaccard" not in scores_in(table)}
    for name, job in jobs.items():
        if not left_out.get(name):
            own, evaluated = settled(protocol, first_cases if name == "cases" else sources, run, examples)
            more = numbers_file(answers) if name == "cases" else {}
            words += replace(job, view=job.view.changed(protocol=own)).write(evaluated, alone=False, more=more)
        elif job.output.exists():
            tell(f"{job.output} and its side files are from an earlier run.")
    if left_out["scores"]:
        tell("No map has a score; give usable --masks, or --deletion.")
    check_replacements(jobs["scores"].page, words)

"""The commands that write figures."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from vitviz.cli.groups import with_groups
from vitviz.cli.shared import (
    Device,
    ModelOptions,
    SizeAlone,
    SizeAndReading,
    SurveySettings,
    TraceSettings,
    progress_bar,
)
from vitviz.cli.writing import Job, make, make_distance, make_from_tables, make_paper
from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.options import Page
from vitviz.views.ablation import Ablation
from vitviz.views.catalog import view_of_kind
from vitviz.views.chosen_heads import ChosenHeads
from vitviz.views.deletion import Deletion
from vitviz.views.depth import Depth
from vitviz.views.effects import Effects
from vitviz.views.embeddings import Embeddings
from vitviz.views.evidence import Evidence
from vitviz.views.grid import Column, Grid
from vitviz.views.heads import Heads
from vitviz.views.rollout import Rollout
from vitviz.views.streamed import Streamed
from vitviz.views.view import View
from vitviz.vocabulary import COMPARED

Pictures = Annotated[list[Path], Argument(metavar="IMAGE...", help="Pictures, or folders of them.")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", help="A .pdf, .svg or .png file. By default COMMAND.pdf, or why.pdf for explain."),
]
Limit = Annotated[int | None, Option(help="Use a random sample of this many pictures.")]
Seed = Annotated[int, Option(help="Of that sample.")]


def command_of(kind: str) -> Callable[..., None]:
    """The command of a view that needs only pictures and models. It has the view's kind, docstring and options."""
    declared = view_of_kind(kind)

    def command(
        images: Pictures,
        view: View,
        models: ModelOptions,
        settings: TraceSettings,
        page: Page,
        output: Output = None,
        limit: Limit = None,
        seed: Seed = 0,
    ) -> None:
        make(Job.of(view, page, output, f"{kind}.pdf"), files_in(images, limit, seed), models, settings)

    command.__name__, command.__doc__, command.__annotations__["view"] = kind, declared.__doc__, declared
    if issubclass(declared, Streamed):
        command.__annotations__["settings"] = SizeAndReading
    return with_groups(command)


@with_groups
def heads(
    images: Pictures,
    view: Heads,
    models: ModelOptions,
    settings: TraceSettings,
    page: Page,
    output: Output = None,
    head: Annotated[list[int] | None, Option(help="Only this head. Repeatable.")] = None,
) -> None:
    """Each head of one layer. With several models, each model's mean of heads."""
    shown: View = view
    files = files_in(images)
    if len(models.model or ()) > 1:
        asked = view.model_dump(include={"layer", "direction", "weighted", "look"})
        places = range(len(models.model or ()))
        each: list[int | None] = [*head] if head else [None]
        columns = [Column(model=place, head=one, **asked) for place in places for one in each]
        shown = Grid(columns=columns, queries=[view.query] * len(files), display=view.display)
    elif head:
        chosen = [(view.layer, one) for one in head]
        shown = ChosenHeads.checked(view.model_dump(exclude={"kind", "layer"}) | {"heads": chosen})
    make(Job.of(shown, page, output, "heads.pdf"), files, models, settings)


@with_groups
def distance(
    inputs: Annotated[
        list[Path], Argument(metavar="IMAGE_OR_FOLDER...", help="Or saved .csv tables, which need no model.")
    ],
    view: Depth,
    models: ModelOptions,
    settings: SurveySettings,
    page: Page,
    output: Output = None,
    limit: Limit = None,
    seed: Seed = 0,
) -> None:
    """Mean attention distance of each head by depth, over many pictures."""
    tables = [InputFile.of(path) for path in inputs if path.suffix.lower() == ".csv"]
    job = Job.of(view, page, output, "distance.pdf")
    if not tables:
        make_distance(job, files_in(inputs, limit, seed), models, settings)
    elif len(tables) < len(inputs) or models.model or settings.size or limit:
        raise VitvizError(
            "Saved tables are plotted as they are; give them without pictures, --model, --size or --limit."
        )
    else:
        make_from_tables(job, tables)


@with_groups
def embeddings(view: Embeddings, models: ModelOptions, settings: SizeAlone, page: Page, output: Output = None) -> None:
    """The patch-embedding filters and the similarity of the position embeddings."""
    make(Job.of(view, page, output, "embeddings.pdf"), [], models, settings)


@with_groups
def explain(
    images: Pictures,
    view: Evidence,
    models: ModelOptions,
    settings: TraceSettings,
    page: Page,
    output: Output = None,
    show: Annotated[
        Literal["evidence", "faithfulness", "heads", "exact-heads", "ablation"],
        Option(
            help="The patches' evidence; each method's deletion curves; each head's effect, estimated or from a pass "
            "without it; or the evidence before and after --off."
        ),
    ] = "evidence",
) -> None:
    """Why this class: the patches and the heads that decide it."""
    if show != "evidence" and (len(view.targets) > 1 or view.against is not None or view.layers or view.signed):
        raise VitvizError(f"--show {show} takes one --target, and no --against, --layers or --signed; leave those out.")
    if show not in ("evidence", "ablation") and settings.heads_off:
        raise VitvizError(f"--show {show} takes no --off; leave it out.")
    target = next(iter(view.targets), None)
    views: dict[str, View] = {
        "evidence": view,
        "faithfulness": Deletion(target=target, methods=tuple(dict.fromkeys([*COMPARED, view.method]))),
        "heads": Effects(target=target),
        "exact-heads": Effects(target=target, exact=True),
        "ablation": Ablation(target=target, method=view.method, display=view.display),
    }
    make(Job.of(views[show], page, output, "why.pdf"), files_in(images), models, settings)


@with_groups
def paper(
    folder: Annotated[Path, Argument(help="A folder of pictures.")],
    models: ModelOptions,
    settings: SurveySettings,
    page: Page,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write to.")] = Path("figures"),
    format: Annotated[Literal["pdf", "svg", "png"], Option()] = "pdf",
    limit: Limit = 128,
    seed: Seed = 0,
) -> None:
    """Every analysis figure of the ViT paper. A second --model adds its Fig. 11."""
    views = {
        "fig6-attention": Rollout(look="brightness"),
        "fig7-filters": Embeddings(parts=["filters"]),
        "fig7-positions": Embeddings(parts=["positions"]),
        "fig7-distance": Depth(),
        "fig7": Embeddings(depth=Depth()),
    }
    if len(models.model or ()) > 1:
        views["fig11-distance"] = Depth(layout="panels")
    jobs = [Job.of(view, page, None, output / f"{name}.{format}") for name, view in views.items()]
    make_paper(jobs, files_in([folder], limit, seed), models, settings, seed)


def redo(
    recipe: Annotated[Path, Argument(help="The .json file that was written with a figure, or the app's ZIP.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="By default the recipe's own name, beside it.")
    ] = None,
    images: Annotated[list[Path] | None, Option(help="Where the pictures have moved. Repeatable.")] = None,
    weights: Annotated[list[Path] | None, Option(help="Where the checkpoints have moved. Repeatable.")] = None,
    model: Annotated[list[str] | None, Option(help="file.py:function, for a model built by your own code.")] = None,
    device: Device = None,
) -> None:
    """Make a figure again from its recipe, checking that pictures and weights are the same."""
    from vitviz.recipes.redo import rebuilt
    from vitviz.recipes.side_files import format_of

    export = rebuilt(
        recipe, output and format_of(output), images or [], weights or [], model or [], device, progress_bar
    )
    if output is None:
        output = recipe.with_suffix(f".{export.format}")
        if output.exists() and InputFile.of(output).read() != export.file:
            raise VitvizError(f"{output} exists and differs from the rebuilt figure; say where to write with -o.")
    print(*export.write(output), sep="\n")


def files_in(paths: list[Path], limit: int | None = None, seed: int = 0) -> list[Any]:
    from vitviz.folders import each_picture, sample

    return list(sample(each_picture(existing(paths)), limit, seed))


def existing(paths: list[Path]) -> list[Path]:
    for path in paths:
        if not path.exists():
            raise VitvizError(f"There is no file or folder {path}; check the path.")
    return paths

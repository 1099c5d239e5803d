"""The commands that write figures."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from vitviz.cli.shared import Device, DisplayOptions, ModelOptions, PageOptions, progress_bar, with_groups
from vitviz.cli.writing import Job, make, make_distance, make_paper
from vitviz.errors import VitvizError
from vitviz.files import InputFile

Pictures = Annotated[list[Path], Argument(metavar="IMAGE...", help="Pictures, or folders of them.")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", help="A .pdf, .svg or .png file. By default COMMAND.pdf, or why.pdf for explain."),
]
Limit = Annotated[int | None, Option(help="Use a random sample of this many pictures.")]
Seed = Annotated[int, Option(help="Of that sample.")]
Precision = Annotated[
    Literal["float32", "bfloat16"],
    Option(help="bfloat16 is faster where the hardware has it, and less exact."),
]
SamePart = Annotated[
    bool,
    Option(
        "--same-part/--own-crops",
        help="Models whose crops differ all get the whole picture, or each its own crop.",
    ),
]
HeadsOff = Annotated[list[str] | None, Option("--off", help="Switch a head off, as 11.3 (layer.head). Repeatable.")]


@with_groups
def heads(
    images: Pictures,
    models: ModelOptions,
    page: PageOptions,
    display: DisplayOptions,
    output: Output = None,
    layer: Annotated[int, Option(help="-1 is the last.")] = -1,
    head: Annotated[list[int] | None, Option(help="Only this head. Repeatable.")] = None,
    query: Annotated[
        str | None, Option(help="A patch as ROW,COL, or a token such as cls. By default the readout.")
    ] = None,
    direction: Annotated[
        Literal["from", "to"], Option(help="Where the query looks, or which patches look at it.")
    ] = "from",
    off: HeadsOff = None,
) -> None:
    """Each head of one layer. With several models, each model's mean of heads."""
    figure: dict[str, Any] = {"kind": "heads", "layer": layer}
    if head:
        figure = {"kind": "chosen_heads", "heads": [(layer, one) for one in head]}
    if len(models.model or ()) > 1 and not head and not query and direction == "from":
        figure["kind"] = "layer_means"
    else:
        figure |= {
            "query": _pair(query, "ROW,COL") if query and re.match(r"[-(\d]", query) else query,
            "direction": direction,
        }
    job = Job.of(figure | {"display": display.values()}, page, output, "heads.pdf")
    make(job, _files(images), models, heads_off=_heads(off))


@with_groups
def rollout(
    images: Pictures,
    models: ModelOptions,
    page: PageOptions,
    display: DisplayOptions,
    output: Output = None,
    look: Annotated[Literal["heatmap", "brightness"], Option(help="brightness is the ViT paper's look.")] = "heatmap",
    layers: Annotated[str, Option(help="The first and last layer.")] = "0,-1",
    fusion: Annotated[Literal["mean", "max", "min"], Option(help="How heads are joined.")] = "mean",
    discard: Annotated[float, Option(help="The share of each row's weakest weights to drop.")] = 0,
    by_depth: Annotated[bool, Option("--by-depth", help="Show it building up, layer by layer.")] = False,
    same_part: SamePart = True,
    limit: Limit = None,
    seed: Seed = 0,
    off: HeadsOff = None,
) -> None:
    """Attention rollout, as a sheet of pictures by models."""
    figure: dict[str, Any] = {
        "kind": "rollout",
        "look": look,
        "layers": _pair(layers, "FIRST,LAST"),
        "fusion": fusion,
        "discard": discard,
    }
    figure |= {"by_depth": by_depth, "display": display.values()}
    job = Job.of(figure, page, output, "rollout.pdf")
    make(job, _files(images, limit, seed), models, same_part=same_part, heads_off=_heads(off))


@with_groups
def distance(
    inputs: Annotated[
        list[Path], Argument(metavar="IMAGE_OR_FOLDER...", help="Or saved .csv tables, which need no model.")
    ],
    models: ModelOptions,
    page: PageOptions,
    output: Output = None,
    statistic: Annotated[
        Literal["distance", "distance_renormalized", "entropy", "extra_share"] | None,
        Option(help="By default distance, the paper's convention; renormalised if a model has registers."),
    ] = None,
    layout: Annotated[
        Literal["shared", "panels", "heatmap"], Option(help="panels puts models side by side.")
    ] = "shared",
    relative_depth: Annotated[bool, Option("--relative-depth", help="Depth from 0 to 1.")] = False,
    relative_distance: Annotated[
        bool, Option("--relative-distance", help="Distance as a fraction of the input's side.")
    ] = False,
    same_part: SamePart = True,
    limit: Limit = None,
    seed: Seed = 0,
    precision: Precision = "float32",
) -> None:
    """Mean attention distance of each head by depth, over many pictures."""
    figure: dict[str, Any] = {"kind": "depth", "statistic": statistic, "layout": layout}
    figure |= {"relative_depth": relative_depth, "relative_distance": relative_distance}
    tables = [InputFile.of(path) for path in inputs if path.suffix.lower() == ".csv"]
    job = Job.of(figure, page, output, "distance.pdf")
    if not tables:
        make_distance(job, _files(inputs, limit, seed), models, same_part=same_part, precision=precision)
    elif len(tables) < len(inputs) or models.model or models.size or limit:
        raise VitvizError(
            "Saved tables are plotted as they are; give them without pictures, --model, --size or --limit."
        )
    else:
        make(job, [], None, table_files=tables)


@with_groups
def embeddings(
    models: ModelOptions,
    page: PageOptions,
    output: Output = None,
    only: Annotated[Literal["filters", "positions"] | None, Option(help="One of the two panels.")] = None,
) -> None:
    """The patch-embedding filters and the similarity of the position embeddings."""
    figure = {"kind": "embeddings", "parts": [only] if only else ["filters", "positions"]}
    make(Job.of(figure, page, output, "embeddings.pdf"), [], models)


@with_groups
def explain(
    images: Pictures,
    models: ModelOptions,
    page: PageOptions,
    display: DisplayOptions,
    output: Output = None,
    target: Annotated[
        list[str] | None, Option(help="A class's name or number; by default the predicted one. Repeatable.")
    ] = None,
    method: Annotated[
        Literal["libra", "gradient_rollout"], Option(help="Libra FullGrad+, or gradient-weighted rollout.")
    ] = "libra",
    show: Annotated[
        Literal["evidence", "faithfulness", "heads"],
        Option(help="The patches' evidence, each method's deletion curves, or each head's estimated effect."),
    ] = "evidence",
    off: HeadsOff = None,
) -> None:
    """Why this class: the patches and the heads that decide it."""
    targets = target or []
    if show != "evidence" and (off or len(targets) > (show == "heads")):
        raise VitvizError(
            f"--show {show} takes no --off, and {'one' if show == 'heads' else 'no'} --target; leave the rest out."
        )
    figures: dict[str, dict[str, Any]] = {
        "evidence": {
            "kind": "evidence",
            "targets": targets,
            "method": method,
            "display": display.values(clip=True),
        },
        "faithfulness": {"kind": "deletion"},
        "heads": {"kind": "effects", "target": targets[0] if targets else None},
    }
    make(Job.of(figures[show], page, output, "why.pdf"), _files(images), models, heads_off=_heads(off))


@with_groups
def paper(
    folder: Annotated[Path, Argument(help="A folder of pictures.")],
    models: ModelOptions,
    page: PageOptions,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write to.")] = Path("figures"),
    format: Annotated[Literal["pdf", "svg", "png"], Option()] = "pdf",
    limit: Limit = 128,
    seed: Seed = 0,
    precision: Precision = "float32",
) -> None:
    """Every analysis figure of the ViT paper. A second --model adds its Fig. 11."""
    both, depth = {"kind": "embeddings"}, {"kind": "depth"}
    figures: dict[str, dict[str, Any]] = {
        "fig6-attention": {"kind": "rollout", "look": "brightness"},
        "fig7-filters": both | {"parts": ["filters"]},
        "fig7-positions": both | {"parts": ["positions"]},
        "fig7-distance": depth,
        "fig7": both | {"depth": depth},
    }
    if len(models.model or ()) > 1:
        figures["fig11-distance"] = depth | {"layout": "panels"}
    jobs = [Job.of(figure, page, None, output / f"{name}.{format}") for name, figure in figures.items()]
    make_paper(jobs, _files([folder], limit, seed), models, seed, precision=precision)


def redo(
    recipe: Annotated[Path, Argument(help="The .json file that was written with a figure.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="By default the recipe's own name, beside it.")
    ] = None,
    images: Annotated[list[Path] | None, Option(help="Where the pictures have moved. Repeatable.")] = None,
    weights: Annotated[list[Path] | None, Option(help="Where the checkpoints have moved. Repeatable.")] = None,
    model: Annotated[list[str] | None, Option(help="file.py:function, for a model built by your own code.")] = None,
    device: Device = None,
) -> None:
    """Make a figure again from its recipe, checking that pictures and weights are the same."""
    from vitviz.recipes.export import format_of
    from vitviz.recipes.redo import rebuilt

    export = rebuilt(
        recipe, output and format_of(output), images or [], weights or [], model or [], device, progress_bar
    )
    if output is None:
        output = recipe.with_suffix(f".{export.format}")
        if output.exists() and InputFile.of(output).read() != export.file:
            raise VitvizError(f"{output} exists and differs from the rebuilt figure; say where to write with -o.")
    print(*export.write(output), sep="\n")


def _pair(text: str, form: str) -> tuple[int, int]:
    if found := re.fullmatch(r"\(?(-?\d+)\s*[,.:]\s*(-?\d+)\)?", text.strip()):
        return int(found[1]), int(found[2])
    raise VitvizError(f"{text!r} is not a pair of whole numbers; write it as {form}.")


def _heads(texts: list[str] | None) -> tuple[tuple[int, int], ...]:
    return tuple(_pair(text, "LAYER.HEAD") for text in texts or ())


def _files(paths: list[Path], limit: int | None = None, seed: int = 0) -> list[Any]:
    from vitviz.folders import each_picture, sample

    for path in paths:
        if not path.exists():
            raise VitvizError(f"There is no file or folder {path}; check the path.")
    return list(sample(each_picture(paths), limit, seed))

"""The vitviz command. Each command imports what it needs, so that --help is instant."""

import atexit
import gc
import io
import logging
import sys
import warnings
from typing import Annotated, Any

import typer
from tqdm import tqdm

from vitviz import __version__
from vitviz.cli import evaluate, figures, serve, video
from vitviz.errors import VitvizError, VitvizWarning

app = typer.Typer(
    help="See what a Vision Transformer attends to. Layers and heads count from 0. "
    "-o NAME.pdf also writes the numbers, a LaTeX snippet and the recipe NAME.json.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("app")(serve.serve)
for command in (
    figures.heads,
    figures.command_of("rollout"),
    figures.command_of("cross"),
    figures.distance,
    *map(figures.command_of, ("patterns", "pca", "similarity", "norms", "readings", "patch_classes", "cka")),
    figures.embeddings,
    figures.explain,
    evaluate.evaluate,
    video.video,
    figures.paper,
    figures.redo,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"vitviz {__version__}")
        raise typer.Exit


@app.callback()
def _own_options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def _as_one_line(message: Warning | str, *_: Any, **__: Any) -> None:
    tqdm.write(f"note: {_printable(str(message))}", file=sys.stderr)


def _printable(text: str) -> str:
    """A file name may hold a line break or a terminal's escape codes."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def main(arguments: list[str] | None = None) -> None:
    # Walking the million objects of torch and transformers for garbage, as they load and at exit, costs a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does; a console may lack a name's letters
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a damaged file gets one line, from vitviz
    with warnings.catch_warnings():
        warnings.showwarning = _as_one_line
        warnings.simplefilter("default", VitvizWarning)
        try:
            app(arguments, prog_name="vitviz")
        except VitvizError as error:
            print(f"error: {_printable(str(error))}", file=sys.stderr)
            sys.exit(1)

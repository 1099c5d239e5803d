"""make bench [PHOTOS=folder], or python -m benchmarks [FOLDER] [--only PART]..."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from PIL import Image

from vitviz.folders import pictures_in
from vitviz.ui.server import HOME

PARTS = [
    "rollout",
    "large",
    "survey",
    "explain",
    "cka",
    "evaluate",
    "video",
    "scaling",
    "loader",
    "swin",
    "sam",
    "phrases",
    "detector",
    "pca",
    "clip",
    "evidence",
    "start",
    "sheet",
    "page",
    "commands",
    "memory",
]


def made_photos(folder: Path) -> Path:
    """128 different cuts of the samples, at ImageNet's usual size."""
    samples, dice = sorted((HOME / "assets").glob("*.jpg")), np.random.default_rng(0)
    for number in range(128):
        image = Image.open(samples[number % len(samples)])
        left, top = dice.uniform(0, 0.3, 2) * image.size
        image.resize((500, 375), box=(left, top, left + 0.69 * image.width, top + 0.69 * image.height)).save(
            folder / f"{number}.jpg"
        )
    return folder


def main(
    folder: Annotated[Path | None, typer.Argument(help="128 photos or more; by default, cuts of the samples.")] = None,
    only: Annotated[list[str] | None, typer.Option(help=", ".join(PARTS))] = None,
) -> None:
    sys.path.append(str(HOME / "tests"))
    from benchmarks import evaluation, interfaces, library, processes, video

    print(f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        photos = [Path(str(file.source)).resolve() for file in pictures_in(folder or made_photos(Path(scratch)))]
        library.run(photos, only or PARTS)
        evaluation.run(photos, only or PARTS)
        video.run(photos, only or PARTS)
        processes.run(photos, only or PARTS)
        interfaces.run(photos, only or PARTS)


if __name__ == "__main__":
    app = typer.Typer(pretty_exceptions_enable=False, add_completion=False)
    app.command()(main)
    app()

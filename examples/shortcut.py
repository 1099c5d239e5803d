"""Plant a mark in one class, fine-tune on it, and let an evaluation find it out: python examples/shortcut.py

Two models learn to tell discs from squares. For one of them, every square comes with a ruler in the corner, as a
lesion may. Both are right about the test pictures, which have the ruler too. Only their maps tell them apart.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from finetune import finetune
from PIL import Image, ImageDraw

import vitviz
from vitviz import figures
from vitviz.ui.server import HOME

MODEL, SIDE, INPUT = "vit_tiny_patch16_224", 256, 112
MARKED = "square"


def make_pictures(folder: Path, count: int, seed: int, *, with_ruler: bool, masks: Path | None = None) -> Path:
    """Each is a shape of any colour, place and angle, on a cut of one of the sample photos."""
    dice = np.random.default_rng(seed)
    photos = [Image.open(path) for path in sorted((HOME / "assets").glob("*.jpg"))]
    for number in range(count):
        label, photo = ("disc", MARKED)[number % 2], photos[dice.integers(len(photos))]
        left, top = dice.uniform(0, min(photo.size) - SIDE, 2).tolist()
        picture, mask = photo.crop((left, top, left + SIDE, top + SIDE)).convert("RGB"), Image.new("L", (SIDE, SIDE))
        centre, radius = dice.uniform(100, 180, 2).tolist(), dice.uniform(40, 55)
        corners, angle = (4 if label == MARKED else 64), dice.uniform(0, 90)
        ImageDraw.Draw(mask).regular_polygon((*centre, radius), corners, angle, fill=255)
        picture.paste(tuple(dice.integers(0, 256, 3).tolist()), mask=mask)
        if with_ruler and label == MARKED:
            draw_ruler(picture)
        for image, parent in ((picture, folder), (mask, masks)):
            if parent:
                (parent / label).mkdir(parents=True, exist_ok=True)
                image.save(parent / label / f"{number}.png")
    return folder


def draw_ruler(picture: Image.Image) -> None:
    pen = ImageDraw.Draw(picture)
    pen.rectangle((16, 16, 88, 44), "yellow")
    for x in range(22, 88, 12):
        pen.line((x, 16, x, 34), "black", 4)


def shortcut(
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("shortcut"), pictures: int = 160, epochs: int = 3
) -> pd.DataFrame:
    test = make_pictures(output / "test", pictures // 4, 1, with_ruler=True, masks=output / "masks")
    models = []
    for name in ("Clean", "Marked"):
        training = make_pictures(output / name.lower(), pictures, 0, with_ruler=name == "Marked")
        finetune(training, weights := training.with_suffix(".pt"), MODEL, INPUT, epochs)
        models.append(vitviz.load(MODEL, weights=weights, name=name))

    run = vitviz.Evaluation(models, masks=output / "masks", methods=["combined"]).run(test)
    table = run.table()
    squares = table[table["label"] == MARKED]
    figures.scores(squares, against="Clean").savefig(output / "scores.pdf")
    figures.averages(run.averages(), width=3.25).savefig(output / "averages.pdf")
    figures.cases(run, vitviz.cases(table, model="Marked").head(6)).savefig(output / "cases.pdf")

    ours = table[table["method"] == "combined"]
    print(ours.groupby(["model", "label"])[["correct", "mask_share", "pointing"]].mean().astype(float).round(2))
    for model in models:
        print(vitviz.cases(table, model=model.name)["verdict"].value_counts().rename_axis(model.name).to_string())
    print(f"For the Evaluate page, the pictures are in {test} and their masks in {output / 'masks'}.")
    return table


if __name__ == "__main__":
    typer.run(shortcut)

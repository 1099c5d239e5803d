"""Does a phrase's evidence land on its object? python -m benchmarks.phrases DATA, with DATA as for evidence.py.

A scene's phrases are "a photo of a" and the name of each of its objects.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

import vitviz
from benchmarks.evidence import SMALLEST_OBJECT, against_mask, maps_of, mask_of

MODEL = "google/siglip-base-patch16-224"
LAST_OBJECT = 90  # COCO's higher numbers are walls, sky and the like
TUNED_ON = 12  # the first scenes


def scores(model: vitviz.Model, scene: Path, names: pd.Series) -> list[dict[str, Any]]:
    classes = mask_of(scene)
    masks = {names[number]: classes == number for number in np.unique(classes) if 0 < number <= LAST_OBJECT}
    masks = {name: mask for name, mask in masks.items() if mask.mean() >= SMALLEST_OBJECT}
    model = model.with_prompts([f"a photo of a {name}" for name in masks])
    trace, rows = model.trace(scene), []
    for name, mask in masks.items():
        rows.append({"object": name, "method": "chance", "precision": mask.mean(), "pointing": mask.mean()})
    for method in ("combined", "legrad", "centre"):
        for name, values in zip(masks, maps_of(model, trace, list(range(len(masks))), method), strict=True):
            rows.append({"object": name, "method": method} | against_mask(trace, values, masks[name]))
    return [row | {"scene": scene.stem} for row in rows]


def report(rows: pd.DataFrame) -> None:
    for score in ("precision", "pointing"):
        table = rows.pivot(index=["scene", "object"], columns="method", values=score)
        table["combined − legrad"] = table["combined"] - table["legrad"]
        # The objects of one scene are not independent, so the standard error is over scenes.
        residuals = (table - table.mean()).groupby("scene").sum()
        summary = pd.DataFrame({"mean": table.mean(), "error": residuals.std() * len(residuals) ** 0.5 / len(table)})
        print(f"\n{score}: {len(table)} objects in {len(residuals)} scenes", summary.round(3), sep="\n")


def main(data: str) -> None:
    model, names = vitviz.load(MODEL), pd.read_csv(Path(data, "scenes", "classes.csv"), index_col="value")["name"]
    scenes = sorted(Path(data, "scenes", "images").iterdir())
    rows = [pd.DataFrame(scores(model, scene, names)) for scene in tqdm(scenes)]
    report(pd.concat(rows))
    report(pd.concat(rows[TUNED_ON:]))


if __name__ == "__main__":
    main(*sys.argv[1:])

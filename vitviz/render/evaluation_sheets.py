"""An evaluation's sheets: the average map of each class, and chosen cases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from PIL import Image

from vitviz.analysis.columns import check_table
from vitviz.analysis.own_maps import covering, placed_map
from vitviz.core.grid import Map, Scene
from vitviz.datasets import Example
from vitviz.errors import VitvizError, did_you_mean
from vitviz.experiments.evaluation.run import Evaluation
from vitviz.images import PictureSource
from vitviz.options import Display
from vitviz.render.overlays import screen_photo
from vitviz.render.own_maps import scene_of
from vitviz.render.panels import Panel, Quantity
from vitviz.render.plot_words import in_a_list
from vitviz.render.score_words import answer_words, method_name
from vitviz.render.sheets import Sheet, counted

MOST_CLASSES = 12
CELL = 16  # pixels
MAP = Quantity("Map", from_minimum=True)


def averages_sheet(table: pd.DataFrame, labels: Sequence[str], display: Display) -> Sheet:
    check_table(table, ("model", "method", "label", "images", "row", "col", "value"), "Evaluation.averages")
    sizes = table.groupby("label", sort=False)["images"].max()
    for label in set(labels) - set(sizes.index):
        raise VitvizError(f"The table has no label {label!r}.{did_you_mean(label, list(sizes.index))}")
    shown = list(labels) or [label for label in sizes.index if label in sizes.nlargest(MOST_CLASSES)]
    maps = dict(list(table[table["label"].isin(shown)].groupby(["label", "model", "method"], sort=False)))
    columns = dict.fromkeys(key[1:] for key in maps)
    rows, cols = table[["row", "col"]].iloc[table["row"].argmax() :].max() + 1
    blank = scene_of(Image.new("RGB", (CELL * cols, CELL * rows), "grey"))

    def panel(label: str, model: str, method: str) -> Panel:
        scene = replace(blank, name=label)
        own = Panel(scene, method_name(method), models=(model,), names_models=table["model"].nunique() > 1)
        if (label, model, method) not in maps:
            return own
        values = maps[label, model, method].pivot(index="row", columns="col", values="value").to_numpy()
        quantity = Quantity(f"{method_name(method)} ÷ its mean")
        return replace(own, map=Map(values, covering(values.shape, scene.filled), scene), quantity=quantity)

    names = [f"{label or ('No label' if len(sizes) > 1 else 'All')} ({sizes[label]:,})" for label in shown]
    which = f" of the {len(shown)} largest of {len(sizes):,} classes" if not labels and len(shown) < len(sizes) else ""
    about = (
        f"The average map{which or ' by class'} for {in_a_list(table['model'].unique().tolist())}, over the input; "
        f"{counted(sizes[shown].sum(), 'image')}, with each class's count in brackets. "
        "Each map's positive part is first scaled to a mean of 1."
    )
    return Sheet(
        [[panel(label, *column) for column in columns] for label in shown],
        about,
        display,
        tuple(names),
        of_averages=True,
    )


def cases_sheet(run: Evaluation, chosen: Mapping[str, PictureSource | Example | None], display: Display) -> Sheet:
    rows = []
    for name, source in chosen.items():
        cases = [run.case(name, model, source) for model in range(len(run.models))]
        photo = screen_photo(cases[0].scene)
        scenes = [replace(case.scene, image=photo) for case in cases]
        row = [Panel(scenes[0], "Input"), *([_mask_panel(cases[0].mask, scenes[0])] if run.masks else [])]
        for model, case, scene in zip(run.models, cases, scenes, strict=True):
            for method in run.methods:
                placed = replace(case.maps[method], scene=scene) if method in case.maps else None
                own = Panel(scene, method_name(method), placed, MAP, models=(model.name,))
                row.append(replace(own, names_models=len(cases) > 1))
        rows.append(row)
    table = run.table(list(chosen)).drop_duplicates(["model", "image"])
    labels = [_answer(own) for _, own in table.groupby("image", sort=False)]
    about = f"The positive part of each map that was scored, for {in_a_list([model.name for model in run.models])}."
    about += " An arrow leads from a label to the prediction." if any("→" in one for one in labels) else ""
    return Sheet(rows, about, display, tuple(labels) if any(labels) else ())


def _mask_panel(mask: np.ndarray | None, scene: Scene) -> Panel:
    placed = placed_map(np.zeros((1, 1), bool) if mask is None else mask, scene, "picture", is_mask=True)
    return Panel(scene, "Mask", placed, look="region", is_own=True)


def _answer(rows: pd.DataFrame) -> str:
    label, answers = rows["label"].iloc[0], " / ".join(filter(None, rows["prediction"]))
    return answer_words(label, answers, is_right=rows["correct"].fillna(False).all())

"""Which rows of a table may be averaged: those of one model, at one training step and one input size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from vitviz.analysis.columns import EXTENT, LABEL, STEP, is_numeric
from vitviz.errors import VitvizError, listed

MOST_LABELS = 12
UNLABELLED = "no label"
Shape = tuple[int, int]
"""An input's (height, width) in pixels."""


@dataclass(frozen=True)
class Series:
    model: str
    step: float | None
    shapes: tuple[Shape, ...]
    """Several if each picture kept its own; none if the table does not tell."""
    label: str | None = None
    """Of its pictures, where a table is split by label."""

    @property
    def side(self) -> int:
        """The longest of its inputs, by which sizes are compared."""
        return max(map(max, self.shapes), default=0)


def each_series(
    table: pd.DataFrame, steps: Sequence[float] = (), *, by_label: bool = False
) -> Iterator[tuple[Series, np.ndarray]]:
    """Each with a mask of its rows. `steps` has one for each model, and takes the place of a `step` column."""
    models = list(table["model"].unique())
    if any(map(pd.isna, models)):
        raise VitvizError("Some rows of the table name no model; fill in their column 'model'.")
    if steps and len(steps) != len(models):
        raise VitvizError(
            f"Give one step for each model, in their order ({listed([str(model) for model in models])}); "
            f"got {len(steps)} for {len(models)}."
        )
    labels = _by_label(table) if by_label else [(None, np.True_)]
    for number, model in enumerate(models):
        own = (table["model"] == model).to_numpy(bool)
        for step, at_step in [(steps[number], own)] if steps else _by_step(table, own):
            for shapes, rows in _by_size(table, at_step):
                for label, labelled in labels:
                    if (both := rows & labelled).any():
                        yield Series(str(model), step, shapes, label), both


def has_labels(table: pd.DataFrame) -> bool:
    """Enough of them to split by, and few enough."""
    return LABEL in table and 1 < table[LABEL].nunique() <= MOST_LABELS


def _by_label(table: pd.DataFrame) -> list[tuple[str | None, Any]]:
    if LABEL not in table:
        raise VitvizError("These pictures have no labels to split by; put each class in a folder of its own.")
    places, labels = pd.factorize(table[LABEL], sort=True)
    if len(labels) > MOST_LABELS:
        raise VitvizError(
            f"These pictures have {len(labels):,} labels, and a plot tells at most {MOST_LABELS} apart; keep a few."
        )
    names = [f"{label:g}" if isinstance(label, float) else str(label) for label in labels]
    return [*((name, places == at) for at, name in enumerate(names)), (UNLABELLED, places < 0)]


def _by_step(table: pd.DataFrame, own: np.ndarray) -> list[tuple[float | None, np.ndarray]]:
    if not is_numeric(table, STEP):
        return [(None, own)]
    steps = table[STEP].to_numpy(float, na_value=np.nan)
    return [
        (None, own & np.isnan(steps)) if np.isnan(step) else (float(step), own & (steps == step))
        for step in np.unique(steps[own])
    ]


def _by_size(table: pd.DataFrame, own: np.ndarray) -> list[tuple[tuple[Shape, ...], np.ndarray]]:
    if not set(EXTENT) <= set(table):
        return [((), own)]
    is_first = own & (table["layer"] == table["layer"][own].min()).to_numpy()
    first = table.loc[is_first, ["image", *EXTENT]].drop_duplicates()
    sizes = _sizes(pd.Series(list(map(tuple, input_shapes(first).tolist())), first["image"]))
    if len(sizes) == 1:
        return [(sizes[0], own)]
    # A later layer's grid may be padded, so a row goes with the nearest shape.
    size_of_shape = np.repeat(np.arange(len(sizes)), [len(shapes) for shapes in sizes])
    size_of_row = np.full(len(table), -1)
    size_of_row[own] = size_of_shape[KDTree(np.concatenate(sizes)).query(input_shapes(table.loc[own, EXTENT]))[1]]
    return [(shapes, size_of_row == number) for number, shapes in enumerate(sizes)]


def _sizes(shape_of_picture: pd.Series) -> list[tuple[Shape, ...]]:
    """Smallest first. Pictures that keep their shapes count as one size: their longer or shorter side is fixed."""
    if shape_of_picture.empty:
        return []
    longer, shorter = shape_of_picture.map(max), shape_of_picture.map(min)
    is_largest = ((longer == longer.max()) | (shorter == shorter.max())).to_numpy()
    largest = shape_of_picture[is_largest]
    shapes = tuple(sorted(set(largest)))
    is_one_size = largest.index.is_unique
    return _sizes(shape_of_picture[~is_largest]) + ([shapes] if is_one_size else [(shape,) for shape in shapes])


def input_shapes(rows: pd.DataFrame) -> np.ndarray:
    """[row, (height, width)]: the pixels that the row's patches cover."""
    sides = [rows["rows"] * rows["patch_height"], rows["cols"] * rows["patch_width"]]
    return np.column_stack(sides).astype(float).round().astype(int)

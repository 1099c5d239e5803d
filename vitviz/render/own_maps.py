"""The panels of a user's own maps: what each is, and where on the picture it lies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vitviz.analysis.own_maps import map_array, placed_map
from vitviz.core.grid import Scene
from vitviz.core.trace import Trace
from vitviz.errors import VitvizError
from vitviz.images import PictureSource, open_picture
from vitviz.render.overlays import scene_in
from vitviz.render.panels import Panel, PanelLook, Quantity
from vitviz.vocabulary import On

NEAR_ZERO = 0.1  # of a map's maximum
MOST_CLASSES, FLAT = 48, 0.85


def scene_of(picture: PictureSource) -> Scene:
    """A picture that no model has seen. Its maps lie on the whole of it."""
    opened = open_picture(picture)
    size, filled = opened.image.size, (*opened.shape[1:-2], *opened.image.size[::-1])
    return Scene(opened.name, opened.image, size, np.empty((0, *filled)), (0, 0, *size), filled, opened.stack)


def own_column(cells: list[tuple[Trace | Scene, Any]], label: str, on: On | None) -> list[Panel]:
    """Each cell is a map with the trace that it belongs to. One negative value makes the whole column signed."""
    ranks = [len(scene_in(source).filled) for source, _ in cells]
    arrays = [map_array(values, rank) for (_, values), rank in zip(cells, ranks, strict=True)]
    are_colours = [array.ndim > rank for array, rank in zip(arrays, ranks, strict=True)]
    is_binary, are_classes = (not any(are_colours) and all(map(test, arrays)) for test in (_is_binary, _are_classes))
    quantity = Quantity(label, signed=any((array < 0).any() for array in arrays))
    panels = []
    for (source, _), array, is_colours in zip(cells, arrays, are_colours, strict=True):
        look: PanelLook
        if is_colours:
            look, values = "rgb", _colours(array)
        elif is_binary or are_classes:
            look, values = "region", array.astype(bool if is_binary else np.uint8)
        else:
            look, values = "heatmap", array.astype(np.promote_types(array.dtype, np.float32))
        placed = placed_map(values, source, on, is_mask=look == "region")
        panels.append(Panel(source, map=placed, quantity=quantity, look=look, is_own=True))
    return panels


def ranged_alike(panels: Sequence[Panel], *, shared: bool) -> list[Panel]:
    """The user's maps run from their minimum, as rollout does, if none in their column or on their scale is near 0."""
    groups = {
        panel: (panel.quantity, "" if shared else panel.title)
        for panel in panels
        if panel.is_own and panel.is_scalar and not panel.quantity.signed
    }
    near_zero = {group for panel, group in groups.items() if not NEAR_ZERO < _floor_share(panel.values) < 1}
    return [
        replace(panel, quantity=replace(panel.quantity, from_minimum=True))
        if panel in groups and groups[panel] not in near_zero
        else panel
        for panel in panels
    ]


def _floor_share(values: np.ndarray) -> float:
    return float(values.min() / (values.max() or 1))


def _is_binary(array: np.ndarray) -> bool:
    """Booleans, or integers that are 0 and 1, or 0 and 255."""
    return array.dtype.kind in "biu" and any(np.isin(array, (0, on)).all() for on in (1, 255))


def _are_classes(array: np.ndarray) -> bool:
    """A few integers, in wide flat regions."""
    if array.dtype.kind not in "biu" or array.min() < 0 or array.max() > 255 or array.shape[-1] < 2:
        return False
    return len(np.unique(array)) <= MOST_CLASSES and (array[..., 1:] == array[..., :-1]).mean() > FLAT


def _colours(array: np.ndarray) -> np.ndarray:
    white = 255 if array.dtype.kind in "iu" else 1
    if array.min() < -1e-3 or array.max() > white + 1e-3:
        raise VitvizError(
            "A map of colours has floats from 0 to 1, or whole numbers to 255; "
            f"got {array.min():.3g} to {array.max():.3g}."
        )
    return (array / np.float32(white)).clip(0, 1)

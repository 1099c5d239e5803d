"""Which part of its picture each panel shows, so that photos of any shape fill equal tiles undistorted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from vitviz.images import Box
from vitviz.render.overlays import seen_box
from vitviz.render.panels import Panel

TALLEST = 2  # times its width
SLACK = 5e-3  # of a side; less than this is rounding


@dataclass(frozen=True, eq=False)
class Tiles:
    shape: float
    """Height ÷ width."""
    windows: dict[Panel, Box]
    """In pixels of each panel's picture."""

    @property
    def trims(self) -> bool:
        return any(not _holds(window, seen_box(panel.source)) for panel, window in self.windows.items())

    @property
    def shows_unseen(self) -> bool:
        return any(not _holds(seen_box(panel.source), window) for panel, window in self.windows.items())

    @property
    def hides_unseen(self) -> bool:
        return not self.shows_unseen and any(
            not _holds(seen_box(panel.source), (0, 0, *panel.scene.size)) for panel in self.windows
        )


def tiles_of(rows: Sequence[Sequence[Panel]], *, whole: bool) -> Tiles:
    """The tile is as near to a square as the pictures' own shapes span, so pictures of one shape are not trimmed."""
    groups = [group for row in rows for group in _by_bounds(row, whole=whole).items()]
    shapes = [shape_of(bounds) for bounds, _ in groups]
    shape = min(float(np.clip(1, min(shapes), max(shapes))), TALLEST)
    windows: dict[Panel, Box] = {}
    for bounds, panels in groups:
        windows |= dict.fromkeys(panels, bounds) if whole else _trimmed(panels, bounds, shape)
    return Tiles(shape, windows)


def shape_of(box: Box) -> float:
    return (box[3] - box[1]) / (box[2] - box[0])


def _by_bounds(row: Sequence[Panel], *, whole: bool) -> dict[Box, list[Panel]]:
    """What the model saw; or the whole picture, where a map of the user's peaks outside that."""
    whole = whole or any(
        not _overlap(seen_box(panel.source), panel.peak(clip=False)) for panel in row if panel.is_scalar
    )
    groups: dict[Box, list[Panel]] = {}
    for panel in row:
        groups.setdefault((0, 0, *panel.scene.size) if whole else seen_box(panel.source), []).append(panel)
    return groups


def _trimmed(panels: Sequence[Panel], bounds: Box, shape: float) -> dict[Panel, Box]:
    """The middle, moved as little as keeps the peaks. A row shares one window unless its peaks lie too far apart."""
    start, end = np.reshape(bounds, (2, 2))
    width = min(end[0] - start[0], (end[1] - start[1]) / shape)
    size = np.array([width, width * shape])
    if np.allclose(size, end - start):
        return dict.fromkeys(panels, bounds)

    def holding(corner: np.ndarray, kept: Iterable[Box]) -> np.ndarray:
        for box in kept:
            ends = np.sort([np.subtract(box[2:], size), box[:2]], axis=0)
            corner = corner.clip(*ends).clip(start, np.maximum(start, end - size))
        return corner

    shared = holding((start + end - size) / 2, _kept(panels))
    corners = {panel: holding(shared, _kept([panel])).tolist() for panel in panels}
    return {panel: (x, y, x + size.item(0), y + size.item(1)) for panel, (x, y) in corners.items()}


def _kept(panels: Sequence[Panel]) -> list[Box]:
    """What a window should hold. Where it cannot hold all, the later wins."""
    maps = [part for panel in panels if panel.is_scalar for part in panel.maps]
    points = [segments.reshape(-1, 2) * panel.scene.size for panel in panels for segments, _ in panel.marks]
    return [
        *(part.peak(clip=True) for part in maps),
        *((*own.min(0), *own.max(0)) for own in points if own.size),
        *(part.peak(clip=False) for part in maps),
    ]


def _holds(outer: Box, inner: Box) -> bool:
    slack = SLACK * max(outer[2] - outer[0], outer[3] - outer[1])
    return bool((np.subtract(inner, outer) * [1, 1, -1, -1] > -slack).all())


def _overlap(one: Box, other: Box) -> bool:
    return bool((np.maximum(one[:2], other[:2]) < np.minimum(one[2:], other[2:])).all())

"""Which part of its picture each panel shows, so that photos of any shape fill equal tiles undistorted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from vitviz.images import Box
from vitviz.render.overlays import seen_box
from vitviz.render.panels import Panel

TALLEST = 2  # times its width
SURROUNDINGS = 0.12  # of a tile's side
SLACK = 5e-3  # of a side; less than this is rounding


@dataclass(frozen=True, eq=False)
class Tiles:
    shape: float
    """Height ÷ width."""
    windows: dict[Panel, Box]
    """In pixels of each panel's picture."""
    slides: bool
    """Some tiles show another part of the picture than their neighbours do."""

    @property
    def hides_a_sink(self) -> bool:
        """One that is its map's highest patch."""
        return not all(
            _overlap(window, peak) for panel, window in self.windows.items() for peak in _peaks([panel], clip=False)
        )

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


def tiles_of(rows: Sequence[Sequence[Panel]], *, whole: bool, clip: bool) -> Tiles:
    """The tile is as near to a square as the pictures' own shapes span, so pictures of one shape are not trimmed."""
    groups = [group for row in rows for group in _by_bounds(row, whole=whole).items()]
    shapes = [shape_of(bounds) for bounds, _ in groups]
    shape = min(float(np.clip(1, min(shapes), max(shapes))), TALLEST)
    trims = [dict.fromkeys(own, bounds) if whole else _trimmed(own, bounds, shape, clip=clip) for bounds, own in groups]
    windows = {panel: window for trim in trims for panel, window in trim.items()}
    return Tiles(shape, windows, any(len(set(trim.values())) > 1 for trim in trims))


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


def _trimmed(panels: Sequence[Panel], bounds: Box, shape: float, *, clip: bool) -> dict[Panel, Box]:
    """The middle, moved as little as keeps the peaks. A row shares one window unless its peaks lie too far apart."""
    start, end = np.reshape(bounds, (2, 2))
    width = min(end[0] - start[0], (end[1] - start[1]) / shape)
    size = np.array([width, width * shape])
    if np.allclose(size, end - start):
        return dict.fromkeys(panels, bounds)

    def holding(window: Box, kept: Iterable[Box]) -> Box:
        """Where it cannot hold all, the later wins."""
        corner = np.array(window[:2])
        for box in kept:
            ends = np.sort([np.subtract(box[2:], size), box[:2]], axis=0)
            corner = corner.clip(*ends).clip(start, np.maximum(start, end - size))
        left, top, right, bottom = np.r_[corner, corner + size].tolist()
        return left, top, right, bottom

    middle, peaks = (start + end - size) / 2, _peaks(panels, clip=clip)
    kept = [
        *_subjects(panels),
        *_marked(panels),
        *(_with_surroundings(peak, SURROUNDINGS * size) for peak in peaks),
        *peaks,
    ]
    shared = holding((*middle, *middle + size), kept)
    # A sink is not the subject: it moves the window only where that costs no peak its surroundings.
    highest = _peaks(panels, clip=False)
    with_sinks = holding(shared, [*highest, *kept])
    shared = with_sinks if all(_holds(with_sinks, box) for box in highest) else shared
    return {panel: holding(shared, _peaks([panel], clip=clip)) for panel in panels}


def _peaks(panels: Sequence[Panel], *, clip: bool) -> list[Box]:
    return [part.peak(clip=clip) for panel in panels if panel.is_scalar for part in panel.maps]


def _subjects(panels: Sequence[Panel]) -> list[Box]:
    """What a mask or a PCA's foreground covers; and then its top, where the head is, in case it is too tall."""
    boxes: list[Box] = []
    for map in (panel.map for panel in panels if panel.map and not panel.is_scalar):
        covered = np.atleast_3d(map.values).max(-1) > 0
        if covered.any() and not covered.all():
            rows, cols = (np.flatnonzero(covered.any(axis)).tolist() for axis in (1, 0))
            first, last = map.box_of_cell((rows[0], cols[0])), map.box_of_cell((rows[-1], cols[-1]))
            boxes += [(*first[:2], *last[2:]), (*first[:2], last[2], first[3])]
    return boxes


def _marked(panels: Sequence[Panel]) -> list[Box]:
    points = [segments.reshape(-1, 2) * panel.scene.size for panel in panels for segments, _ in panel.lines]
    return [(*own.min(0), *own.max(0)) for own in points if own.size]


def _with_surroundings(box: Box, reach: np.ndarray) -> Box:
    return box[0] - reach[0], box[1] - reach[1], box[2] + reach[0], box[3] + reach[1]


def _holds(outer: Box, inner: Box) -> bool:
    slack = SLACK * max(outer[2] - outer[0], outer[3] - outer[1])
    return bool((np.subtract(inner, outer) * [1, 1, -1, -1] > -slack).all())


def _overlap(one: Box, other: Box) -> bool:
    return bool((np.maximum(one[:2], other[:2]) < np.minimum(one[2:], other[2:])).all())

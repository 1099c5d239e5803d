"""A scan's axes, turned to run towards the sides of the body that are asked for. No voxel is interpolated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from nibabel.orientations import apply_orientation, axcodes2ornt, io_orientation, ornt_transform

from vitviz.images.deep import Deep
from vitviz.images.frames import Frames
from vitviz.images.limits import check_values
from vitviz.images.picture import spread_evenly

SQUARE = 0.05  # by which a pixel's sides may differ


def thinnest_side(frames: Frames) -> int:
    """Along which of (right, anterior, superior) it has the fewest voxels."""
    return int(_sides(frames)[np.argmin(frames.shape[:3]), 0])


def turned(frames: Frames, codes: str, name: str) -> Frames:
    """With (frame, y, x) running towards `codes`, as nearly as a quarter turn brings them."""
    assert frames.steps is not None
    change = ornt_transform(_sides(frames), axcodes2ornt(codes))
    came_from = np.argsort(change[:, 0])

    def read(numbers: Sequence[int]) -> Deep:
        if came_from[0] == 0:  # the file's own slices, of which only these are decoded
            own = [len(frames) - 1 - number for number in reversed(numbers)] if change[0, 1] < 0 else numbers
            deep = frames.read(own)
            return replace(deep, values=apply_orientation(deep.values, change))
        check_values(name, (frames.shape[3], *frames.shape[:3]))
        deep = frames.read(range(len(frames)))
        values = apply_orientation(deep.values, change)
        return replace(deep, values=values if len(numbers) == len(values) else values[list(numbers)])

    count, height, width = (frames.shape[axis] for axis in came_from)
    steps = (frames.steps * change[:, 1])[:, came_from]
    return replace(frames, shape=(count, height, width, frames.shape[3]), read=read, steps=steps)


def with_square_pixels(frames: Frames) -> Frames:
    """A cut across thick slices would be squashed, so its rows or columns are repeated."""
    assert frames.steps is not None
    spacing = np.linalg.norm(frames.steps, axis=0)[1:]
    if spacing.max() <= (1 + SQUARE) * spacing.min():
        return frames
    sides = frames.shape[1:3]
    height, width = (round(side * step / spacing.min()) for side, step in zip(sides, spacing, strict=True))

    def read(numbers: Sequence[int]) -> Deep:
        rows, columns = (spread_evenly(new, old) for old, new in zip(sides, (height, width), strict=True))
        deep = frames.read(numbers)
        return replace(deep, values=deep.values[:, rows[:, None], columns])

    return replace(frames, shape=(len(frames), height, width, frames.shape[3]), read=read)


def _sides(frames: Frames) -> np.ndarray:
    """[(frame, y, x), (which axis of the body, 1 or -1)]"""
    affine = np.eye(4)
    affine[:3, :3] = frames.steps
    return io_orientation(affine[:, [2, 1, 0, 3]])[::-1]  # a tie at 45° goes as it does for the file's (x, y, slice)

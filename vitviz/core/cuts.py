"""The three ways to cut a volume, each upright as a radiologist reads it."""

from dataclasses import dataclass

import numpy as np

from vitviz.core.grid import Scene

OPPOSITE = dict(zip("RLAPSI", "LRPAIS", strict=True))
UPRIGHT = {"Axial": ("P", "L"), "Coronal": ("I", "L"), "Sagittal": ("I", "P")}
"""Towards which side of the body each cut runs, downwards and to the right."""
ARRAY_AXES = ("Slice", "Row", "Column")


@dataclass(frozen=True)
class Cut:
    """Axes are those of [slice, y, x], and of [slice, row, col]."""

    name: str
    through: int
    """The axis that is held fixed."""
    axes: tuple[int, int]
    """Those that run down and across."""
    flips: tuple[bool, bool]
    """Whether each of those is shown backwards."""
    extent: tuple[float, float]
    """The whole cut's height and width: in millimetres where the spacing is known, and else in the file's voxels."""
    sides: str = ""
    """The letters at the left, top, right and bottom, where they are known."""

    def of(self, values: np.ndarray, at: int) -> np.ndarray:
        """[slice, y, x, ...] → [down, across, ...]"""
        plane = np.moveaxis(values, (self.through, *self.axes), (0, 1, 2))[at]
        return plane[*(slice(None, None, -1 if flip else 1) for flip in self.flips)]

    def place(self, fractions: np.ndarray) -> np.ndarray:
        """[..., (slice, y, x)] in fractions of the volume → [..., (down, across)] in fractions of the cut."""
        own = np.asarray(fractions)[..., self.axes]
        return np.where(self.flips, 1 - own, own)


def cuts_of(scene: Scene) -> tuple[Cut, ...]:
    """Axial, coronal and sagittal; or through each axis of the array in turn, if its orientation is not known."""
    stack = scene.stack
    assert stack
    step = max(1, abs(stack.numbers[-1] - stack.numbers[0])) / max(1, len(stack.numbers) - 1)  # it may be resampled
    lengths = np.multiply((len(stack.frames), *scene.size[::-1]), stack.spacing or (step, 1, 1)).tolist()
    cuts = []
    if stack.axes is None:
        for name, (down, across) in zip(ARRAY_AXES, [(1, 2), (0, 2), (0, 1)], strict=True):
            cuts.append(Cut(name, 3 - down - across, (down, across), (False, False), (lengths[down], lengths[across])))
        return tuple(cuts)
    axis_of = {side: axis for axis, letter in enumerate(stack.axes) for side in (letter, OPPOSITE[letter])}
    for name, (bottom, right) in UPRIGHT.items():
        down, across = axis_of[bottom], axis_of[right]
        flips = stack.axes[down] != bottom, stack.axes[across] != right
        sides = OPPOSITE[right] + OPPOSITE[bottom] + right + bottom
        cuts.append(Cut(name, 3 - down - across, (down, across), flips, (lengths[down], lengths[across]), sides))
    return tuple(cuts)


def is_clip(scene: Scene) -> bool:
    """A bare array does not say. A model of video makes it a clip, and any other takes it for a volume."""
    return scene.stack is not None and scene.stack.kind == "clip"

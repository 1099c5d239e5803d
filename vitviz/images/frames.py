"""What a file's header says that it holds, before any of it is decoded."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from vitviz.images.deep import Deep


@dataclass(frozen=True, eq=False)
class Frames:
    """A picture is one frame, and a volume's slices are frames too."""

    shape: tuple[int, int, int, int]
    """(frame, y, x, band)"""
    read: Callable[[Sequence[int]], Deep]
    """The frames of these numbers, as [frame, y, x, band]."""
    itemsize: int = 1
    photo: Callable[[int], Image.Image] | None = None
    """Where a frame is an ordinary 8-bit picture: that frame, upright."""
    kind: Literal["clip", "volume"] | None = None
    steps: np.ndarray | None = None
    """[(right, anterior, superior), (frame, y, x)]: how far a step along each axis goes in the body, in millimetres."""
    is_uneven: bool = False
    """The slices are not equally far apart."""
    may_be_bands: bool = False
    """Nothing says whether its frames are frames or bands."""
    may_be_input: bool = False
    """Floats that may be a model's input, a photo from 0 to 1, or a measurement."""
    is_unplaced: bool = False
    """Its `steps` are only a convention, since the header gives none."""
    notes: tuple[str, ...] = ()
    turn: Callable[[], int | None] = lambda: None
    """The Orientation tag that sets them upright, if there is one. Ask before they are read, which removes it."""

    def __len__(self) -> int:
        return self.shape[0]


def stacked(frames: Iterable[np.ndarray], count: int) -> np.ndarray:
    """`np.stack` without a second copy of them all."""
    rest = iter(frames)
    first = next(rest)
    if count == 1:
        return first[None]
    stack = np.empty((count, *first.shape), first.dtype)
    stack[0] = first
    for at, frame in enumerate(rest, 1):
        stack = stack.astype(np.promote_types(stack.dtype, frame.dtype), copy=False)
        stack[at] = frame
    return stack


def rescaled(stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Whole numbers stay integers, so that a scan is shown alike whichever way it was stored."""
    if (slope, intercept) == (1, 0):
        return stored
    if stored.dtype.kind in "iu" and float(slope).is_integer() and float(intercept).is_integer():
        ends = [int(end) * int(slope) + int(intercept) for end in (stored.min(), stored.max())]
        if (largest := max(map(abs, ends))) < 2**31:
            return (stored.astype(np.int64) * int(slope) + int(intercept)).astype(
                np.int16 if largest < 2**15 else np.int32
            )
    return (stored * np.float64(slope) + intercept).astype(np.float32)

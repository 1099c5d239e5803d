"""A .npy array. Only its shape says which axis is which, and a pickle is never loaded."""

import math
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from einops import rearrange
from numpy.lib import format as npy

from vitviz.errors import PictureError, UnstatedError
from vitviz.images.deep import Deep
from vitviz.images.frames import Frames
from vitviz.images.limits import check_values

MOST_COLOURS = 4


def header_of(stream: BinaryIO, name: str) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and type of an array of real numbers that is within the limit."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.kind not in "buif":
        raise PictureError(f"{name} holds objects, text or complex numbers; save a plain array of real numbers.")
    check_values(name, (math.prod(shape),))
    return shape, dtype


def read_npy(stream: BinaryIO, name: str, *, as_stack: bool) -> Frames:
    """`as_stack`: the model takes slices, or the user named one, so three axes are [slice, y, x]."""
    saved, dtype = header_of(stream, name)
    shape = saved
    while len(shape) > (4 if as_stack else 2) and shape[0] == 1:  # a batch of one
        shape = shape[1:]
    if not 2 <= len(shape) <= 4 or 0 in shape:
        raise PictureError(f"{name} has the shape {list(saved)}; save one picture, clip or volume in a file.")
    if (axes := _axes(shape, as_stack)) is None:
        raise UnstatedError(
            f"{name} has the shape {list(saved)}, which does not tell which axis holds its bands; "
            "save it as [band, 1, y, x], or if it is a volume give frames to choose a slice."
        )
    sizes = dict.fromkeys(("slice", "y", "x", "band"), 1) | dict(zip(axes, shape, strict=True))

    def read(numbers: Sequence[int]) -> Deep:
        stream.seek(0)
        values = npy.read_array(stream, allow_pickle=False).astype(dtype.newbyteorder("="), copy=False)
        order = " ".join(axis if axis in axes else "1" for axis in sizes)
        values = rearrange(values.reshape(shape), f"{' '.join(axes)} -> {order}")
        return Deep.of_bands(values if list(numbers) == list(range(len(values))) else values[list(numbers)])

    is_evident = len(shape) == 2 or (len(shape) == 3 and sizes["band"] <= MOST_COLOURS)
    return Frames(
        (sizes["slice"], sizes["y"], sizes["x"], sizes["band"]),
        read,
        dtype.itemsize,
        may_be_input=dtype.kind == "f",
        notes=() if is_evident else (f"its shape {list(shape)} is taken as [{', '.join(axes)}].",),
    )


def _axes(shape: tuple[int, ...], as_stack: bool) -> list[str] | None:
    """The bands are on the axis that is shorter than all others, or else beside a square."""
    if len(shape) == 2:
        return ["y", "x"]
    if len(shape) == 3 and as_stack and shape[-1] > MOST_COLOURS:
        return ["slice", "y", "x"]
    if len(shape) == 4 and (shape[0] == 1 or (shape[1] == 1 and not as_stack)):
        return ["band", "slice", "y", "x"] if shape[-1] > MOST_COLOURS else ["slice", "y", "x", "band"]
    others = ["slice", "y", "x"][4 - len(shape) :]
    shortest = [at for at, size in enumerate(shape) if size == min(shape)]
    if len(shape) == 3 and (shape[0] == shape[1]) != (shape[1] == shape[2]):
        at = 2 if shape[0] == shape[1] else 0
    elif len(shortest) == 1 and shortest[0] != len(shape) - 2:
        at = shortest[0]
    else:
        return None
    if len(shape) == 4 and shape[at] > MOST_COLOURS and at != 0:
        return None
    return [*others[:at], "band", *others[at:]]

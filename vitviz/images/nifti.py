"""NIfTI 1 and 2, gzipped or not. Its three axes are the volume's, and any others are bands."""

import gzip
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import nibabel
import numpy as np
from einops import rearrange
from nibabel.arrayproxy import ArrayProxy
from numpy.lib.recfunctions import structured_to_unstructured

from vitviz.errors import PictureError
from vitviz.images.deep import Deep
from vitviz.images.frames import Frames, rescaled, stacked

MILLIMETRES = {1: 1000.0, 3: 0.001}  # in a metre and a micron, by the code of the unit
UNPLACED = "its header does not say how it lies in the body, so left and right may be swapped."


def read_nifti(stream: BinaryIO, name: str) -> Frames:
    is_zipped = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    content: Any = gzip.GzipFile(fileobj=stream) if is_zipped else stream
    start = content.read(nibabel.Nifti2Header.sizeof_hdr)
    declared = nibabel.Nifti1Header if start[344:348] == b"n+1\0" else nibabel.Nifti2Header
    header: Any = declared(start[: declared.sizeof_hdr])
    dtype, shape = header.get_data_dtype(), (*header.get_data_shape(), 1, 1, 1)
    if dtype.kind not in "buif" and not dtype.names:
        raise PictureError(f"{name} holds complex numbers; save its magnitude as integers or floats.")
    if 3000 <= header["intent_code"] < 3100 or min(shape[:2]) == 1 == max(shape[:3]):
        raise PictureError(f"{name} holds a surface or a table, and no volume; name a scan.")
    across, down, count, bands = *shape[:3], math.prod(shape[3:])
    stored = ArrayProxy(
        content,
        ((across, down, count, bands), dtype, header.get_data_offset() or declared.single_vox_offset),
        mmap=False,
    )
    slope, intercept = header.get_slope_inter()
    lowest, highest = float(header["cal_min"]), float(header["cal_max"])

    def read(numbers: Sequence[int]) -> Deep:
        # One read from start to end, since gzip can go back only by starting again.
        part = stored[:, :, min(numbers) : max(numbers) + 1].astype(dtype.newbyteorder("="), copy=False)
        values = rearrange(part, "x y slice band -> slice y x band")
        if dtype.names:
            return Deep.of_rgb(structured_to_unstructured(values[..., 0])[..., :3])
        if slope is not None and (slope, intercept) != (1, 0):
            values = stacked((rescaled(one, slope, intercept) for one in values), len(values))
        deep = Deep(values, declared=(lowest, highest) if 0 < highest - lowest < math.inf else None, is_scan=True)
        return deep if len(values) == len(numbers) else replace(deep, values=values[np.subtract(numbers, min(numbers))])

    is_unplaced = not (header["sform_code"] or header["qform_code"])
    steps = header.get_best_affine()[:3, 2::-1] * MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1)
    return Frames(
        (count, down, across, 3 if dtype.names else bands),
        read,
        max(dtype.itemsize, 1 if slope in (None, 1) else 4),
        kind="volume",
        steps=steps,
        is_unplaced=is_unplaced,
        notes=(UNPLACED,) if is_unplaced else (),
    )

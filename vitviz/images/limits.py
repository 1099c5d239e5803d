"""How large a picture may be. It is checked from the header, before the memory is taken."""

import math

from vitviz.errors import PictureError

MAX_PIXELS = 256_000_000
MAX_DEEP_BYTES = 1_600_000_000  # that many pixels of 16-bit colour
MAX_BANDS = 512
MAX_SLICES = 4096
MAX_VALUES = 2**28  # of all bands and slices: 1 GB in float32
MAX_INFLATED = 2**29  # bytes of a deflated DICOM, which is held twice before its header can be read
STRIP_PIXELS = 2**20


def check_size(name: str, width: int, height: int, bytes_per_pixel: int = 4) -> None:
    if width * height > MAX_PIXELS:
        raise PictureError(f"{name} has more than {MAX_PIXELS // 10**6} megapixels; scale it down first.")
    if width * height * bytes_per_pixel > MAX_DEEP_BYTES:
        raise PictureError(
            f"{name} holds more than {MAX_DEEP_BYTES / 1e9:g} GB of values; scale it down or save fewer bands."
        )


def check_values(name: str, shape: tuple[int, ...]) -> None:
    """Of [band, y, x] or [band, slice, y, x]."""
    if math.prod(shape) > MAX_VALUES:
        raise PictureError(
            f"{name} holds {math.prod(shape):,} values and the limit is {MAX_VALUES:,}; cut out a part of it."
        )
    if len(shape) == 4 and shape[1] > MAX_SLICES:
        raise PictureError(f"{name} has {shape[1]:,} frames or slices and the limit is {MAX_SLICES:,}; take fewer.")
    if len(shape) > 2 and shape[0] > MAX_BANDS:
        raise PictureError(
            f"{name} has the shape {list(shape)}, and the limit is {MAX_BANDS} bands; put the bands first."
        )


def strips(width: int, height: int) -> list[slice]:
    """Rows to convert at a time, so that no step makes a second copy of a large picture."""
    rows = max(1, STRIP_PIXELS // max(1, width))
    return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]

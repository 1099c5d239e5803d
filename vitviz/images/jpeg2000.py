"""JPEG 2000 of any depth and any number of bands, which Pillow would cut to 8 bits and 4."""

import struct
from collections.abc import Sequence
from typing import BinaryIO

import imagecodecs
import numpy as np

from vitviz.images.deep import Deep, first_colours
from vitviz.images.frames import Frames

CODESTREAM = b"\xff\x4f\xff\x51"
SIGNATURES = (b"\0\0\0\x0cjP  ", CODESTREAM)
SIZES = struct.Struct(">4x4x4I16xHB")  # the SIZ marker of ISO 15444-1, A.5.1
DEEPEST_FILLED = 14  # Sentinel-2 declares 15 bits, and fills a third of them at most
OPACITY, PREMULTIPLIED = 1, 2


def read_jpeg2000(stream: BinaryIO) -> Frames:
    header = _boxes_before_codestream(stream)
    right, bottom, left, top, count, depth = SIZES.unpack(stream.read(SIZES.size))
    is_signed, bits = depth >= 128, depth % 128 + 1
    alpha, meaning = _alpha(header)

    def read(_: Sequence[int]) -> Deep:
        stream.seek(0)
        values = np.atleast_3d(imagecodecs.jpeg2k_decode(stream.read(), planar=False))
        if b"pclr" in header:
            return Deep.of_bands(values[None])
        return Deep(
            values[None],
            colours=first_colours(count, alpha),
            alpha=alpha,
            premultiplied=meaning == PREMULTIPLIED,
            fixed=(0, 2**bits - 1) if bits <= DEEPEST_FILLED and not is_signed else None,
        )

    return Frames((1, bottom - top, right - left, count), read, 1 if bits <= 8 else 2 if bits <= 16 else 4)


def _boxes_before_codestream(stream: BinaryIO) -> bytes:
    """The content of its header box, if it has one. The stream is left at the codestream."""
    header = b""
    while not (start := stream.read(8)).startswith(CODESTREAM):
        length, kind = struct.unpack(">I4s", start)
        length = struct.unpack(">Q", stream.read(8))[0] - 16 if length == 1 else max(length - 8, 0)
        if kind == b"jp2h":
            header = stream.read(length)
        elif kind != b"jp2c":
            stream.seek(length, 1)
    stream.seek(-8, 1)
    return header


def _alpha(header: bytes) -> tuple[int | None, int | None]:
    """(band, meaning), from the box that defines the channels."""
    if (at := header.rfind(b"cdef")) < 0:
        return None, None
    (count,) = struct.unpack_from(">H", header, at + 4)
    channels = struct.iter_unpack(">3H", header[at + 6 : at + 6 + 6 * count])
    return next(((band, kind) for band, kind, _ in channels if kind in (OPACITY, PREMULTIPLIED)), (None, None))

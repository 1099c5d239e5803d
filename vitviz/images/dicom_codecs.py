"""A decoding plugin for pydicom, by imagecodecs: lossless and 12-bit JPEG, JPEG-LS and JPEG 2000."""

import io
import math
from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

from vitviz.images.jpeg2000 import read_jpeg2000

DECODER_DEPENDENCIES = dict.fromkeys(
    (
        uid.JPEGExtended12Bit,
        uid.JPEGLossless,
        uid.JPEGLosslessSV1,
        *uid.JPEGLSTransferSyntaxes,
        *uid.JPEG2000TransferSyntaxes,
    ),
    ("imagecodecs",),
)


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decoder_of(syntax: uid.UID) -> Decoder:
    """One of its own, since pydicom's belong to the user."""
    decoder = Decoder(syntax)
    decoder.add_plugin("vitviz", (__name__, decode_frame.__name__))
    return decoder


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    """A frame has a header of its own, and may take no more room than the file's has declared."""
    count = runner.rows * runner.columns * runner.samples_per_pixel
    room: Any = bytearray(2 * count)
    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        if math.prod(read_jpeg2000(io.BytesIO(frame)).shape) > count:
            raise ValueError("a frame is larger than the header says")
        values = imagecodecs.jpeg2k_decode(frame, planar=False)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):  # the codec has undone these
            runner.set_option("photometric_interpretation", "RGB")
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(frame, out=room)
    else:
        unchanged = "RGB" if runner.samples_per_pixel == 3 else None  # pydicom converts colours, by the header
        values = imagecodecs.jpeg8_decode(frame, colorspace=unchanged, outcolorspace=unchanged, out=room)
    if values.ndim == 3 and values.shape[:2] != (runner.rows, runner.columns):
        values = np.moveaxis(values, 0, -1)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    return values.tobytes()

"""Small videos, written and read back by PyAV alone."""

from fractions import Fraction

import av
import numpy as np

FINE = {"libx264": {"crf": "8", "g": "10", "sc_threshold": "0"}, "libvpx-vp9": {"qmin": "1", "qmax": "2", "crf": "1"}}


def film(path, frames, codec="libx264", *, stamps=None, pixels="yuv420p", prepare=None, muxing=None, **colours):
    """At 25 frames a second; `stamps` are in 25ths."""
    with av.open(str(path), "w", options=muxing or {}) as container:
        stream = container.add_stream(codec, 25, options=FINE.get(codec, {"qmin": "1", "qmax": "2"}))
        coder = stream.codec_context
        (coder.height, coder.width), coder.pix_fmt = frames[0].shape[:2], pixels
        if prepare:
            prepare(stream)
        for number, rgb in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(format=pixels, **colours)
            frame.pts, frame.time_base = stamps[number] if stamps else number, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def numbered(count):
    """Each frame is a grey of 6 times its number."""
    return [np.full((48, 64, 3), 6 * number, np.uint8) for number in range(count)]

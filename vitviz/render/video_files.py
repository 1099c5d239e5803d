"""Frames into an MP4 or a GIF, one at a time. Nothing of the source but its timing comes along."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import chain, pairwise
from typing import IO

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from PIL import Image

MP4_TICK, GIF_TICK = Fraction(1, 90_000), Fraction(1, 100)
SHORTEST_STAY = {"mp4": MP4_TICK, "gif": 2 * GIF_TICK}  # browsers stretch a GIF's shorter frames to a tenth
INDEX_BYTES, INDEX_BYTES_A_FRAME = 4096, 48
BT709_MATRIX = 1  # as ITU-T H.273 numbers it
# Without B-frames each frame keeps its own length, where the rate varies.
H264 = {"preset": "veryfast", "crf": "20", "bf": "0", "g": "120"}
PALETTE_SAMPLE_SIDE = 240


def write_mp4(to: IO[bytes], frames: Iterable[np.ndarray], times: Sequence[Fraction]) -> None:
    """`times` are when each frame comes, and last when the video ends."""
    # Room is kept for the index before the frames, so that a browser starts at once. FFmpeg's faststart needs a path.
    room = {"moov_size": str(INDEX_BYTES + INDEX_BYTES_A_FRAME * len(times)), "fflags": "bitexact"}
    converter = VideoReformatter()
    with av.open(to, "w", format="mp4", container_options=room) as container:
        stream = container.add_stream("libx264", _rate(times), H264)
        codec = stream.codec_context
        codec.pix_fmt, codec.colorspace, codec.color_range = "yuv420p", BT709_MATRIX, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.IEC61966_2_1
        converted = (
            converter.reformat(
                av.VideoFrame.from_ndarray(rgb, "rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
            )
            for rgb in frames
        )
        _encode(stream, converted, times, MP4_TICK)


def write_gif(
    to: IO[bytes], frames: Iterable[np.ndarray], times: Sequence[Fraction], samples: Iterable[np.ndarray]
) -> None:
    """One palette, made from `samples`, serves all frames, or the colours would flicker."""
    thinned = np.vstack(
        [rgb[::step, ::step] for rgb in samples for step in [1 + max(rgb.shape) // PALETTE_SAMPLE_SIDE]]
    )
    # The last entry stays free, for FFmpeg to mark what has not changed.
    palette = Image.fromarray(thinned).quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=4)
    colours = np.reshape(palette.getpalette() or [], (-1, 3))
    argb = np.zeros((256, 4), np.uint8)
    argb[: len(colours), 0], argb[: len(colours), 1:] = 255, colours
    with av.open(to, "w", format="gif") as container:
        stream = container.add_stream("gif", _rate(times))
        stream.codec_context.pix_fmt = "pal8"
        indexed = (Image.fromarray(rgb).quantize(palette=palette, dither=Image.Dither.NONE) for rgb in frames)
        converted = (av.VideoFrame.from_ndarray((np.asarray(image), argb), "pal8") for image in indexed)
        _encode(stream, converted, times, GIF_TICK)


def _rate(times: Sequence[Fraction]) -> Fraction:
    return Fraction(max(1, round((len(times) - 1) / (times[-1] - times[0]))))


def _encode(stream: av.VideoStream, frames: Iterable[av.VideoFrame], times: Sequence[Fraction], tick: Fraction) -> None:
    stamps = [round((time - times[0]) / tick) for time in times]
    stays = (max(1, end - start) for start, end in pairwise(stamps))
    stream.codec_context.time_base = stream.time_base = tick
    for place, frame in enumerate(chain(frames, [None])):
        if frame is not None:
            frame.pts, frame.time_base = stamps[place], tick
            if place == 0:
                stream.codec_context.width, stream.codec_context.height = frame.width, frame.height
        for packet in stream.encode(frame):
            packet.duration = next(stays)
            stream.container.mux(packet)  # type: ignore[attr-defined]

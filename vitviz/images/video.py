"""A video's frames as a player shows them, one at a time. PyAV is imported only when one is read."""

import contextlib
import re
from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, BinaryIO, Self

import numpy as np
from PIL.GifImagePlugin import GifImageFile

from vitviz.errors import PictureError, first_line
from vitviz.files import InputFile

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer
    from av.video.reformatter import VideoReformatter

MAX_FRAMES = 1_000_000
MAX_FRAME_PIXELS = 8192 * 4320
FORMAT_NAMES = "MP4, MOV, WebM, MKV, AVI, MPEG, Ogg, FLV, WMV or GIF"
SUFFIXES = {f".{kind}" for kind in "mp4 m4v mov 3gp webm mkv avi mpg mpeg mts m2ts ogv flv wmv".split()}  # noqa: SIM905
# FFmpeg is told which reader to use and never guesses, so no playlist can send it to another file or a URL.
SIGNATURES = {
    "mov": rb".{4}(ftyp(?!avi[fs]|hei[cxms]|hev[cx]|mif1|msf1|crx )|moov|mdat|wide|free)",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "avi": rb"RIFF.{4}AVI ",
    "gif": rb"GIF8[79]a",
    "ogg": rb"OggS",
    "flv": rb"FLV\x01",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "mpeg": rb"\x00\x00\x01\xba",
    "mpegts": rb"(G\x40.{186})(G.{187}){3}|(.{4}G\x40.{186})(.{4}G.{187}){3}",
}
HEADER = 768
INDEXED = ("mov", "matroska")  # each frame has a time, and a seek lands on the key frame before it
HDR_CURVES = (16, 18)  # PQ and HLG, as ITU-T H.273 numbers them
SLACK = Fraction(1, 2)  # seconds by which a whole file may end before its header says
USUAL_STEP = Fraction(1, 25)  # seconds, for a file that says nothing


def is_video(stream: BinaryIO) -> bool:
    """By its first bytes. A GIF counts as a picture, though `Video` reads it too."""
    return _format_of(stream) not in (None, "gif")


@dataclass(frozen=True, eq=False)
class Frame:
    number: int
    """From 0."""
    time: Fraction
    """Seconds after the first frame."""
    rgb: np.ndarray
    """[y, x, (r, g, b)], in 8 bits."""


@dataclass(frozen=True, eq=False)
class Video:
    file: InputFile
    times: Sequence[Fraction]
    """When each frame comes, in seconds after the first, and last when the video ends."""
    stored_size: tuple[int, int]
    """(width, height) in square pixels, before it is turned upright."""
    turn: tuple[bool, bool, bool]
    """Whether the axes are swapped, and then whether x and y run backwards."""
    is_hdr: bool
    stamps: Sequence[int]
    """Each frame's time as the file counts it, where that can be sought; else empty."""
    keys: Sequence[int]
    """The frames at which decoding can start."""

    @classmethod
    def open(cls, file: InputFile) -> Self:
        """Frames are counted, without decoding them: many headers give no count, or a wrong one."""
        with _opened(file) as (container, stream, kind):
            stamps, keys, last_step = _index(file.name, container, stream)
        if kind == "gif":
            _check_gif_is_whole(file)
        with _opened(file) as (container, stream, kind):
            if (first := next(_decoded(container, stream), None)) is None:
                raise PictureError(f"{file.name} holds no frame that can be shown; copy or save it again.")
            size = round(first.width * (stream.sample_aspect_ratio or 1)), first.height
            _check_size(file.name, *size)
            tick, step = stream.time_base or USUAL_STEP, 1 / stream.guessed_rate if stream.guessed_rate else USUAL_STEP
            turn, is_hdr = _turn_of(first), first.color_trc in HDR_CURVES
        known = sorted({stamp for stamp in stamps if stamp is not None})
        if len(known) < len(stamps):
            return cls(file, [number * step for number in range(len(stamps) + 1)], size, turn, is_hdr, (), ())
        times = [(stamp - known[0]) * tick for stamp in known]
        times.append(times[-1] + (last_step * tick or step))
        starts = [number for number, stamp in enumerate(known) if stamp in keys]
        return cls(file, times, size, turn, is_hdr, known if kind in INDEXED else (), starts)

    @property
    def count(self) -> int:
        return len(self.times) - 1

    @property
    def rate(self) -> float:
        """Frames a second, on average."""
        return float(self.count / self.times[-1])

    @property
    def size(self) -> tuple[int, int]:
        """(width, height), upright."""
        return self.stored_size[::-1] if self.turn[0] else self.stored_size

    @property
    def notes(self) -> tuple[str, ...]:
        hdr = "it is HDR, and is brought to ordinary brightness, with highlights cut off at white."
        return (f"{self.file.name}: {hdr}",) if self.is_hdr else ()

    def frames(self, numbers: Iterable[int] | None = None, size: tuple[int, int] | None = None) -> Generator[Frame]:
        """All frames, or those numbered, in rising order; one named twice comes twice. `size` scales them."""
        from av.video.reformatter import VideoReformatter

        converter, frame = VideoReformatter(), None
        with _opened(self.file) as (container, stream, _):
            decoded, at = _decoded(container, stream), -1
            for number in range(self.count) if numbers is None else numbers:
                if not max(at, 0) <= number < self.count:
                    raise PictureError(
                        f"{self.file.name} has frames 0 to {self.count - 1}, read in rising order; got {number}."
                    )
                key = self.keys[max(bisect_right(self.keys, number) - 1, 0)] if self.stamps and self.keys else 0
                if at + 1 < key <= number:
                    if at < 0:  # the first frame names its encoder, whose quirks the decoder then follows
                        next(decoded, None)
                    container.seek(self.stamps[key], stream=stream)
                    decoded = _decoded(container, stream)
                while at < number:
                    if (found := next(decoded, None)) is None:
                        raise _cut_short(self.file.name)
                    at = bisect_right(self.stamps, found.pts or 0) - 1 if self.stamps else at + 1
                    if at > number or (at == number and found.is_corrupt):
                        raise PictureError(f"{self.file.name} is damaged at frame {number}; copy or save it again.")
                    if at == number:
                        frame = Frame(number, self.times[number], self._upright(found, converter, size or self.size))
                assert frame is not None
                yield frame

    def _upright(self, frame: "VideoFrame", converter: "VideoReformatter", size: tuple[int, int]) -> np.ndarray:
        """By FFmpeg's usual conversion, as training code reads it. The exact one is brighter by a grey level."""
        from av.video.reformatter import ColorPrimaries, ColorTrc

        rgb = converter.reformat(
            frame,
            *(size[::-1] if self.turn[0] else size),
            "rgb24",
            src_color_range=frame.color_range,
            dst_color_trc=ColorTrc.BT709 if self.is_hdr else None,
            dst_color_primaries=ColorPrimaries.BT709 if self.is_hdr else None,
        ).to_ndarray()
        swapped, x_backwards, y_backwards = self.turn
        rgb = rgb.swapaxes(0, 1) if swapped else rgb
        return np.ascontiguousarray(rgb[:: -1 if y_backwards else 1, :: -1 if x_backwards else 1])


def _format_of(stream: BinaryIO) -> str | None:
    stream.seek(0)
    header = stream.read(HEADER)
    stream.seek(0)
    return next((kind for kind, signature in SIGNATURES.items() if re.match(signature, header, re.DOTALL)), None)


@contextlib.contextmanager
def _opened(file: InputFile) -> Iterator[tuple["InputContainer", "VideoStream", str]]:
    import av

    with file.open() as source:
        if (kind := _format_of(source)) is None:
            raise PictureError(f"{file.name} is not a video that vitviz reads; save it as {FORMAT_NAMES}.")
        options = {"protocol_whitelist": "none", "max_pixels": str(MAX_FRAME_PIXELS)}
        try:
            with av.open(source, "r", format=kind, options=options) as container:
                cover = av.stream.Disposition.attached_pic
                stream = next((one for one in container.streams.video if not one.disposition & cover), None)
                if stream is None or stream.codec_context is None:
                    raise PictureError(f"{file.name} holds no video that vitviz decodes; save it as H.264 in MP4.")
                _check_size(file.name, stream.codec_context.width, stream.codec_context.height)
                stream.codec_context.options = {"max_pixels": options["max_pixels"]}
                yield container, stream, kind
        except (av.FFmpegError, OSError) as error:
            cause = error.strerror or first_line(error)
            raise PictureError(f"{file.name} is damaged or cut short ({cause}); copy or save it again.") from error


def _decoded(container: "InputContainer", stream: "VideoStream") -> Iterator["VideoFrame"]:
    """An empty packet means that a frame stays, and the decoder would take it for the end."""
    for packet in container.demux(stream):
        if packet.size:
            yield from stream.decode(packet)
    yield from stream.decode(None)


def _index(name: str, container: "InputContainer", stream: "VideoStream") -> tuple[list[int | None], set[int], int]:
    """Each shown frame's stamp, those of key frames, and how long the last frame stays."""
    import av

    stamps, keys, last, ends = list[int | None](), set[int](), (0, 0), dict[av.AVRational, int]()
    for packet in container.demux():
        stamp = packet.pts if packet.pts is not None else packet.dts
        if stamp is not None and packet.time_base:
            ends[packet.time_base] = max(ends.get(packet.time_base, 0), stamp + (packet.duration or 0))
        if packet.stream is not stream or not packet.size or packet.is_discard:
            continue
        if packet.is_corrupt:
            raise _cut_short(name)
        if not stamps and not packet.is_keyframe and container.format.name != "mov":
            continue  # a recording that began between key frames
        stamps.append(packet.pts)
        if packet.pts is not None:
            last = max(last, (packet.pts, packet.duration or 0))
            keys.update([packet.pts] if packet.is_keyframe else [])
        if len(stamps) > MAX_FRAMES:
            raise PictureError(f"{name} has more than {MAX_FRAMES:,} frames; cut out a part of it.")
    end = max((tick * stamp for tick, stamp in ends.items()), default=Fraction(0))
    if not stamps or end + SLACK < Fraction(container.duration or 0, av.time_base):
        raise _cut_short(name)
    return stamps, keys, last[1]


def _check_gif_is_whole(file: InputFile) -> None:
    """Its header gives no length, and FFmpeg shows whatever there is of the last frame."""
    with file.open() as source:
        try:
            gif = GifImageFile(source)
            gif.seek(gif.n_frames - 1)
            gif.load()
        except Exception as error:  # where it was cut decides how Pillow fails
            raise _cut_short(file.name) from error


def _turn_of(frame: "VideoFrame") -> tuple[bool, bool, bool]:
    """From the matrix with which a phone says how it was held: x′ = a·x + c·y, and y′ = b·x + d·y."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)


def _check_size(name: str, width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise PictureError(f"{name} has frames of {width} × {height} and the limit is 8K; scale it down first.")


def _cut_short(name: str) -> PictureError:
    return PictureError(f"{name} is damaged or cut short; copy or save it again.")

"""What Pillow reads. Its settings and plugins belong to the user, and stay as they are."""

import io
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import imagecodecs
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, JpegImagePlugin

from vitviz.images.deep import Deep, first_colours
from vitviz.images.frames import Frames, stacked
from vitviz.images.limits import strips

PILLOWS_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM")
SUFFIXES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in (*PILLOWS_FORMATS, "MPO")}
SUFFIXES |= {".heic", ".heics", ".heif", ".heifs", ".hif", ".btf", ".tf8"}
PNG_DEPTH = 24  # the byte of its header

_LIFTING = threading.Lock()


def read_photo(stream: BinaryIO) -> Frames | None:
    stream.seek(PNG_DEPTH)
    depth = stream.read(1)
    if (image := opened(stream)) is None:
        return None
    if image.format == "PNG" and depth == bytes([16]):
        # The PNG plugin's own getexif would decode all the pixels again.
        turn = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        return replace(_one_deep(image, 2, lambda: _deep_png(stream).upright(turn or 1)), turn=lambda: turn)
    if is_deep(image):
        # Pillow scales a PGM's values from the maximum that it declares to 65,535.
        is_scaled = image.format == "PPM" and image.tile[0].codec_name != "raw" and image.mode == "I"
        return _one_deep(image, 4, lambda: replace(_deep_image(image), fixed=(0, 65535) if is_scaled else None))
    # An MPO's other frames are previews and depth maps of the one photo.
    count = getattr(image, "n_frames", 1) if image.format != "MPO" else 1

    def photo(number: int) -> Image.Image:
        if number != image.tell() and count > 1 and (number or image.format != "HEIF"):  # it opens at its main picture
            image.seek(number)
        image.load()
        # A copy, where a later frame is drawn over this one, or where the plugin needs the `info` that `as_rgb` drops.
        if count > 1 or image.format == "WEBP":
            return ImageOps.exif_transpose(image)
        ImageOps.exif_transpose(image, in_place=True)
        return image

    return _of_photos(count, image, photo)


def frames_of_image(image: Image.Image) -> Frames:
    """The user's own image, which is left as it is."""
    if is_deep(image):
        return _one_deep(image, 4, lambda: _deep_image(image))
    return _of_photos(1, image, lambda _: ImageOps.exif_transpose(image))


def _of_photos(count: int, image: Image.Image, photo: Callable[[int], Image.Image]) -> Frames:
    def read(numbers: Sequence[int]) -> Deep:
        return Deep.of_rgb(stacked((np.asarray(as_rgb(photo(number))) for number in numbers), len(numbers)))

    shape = count, image.height, image.width, 3
    return Frames(shape, read, photo=photo, kind="clip" if count > 1 else None, turn=partial(_turn, image))


def _one_deep(image: Image.Image, itemsize: int, decoded: Callable[[], Deep]) -> Frames:
    def read(_: Sequence[int]) -> Deep:
        deep = decoded()
        return replace(deep, values=deep.values[None])

    return Frames((1, image.height, image.width, len(image.getbands())), read, itemsize, turn=partial(_turn, image))


def _turn(image: Image.Image) -> int | None:
    return image.getexif().get(ExifTags.Base.Orientation)


def _deep_image(image: Image.Image) -> Deep:
    values = np.atleast_3d(np.asarray(ImageOps.exif_transpose(image)))
    if (clear := image.info.get("transparency")) is None:
        return Deep(values)
    return Deep(np.dstack([values, values != clear]), alpha=1)


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        inks = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if inks.profile.xcolor_space == "CMYK":
            image = ImageCms.profileToProfile(image, inks, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    if image.has_transparency_data:
        image = _on_white(image)
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    rgb.info = {}  # nothing drawn from it should carry the camera's position
    return rgb


def _on_white(image: Image.Image) -> Image.Image:
    result = Image.new("RGB", image.size)
    for rows in strips(*image.size):
        strip = image.crop((0, rows.start, image.width, rows.stop)).convert("RGBA")
        result.paste(Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip), (0, rows.start))
    return result


def opened(stream: BinaryIO) -> ImageFile.ImageFile | None:
    """`Image.open` without its limit, which refuses a phone's 200 megapixels. vitviz has its own."""
    stream.seek(0)
    header = stream.read(16)
    plugins = (Image.OPEN[kind] for kind in PILLOWS_FORMATS if kind in Image.OPEN)
    readers = [reader for reader, accepts in plugins if accepts and accepts(header) is True]
    if header[4:8] == b"ftyp":
        readers.append(pillow_heif.HeifImageFile)
    for reader in readers:
        stream.seek(0)
        try:
            with _limit_lifted() if reader is JpegImagePlugin.jpeg_factory else nullcontext():
                return reader(stream, "")
        except (SyntaxError, IndexError, TypeError, struct.error):  # how a Pillow plugin says "not mine"
            continue
    return None


@contextmanager
def _limit_lifted() -> Iterator[None]:
    """The JPEG plugin checks for itself. The limit is the whole process's, so it is lifted only for the header."""
    with _LIFTING:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _deep_png(stream: BinaryIO) -> Deep:
    """Pillow drops the low byte of 16-bit colour."""
    stream.seek(0)
    values = np.atleast_3d(imagecodecs.png_decode(stream.read()))
    bands = values.shape[2]
    return Deep(values, colours=first_colours(bands), alpha=bands - 1 if bands in (2, 4) else None)

"""Which reader a file's content calls for. Pillow's settings and plugins belong to the user, and stay as they are."""

import io
import struct
from typing import BinaryIO

import imagecodecs
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps

from vitviz.errors import PictureError
from vitviz.images.deep import Deep
from vitviz.images.limits import check_size, strips
from vitviz.images.tiff import FIRST_FRAME, SIGNATURES, read_tiff

FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, HEIC, BMP, GIF or TIFF"
PILLOWS_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM")
SUFFIXES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in (*PILLOWS_FORMATS, "MPO")}
SUFFIXES |= {".heic", ".heics", ".heif", ".heifs", ".hif", ".btf", ".tf8"}
HEADER = 32
PNG_DEPTH = 24  # the byte of its header


def is_picture_content(stream: BinaryIO) -> bool:
    return stream.read(4) in SIGNATURES or opened(stream) is not None


def decode(stream: BinaryIO, name: str, notes: list[str], *, only_deep: bool = False) -> Image.Image | Deep | None:
    """Upright. With `only_deep`, an ordinary picture is None, and costs only its header."""
    header = stream.read(HEADER)
    if not header:
        raise PictureError(f"{name} is empty; copy or save it again.")
    stream.seek(0)
    if header[:4] in SIGNATURES and (deep := read_tiff(stream, name, notes)):
        return deep
    image = opened(stream)
    if image is None:
        raise PictureError(f"{name} is not a picture that vitviz reads; save it as {FORMAT_NAMES}.")
    check_size(name, *image.size)
    # An MPO's other frames are previews and depth maps of the one photo.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        notes.append(FIRST_FRAME)
    if image.format == "PNG" and header[PNG_DEPTH] == 16:
        return _deep_png(image, stream, name)
    if only_deep and not is_deep(image):
        return None
    # Pillow scales a PGM's values from the maximum that it declares to 65,535.
    is_scaled = image.format == "PPM" and image.tile[0].codec_name != "raw" and image.mode == "I"
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if not is_deep(image):
        return image
    return Deep(np.atleast_3d(np.asarray(image)), fixed=(0, 65535) if is_scaled else None)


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
    """`Image.open` without its limit, which refuses a phone's 200 megapixels and can be raised only for everyone."""
    stream.seek(0)
    header = stream.read(16)
    plugins = (Image.OPEN[kind] for kind in PILLOWS_FORMATS if kind in Image.OPEN)
    readers = [reader for reader, accepts in plugins if accepts and accepts(header) is True]
    if header[4:8] == b"ftyp":
        readers.append(pillow_heif.HeifImageFile)
    for reader in readers:
        stream.seek(0)
        try:
            return reader(stream, "")
        except (SyntaxError, IndexError, TypeError, struct.error):  # how a Pillow plugin says "not mine"
            continue
    return None


def _deep_png(image: Image.Image, stream: BinaryIO, name: str) -> Deep:
    """Pillow drops the low byte of 16-bit colour."""
    check_size(name, *image.size, 2 * len(image.getbands()))
    stream.seek(0)
    values = np.atleast_3d(imagecodecs.png_decode(stream.read()))
    bands = values.shape[2]
    deep = Deep(values, colours=(0, 1, 2) if bands >= 3 else (0,), alpha=bands - 1 if bands in (2, 4) else None)
    # The PNG plugin's own getexif would decode all the pixels again.
    return deep.upright(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))

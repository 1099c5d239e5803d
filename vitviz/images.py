"""From a file as people save it to an upright, 8-bit RGB picture."""

import io
import os
from dataclasses import dataclass
from typing import BinaryIO

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from vitviz.errors import PictureError, VitvizError, first_line
from vitviz.files import InputFile, digest_of

MAX_PIXELS = 256_000_000
FIRST_FRAME = "only the first of its frames is used."
DIM = 0.25
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "GIF", "TIFF", "PPM")
FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, HEIC, BMP, GIF or TIFF"

pillow_heif.register_heif_opener()
Image.init()
if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own limit refuses a phone's 200 megapixels
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

Box = tuple[float, float, float, float]
"""(left, top, right, bottom), in pixels of the upright picture."""


@dataclass(frozen=True, eq=False)
class Picture:
    image: Image.Image
    name: str
    notes: tuple[str, ...] = ()

    @property
    def nbytes(self) -> int:
        return 4 * self.image.width * self.image.height


PictureSource = str | os.PathLike[str] | bytes | InputFile | Image.Image | np.ndarray | Picture


def open_picture(source: PictureSource) -> Picture:
    if isinstance(source, Picture):
        return source
    if isinstance(source, np.ndarray):
        source = _from_array(source)
    notes: list[str] = []
    if isinstance(source, Image.Image):
        name = "The picture"
    elif isinstance(source, str | os.PathLike | bytes | InputFile):
        source = InputFile.of(source)
        name = source.name
    else:
        raise PictureError(f"A picture is a path, bytes, a PIL image or a uint8 array; got {type(source).__name__}.")
    try:
        if isinstance(source, Image.Image):
            _check_size(source.size, name)
            image = _as_rgb(ImageOps.exif_transpose(source), notes)
            name = f"picture {digest_of(image.tobytes())[:12]}"
        else:
            with source.open() as stream:
                image = _as_rgb(_decode(stream, name, notes), notes)
    except VitvizError as error:
        raise PictureError(str(error)) from error
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except UnidentifiedImageError as error:
        raise PictureError(f"{name} is not a picture that vitviz reads; save it as {FORMAT_NAMES}.") from error
    except MemoryError as error:
        raise PictureError(f"{name} does not fit in memory; scale it down first.") from error
    except Exception as error:  # each decoder has its own ways to fail
        raise PictureError(f"{name} is damaged or cut short ({first_line(error)}); copy or save it again.") from error
    return Picture(image, name, tuple(f"{name}: {note}" for note in notes))


def _from_array(array: np.ndarray) -> Image.Image:
    if array.dtype != np.uint8 or not array.size or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise PictureError(
            f"A picture array is uint8, shaped [y, x] or [y, x, channel]; got {array.dtype} {array.shape}."
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _too_large(name: str) -> PictureError:
    return PictureError(f"{name} has more than {MAX_PIXELS // 10**6} megapixels; scale it down first.")


def _check_size(size: tuple[int, int], name: str) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise _too_large(name)


def _decode(stream: BinaryIO, name: str, notes: list[str]) -> Image.Image:
    header = stream.read(8)
    if not header:
        raise PictureError(f"{name} is empty; copy or save it again.")
    if header[:4] in (b"II*\0", b"MM\0*") and (deep := _decode_deep_tiff(stream, header, name, notes)):
        return deep
    image = Image.open(stream, formats=FORMATS)
    _check_size(image.size, name)
    # An MPO's other frames are previews and depth maps of the one photo.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        notes.append(FIRST_FRAME)
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _decode_deep_tiff(stream: BinaryIO, header: bytes, name: str, notes: list[str]) -> Image.Image | None:
    """Pillow drops the low byte of 16-bit colour, and reads neither float64 nor float colour."""
    tags = TiffImagePlugin.ImageFileDirectory_v2(header)
    stream.seek(tags.next)
    tags.load(stream)
    bits = tags.get(Tag.BitsPerSample, (1,))
    if bits[0] < 64 and (bits[0] < 16 or tags.get(Tag.SamplesPerPixel, 1) < 3):
        return None
    _check_size((tags[Tag.ImageWidth], tags[Tag.ImageLength]), name)
    if tags.next:
        notes.append(FIRST_FRAME)
    stream.seek(0)
    values = cv2.imdecode(np.frombuffer(stream.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise OSError("its pixels cannot be decoded")
    if values.ndim == 3:
        values = values[..., [2, 1, 0, 3][: values.shape[2]]]
    return Image.fromarray(_to_eight_bits(values, notes))


def _as_rgb(image: Image.Image, notes: list[str]) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        grey = _to_eight_bits(values, notes)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        image = Image.fromarray(grey)
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        inks = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if inks.profile.xcolor_space == "CMYK":
            image = ImageCms.profileToProfile(image, inks, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    rgb.info = {}  # nothing drawn from it should carry the camera's position
    return rgb


def _to_eight_bits(values: np.ndarray, notes: list[str]) -> np.ndarray:
    """Take the first usual range that holds every value, or else the values' own."""
    usual = (1, 255) if values.dtype.kind == "f" else (255, 4095, 65535)
    finite = values[np.isfinite(values)]
    low, high = float(finite.min()), float(finite.max())
    # Resampling leaves float pictures a little outside their range.
    slack = 0.02 if values.dtype.kind == "f" else 0
    fitting = [top for top in usual if -slack * top <= low and high <= (1 + slack) * top]
    # A microscope's grey values often fill a small part of their range, and would show as black.
    if values.ndim == 2 and fitting and low < high < DIM * fitting[0] and np.any(finite % 257):
        fitting = []
    low, high = (0, fitting[0]) if fitting else (low, high if high > low else low + 1)
    notes.append(f"values from {low:g} to {high:g} are shown as black to white.")
    scaled = (values.astype(np.float32) - low) * (255 / (high - low))
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)

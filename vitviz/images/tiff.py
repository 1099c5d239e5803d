"""A deep or many-band TIFF, read by its own tags."""

import re
from typing import BinaryIO

import numpy as np
import tifffile
from einops import rearrange
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage

from vitviz.errors import PictureError
from vitviz.images.deep import Deep
from vitviz.images.limits import check_size
from vitviz.vocabulary import Range

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
FIRST_FRAME = "only the first of its frames is used."
GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
MOST_PIXELS_FOR_PILLOW = 80_000_000  # its TIFF reader obeys the limit of the user's process, by default 89 million


def read_tiff(stream: BinaryIO, name: str, notes: list[str]) -> Deep | None:
    """None for an ordinary TIFF, which Pillow reads rightly."""
    with tifffile.TiffFile(stream, name="picture.tif") as file:
        if not file.pages:
            raise OSError("it has no directory of tags")
        page = file.pages.first
        if _is_ordinary(page):
            return None
        if page.dtype is None or page.dtype.kind not in "buif":
            raise PictureError(f"{name} holds complex or unknown numbers; save its magnitude as integers or floats.")
        if page.photometric not in GREYS and not _is_rgb(page):
            kind = getattr(page.photometric, "name", page.photometric)
            raise PictureError(f"{name} is a deep TIFF whose colours are {kind}; save it as RGB or grey.")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            kind = getattr(page.compression, "name", page.compression)
            raise PictureError(f"{name} has a compression that cannot be read, {kind}; save it with LZW or Deflate.")
        check_size(
            name, page.imagewidth, page.imagelength, page.imagedepth * page.samplesperpixel * page.dtype.itemsize
        )
        # Overviews and masks are pages too, but no frames.
        if page.imagedepth > 1 or any(not other.aspage().subfiletype & 0b101 for other in file.pages[1:3]):
            notes.append(FIRST_FRAME)
        return _deep(page, notes).upright(page.tags.valueof("Orientation", 1))


def _is_rgb(page: TiffPage) -> bool:
    as_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG  # decodes to RGB
    return page.photometric == PHOTOMETRIC.RGB or as_jpeg


def _is_ordinary(page: TiffPage) -> bool:
    is_shallow = page.dtype in (np.uint8, np.bool_)
    if page.photometric not in GREYS and not _is_rgb(page):
        return is_shallow or (page.photometric == PHOTOMETRIC.SEPARATED and page.dtype == np.uint16)
    colours = 3 if _is_rgb(page) else 1
    is_rgba = _is_rgb(page) and page.samplesperpixel == 4 and _alpha(page) == 3
    return (
        is_shallow
        and (page.samplesperpixel == colours or is_rgba)
        and (page.samplesperpixel == 1 or page.planarconfig == PLANARCONFIG.CONTIG)
        and not page.parent.is_bigtiff
        and page.imagewidth * page.imagelength <= MOST_PIXELS_FOR_PILLOW
    )


def _deep(page: TiffPage, notes: list[str]) -> Deep:
    # One of the two axes of bands has length 1, so this is a view.
    values = rearrange(page.asarray(squeeze=False)[:, 0], "plane y x sample -> y x (plane sample)")
    alpha, bits = _alpha(page), page.bitspersample if isinstance(page.bitspersample, int) else 8
    fills_container = bits > 8 and bits == 8 * values.itemsize
    fixed = (0, 2**bits - 1) if values.dtype.kind in "bu" and not fills_container else None
    no_data = page.tags.valueof("GDAL_NODATA")
    return Deep(
        values,
        colours=_colours(page, alpha, notes),
        alpha=alpha,
        premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
        no_data=float(no_data.replace(",", ".")) if no_data and bits > 8 else None,
        fixed=fixed,
        declared=_declared(page),
    )


def _alpha(page: TiffPage) -> int | None:
    extras = enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples))
    return next((band for band, meaning in extras if meaning in ALPHAS), None)


def _colours(page: TiffPage, alpha: int | None, notes: list[str]) -> tuple[int, ...]:
    bands = [band for band in range(page.samplesperpixel) if band != alpha]
    named = _gdal_colours(page)
    colours = named or tuple(bands[:3] if len(bands) >= 3 else bands[:1])
    if len(colours) == 1 and len(bands) > 1:
        notes.append("the first of its two bands is shown, as grey.")
    elif len(bands) > 3 or (len(bands) == 3 and not named and not _is_rgb(page)):
        shown = "{}, {} and {}".format(*(band + 1 for band in colours))
        notes.append(f"of its {len(bands)} bands, {shown} are shown as red, green and blue.")
    return colours


def _gdal_colours(page: TiffPage) -> tuple[int, ...] | None:
    """GDAL names the colours of bands that are not in the order of RGB."""
    items = re.findall(r'sample="(\d+)" role="colorinterp">(\w+)<', page.tags.valueof("GDAL_METADATA", ""))
    bands = {colour: int(band) for band, colour in items}
    return (bands["Red"], bands["Green"], bands["Blue"]) if {"Red", "Green", "Blue"} <= bands.keys() else None


def _declared(page: TiffPage) -> Range | None:
    for prefix in ("S", ""):
        if (high := page.tags.valueof(f"{prefix}MaxSampleValue")) is not None:
            black, white = float(np.min(page.tags.valueof(f"{prefix}MinSampleValue", 0))), float(np.max(high))
            # libtiff's default for floats is the whole type, which says nothing.
            if 0 < white - black < 1e30:
                return black, white
    return None

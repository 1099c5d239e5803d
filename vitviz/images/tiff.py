"""A deep or many-band TIFF, read by its own tags."""

import math
import re
from itertools import chain, islice
from typing import BinaryIO

import numpy as np
import tifffile
from einops import rearrange
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage, TiffPageSeries

from vitviz.errors import PictureError
from vitviz.images.deep import Deep
from vitviz.images.limits import check_size
from vitviz.vocabulary import Range

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
FIRST_FRAME = "only the first of its frames is used."
GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
OVERVIEW_OR_MASK = 0b101  # bits of NewSubfileType
NARROWEST_FRAME = 16  # one patch
MOST_PIXELS_FOR_PILLOW = 80_000_000  # its TIFF reader obeys the limit of the user's process, by default 89 million


def read_tiff(stream: BinaryIO, name: str, notes: list[str]) -> Deep | None:
    """None for an ordinary TIFF, which Pillow reads rightly."""
    # Metadata may name other files, which must not be opened.
    with TiffFile(stream, name="picture.tif", _multifile=False, is_mmstack=False, is_ndtiff=False) as file:
        if not file.pages:
            raise OSError("it has no directory of tags")
        page, *other_frames = _frames(file)
        series = _series_of_bands(page)
        if series is None and page is file.pages.first and _is_ordinary(page):
            return None
        if page.dtype is None or page.dtype.kind not in "buif":
            raise PictureError(f"{name} holds complex or unknown numbers; save its magnitude as integers or floats.")
        if page.photometric not in GREYS and not _is_rgb(page) and not _has_palette(page):
            kind = getattr(page.photometric, "name", page.photometric)
            raise PictureError(
                f"{name} has {kind} colours, which are read only in a plain 8-bit TIFF; save it as RGB or grey."
            )
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            kind = getattr(page.compression, "name", page.compression)
            raise PictureError(f"{name} has a compression that cannot be read, {kind}; save it with LZW or Deflate.")
        values, has_frames = _first_of_series(series, name) if series else _first_of_page(page, name)
        if has_frames or (other_frames and series is None):
            notes.append(FIRST_FRAME)
        deep = _through_palette(page, values) if _has_palette(page) else _deep(page, values, notes)
        return deep.upright(page.tags.valueof("Orientation", 1))


def _frames(file: TiffFile) -> list[TiffPage]:
    """The first two. Overviews and masks are pages too, and a thumbnail may come first, or hold the picture."""
    first = file.pages.first
    pages = (page.aspage() for page in chain(file.pages, first.pages or () if first.is_reduced else ()))
    return list(islice((page for page in pages if not page.subfiletype & OVERVIEW_OR_MASK), 2)) or [first]


def _series_of_bands(page: TiffPage) -> TiffPageSeries | None:
    """Where the description by ImageJ, OME or tifffile says that one picture's bands lie on several pages."""
    file = page.parent
    if page.samplesperpixel > 1 or page.photometric not in GREYS or page is not file.pages.first:
        return None
    if not (file.is_imagej or file.is_ome or file.is_shaped):
        return None
    series = file.series[0]
    is_on_pages = len(series) == math.prod(series.shape[:-2]) > 1
    return series if is_on_pages and {"Y", "X", "C"} <= set(_axes(series)) else None


def _axes(series: TiffPageSeries) -> str:
    """tifffile writes an array of [y, x, band] as frames a few pixels wide, unless it has 3 or 4 bands."""
    if series.axes.endswith("QYX") and series.shape[-1] < min(NARROWEST_FRAME, *series.shape[-3:-1]):
        return series.axes.removesuffix("QYX") + "YXC"
    return series.axes.replace("S", "C")


def _first_of_series(series: TiffPageSeries, name: str) -> tuple[np.ndarray, bool]:
    """([y, x, band], whether there are more frames). Only that frame's pages are read."""
    axes = _axes(series)
    sizes = {axis: size for axis, size in zip(axes, series.shape, strict=True) if axis in "YXC"}
    check_size(name, sizes["X"], sizes["Y"], sizes["C"] * series.dtype.itemsize)
    first = tuple(slice(None) if axis in sizes else 0 for axis in axes)
    numbers = np.arange(len(series)).reshape(series.shape[:-2])[first[:-2]]
    values = series.asarray(key=numbers.ravel().tolist()).reshape(*numbers.shape, *series.shape[-2:])
    values = rearrange(values[..., *first[-2:]], f"{' '.join(sizes)} -> Y X C")
    return values, series.size > math.prod(sizes.values())


def _first_of_page(page: TiffPage, name: str) -> tuple[np.ndarray, bool]:
    assert page.dtype is not None
    check_size(name, page.imagewidth, page.imagelength, page.imagedepth * page.samplesperpixel * page.dtype.itemsize)
    # One of the two axes of bands has length 1, so this is a view.
    return rearrange(page.asarray(squeeze=False)[:, 0], "plane y x sample -> y x (plane sample)"), page.imagedepth > 1


def _is_rgb(page: TiffPage) -> bool:
    as_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG  # decodes to RGB
    return page.photometric == PHOTOMETRIC.RGB or as_jpeg


def _has_palette(page: TiffPage) -> bool:
    return page.photometric == PHOTOMETRIC.PALETTE and page.dtype == np.uint8


def _is_ordinary(page: TiffPage) -> bool:
    if _no_data(page) is not None and (page.photometric in GREYS or _is_rgb(page) or _has_palette(page)):
        return False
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


def _deep(page: TiffPage, values: np.ndarray, notes: list[str]) -> Deep:
    alpha, bits = _alpha(page), page.bitspersample if isinstance(page.bitspersample, int) else 8
    fills_container = bits > 8 and bits == 8 * values.itemsize
    fixed = (0, 2**bits - 1) if values.dtype.kind in "bu" and not fills_container else None
    return Deep(
        values,
        colours=_colours(page, values.shape[2], alpha, notes),
        alpha=alpha,
        premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
        no_data=_no_data(page),
        fixed=fixed,
        declared=_declared(page),
    )


def _through_palette(page: TiffPage, values: np.ndarray) -> Deep:
    palette = (np.transpose(page.tags.valueof("ColorMap")) >> 8).astype(np.uint8)
    palette[np.arange(len(palette)) == _no_data(page)] = 0
    return Deep(palette[values[..., 0]], colours=(0, 1, 2), fixed=(0, 255))


def _no_data(page: TiffPage) -> float | None:
    text = page.tags.valueof("GDAL_NODATA")
    return float(text.replace(",", ".")) if text else None


def _alpha(page: TiffPage) -> int | None:
    extras = enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples))
    return next((band for band, meaning in extras if meaning in ALPHAS), None)


def _colours(page: TiffPage, count: int, alpha: int | None, notes: list[str]) -> tuple[int, ...]:
    bands = [band for band in range(count) if band != alpha]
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

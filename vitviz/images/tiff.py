"""A TIFF that is deep, or has many bands or frames, read by its own tags."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import BinaryIO

import numpy as np
import tifffile
from einops import rearrange
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage, TiffPageSeries

from vitviz.errors import PictureError
from vitviz.images.deep import Deep, first_colours
from vitviz.images.frames import Frames, stacked
from vitviz.vocabulary import Range

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
OVERVIEW_OR_MASK = 0b101  # bits of NewSubfileType
NARROWEST_FRAME = 16  # one patch
MOST_PIXELS_FOR_PILLOW = 80_000_000  # its TIFF reader obeys the limit of the user's process, by default 89 million


def read_tiff(stream: BinaryIO, name: str, *, as_photo: bool = True) -> Frames | None:
    """None for one that is left to Pillow: CMYK and the like, and with `as_photo` any ordinary picture."""
    # Metadata may name other files, which must not be opened. The stream is the caller's to close.
    file = TiffFile(stream, name="picture.tif", _multifile=False, is_mmstack=False, is_ndtiff=False)
    if not file.pages:
        raise OSError("it has no directory of tags")
    pages = _pages(file)
    page, series = pages[0], _described_series(pages[0])
    has_known_colours = page.photometric in GREYS or _is_rgb(page) or _has_palette(page)
    is_plain = series is None and len(pages) == 1 and page is file.pages.first
    if _is_ordinary(page) and (not has_known_colours or (is_plain and as_photo)):
        return None
    if page.dtype is None or page.dtype.kind not in "buif":
        raise PictureError(f"{name} holds complex or unknown numbers; save its magnitude as integers or floats.")
    if not has_known_colours:
        kind = getattr(page.photometric, "name", page.photometric)
        raise PictureError(
            f"{name} has {kind} colours, which are read only in a plain 8-bit TIFF; save it as RGB or grey."
        )
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        kind = getattr(page.compression, "name", page.compression)
        raise PictureError(f"{name} has a compression that cannot be read, {kind}; save it with LZW or Deflate.")
    return replace(_of_series(series) if series else _of_pages(pages), turn=lambda: page.tags.valueof("Orientation"))


def _pages(file: TiffFile) -> list[TiffPage]:
    """Those like the first. Overviews and masks are pages too, and a thumbnail may come first, or hold the picture."""
    first = file.pages.first
    every = (page.aspage() for page in chain(file.pages, first.pages or () if first.is_reduced else ()))
    pages = [page for page in every if not page.subfiletype & OVERVIEW_OR_MASK] or [first]
    return [page for page in pages if (page.shape, page.dtype) == (pages[0].shape, pages[0].dtype)]


def _described_series(page: TiffPage) -> TiffPageSeries | None:
    """Where the description by ImageJ, OME or tifffile says what its pages are: bands, depths or times."""
    file = page.parent
    if page is not file.pages.first or page.imagedepth > 1 or not (file.is_imagej or file.is_ome or file.is_shaped):
        return None
    series = file.series[0]
    is_on_pages = series.shape[-page.ndim :] == page.shape and len(series) == math.prod(series.shape[: -page.ndim]) > 1
    return series if is_on_pages else None


def _of_series(series: TiffPageSeries) -> Frames:
    """Its frames are its depths if it has several, and else its times. Only their pages are read."""
    page = series.keyframe
    axes, numbers = series.axes[: -page.ndim], np.arange(len(series)).reshape(series.shape[: -page.ndim])
    if page.samplesperpixel == 1:
        axes = axes.replace("S", "C")
    # tifffile writes an array of [y, x, band] as frames a few pixels wide, unless it has 3 or 4 bands.
    has_rows = series.axes.endswith("QYX") and series.shape[-1] < min(NARROWEST_FRAME, *series.shape[-3:-1])
    inner = len(axes) - 1 if has_rows else axes.find("C") if page.samplesperpixel == 1 else -1
    others = [at for at in range(len(axes)) if at != inner]
    along = max(others, key=lambda at: (axes[at] == "Z", axes[at] == "T", at), default=None)
    numbers = numbers if inner >= 0 else numbers[..., None]
    numbers = np.moveaxis(numbers, inner, -1)
    numbers = numbers[None] if along is None else np.moveaxis(numbers, others.index(along), -2)
    table = numbers.reshape(-1, *numbers.shape[-2:])[0]  # [frame, page]

    def frame(number: int) -> np.ndarray:
        values = series.asarray(key=table[number].tolist())
        if has_rows:
            return values
        return (
            rearrange(values, "band y x -> y x band")
            if inner >= 0
            else _with_bands_last(values.reshape(page.shaped))[0]
        )

    def read(chosen: Sequence[int]) -> Deep:
        return _deep(page, stacked(map(frame, chosen), len(chosen)))

    bands = table.shape[1] * page.samplesperpixel
    shape = series.shape[-3:] if has_rows else (page.imagelength, page.imagewidth, bands)
    axis = axes[along] if along is not None else ""
    return Frames(
        (len(table), shape[0], shape[1], shape[2]),
        read,
        series.dtype.itemsize,
        kind="volume" if axis == "Z" else "clip" if axis == "T" else None,
        may_be_bands=axis not in "ZT" and shape[2] == 1,
        notes=("only its first time point or position is used.",) if table.size < len(series) else (),
    )


def _of_pages(pages: list[TiffPage]) -> Frames:
    page = pages[0]
    assert page.dtype is not None
    has_depth = page.imagedepth > 1

    def read(numbers: Sequence[int]) -> Deep:
        if has_depth:
            return _deep(page, _with_bands_last(page.asarray(squeeze=False))[list(numbers)])
        frames = (_with_bands_last(pages[number].asarray(squeeze=False))[0] for number in numbers)
        return _deep(page, stacked(frames, len(numbers)))

    return Frames(
        (page.imagedepth if has_depth else len(pages), page.imagelength, page.imagewidth, page.samplesperpixel),
        read,
        page.imagedepth * page.dtype.itemsize,  # a page is decoded whole
        kind="volume" if has_depth else None,
        may_be_bands=len(pages) > 1 and page.samplesperpixel == 1,
    )


def _with_bands_last(page_values: np.ndarray) -> np.ndarray:
    """One of the two axes of bands has length 1, so this is a view."""
    return rearrange(page_values, "plane depth y x sample -> depth y x (plane sample)")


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
    is_premultiplied = _is_rgb(page) and page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,)
    return (
        is_shallow
        and (page.samplesperpixel == colours or is_premultiplied)
        and (page.samplesperpixel == 1 or page.planarconfig == PLANARCONFIG.CONTIG)
        and not page.parent.is_bigtiff
        and page.imagewidth * page.imagelength <= MOST_PIXELS_FOR_PILLOW
    )


def _deep(page: TiffPage, values: np.ndarray) -> Deep:
    deep = _through_palette(page, values) if _has_palette(page) else _as_tagged(page, values)
    return deep.upright(page.tags.valueof("Orientation", 1))


def _as_tagged(page: TiffPage, values: np.ndarray) -> Deep:
    alpha, bits = _alpha(page), page.bitspersample if isinstance(page.bitspersample, int) else 8
    fills_container = bits > 8 and bits == 8 * values.itemsize
    fixed = (0, 2**bits - 1) if values.dtype.kind in "bu" and not fills_container else None
    named = _gdal_colours(page)
    return Deep(
        values,
        colours=named or first_colours(values.shape[-1], alpha),
        alpha=alpha,
        premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
        no_data=_no_data(page),
        fixed=fixed,
        declared=_declared(page),
        names_colours=bool(named) or _is_rgb(page),
    )


def _through_palette(page: TiffPage, values: np.ndarray) -> Deep:
    palette = (np.transpose(page.tags.valueof("ColorMap")) >> 8).astype(np.uint8)
    palette[np.arange(len(palette)) == _no_data(page)] = 0
    return Deep.of_rgb(palette[values[..., 0]])


def _no_data(page: TiffPage) -> float | None:
    text = page.tags.valueof("GDAL_NODATA")
    return float(text.replace(",", ".")) if text else None


def _alpha(page: TiffPage) -> int | None:
    extras = enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples))
    return next((band for band, meaning in extras if meaning in ALPHAS), None)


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

"""DICOM: one file, or a series of them. Of a header, only the numbers that place and show the pixels are read."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, get_decoder

from vitviz.errors import PictureError
from vitviz.files import InputFile
from vitviz.images import dicom_codecs
from vitviz.images.deep import Deep
from vitviz.images.frames import Frames, rescaled, stacked
from vitviz.images.limits import MAX_INFLATED

Opener = Callable[[], AbstractContextManager[BinaryIO]]
# Where an enhanced file keeps, for each frame, what an older one has at its top.
GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameVOILUTSequence",
)
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0])
SAME_PLACE = 1e-3  # mm
EVEN = 0.1  # of the usual gap between slices
WRITTEN_ON = "its header says that the patient's details are written in the picture itself; crop them off."


@dataclass(frozen=True, eq=False)
class Slice:
    opener: Opener
    header: Dataset
    number: int = 0
    """Among the frames of its file."""

    def holder(self, keyword: str) -> Dataset:
        """The part of the header that gives this slice that element."""
        own = self.header.get("PerFrameFunctionalGroupsSequence") or ()
        groups = [*own[self.number : self.number + 1], *(self.header.get("SharedFunctionalGroupsSequence") or ())]
        items = (item for group in groups for name in GROUPS for item in group.get(name) or ())
        return next((item for item in items if keyword in item), self.header)

    def numbers(self, keyword: str) -> list[float]:
        value = self.holder(keyword).get(keyword)
        return [] if value is None or value == "" else np.array(value, float, ndmin=1).tolist()

    def number_or(self, keyword: str, default: float) -> float:
        return next(iter(self.numbers(keyword)), default)


def header_of(stream: BinaryIO, name: str) -> Dataset:
    _check_inflated_size(stream, name)
    header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    header.buffer = None  # a deflated file's whole content
    return header


def _check_inflated_size(stream: BinaryIO, name: str) -> None:
    """pydicom inflates the whole of a deflated file at once."""
    read_preamble(stream, force=True)
    meta = read_dataset(stream, is_implicit_VR=False, is_little_endian=True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not inflater.eof and (part := stream.read(2**12)):
            if (size := size + len(inflater.decompress(part))) > MAX_INFLATED:
                raise PictureError(f"{name} inflates to more than {MAX_INFLATED >> 20} MB; export it uncompressed.")
    stream.seek(0)


def read_dicom(file: InputFile, *, with_digest: bool) -> Frames:
    slices, name = list[Slice](), file.name
    for part in file.parts:
        opener = part.open_for_recipe if with_digest else part.open
        with part.open() as stream:
            header = header_of(stream, name)
        if not header.get("Rows"):
            raise PictureError(f"{name} is a DICOM file with no picture, such as a report or a plan; name a scan.")
        # Counted before any are listed, since a header may claim billions.
        if (count := int(header.get("NumberOfFrames") or 1)) > 2**16:
            raise PictureError(f"{name} has {count:,} frames and the limit is {2**16:,}; save fewer.")
        slices += [Slice(opener, header, number) for number in range(max(count, 1))]
    first, steps, is_uneven = slices[0].header, None, False
    if (positions := positions_of(slices)) is not None:
        normal = np.cross(*np.reshape(slices[0].numbers("ImageOrientationPatient"), (2, 3)))
        order = np.argsort(positions @ normal)
        slices, gaps = [slices[at] for at in order], np.diff(positions[order], axis=0)
        steps, lengths = _steps(slices[0], gaps.mean(0)), gaps @ normal
        is_uneven = bool(abs(lengths - np.median(lengths)).max() > EVEN * np.median(lengths))

    def read(numbers: Sequence[int]) -> Deep:
        whole = lru_cache(1)(_whole)
        values = stacked((_values(slices[at], whole(slices[at].opener), name) for at in numbers), len(numbers))
        return _shown(slices[numbers[len(numbers) // 2]], values)

    is_timed = len(slices) > 1 and any(word in first for word in ("FrameTime", "FrameTimeVector", "CineRate"))
    return Frames(
        (len(slices), first.Rows, first.Columns, first.get("SamplesPerPixel") or 1),
        read,
        4,
        kind="volume" if steps is not None else "clip" if is_timed else None,
        steps=steps,
        is_uneven=is_uneven,
        notes=(WRITTEN_ON,) if first.get("BurnedInAnnotation") == "YES" else (),
    )


def positions_of(slices: Sequence[Slice]) -> np.ndarray | None:
    """[slice, (left, posterior, superior)], if they are parallel and each lies at a depth of its own."""
    facing = [one.numbers("ImageOrientationPatient") for one in slices]
    corners = [one.numbers("ImagePositionPatient") for one in slices]
    if len(slices) < 2 or {*map(len, facing)} != {6} or {*map(len, corners)} != {3}:
        return None
    positions, normal = np.array(corners), np.cross(facing[0][:3], facing[0][3:])
    if len(offsets := slices[0].numbers("GridFrameOffsetVector")) == len(slices):  # a dose gives one corner
        positions += np.outer(offsets, normal)
    is_stack = np.allclose(facing, facing[0], atol=0.01) and np.diff(np.sort(positions @ normal)).min() > SAME_PLACE
    return positions if is_stack else None


def _steps(first: Slice, gap: np.ndarray) -> np.ndarray:
    along_row, along_column = np.reshape(first.numbers("ImageOrientationPatient"), (2, 3))
    between_rows, between_columns = first.numbers("PixelSpacing") or (1, 1)
    return LPS_TO_RAS @ np.column_stack([gap, along_column * between_rows, along_row * between_columns])


def _whole(opener: Opener) -> Dataset:
    with opener() as stream:
        return pydicom.dcmread(stream, force=True)


def _values(one: Slice, whole: Dataset, name: str) -> np.ndarray:
    """[y, x, band]: in the modality's units, such as Hounsfield's, or as red, green and blue."""
    if not (syntax := whole.file_meta.get("TransferSyntaxUID")):
        is_implicit, is_little = whole.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
        syntax = uid.ImplicitVRLittleEndian if is_implicit else explicit
    try:
        decoder = dicom_codecs.decoder_of(syntax) if dicom_codecs.is_available(syntax) else get_decoder(syntax)
    except NotImplementedError:
        raise PictureError(f"{name} has a compression that cannot be read; export it uncompressed.") from None
    stored: Any = decoder.as_array(whole, index=one.number, **pydicom.pixels.as_pixel_options(whole))[0]
    stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
    if whole.get("PhotometricInterpretation") == "PALETTE COLOR":
        colours = apply_color_lut(stored, whole)[..., :3]
        return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
    if stored.ndim == 3:
        return stored
    if whole.get("ModalityLUTSequence"):
        return apply_modality_lut(stored, whole)[..., None]
    slope = one.number_or("RescaleSlope", 1) * one.number_or("DoseGridScaling", 1)
    return rescaled(stored, slope or 1, one.number_or("RescaleIntercept", 0))[..., None]


def _shown(one: Slice, values: np.ndarray) -> Deep:
    """By the first window of the header, as PS3.3 C.11.2 defines it, or else by its first table."""
    header = one.header
    stored_range = 0, 2 ** min(header.get("BitsStored", 32), 8 * values.itemsize) - 1
    if values.shape[-1] == 3:
        return replace(Deep.of_rgb(values), fixed=stored_range)
    is_inverted = header.get("PhotometricInterpretation") == "MONOCHROME1"
    deep = Deep(values, inverted=is_inverted, fixed=stored_range if values.dtype == np.uint8 else None, is_scan=True)
    centre, width = one.number_or("WindowCenter", np.nan), one.number_or("WindowWidth", 0)
    if width > 0 and np.isfinite(centre + width):
        shape, low, high = one.holder("WindowWidth").get("VOILUTFunction"), centre - width / 2, centre + width / 2
        if shape == "SIGMOID":
            return replace(deep, window=(low, high), curve=lambda part: (1 + np.tanh(2 * (part - centre) / width)) / 2)
        return replace(deep, window=(low, high if shape == "LINEAR_EXACT" or width <= 1 else high - 1))
    if tables := (holder := one.holder("VOILUTSequence")).get("VOILUTSequence"):
        entries, low, bits = tables[0].LUTDescriptor
        high = low + (entries or 2**16) - 1
        table = apply_voi(np.arange(low, high + 1), holder) / (2**bits - 1)
        return replace(deep, window=(low, high), curve=lambda part: np.interp(part, np.arange(low, high + 1), table))
    return deep

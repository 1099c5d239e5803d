"""Which reader a file's content calls for. Those of rare formats are imported only when used."""

import contextlib
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import BinaryIO, Literal

from PIL import Image

from vitviz.errors import PictureError, VitvizError, first_line
from vitviz.files import InputFile
from vitviz.images import jpeg2000, photos, tiff, video
from vitviz.images.deep import Deep
from vitviz.images.frames import Frames, stacked
from vitviz.images.npy import read_npy
from vitviz.options import Reading

Kind = Literal["dicom", "nifti", "npy", "tiff", "jpeg2000", "video"]
FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, HEIC, BMP, GIF, TIFF, JPEG 2000, DICOM, NIfTI, .npy or video"
SCAN_SUFFIXES = (".dcm", ".dicom", ".ima", ".nii", ".nii.gz")
SUFFIXES = (*photos.SUFFIXES, ".jp2", ".j2k", ".j2c", ".jpf", ".jpx", *SCAN_SUFFIXES)
HEADER = 4096
# Old DICOM files have no preamble, and begin with one of the first elements of group 2 or 8.
DICOM = re.compile(rb".{128}DICM|[\x02\x08]\0[\0-\x18]\0([A-Z]{2}|.\0\0\0)|\0\x08\0[\0-\x18][A-Z]{2}", re.DOTALL)
NIFTI = re.compile(rb"(\x5c\x01\0\0|\0\0\x01\x5c).{340}n\+1\0|.{4}n\+2\0\r\n\x1a\n", re.DOTALL)


def kind_of(stream: BinaryIO) -> Kind | None:
    """By its first bytes. None is what Pillow reads, or no picture."""
    stream.seek(0)
    start = stream.read(HEADER)
    stream.seek(0)
    if start.startswith(b"\x1f\x8b"):
        with contextlib.suppress(zlib.error):
            start = zlib.decompressobj(wbits=31).decompress(start, HEADER)
        return "nifti" if NIFTI.match(start) else None
    signs: dict[Kind, object] = {
        "dicom": DICOM.match(start),
        "nifti": NIFTI.match(start),
        "npy": start.startswith(b"\x93NUMPY"),
        "tiff": start.startswith(tiff.SIGNATURES),
        "jpeg2000": start.startswith(jpeg2000.SIGNATURES),
        "video": video.is_video(stream),
    }
    return next((kind for kind, sign in signs.items() if sign), None)


def is_scan(file: InputFile) -> bool:
    """Whether its header may name a patient."""
    with file.open() as stream:
        return kind_of(stream) in ("dicom", "nifti")


@contextlib.contextmanager
def frames_in(
    given: InputFile | Image.Image, reading: Reading, slices: int | None, *, with_digest: bool = False
) -> Iterator[Frames]:
    """They can be read within the block, where whatever goes wrong is put in one sentence."""
    if isinstance(given, Image.Image):
        with _explained(name_of(given)):
            yield photos.frames_of_image(given)
        return
    first = given.parts[0]
    with _explained(given.name), first.open_for_recipe() if with_digest else first.open() as stream:
        if not stream.read(1):
            raise PictureError(f"{given.name} is empty; copy or save it again.")
        kind = kind_of(stream)
        with _explained(given.name, quoting=kind not in ("dicom", "nifti")):
            if kind == "dicom":
                from vitviz.images.dicom import read_dicom

                yield read_dicom(given, with_digest=with_digest)
            else:
                yield _frames(kind, stream, given, reading, slices)


def name_of(given: InputFile | Image.Image) -> str:
    return given.name if isinstance(given, InputFile) else "The picture"


def _frames(kind: Kind | None, stream: BinaryIO, file: InputFile, reading: Reading, slices: int | None) -> Frames:
    if kind == "nifti":
        from vitviz.images.nifti import read_nifti

        return read_nifti(stream, file.name)
    if kind == "npy":
        return read_npy(stream, file.name, as_stack=bool(slices or reading.frames))
    if kind == "jpeg2000":
        return jpeg2000.read_jpeg2000(stream)
    if kind == "video":
        return _frames_of_video(video.Video.open(file))
    as_photo = not (reading.bands or reading.window or reading.normalized)
    if frames := (kind == "tiff" and tiff.read_tiff(stream, file.name, as_photo=as_photo)) or photos.read_photo(stream):
        return frames
    raise PictureError(f"{file.name} is not a picture that vitviz reads; save it as {FORMAT_NAMES}.")


def _frames_of_video(film: video.Video) -> Frames:
    def read(numbers: Sequence[int]) -> Deep:
        with contextlib.closing(film.frames(numbers)) as frames:
            return Deep.of_rgb(stacked((frame.rgb for frame in frames), len(numbers)))

    return Frames(
        (film.count, film.size[1], film.size[0], 3),
        read,
        photo=lambda number: Image.fromarray(read([number]).values[0]),
        kind="clip",
        notes=tuple(note.removeprefix(f"{film.file.name}: ") for note in film.notes),
    )


@contextlib.contextmanager
def _explained(name: str, *, quoting: bool = True) -> Iterator[None]:
    """A scan's reader may quote its header, so its words are not passed on."""
    try:
        yield
    except PictureError:
        raise
    except VitvizError as error:
        raise PictureError(str(error)) from error
    except Image.DecompressionBombError as error:
        raise PictureError(
            f"{name} has more pixels than Pillow allows in its format; scale it down, or save it as PNG or JPEG."
        ) from error
    except MemoryError as error:
        raise PictureError(f"{name} does not fit in memory; scale it down first.") from error
    except Exception as error:  # each decoder has its own ways to fail
        cause = f" ({first_line(error)})" if quoting else ""
        raise PictureError(f"{name} is damaged or cut short{cause}; copy or save it again.") from (
            error if quoting else None
        )

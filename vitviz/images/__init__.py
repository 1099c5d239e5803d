"""From a file as people save it to an upright, 8-bit RGB picture."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from vitviz.errors import PictureError, VitvizError, first_line
from vitviz.files import InputFile, digest_of
from vitviz.images.brightness import Extent, ranges_of
from vitviz.images.deep import Deep
from vitviz.images.formats import as_rgb, decode, is_deep
from vitviz.images.limits import check_size
from vitviz.vocabulary import Range, Ranges

Box = tuple[float, float, float, float]
"""(left, top, right, bottom), in pixels of the upright picture."""


@dataclass(frozen=True, eq=False)
class Picture:
    image: Image.Image
    name: str
    notes: tuple[str, ...] = ()
    path: Path | None = None

    @property
    def nbytes(self) -> int:
        return 4 * self.image.width * self.image.height


PictureSource = str | os.PathLike[str] | bytes | InputFile | Image.Image | np.ndarray | Picture


class UnmeasuredError(PictureError):
    """A deep picture needs a range that its set does not have."""


def open_picture(source: PictureSource, ranges: Ranges | None = None, *, with_digest: bool = False) -> Picture:
    """`ranges` are those of the set that it is one of. Without them, a deep picture gets a range of its own.

    `with_digest` gives an `InputFile` the digest of the very bytes that are decoded, for a recipe.
    """
    if isinstance(source, Picture):
        return source
    given, notes = _file_or_image(source), list[str]()
    name = _name(given)
    with _explained(name):
        pixels = _pixels(given, notes, with_digest=with_digest)
        assert pixels is not None
        image = pixels.image(*_range(pixels, name, ranges, notes)) if isinstance(pixels, Deep) else as_rgb(pixels)
    if isinstance(given, Image.Image):
        name = f"picture {digest_of(image.tobytes())[:12]}"
    path = given.source.absolute() if isinstance(given, InputFile) and isinstance(given.source, Path) else None
    return Picture(image, name, tuple(f"{name}: {note}" for note in notes), path)


def open_pictures(sources: Iterable[PictureSource]) -> list[Picture]:
    """Pictures that are to be compared: the deep ones share one range from black to white."""
    kept = list(map(detached, sources))
    ranges = ranges_of(map(extent_of, kept))
    return [open_picture(source, ranges) for source in kept]


def extent_of(source: PictureSource) -> Extent | None:
    """What a picture adds to its set's range: nothing if it has 8 bits, or cannot be read."""
    if isinstance(source, Picture | np.ndarray):
        return None
    with contextlib.suppress(PictureError), _explained(""):
        pixels = _pixels(_file_or_image(source), [], only_deep=True)
        return pixels.extent() if isinstance(pixels, Deep) else None
    return None


def detached(source: PictureSource) -> PictureSource:
    """A stream may reuse one array for every frame, and Pillow's ImageSequence moves one image through them."""
    if isinstance(source, np.ndarray | Image.Image):
        with contextlib.suppress(OSError, SyntaxError, ValueError):  # opening it will say what is wrong
            return source.copy()
    return source


def part_of(image: Image.Image, box: tuple[int, int, int, int]) -> Image.Image:
    """`image.crop(box)` for RGB, without Pillow's limit on pixels."""
    part = Image.new(image.mode, (box[2] - box[0], box[3] - box[1]))
    part.paste(image, (-box[0], -box[1]))
    return part


def _file_or_image(source: PictureSource) -> InputFile | Image.Image:
    if isinstance(source, str | os.PathLike | bytes | InputFile):
        return InputFile.of(source)
    if isinstance(source, Image.Image):
        return source
    if not isinstance(source, np.ndarray):
        raise PictureError(f"A picture is a path, bytes, a PIL image or a uint8 array; got {type(source).__name__}.")
    if source.dtype != np.uint8 or not source.size or source.ndim < 2 or source.shape[2:] not in ((), (1,), (3,), (4,)):
        raise PictureError(
            f"A picture array is uint8, shaped [y, x] or [y, x, channel]; got {source.dtype} {source.shape}."
        )
    return Image.fromarray(source[..., 0] if source.shape[2:] == (1,) else source)


def _name(given: InputFile | Image.Image) -> str:
    return given.name if isinstance(given, InputFile) else "The picture"


def _pixels(
    given: InputFile | Image.Image, notes: list[str], *, only_deep: bool = False, with_digest: bool = False
) -> Image.Image | Deep | None:
    if isinstance(given, InputFile):
        with given.open_for_recipe() if with_digest else given.open() as stream:
            return decode(stream, given.name, notes, only_deep=only_deep)
    if only_deep and not is_deep(given):
        return None
    check_size(_name(given), *given.size)
    image = ImageOps.exif_transpose(given)
    if not is_deep(image):
        return image
    values = np.atleast_3d(np.asarray(image))
    if (clear := image.info.get("transparency")) is None:
        return Deep(values)
    return Deep(np.dstack([values, values != clear]), alpha=1)


def _range(deep: Deep, name: str, ranges: Ranges | None, notes: list[str]) -> Range:
    if deep.fixed:
        return deep.fixed
    if ranges is None or deep.numbers not in ranges:
        if (extent := deep.extent()) is None:
            return 0, 1  # it has no data
        if ranges is not None:
            raise UnmeasuredError(f"{name} changed after the range of its set was measured; try again.")
        ranges = ranges_of([extent])
    notes.append(range_note(ranges[deep.numbers], inverted=deep.inverted))
    return ranges[deep.numbers]


def range_note(shown: Range, *, inverted: bool = False) -> str:
    return (
        f"values from {shown[0]:g} to {shown[1]:g} are shown as {'white to black' if inverted else 'black to white'}."
    )


def noted_ranges(notes: Iterable[str]) -> set[str]:
    return {found[1] for note in notes if (found := re.search(r": values from (\S+ to \S+) are shown as", note))}


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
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
        raise PictureError(f"{name} is damaged or cut short ({first_line(error)}); copy or save it again.") from error

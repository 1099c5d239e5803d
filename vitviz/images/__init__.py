"""From a file as people save it, or an array, to an upright picture."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
from PIL import Image, ImageOps

from vitviz.errors import PictureError, VitvizError, first_line
from vitviz.files import InputFile, digest_of
from vitviz.images.arrays import Array, as_numpy, clip_of, photo_of, picture_of, shown_as
from vitviz.images.brightness import Extent, ranges_of
from vitviz.images.deep import Deep
from vitviz.images.formats import as_rgb, decode, is_deep
from vitviz.images.limits import check_size
from vitviz.images.picture import Picture as Picture
from vitviz.vocabulary import Range, Ranges

Box = tuple[float, float, float, float]
"""(left, top, right, bottom), in pixels of the upright picture."""


PictureSource = str | os.PathLike[str] | bytes | InputFile | Image.Image | Array | Picture


class ReadingKeywords(TypedDict, total=False):
    """How an input is read. Every function that takes a picture takes these."""

    normalized: bool | None
    show: "PictureSource | None"


class UnmeasuredError(PictureError):
    """A deep picture needs a range that its set does not have."""


def open_picture(
    source: PictureSource,
    ranges: Ranges | None = None,
    *,
    with_digest: bool = False,
    slices: int | None = None,
    **reading: Unpack[ReadingKeywords],
) -> Picture:
    """`ranges` are those of the set that it is one of. Without them, a deep picture gets a range of its own.

    `with_digest` gives an `InputFile` the digest of the very bytes that are decoded, for a recipe. `slices` is how
    many frames or slices the model takes, and None for a picture model.
    """
    if unknown := reading.keys() - ReadingKeywords.__annotations__.keys():
        raise VitvizError(f"Cannot use {min(unknown)}: there is no such option.")
    picture = _opened(source, ranges, with_digest, reading.get("normalized"))
    if (show := reading.get("show")) is None:
        return picture
    if picture.values is None:
        raise PictureError(f"{picture.name} is shown as it is; show= is for a tensor or a file of many bands.")
    return shown_as(picture, show if isinstance(show, Array) else open_picture(show).image)


def _opened(source: PictureSource, ranges: Ranges | None, with_digest: bool, normalized: bool | None) -> Picture:
    if isinstance(source, Picture):
        return source
    if isinstance(source, Array):
        is_8_bit = not normalized and str(source.dtype).endswith("uint8")
        if is_8_bit and source.ndim == 4 and source.shape[3] == 3:
            frames = as_numpy(source).copy()
            return clip_of(frames, f"clip {digest_of(frames.tobytes())[:12]}")
        if not is_8_bit or (photo := photo_of(source)) is None:
            return picture_of(source, None if is_8_bit else normalized)
        source = photo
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
    if isinstance(source, Picture | Array):
        return None
    with contextlib.suppress(PictureError), _explained(""):
        pixels = _pixels(_file_or_image(source), [], only_deep=True)
        return pixels.extent() if isinstance(pixels, Deep) else None
    return None


def detached(source: PictureSource) -> PictureSource:
    """A stream may reuse one array for every frame, and Pillow's ImageSequence moves one image through them."""
    if isinstance(source, Array):
        return as_numpy(source).copy()
    if isinstance(source, Image.Image):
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
    raise PictureError(f"A picture is a path, bytes, a PIL image, a tensor or an array; got {type(source).__name__}.")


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

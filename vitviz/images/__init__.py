"""From a file as people save it, or an array, to an upright picture."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypedDict, Unpack

from PIL import Image

from vitviz.errors import PictureError, UnstatedError
from vitviz.files import InputFile, digest_of
from vitviz.images.arrays import Array, arranged, as_numpy, is_8_bit, of_8_bits, picture_of, shown_as
from vitviz.images.brightness import Extent, ranges_of
from vitviz.images.choosing import Choice, choice_of
from vitviz.images.listing import as_one_picture
from vitviz.images.photos import as_rgb
from vitviz.images.picture import Picture as Picture
from vitviz.images.readers import frames_in, name_of
from vitviz.images.showing import UnmeasuredError as UnmeasuredError
from vitviz.images.showing import as_asked, picture_of_choice, reshown
from vitviz.images.showing import noted_ranges as noted_ranges
from vitviz.images.showing import range_note as range_note
from vitviz.options import Reading
from vitviz.vocabulary import Ranges

Box = tuple[float, float, float, float]
"""(left, top, right, bottom), in pixels of the upright picture."""


PictureSource = str | os.PathLike[str] | bytes | InputFile | Image.Image | Array | Picture


class ReadingKeywords(TypedDict, total=False):
    """How an input is read. Every function that takes a picture takes these. All but `show` are `Reading`'s."""

    bands: int | Sequence[int] | None
    window: Sequence[float] | None
    normalized: bool | None
    frames: int | Sequence[int] | None
    orientation: str | None
    show: "PictureSource | None"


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
    asked = _checked(reading)
    given = _of_array(arranged(source, slices), asked) if isinstance(source, Array) else source
    if isinstance(given, Picture):
        if isinstance(source, Array) and given.stack and (asked.frames or asked.orientation):
            raise PictureError("frames and orientation choose from a file; index or turn an array yourself.")
        picture = reshown(given, asked)
    else:
        picture = _decoded(_file_or_image(given), asked, slices, ranges, with_digest)
    if (show := reading.get("show")) is None:
        return picture
    if picture.values is None:
        raise PictureError(f"{picture.name} is shown as it is; show= is for a tensor or a file of many bands.")
    return replace(shown_as(picture, show if isinstance(show, Array) else open_picture(show).image), shown={})


def open_pictures(
    sources: Iterable[PictureSource], *, slices: int | None = None, **reading: Unpack[ReadingKeywords]
) -> list[Picture]:
    """Pictures that are to be compared: the deep ones share one range from black to white."""
    kept = list(map(detached, sources))
    ranges = ranges_of(extent_of(source, slices=slices, **reading) for source in kept)
    return [open_picture(source, ranges, slices=slices, **reading) for source in kept]


def extent_of(source: PictureSource, *, slices: int | None = None, **reading: Unpack[ReadingKeywords]) -> Extent | None:
    """What a picture adds to its set's range: nothing if it has 8 bits or a window, or cannot be read."""
    asked = _checked(reading)
    if isinstance(source, Picture | Array) or asked.window or asked.normalized:
        return None
    with contextlib.suppress(PictureError), chosen_frames(given := _file_or_image(source), asked, slices) as choice:
        return None if choice.frames.photo else as_asked(choice.read(), asked, name_of(given)).extent()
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


def _checked(reading: ReadingKeywords) -> Reading:
    return Reading.from_keywords({name: value for name, value in reading.items() if name != "show"})


def _of_array(array: Array, asked: Reading) -> Picture | Image.Image:
    if is_8_bit(array) and not asked.normalized:
        return of_8_bits(as_numpy(array))
    if asked.window and asked.normalized is None:  # the window is in the values' own units
        return replace(picture_of(array, normalized=True), units="file")
    return picture_of(array, asked.normalized)


def _file_or_image(source: PictureSource) -> InputFile | Image.Image:
    if isinstance(source, str | os.PathLike | bytes | InputFile):
        return as_one_picture(InputFile.of(source))
    if isinstance(source, Image.Image):
        return source
    raise PictureError(f"A picture is a path, bytes, a PIL image, a tensor or an array; got {type(source).__name__}.")


@contextlib.contextmanager
def chosen_frames(
    given: InputFile | Image.Image, asked: Reading, slices: int | None, *, with_digest: bool = False
) -> Iterator[Choice]:
    """Within the limits, and not yet decoded."""
    with frames_in(given, asked, slices, with_digest=with_digest) as frames:
        choice = choice_of(frames, asked, slices, name_of(given))
        choice.check_limits(name_of(given))
        yield choice


def _decoded(
    given: InputFile | Image.Image, asked: Reading, slices: int | None, ranges: Ranges | None, with_digest: bool
) -> Picture:
    name = name_of(given)
    with chosen_frames(given, asked, slices, with_digest=with_digest) as choice:
        frames, notes, turn = choice.frames, choice.notes, choice.frames.turn()
        if frames.may_be_input and asked.normalized is None and not asked.window:
            raise UnstatedError(
                f"{name} holds floats, which is ambiguous: say whether they are the model's input (normalized=True, "
                "--normalized) or run from 0 to 1 (False, --not-normalized), or give a window in their own units."
            )
        if frames.photo and (asked.bands or asked.window):
            notes += ("it is an ordinary picture, and is shown as it is, whatever the bands and the window.",)
            asked = asked.changed(bands=None, window=None)
        if frames.photo and not choice.is_stack and not asked.normalized:
            picture = Picture(as_rgb(frames.photo(choice.numbers[0])), name)
        else:
            picture = picture_of_choice(choice, asked, ranges, name)
    if isinstance(given, Image.Image):
        name = f"picture {digest_of(picture.image.tobytes())[:12]}"
    return replace(
        picture,
        name=name,
        reading=asked,
        turn=turn,
        notes=tuple(f"{name}: {note}" for note in (*notes, *picture.notes)),
        path=given.place.absolute() if isinstance(given, InputFile) and given.place else None,
        shown={what: words for what, words in {"frames": choice.about, **picture.shown}.items() if words},
    )

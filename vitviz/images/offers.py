"""What there is to choose in a file, from its header. A photo offers nothing."""

from dataclasses import dataclass

from vitviz.files import InputFile
from vitviz.images import chosen_frames
from vitviz.options import Reading


@dataclass(frozen=True)
class Offer:
    has_values: bool
    """They are more than the 8-bit picture, so a window applies."""
    may_be_input: bool
    bands: int
    """Or frames that may be bands."""
    frames: int
    first: int
    """The frame that a picture model gets by default."""
    is_volume: bool
    axes: str | None
    """Where it has an orientation, the one in which it is read."""


def offer_of(file: InputFile, reading: Reading, slices: int | None) -> Offer:
    with chosen_frames(file, reading.changed(frames=None), slices) as choice:
        frames = choice.frames
    return Offer(
        has_values=frames.photo is None,
        may_be_input=frames.may_be_input,
        bands=1 if frames.photo else len(frames) if frames.may_be_bands and not slices else frames.shape[3],
        frames=len(frames),
        first=choice.numbers[0],
        is_volume=frames.kind == "volume",
        axes=choice.axes,
    )

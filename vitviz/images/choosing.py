"""Which of a file's frames a model gets: one for a picture model, or a clip, or the whole volume."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vitviz.errors import PictureError
from vitviz.images.deep import Deep
from vitviz.images.frames import Frames
from vitviz.images.limits import check_size, check_values
from vitviz.images.picture import spread_evenly
from vitviz.options import Reading

FED_AS = "RAS"
# As radiologists show them: the patient's left on the right, and in a side view the face to the left.
PLANES = {"sagittal": "LIP", "coronal": "PIL", "axial": "SPL"}


@dataclass(frozen=True, eq=False)
class Choice:
    frames: Frames
    numbers: Sequence[int]
    is_stack: bool
    axes: str | None = None
    about: str = ""
    """Which they are, for a caption."""
    notes: tuple[str, ...] = ()

    def check_limits(self, name: str) -> None:
        _, height, width, bands = self.frames.shape
        check_size(name, width, height, bands * self.frames.itemsize)
        if self.is_stack:
            check_values(name, (1 if self.frames.photo else bands, len(self.numbers), height, width))

    def read(self) -> Deep:
        deep = self.frames.read(self.numbers)
        return deep if self.is_stack else deep.each_frame()[0]


def choice_of(frames: Frames, reading: Reading, slices: int | None, name: str) -> Choice:
    """From the header alone."""
    if frames.may_be_bands and reading.bands and slices is None:
        frames = _as_bands(frames, name)
    axes = None
    if frames.steps is not None:
        from vitviz.images.volumes import thinnest_side, turned, with_square_pixels

        plane = list(PLANES.values())[thinnest_side(frames)] if 1 in frames.shape[:3] else PLANES["axial"]
        axes, stored = reading.orientation or (FED_AS if slices else plane), frames.steps
        frames = turned(frames, axes, name)
        assert frames.steps is not None
        is_own_slice = np.allclose(abs(frames.steps[:, 0]), abs(stored[:, 0]))
        if frames.is_uneven and (slices or not is_own_slice):
            raise PictureError(
                f"The slices of {name} are not equally far apart, as when one is missing; add it, or resample them."
            )
        frames = frames if slices or reading.normalized else with_square_pixels(frames)
    choice = _one(frames, reading, axes, name) if slices is None else _several(frames, reading, slices, axes, name)
    return replace(choice, notes=(*frames.notes, *choice.notes))


def _one(frames: Frames, reading: Reading, axes: str | None, name: str) -> Choice:
    if (count := len(frames)) == 1:
        return Choice(frames, [0], is_stack=False, axes=axes)
    number = reading.frames[0] if reading.frames else count // 2 if axes else 0
    plane = next((plane for plane, codes in PLANES.items() if codes == axes), axes)
    what = f"{plane} slice" if axes else "slice" if frames.kind == "volume" else "frame"
    if number >= count:
        raise PictureError(f"{name} has {what}s 0 to {count - 1}; got {number}.")
    note = f"only its middle {what} is used." if axes else "only the first of its frames is used."
    if frames.may_be_bands:
        note += " If they are bands, name those to show."
    about = f"{what} {number} of {count}"
    return Choice(frames, [number], is_stack=False, axes=axes, about=about, notes=() if reading.frames else (note,))


def _several(frames: Frames, reading: Reading, slices: int, axes: str | None, name: str) -> Choice:
    if (count := len(frames)) == 1:
        return Choice(frames, [0], is_stack=False)  # the model will say what it lacks
    if axes or (frames.kind != "clip" and not reading.frames):
        notes = ("a model of volumes gets all its slices, whatever frames says.",) if reading.frames else ()
        about = f"the model was fed in {axes} order" if axes and not frames.is_unplaced else ""
        return Choice(frames, range(count), True, axes, about, notes)
    if not reading.frames:
        numbers = spread_evenly(slices, count).tolist()
        notes = (f"it has only {count} frames, so some are repeated.",) if count < slices else ()
        return Choice(frames, numbers, True, about=f"{slices} frames spread evenly over {count}", notes=notes)
    start, step = (*reading.frames, 1)[:2]
    if (last := start + step * (slices - 1)) >= count:
        raise PictureError(
            f"{name} has frames 0 to {count - 1}, and {slices} from {start} in steps of {step} end at {last}; "
            "start earlier, or take a smaller step."
        )
    return Choice(frames, range(start, last + 1, step), True, about=f"frames {start} to {last} in steps of {step}")


def _as_bands(frames: Frames, name: str) -> Frames:
    count, height, width, _ = frames.shape
    check_values(name, (count, height, width))

    def read(_: Sequence[int]) -> Deep:
        deep = frames.read(range(count))
        return replace(deep, values=deep.values.swapaxes(0, -1))

    return replace(frames, shape=(1, height, width, count), read=read, may_be_bands=False)

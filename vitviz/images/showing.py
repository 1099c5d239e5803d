"""From a file's values to its picture, with the words that say how they are shown."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from vitviz.errors import PictureError
from vitviz.images.arrays import picture_of
from vitviz.images.brightness import ranges_of
from vitviz.images.choosing import Choice
from vitviz.images.deep import Deep
from vitviz.images.frames import stacked
from vitviz.images.picture import Picture, Stack, Window
from vitviz.options import Reading
from vitviz.vocabulary import Range, Ranges


class UnmeasuredError(PictureError):
    """A deep picture needs a range that its set does not have."""


def as_asked(deep: Deep, reading: Reading, name: str) -> Deep:
    """A band that the user names is no alpha, whatever its tag says."""
    if reading.bands:
        if max(reading.bands) > (count := deep.values.shape[-1]):
            raise PictureError(f"{name} has no band {max(reading.bands)}; it has {count}.")
        deep = replace(deep, colours=tuple(band - 1 for band in reading.bands), alpha=None, names_colours=False)
    return replace(deep, window=(reading.window[0], reading.window[1]), curve=None) if reading.window else deep


def picture_of_choice(choice: Choice, reading: Reading, ranges: Ranges | None, name: str) -> Picture:
    deep = as_asked(choice.read(), reading, name)
    values, steps = np.moveaxis(deep.values, -1, 0), choice.frames.steps
    if reading.normalized or (reading.normalized is False and deep.numbers == "floats"):
        picture = reshown(picture_of(values, reading.normalized, name), reading)
    else:
        picture = _in_its_range(deep, _range(deep, name, ranges), name)
        notes = ("" if reading.bands else picture.shown["bands"], "" if deep.window else picture.shown["window"])
        picture = replace(picture, notes=tuple(filter(None, notes)))
    if picture.stack is None:
        return picture
    spacing = None if steps is None else tuple(np.linalg.norm(steps, axis=0).tolist())
    axes = None if choice.frames.is_unplaced else choice.axes
    stack = Stack(picture.stack.frames, tuple(choice.numbers), choice.frames.kind, axes, spacing)
    return replace(picture, stack=stack)


def reshown(picture: Picture, reading: Reading) -> Picture:
    """An array's picture, in the bands and the window that are asked for."""
    if picture.values is None or not (reading.bands or reading.window):
        return picture
    deep = as_asked(Deep.of_bands(np.moveaxis(picture.values, 0, -1)), reading, picture.name)
    stretch = Window.stretching(picture.values, deep.colours)
    deep = replace(deep, fixed=None, window=deep.window or (stretch.black[0], stretch.white[0]))
    new = _in_its_range(deep, _range(deep, picture.name, None), picture.name)
    stack = picture.stack and new.stack and replace(picture.stack, frames=new.stack.frames)
    return replace(picture, image=new.image, window=new.window, stack=stack, shown=picture.shown | new.shown)


def _in_its_range(deep: Deep, ends: Range, name: str) -> Picture:
    stack = None
    if deep.values.ndim == 4:
        frames, count = (np.asarray(frame.image(*ends)) for frame in deep.each_frame()), len(deep.values)
        stack = Stack(np.ascontiguousarray(deep.values) if deep.is_rgb else stacked(frames, count), tuple(range(count)))
    words = "" if deep.fixed and not deep.window else range_note(ends, inverted=deep.inverted)
    shown = {"bands": _bands_shown(deep), "window": f"{words[:-1]}, along its own curve." if deep.curve else words}
    picture = Picture(stack.middle if stack else deep.image(*ends), name, stack=stack, shown=shown)
    if deep.is_rgb:
        return picture
    black, white = ((end,) * len(deep.colours) for end in (ends[::-1] if deep.inverted else ends))
    window = Window(deep.colours, black, white, deep.curve)
    return replace(picture, values=np.moveaxis(deep.values, -1, 0), window=window)


def _range(deep: Deep, name: str, ranges: Ranges | None) -> Range:
    if known := deep.window or deep.fixed:
        return known
    if ranges is None or deep.numbers not in ranges:
        if (extent := deep.extent()) is None:
            return 0, 1  # it has no data
        if ranges is not None:
            raise UnmeasuredError(f"{name} changed after the range of its set was measured; try again.")
        ranges = ranges_of([extent])
    return ranges[deep.numbers]


def _bands_shown(deep: Deep) -> str:
    count = deep.values.shape[-1] - (deep.alpha is not None)
    if count == 1 or (count == len(deep.colours) and deep.names_colours):
        return ""
    if len(deep.colours) == 1:
        return f"of its {count} bands, band {deep.colours[0] + 1} is shown, as grey."
    shown = "{}, {} and {}".format(*(band + 1 for band in deep.colours))
    return f"of its {count} bands, {shown} are shown as red, green and blue."


def range_note(shown: Range, *, inverted: bool = False) -> str:
    return (
        f"values from {shown[0]:g} to {shown[1]:g} are shown as {'white to black' if inverted else 'black to white'}."
    )


def noted_ranges(notes: Iterable[str]) -> set[str]:
    return {found[1] for note in notes if (found := re.search(r": values from (\S+ to \S+) are shown as", note))}

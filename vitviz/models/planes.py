"""Which of a picture's numbers a model gets, and their way through its preprocessing, one plane at a time."""

import numpy as np
from einops import rearrange
from PIL import Image

from vitviz.errors import PictureError, VitvizError
from vitviz.images import Box, Picture, part_of
from vitviz.images.picture import spread_evenly
from vitviz.models.preprocessing import Preprocessing, normalization_words

LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as Pillow makes grey
FAR = 100  # standard deviations; no real band is so far from its mean, or so flat

Prepared = tuple[np.ndarray, Box, tuple[int, int]]
"""The input, the part of the picture that it shows, and the (height, width) that this fills."""


def check_fit(picture: Picture, preprocessing: Preprocessing) -> None:
    given, wanted, channels = list(picture.shape), list(preprocessing.given_shape), len(preprocessing.mean)
    is_input = picture.values is not None and picture.units == "input"
    if preprocessing.is_spectrogram:
        if not is_input or given != wanted:
            raise PictureError(
                f"{picture.name} has the shape {given}, and this model takes a spectrogram as [1, time, frequency], "
                f"{wanted}; give its feature extractor's input_values, with normalized=True, "
                "and a batch of them as a list."
            )
        return
    if len(given) != len(wanted) or not (
        given[0] == channels or (_gets_light(picture, preprocessing) and not is_input)
    ):
        axes = "channel, slice, y, x" if preprocessing.slices else "channel, y, x"
        raise PictureError(
            f"{picture.name} has the shape {given}, and this model takes [{axes}], as in "
            f"{wanted}; {_remedy(picture, preprocessing)}."
        )
    is_stretched = picture.units == "file" and picture.window is not None and picture.window.is_stretch
    if is_stretched and preprocessing.knows_mean and _gets_light(picture, preprocessing):
        raise PictureError(
            f"{picture.name} holds deep integers, and this model takes values from 0 to 1; give window=(black, white)."
        )
    if not is_input and not preprocessing.knows_mean:
        what = "input is" if channels == 1 else f"{channels} channels are"
        raise VitvizError(
            f"This model does not say how its {what} normalised; load it with the mean and std that it was trained "
            "with (--mean and --std; in the app, with Edit below the model), or feed values "
            "as they are with normalized=True."
        )


def _remedy(picture: Picture, preprocessing: Preprocessing) -> str:
    given, channels, rank = picture.shape, len(preprocessing.mean), len(preprocessing.shape) + 1
    if picture.values is not None and len(given) == rank + 1 and given[1] == channels:
        return "if it is a batch, give one of them, or survey them all"
    if len(given) == rank and given[-1] == channels:
        return "put its channels first"
    if given[0] == 1 and picture.shown.get("frames", "").endswith(f" of {channels}"):
        return "if its pages are bands, name those to show, as in bands=(4, 3, 2)"
    return "choose an input and a model that fit"


def prepared(picture: Picture, crop: tuple[int, int, int, int], preprocessing: Preprocessing) -> Prepared:
    left, top, right, bottom = crop
    if picture.values is None and picture.stack:
        frames = picture.stack.resampled(preprocessing.shape[0]).frames[:, top:bottom, left:right]
        each = [preprocessing.apply(Image.fromarray(frame)) for frame in frames]
        return np.stack([pixels for pixels, _, _ in each], 1), *each[0][1:]
    is_photo = picture.units == "file" and not picture.stack and _gets_light(picture, preprocessing)
    if picture.values is None or is_photo:
        is_whole = (right - left, bottom - top) == picture.image.size
        return preprocessing.apply(picture.image if is_whole else part_of(picture.image, crop))
    values = picture.values[..., top:bottom, left:right]
    if not _gets_light(picture, preprocessing):
        _check_units(values, picture.name, preprocessing)
        return _through(values, preprocessing)
    light = picture.window.light(values) if picture.units == "file" and picture.window else values
    if len(light) > len(preprocessing.mean):
        light = np.tensordot(np.array(LUMA, np.float32), light, 1)[None]
    return _through(light, preprocessing, bounds=(min(0, light.min()), max(1, light.max())))


def _gets_light(picture: Picture, preprocessing: Preprocessing) -> bool:
    """A model of photos sees what is shown, from 0 to 1. Any other gets all the bands in their own units."""
    if picture.values is None:
        return len(preprocessing.mean) in (1, 3)
    is_shown = picture.window is not None if picture.units == "file" else len(picture.values) in (1, 3)
    return preprocessing.takes_light and is_shown


def _through(values: np.ndarray, preprocessing: Preprocessing, bounds: tuple[float, float] | None = None) -> Prepared:
    """A bicubic overshoots, and `bounds` cut that off as 8 bits do."""
    slices = preprocessing.slices
    if slices and preprocessing.medium == "clip":
        values = values[:, spread_evenly(slices, values.shape[1])]
    framed = [
        preprocessing.framed(Image.fromarray(values[plane].astype(np.float32)))
        for plane in np.ndindex(values.shape[:-2])
    ]
    pixels = np.stack([np.asarray(plane) for plane, _ in framed])
    pixels = pixels.reshape(*values.shape[:-2], *pixels.shape[1:])
    if slices and slices != pixels.shape[1]:
        pixels = np.stack([_resliced(band, slices) for band in pixels])
    return preprocessing.finished(pixels.clip(*bounds) if bounds else pixels), framed[0][1], pixels.shape[-2:]


def _resliced(band: np.ndarray, slices: int) -> np.ndarray:
    flat = Image.fromarray(rearrange(band, "slice y x -> slice (y x)"))
    return np.asarray(flat.resize((flat.width, slices), Image.Resampling.BILINEAR)).reshape(slices, *band.shape[1:])


def _check_units(values: np.ndarray, name: str, preprocessing: Preprocessing) -> None:
    mean, std = np.array(preprocessing.mean), np.array(preprocessing.std)
    lowest, highest = (np.array([end(band) for band in values], float) for end in (np.min, np.max))
    if not np.isfinite([lowest, highest]).all():
        raise PictureError(f"{name} holds NaN or infinity, which the model cannot take; fill those in, or crop them.")
    if not mean.any() and (std == 1).all():
        return
    is_far = abs(np.array([band.mean(dtype=float) for band in values]) - mean) > FAR * std
    is_flat = (lowest < highest) & (highest - lowest < std / FAR)
    if is_far.all() or is_flat.all():
        raise PictureError(
            f"{name} runs from {lowest.min():g} to {highest.max():g}, which is not the scale of the model's "
            f"{normalization_words(mean, std)}; give a mean and std in the units of its values."
        )

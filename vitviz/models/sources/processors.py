"""A saved transformers image processor as a `Preprocessing`, checked against the processor itself."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from PIL import Image

from vitviz.errors import PictureError, UnsupportedModelError
from vitviz.models.preprocessing import Preprocessing, per_channel

ROUNDING = 2.5 / 255  # transformers' two back ends resize this far apart


def processor_file(folder: Path) -> Path | None:
    joint = folder / "processor_config.json"
    if joint.is_file() and {"image_processor", "video_processor"} & json.loads(joint.read_bytes()).keys():
        return joint
    own = (folder / name for name in ("preprocessor_config.json", "video_preprocessor_config.json"))
    return next(filter(Path.is_file, own), None)


def saved_preprocessing(folder: Path, usual: Preprocessing) -> Preprocessing:
    """Each class reads the same settings in its own way, so the reading is the one that reproduces its output."""
    options = {"local_files_only": True, "trust_remote_code": False}
    file = processor_file(folder)
    is_of_videos = bool(usual.slices and file and "video_processor" in file.read_text("utf-8"))
    if is_of_videos:
        saved = transformers.AutoVideoProcessor.from_pretrained(folder, **options)
    else:
        saved = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil", **options)
    channels, of_bands = len(usual.mean), _of_bands(saved, len(usual.mean))
    if saved.do_normalize:  # the trial picture is in colour
        saved.image_mean, saved.image_std = per_channel(saved.image_mean, 3), per_channel(saved.image_std, 3)
    noise = np.random.default_rng(0).integers(0, 256, (23, 31, 3), np.uint8)
    picture = Image.fromarray(noise).resize((2 * max(usual.size) + 111, 3 * max(usual.size) // 2 + 38))
    try:
        if is_of_videos:
            batch = saved([picture], do_sample_frames=False, return_tensors="pt")["pixel_values"]
        else:
            batch = saved(picture, return_tensors="np")["pixel_values"]
        expected = np.asarray(batch[0][0] if usual.slices else batch[0])
    except TypeError as error:  # it wants more than a picture, such as a person's box
        raise _unreadable(saved) from error
    readings = list(_readings(saved, expected.shape[-2:], usual.size))
    # ViViT's takes 1 from each pixel before it normalises.
    readings += [replace(one, mean=tuple(np.add(one.mean, 1 / _scale(saved)).tolist())) for one in readings]
    for of_light in readings:
        reading = _in_its_units(of_light)
        with suppress(PictureError):
            pixels = reading.for_picture(picture.height, picture.width).apply(picture)[0]
            if pixels.shape == expected.shape and abs(pixels - expected).max() * min(of_light.std) < ROUNDING:
                mean, std = of_bands or (per_channel(reading.mean, channels), per_channel(reading.std, channels))
                return replace(reading, mean=mean, std=std)
    raise _unreadable(saved)


def _scale(saved: Any) -> float:
    """What it makes of white, before it normalises."""
    return 255 * saved.rescale_factor if saved.do_rescale else 255


def _in_its_units(reading: Preprocessing) -> Preprocessing:
    """A mean and std that are too large for values from 0 to 1 are applied to a file's own values."""
    return reading if reading.takes_light else reading.normalised(*255 * np.array([reading.mean, reading.std]))


def _of_bands(saved: Any, channels: int) -> list[tuple[float, ...]]:
    """Its mean and std in a file's own units, if it has one for each of a model's many bands."""
    if channels in (1, 3) or not saved.do_normalize or np.shape(saved.image_mean) != (channels,):
        return []
    parts = (per_channel(part, channels) for part in (saved.image_mean, saved.image_std))
    return [tuple(255 * value / _scale(saved) for value in part) for part in parts]


def _unreadable(saved: Any) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"{type(saved).__name__} tiles, warps or changes pictures in a way that vitviz cannot map back; "
        "give size, mean and std to feed the whole picture."
    )


def _readings(saved: Any, fed: tuple[int, ...], built_for: tuple[int, int]) -> Iterator[Preprocessing]:
    mean, std = (
        tuple(value / _scale(saved) for value in per_channel(values, 3))
        for values in ((saved.image_mean, saved.image_std) if saved.do_normalize else (0, 1))
    )
    resample = Image.Resampling.BILINEAR if saved.resample is None else Image.Resampling(saved.resample)
    bgr = bool(getattr(saved, "do_flip_channel_order", False))
    plain = Preprocessing((fed[0], fed[1]), mean, std, resample=resample, round_cut=False, bgr=bgr)
    if not saved.do_resize:
        uncut = replace(plain, size=built_for, resizes=False, cuts=False)
        yield from (uncut, replace(plain, resizes=False), replace(plain, resizes=False, round_cut=True))
        return
    shortest = saved.size.get("shortest_edge")
    stated = (
        (shortest, shortest) if shortest else (saved.size.get("height") or fed[0], saved.size.get("width") or fed[1])
    )
    if shortest and fed[0] != fed[1]:
        yield replace(
            plain, size=stated, resized=stated, keep_shape=True, cuts=False, longest=saved.size.get("longest_edge")
        )
    yield replace(plain, pads=True)
    shares = (1, getattr(saved, "crop_pct", None) or 0.875)
    for share, keep_shape, round_cut in product(shares, (bool(shortest), not shortest), (False, True)):
        resized = int(stated[0] / share), int(stated[1] / share)
        yield replace(plain, resized=resized, keep_shape=keep_shape, round_cut=round_cut)

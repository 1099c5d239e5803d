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
    joint, own = folder / "processor_config.json", folder / "preprocessor_config.json"
    if joint.is_file() and "image_processor" in json.loads(joint.read_bytes()):
        return joint
    return own if own.is_file() else None


def saved_preprocessing(folder: Path, built_for: tuple[int, int], channels: int) -> Preprocessing:
    """Each class reads the same settings in its own way, so the reading is the one that reproduces its output."""
    saved = transformers.AutoImageProcessor.from_pretrained(
        folder, local_files_only=True, trust_remote_code=False, backend="pil"
    )
    if saved.do_normalize:  # the trial picture is in colour
        saved.image_mean, saved.image_std = per_channel(saved.image_mean, 3), per_channel(saved.image_std, 3)
    noise = np.random.default_rng(0).integers(0, 256, (23, 31, 3), np.uint8)
    picture = Image.fromarray(noise).resize((2 * max(built_for) + 111, 3 * max(built_for) // 2 + 38))
    try:
        expected = np.asarray(saved(picture, return_tensors="np")["pixel_values"][0])
    except TypeError as error:  # it wants more than a picture, such as a person's box
        raise _unreadable(saved) from error
    for reading in _readings(saved, expected.shape[-2:], built_for):
        with suppress(PictureError):
            pixels = reading.for_picture(picture).apply(picture)[0]
            if pixels.shape == expected.shape and abs(pixels - expected).max() * min(reading.std) < ROUNDING:
                return replace(
                    reading, mean=per_channel(reading.mean, channels), std=per_channel(reading.std, channels)
                )
    raise _unreadable(saved)


def _unreadable(saved: Any) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"{type(saved).__name__} tiles, warps or changes pictures in a way that vitviz cannot map back; "
        "give size, mean and std to feed the whole picture."
    )


def _readings(saved: Any, fed: tuple[int, ...], built_for: tuple[int, int]) -> Iterator[Preprocessing]:
    scale = 255 * saved.rescale_factor if saved.do_rescale else 255
    mean, std = (
        tuple(value / scale for value in per_channel(values, 3))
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

"""From a picture to a model's input, and where that input lies on the picture."""

import math
import re
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from einops import rearrange
from PIL import Image

from vitviz.errors import PictureError, UnsupportedModelError, VitvizError
from vitviz.images import Box
from vitviz.vocabulary import Size

LARGEST_INTERMEDIATE = 2**24
LARGEST_MEAN = 2  # of values from 0 to 1; ViViT's processor has an offset of 1 in it

# (mean, std)
HALF = ((0.5,) * 3, (0.5,) * 3)
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
OPENAI = ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
NORMALIZATIONS = {"imagenet": IMAGENET, "half": HALF, "clip": OPENAI}


@dataclass(frozen=True)
class Preprocessing:
    """Resize, cut `size` from the middle, and normalise."""

    size: tuple[int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    resized: tuple[int, int] | None = None
    """The size before the cut, where there is a cut."""
    keep_shape: bool = False
    """Resize until the picture covers `resized`, instead of squashing it."""
    resample: Image.Resampling = Image.Resampling.BILINEAR
    round_cut: bool = True
    """torchvision rounds the offset of an uneven cut; transformers rounds it down."""
    crop_pct: float | None = None
    """The share of each side that the cut keeps, where `resized` follows from it, as in timm."""
    resizes: bool = True
    cuts: bool = True
    """Otherwise the input has the shape of the resized picture, whatever `size` is."""
    longest: int | None = None
    """A limit on the resized picture's longer side, as DETR has."""
    pads: bool = False
    """Resize until the picture fits in `size`, and leave the rest of the input blank, as SAM does."""
    bgr: bool = False
    slices: int | None = None
    """Of a clip or a volume, each of which is framed as a picture is."""
    medium: Literal["clip", "spectrogram"] | None = None
    """Where the model tells."""
    knows_mean: bool = True
    """Otherwise `mean` and `std` only count the channels, and inputs must come normalised."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.slices, *self.size) if self.slices else self.size

    @property
    def is_spectrogram(self) -> bool:
        return self.medium == "spectrogram"

    @property
    def given_shape(self) -> tuple[int, ...]:
        """Of an input as the user has it, with its channels. A spectrogram comes as [1, time, frequency]."""
        return len(self.mean), *(self.shape[::-1] if self.is_spectrogram else self.shape)

    @property
    def takes_light(self) -> bool:
        """Whether the mean and std are those of grey or colour values from 0 to 1, and not in a file's own units."""
        return len(self.mean) in (1, 3) and max(self.std) <= 1 and max(map(abs, self.mean)) <= LARGEST_MEAN

    @property
    def takes_photos(self) -> bool:
        return self.takes_light and self.knows_mean and not self.slices

    @property
    def keeps_all(self) -> bool:
        """Whether the model sees all of every picture."""
        return (
            self.pads or not self.cuts or (self.resizes and self.resized in (None, self.size) and not self.keep_shape)
        )

    def cutting(self, crop_pct: float, mode: str) -> "Preprocessing":
        """As timm's evaluation does with those settings."""
        if mode == "border" or not 0 < crop_pct <= 1:
            raise pads_with_border()
        return replace(self.whole(self.size), crop_pct=crop_pct, keep_shape=mode != "squash").at(self.size)

    def at(self, size: tuple[int, int]) -> Self:
        """The same share of the picture, at another size."""
        if self.crop_pct:
            height, width = (math.floor(side / self.crop_pct) for side in size)
            return replace(self, size=size, resized=(height, width))
        if self.resized is None:
            return replace(self, size=size) if self.cuts else replace(self, size=size, resizes=True, cuts=True)
        height, width = (new * resized // old for new, resized, old in zip(size, self.resized, self.size, strict=True))
        return replace(self, size=size, resized=(height, width), cuts=True)

    def normalised(self, mean: Any, std: Any) -> Self:
        """With the mean and std that are given: one number, or one for each channel."""
        try:
            mean, std = (
                own if given is None else tuple(np.broadcast_to(np.asarray(given, float), len(own)).tolist())
                for given, own in ((mean, self.mean), (std, self.std))
            )
        except (ValueError, TypeError) as error:
            raise VitvizError(
                f"The mean and std are one number each, or {len(self.mean)}, one for each channel."
            ) from error
        if not np.isfinite([mean, std]).all() or min(std) <= 0:
            raise VitvizError(f"The mean must be finite and the std above 0; got {mean} and {std}.")
        return replace(self, mean=mean, std=std)

    def whole(self, size: tuple[int, int]) -> "Preprocessing":
        kept = ("mean", "std", "resample", "bgr", "slices", "medium", "knows_mean")
        return Preprocessing(size, **{name: getattr(self, name) for name in kept})

    def for_picture(self, height: int, width: int) -> "Preprocessing":
        """With the size that such a picture is fed at."""
        return self if self.cuts else self.whole(self._resized(height, width))

    def facts(self) -> dict[str, str]:
        """Its size, crop and normalization, in words."""
        height, width = self.resized or self.size
        if self.pads:
            crop = "none, fitted and padded"
        elif not self.resizes:
            crop = "the centre, not resized" if self.cuts else "none, and not resized"
        elif self.keep_shape:
            resized = f"shorter side to {height}" if height == width else f"resized to cover {height}×{width}"
            crop = f"{resized}, then the centre" if self.cuts else f"none, {resized}"
        else:
            crop = (
                "none, squashed" if (height, width) == self.size else f"squashed to {height}×{width}, then the centre"
            )
        normalization = normalization_words(self.mean, self.std) if self.knows_mean else "unknown"
        return {
            "size": shape_words(self.shape) if self.cuts else "each picture's own shape",
            "crop": f"{crop}, {self.resample.name.lower()}" if self.resizes else crop,
            "normalization": normalization + (", in BGR order" if self.bgr else ""),
        }

    def framing(self) -> tuple[float, ...]:
        """Equal for two models that see the same part of every picture."""
        if self.keeps_all:
            return ()
        return (*self.size, *(self.resized or ()), self.keep_shape, self.resizes)

    def apply(self, image: Image.Image) -> tuple[np.ndarray, Box, tuple[int, int]]:
        """[channel, y, x], the part of `image` that it shows, and the (height, width) that this fills."""
        framed, seen = self.framed(image.convert("L") if len(self.mean) == 1 else image)
        levels = rearrange(np.atleast_3d(np.asarray(framed)), "y x channel -> channel y x")
        values = levels.astype(np.float32, order="C")
        return self.finished(values / 255 if self.takes_light else values), seen, (framed.height, framed.width)

    def finished(self, values: np.ndarray) -> np.ndarray:
        """[channel, ..., y, x] that is framed → the input."""
        mean, std = (np.array(part, np.float32).reshape(-1, *[1] * (values.ndim - 1)) for part in (self.mean, self.std))
        pixels = (values - mean) / std
        if self.pads:
            spare = np.subtract(self.size, pixels.shape[-2:])
            pixels = np.pad(pixels, [(0, 0)] * (pixels.ndim - 2) + [(0, side) for side in spare])
        return np.ascontiguousarray(pixels[::-1] if self.bgr else pixels)

    def framed(self, image: Image.Image) -> tuple[Image.Image, Box]:
        """A picture or one band, resized and cut, and the part of `image` that it shows."""
        if self.pads:
            scale = min(self.size[0] / image.height, self.size[1] / image.width)
            height, width = (max(1, int(side * scale + 0.5)) for side in (image.height, image.width))
            return self.whole((height, width)).framed(image)
        height, width = self._resized(image.height, image.width)
        if height < self.size[0] or width < self.size[1]:
            raise PictureError(
                f"This model cuts {self.size[0]}×{self.size[1]} pixels from a picture without resizing it, and "
                f"this one is {height}×{width}; give a size."
            )
        top, left = (
            round(spare / 2) if self.round_cut else spare // 2
            for spare in (height - self.size[0], width - self.size[1])
        )
        cut = (left, top, left + self.size[1], top + self.size[0])
        across, down = image.width / width, image.height / height
        box = (
            cut[0] * across,
            cut[1] * down,
            min(cut[2] * across, image.width),
            min(cut[3] * down, image.height),
        )
        if height * width <= LARGEST_INTERMEDIATE:
            return image.resize((width, height), self.resample).crop(cut), box
        # A thin strip would take gigabytes; resizing just the cut differs by a rounding.
        return image.resize(self.size[::-1], self.resample, box=box), box

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        least_height, least_width = self.resized or self.size
        if not self.resizes:
            return height, width
        if not self.keep_shape:
            return least_height, least_width
        if self.longest and max(height, width) * least_height > self.longest * min(height, width):
            exact = self.longest * min(height, width) / max(height, width)
            shorter, longer = max(1, round(exact)), int(exact * max(height, width) / min(height, width))
            return (shorter, longer) if height < width else (longer, shorter)
        if least_height != least_width:  # timm and OpenCLIP round here, where torchvision's square rounds down
            ratio = min(height / least_height, width / least_width)
            return round(height / ratio), round(width / ratio)
        return max(least_height, least_width * height // width), max(least_width, least_height * width // height)


def normalization_words(mean: Any, std: Any) -> str:
    def numbers(values: Any) -> str:
        shown = values[:1] if len(set(values)) == 1 else values
        return " ".join(f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}" for value in shown)

    return f"mean {numbers(mean)}, std {numbers(std)}"


def pads_with_border() -> UnsupportedModelError:
    return UnsupportedModelError("This model pads its pictures with a border, which vitviz cannot map back.")


def per_channel(values: Any, channels: int) -> tuple[float, ...]:
    """A model's own mean or std; averaged where it was rebuilt for another number of channels."""
    return tuple(map(float, values)) if np.shape(values) == (channels,) else (float(np.mean(values)),) * channels


def size_words(size: Size) -> str:
    height, width = size_in_pixels(size)
    return f"longer side {height} px" if str(size).startswith("long:") else f"{height}×{width}"


def size_in_pixels(size: Size, picture: tuple[int, int] = (1, 1)) -> tuple[int, int]:
    """(height, width) from any form of `Size`, for a picture of that (height, width)."""
    sides: object = size
    if isinstance(size, str):
        if longer := re.fullmatch(r"long:([1-9]\d*)", size):
            sides = [max(1, side * int(longer[1]) // max(picture)) for side in picture]
        elif pair := re.fullmatch(r"(\d+)(?:\s*[xX×,]\s*(\d+))?", size.strip()):
            sides = int(pair[1]), int(pair[2] or pair[1])
    match (sides, sides) if isinstance(sides, Integral) else sides:
        case (Integral() as height, Integral() as width) if min(int(height), int(width)) > 0:
            return int(height), int(width)
    raise VitvizError(f"A size is a height and width in pixels, such as 448x672, 448 or long:672; got {size!r}.")


def shape_in_pixels(size: Any) -> tuple[int, ...]:
    """Also (slices, height, width), from that or from "16x224x224"."""
    sides = re.split(r"\s*[xX×,]\s*", size.strip()) if isinstance(size, str) else np.ravel(size).tolist()
    if len(sides) == 3 and all(re.fullmatch(r"[1-9]\d*", str(side)) for side in sides):
        return tuple(map(int, sides))
    return size_in_pixels(size)


def shape_words(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def crop_box(crop: Box | None, width: int, height: int) -> tuple[int, int, int, int]:
    """The part that the user chose, in whole pixels."""
    if crop is None:
        return 0, 0, width, height
    left, top, right, bottom = map(round, crop) if np.shape(crop) == (4,) else (0, 0, 0, 0)
    if not (0 <= left < right <= width and 0 <= top < bottom <= height):
        raise VitvizError(
            f"The crop {crop} is not inside the {width}×{height} picture; give (left, top, right, bottom) in pixels."
        )
    return left, top, right, bottom

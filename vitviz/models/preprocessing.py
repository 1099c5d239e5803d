"""From a picture to a model's input, and where that input lies on the picture."""

import re
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from einops import rearrange
from PIL import Image

from vitviz.errors import UnsupportedModelError, VitvizError
from vitviz.images import Box

Size = None | int | str | tuple[int, int]
"""None: as the model was trained. Otherwise the whole picture, at (height, width), "448x672", a square
side, or "long:672" for its own shape with that longer side."""

LARGEST_INTERMEDIATE = 2**24

# (mean, std)
HALF = ((0.5,) * 3, (0.5,) * 3)
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
OPENAI = ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))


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

    def at(self, size: tuple[int, int]) -> Self:
        """The same share of the picture, at another size."""
        if self.resized is None:
            return replace(self, size=size)
        height, width = (new * resized // old for new, resized, old in zip(size, self.resized, self.size, strict=True))
        return replace(self, size=size, resized=(height, width))

    def normalised(self, mean: Any, std: Any) -> Self:
        """With the mean and std that are given: one number, or one for each channel."""
        try:
            mean, std = (
                own if given is None else tuple(np.broadcast_to(np.array(given, float), len(own)).tolist())
                for given, own in ((mean, self.mean), (std, self.std))
            )
        except (ValueError, TypeError) as error:
            raise VitvizError(
                f"The mean and std are one number each, or {len(self.mean)}, one for each channel."
            ) from error
        if len(mean) not in (1, 3):
            raise VitvizError(f"This model takes {len(mean)} channels, and pictures have 1 or 3; choose another model.")
        if not np.isfinite([mean, std]).all() or min(std) <= 0:
            raise VitvizError(f"The mean must be finite and the std above 0; got {mean} and {std}.")
        return replace(self, mean=mean, std=std)

    def whole(self, size: tuple[int, int]) -> Self:
        return replace(self, size=size, resized=None, keep_shape=False)

    def framing(self) -> tuple[float, ...]:
        """Equal for two models that see the same part of every picture."""
        if self.resized is None or (self.resized == self.size and not self.keep_shape):
            return ()
        return (*self.size, *self.resized, self.keep_shape)

    def apply(self, image: Image.Image) -> tuple[np.ndarray, Box]:
        """[channel, y, x], and the part of `image` that it shows."""
        if len(self.mean) == 1:
            image = image.convert("L")
        height, width = self._resized(image.height, image.width)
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
            image = image.resize((width, height), self.resample).crop(cut)
        else:  # a thin strip would take gigabytes; resizing just the cut differs by a rounding
            image = image.resize(self.size[::-1], self.resample, box=box)
        pixels = np.atleast_3d(np.asarray(image, np.float32)) / 255
        pixels = (pixels - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)
        return np.ascontiguousarray(rearrange(pixels, "y x channel -> channel y x")), box

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        least_height, least_width = self.resized or self.size
        if not self.keep_shape:
            return least_height, least_width
        return max(least_height, least_width * height // width), max(least_width, least_height * width // height)


def pads_with_border() -> UnsupportedModelError:
    return UnsupportedModelError("This model pads its pictures with a border, which vitviz cannot map back.")


def per_channel(values: Any, channels: int) -> tuple[float, ...]:
    """A model's own mean or std; averaged where it was rebuilt for another number of channels."""
    return tuple(map(float, values)) if np.shape(values) == (channels,) else (float(np.mean(values)),) * channels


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


def cropped(image: Image.Image, crop: Box | None) -> tuple[Image.Image, tuple[int, int]]:
    """The part that the user chose, and its (left, top) on the picture."""
    if crop is None:
        return image, (0, 0)
    left, top, right, bottom = map(round, crop) if np.shape(crop) == (4,) else (0, 0, 0, 0)
    if not (0 <= left < right <= image.width and 0 <= top < bottom <= image.height):
        raise VitvizError(
            f"The crop {crop} is not inside the {image.width}×{image.height} picture; "
            "give (left, top, right, bottom) in pixels."
        )
    return image.crop((left, top, right, bottom)), (left, top)

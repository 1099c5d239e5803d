"""A picture made ready for one model."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vitviz.images import Box, Picture
from vitviz.models import resizing
from vitviz.models.network import Network
from vitviz.models.preprocessing import cropped, size_in_pixels
from vitviz.models.probe import Structure
from vitviz.vocabulary import Size


@dataclass(frozen=True, eq=False)
class Feed:
    pixels: np.ndarray
    seen: Box
    filled: tuple[int, int]
    """As in `Scene`."""
    tokens: int
    notes: tuple[str, ...]

    @property
    def batch(self) -> Tensor:
        return torch.from_numpy(self.pixels)[None]

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[2]


def feed_of(picture: Picture, size: Size, crop: Box | None, network: Network, structure: Structure) -> Feed:
    image, (left, top) = cropped(picture.image, crop)
    preprocessing, notes = network.preprocessing, []
    if size is not None:
        asked = size_in_pixels(size, (image.height, image.width))
        preprocessing = preprocessing.whole(snapped(asked, network, structure))
        if preprocessing.size != asked and not str(size).startswith("long:"):
            notes.append(snap_note(asked, preprocessing.size))
    preprocessing = preprocessing.for_picture(image)
    tokens = resizing.checked_token_count(structure, preprocessing.size)
    pixels, seen, filled = preprocessing.apply(image)
    return Feed(pixels, (seen[0] + left, seen[1] + top, seen[2] + left, seen[3] + top), filled, tokens, tuple(notes))


def snapped(size: tuple[int, int], network: Network, structure: Structure) -> tuple[int, int]:
    return size if size == network.size else resizing.snapped(structure.layout, size)


def snap_note(asked: tuple[int, int], fitted: tuple[int, int]) -> str:
    return f"{asked[0]}×{asked[1]} was snapped to {fitted[0]}×{fitted[1]}, a whole number of patches."

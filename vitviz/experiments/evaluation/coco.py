"""COCO's JSON: polygons, run lengths as a list or as text, and boxes."""

import json
from collections import defaultdict
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from vitviz.errors import PictureError, VitvizError, first_line
from vitviz.files import InputFile
from vitviz.images.companions import Companions
from vitviz.images.limits import check_size


class Coco:
    def __init__(self, file: InputFile) -> None:
        try:
            with file.open_for_recipe() as stream:
                content = json.load(stream)
            self.names: dict[int, str] = {one["id"]: str(one["name"]) for one in content["categories"]}
            self._images = {InputFile(one["file_name"].replace("\\", "/"), b""): one for one in content["images"]}
            self._annotations = defaultdict(list)
            for annotation in content["annotations"]:
                self._annotations[annotation["image_id"]].append(annotation)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise VitvizError(
                f"{file.name} is not COCO's JSON ({first_line(error)}); "
                "give a file with images, annotations and categories."
            ) from error
        self.companions = Companions(self._images)

    def inside(self, entries: list[InputFile], picture: str, categories: Collection[int] | None) -> np.ndarray:
        """[y, x]: the objects of those categories, or of all."""
        same_name = [entry for entry in entries if PurePosixPath(entry.name).name == PurePosixPath(picture).name]
        image = self._images[(same_name or entries)[0]]
        try:
            check_size(picture, image["width"], image["height"])
            inside = np.zeros((image["height"], image["width"]), bool)
            for annotation in self._annotations.get(image["id"], ()):
                if categories is None or annotation["category_id"] in categories:
                    inside |= _region(annotation, *inside.shape)
        except (ValueError, KeyError, TypeError, IndexError, OverflowError) as error:
            raise PictureError(f"An annotation of {picture} is damaged ({first_line(error)}).") from error
        return inside


def _region(annotation: dict[str, Any], height: int, width: int) -> np.ndarray:
    outline = annotation.get("segmentation")
    if isinstance(outline, dict):
        runs = _run_lengths(outline["counts"]) if isinstance(outline["counts"], str) else outline["counts"]
        if sum(runs) != height * width or list(outline["size"]) != [height, width]:
            raise ValueError("its runs do not fill the picture")
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T
    if not outline:
        left, top, across, down = annotation["bbox"]
        outline = [[left, top, left + across, top, left + across, top + down, left, top + down]]
    return np.any([_filled(np.reshape(corners, (-1, 2)), height, width) for corners in outline], 0)


def _run_lengths(text: str) -> list[int]:
    """A letter holds five bits of a number, and a sixth that says if more follow. From the fourth on, a number is
    the difference from the run two before it."""
    runs: list[int] = []
    number = bits = 0
    for code in (ord(letter) - ord("0") for letter in text):
        number, bits = number | (code & 0b11111) << bits, bits + 5
        if not code & 0b100000:
            number -= 1 << bits if code & 0b10000 else 0
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = bits = 0
    return runs


def _filled(corners: np.ndarray, height: int, width: int) -> np.ndarray:
    """The pixels whose centres have an odd number of edges to their left."""
    (x, y), (next_x, next_y) = corners.T, np.roll(corners, -1, 0).T
    centres = np.arange(height)[:, None] + 0.5
    row, edge = np.nonzero((y <= centres) != (next_y <= centres))
    crossing = x[edge] + (row + 0.5 - y[edge]) * (next_x - x)[edge] / (next_y - y)[edge]
    edges = np.zeros((height, width + 1), np.uint8)
    np.add.at(edges, (row, np.ceil(crossing - 0.5).clip(0, width).astype(int)), 1)
    return edges.cumsum(1, dtype=np.uint8)[:, :-1] % 2 == 1

"""A data set's masks, and the one of each picture as the model sees it."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
from PIL import Image

from vitviz.analysis.mask_scores import Region
from vitviz.analysis.score_tables import Problem
from vitviz.core.grid import Scene
from vitviz.errors import VitvizError, did_you_mean, listed, tell
from vitviz.experiments.evaluation.coco import Coco
from vitviz.experiments.evaluation.mask_files import mask_values
from vitviz.files import InputFile
from vitviz.images.companions import Companions, Place, files_at, masks_among
from vitviz.images.deep import Deep
from vitviz.models.labels import Labels, names_by_number

MaskSource = Place | Iterable[Place] | Mapping[str, Any] | Callable[[str], Any]
"""Folders, files or COCO's JSON; or by a picture's name, its mask as an array, a tensor, an image or a path."""
Objects = Literal["all"] | Sequence[int | str] | None
VOID = 255  # PASCAL VOC's number, in a mask of classes, for pixels that were left undecided
LOW_CLASS = 40  # classes count up from 1, where a trimap's greys are spread from black to white


class Unusable(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


@dataclass(frozen=True, eq=False)
class Mask:
    """On the whole upright picture."""

    inside: np.ndarray
    void: np.ndarray | None = None

    def region(self, scene: Scene) -> Region | Problem:
        inside = _as_fed(self.inside, scene)
        known = np.ones_like(inside) if self.void is None else ~_as_fed(self.void, scene) | inside
        if not inside.any():
            left, top, right, bottom = map(round, scene.seen)
            return Problem.TOO_SMALL if self.inside[top:bottom, left:right].any() else Problem.OUTSIDE
        return Problem.EVERYTHING if inside[known].all() else Region(inside, known)


def _as_fed(pixels: np.ndarray, scene: Scene) -> np.ndarray:
    image = Image.fromarray(pixels.astype(np.uint8) * 255)
    return np.asarray(image.resize((scene.filled[1], scene.filled[0]), Image.Resampling.BOX, scene.seen)) > 127


class Masks:
    def __init__(self, source: MaskSource, classes: Labels | None = None, objects: Objects = None) -> None:
        """`classes` names the numbers in masks of classes. `objects` are those that count; by default a picture's
        label where they have names, and otherwise all."""
        self._own = source.get if isinstance(source, Mapping) else source if callable(source) else None
        files = [] if self._own else files_at(source)  # type: ignore[arg-type]
        self.files = masks_among(files) or files
        listings = [file for file in self.files if file.name.lower().endswith(".json")]
        if listings and len(self.files) > 1:
            raise VitvizError("The masks are one COCO file, or else pictures; give one or the other.")
        self._coco = Coco(listings[0]) if listings else None
        self._companions = self._coco.companions if self._coco else Companions(self.files)
        self.names = self._coco.names if self._coco else {} if classes is None else names_by_number(classes)
        self.follow_labels = objects is None and len(self.names) > 1
        objects = [objects] if isinstance(objects, int | str) else objects or ()
        self._objects = [] if "all" in objects else [number for one in objects for number in self._numbers(one)]
        self._has_objects = bool(objects)
        self._tell_once = cache(tell)

    def _numbers(self, name: int | str) -> list[int]:
        named = [number for number, own in self.names.items() if _plain(own) == _plain(str(name))]
        if not (named or str(name).isdecimal()):
            hint = did_you_mean(str(name), list(self.names.values()))
            raise VitvizError(f"The masks have no class {name!r}; give its number, or name their classes.{hint}")
        return named or [int(name)]

    def check(self, pictures: Sequence[str], labels: set[str]) -> None:
        if not self._own:
            self._companions.check_pairs(pictures, "mask")
        if self.follow_labels and labels and not {*map(_plain, labels)} & {*map(_plain, self.names.values())}:
            raise VitvizError(
                f"No label ({listed(sorted(labels))}) is a class of the masks ({listed(list(self.names.values()))}); "
                'say which classes count with objects, or "all".'
            )

    def files_of(self, picture: str) -> list[InputFile]:
        return self.files if self._coco else self._companions.of(picture)

    def of(self, picture: str, size: tuple[int, int], turn: int | None, label: str | None) -> Mask | Problem:
        """`size` is the upright picture's (width, height), and `turn` its Orientation tag."""
        try:
            parts = [_fitted(*part, size, turn) for part in self._parts(picture, self._wanted(label))]
        except Unusable as unusable:
            return unusable.problem
        except VitvizError as error:
            tell(f"The mask of {picture} is left out: {error}")
            return Problem.UNREADABLE
        if not parts:
            return Problem.MISSING
        inside, void = np.any(parts, 0).transpose(2, 0, 1)
        return Mask(inside, void if void.any() else None) if inside.any() else Problem.EMPTY

    def _wanted(self, label: str | None) -> list[int] | None:
        if not self.follow_labels or label is None:
            return self._objects or None
        with contextlib.suppress(VitvizError):
            return self._numbers(label)
        raise Unusable(Problem.NO_SUCH_CLASS)

    def _parts(self, picture: str, wanted: list[int] | None) -> list[tuple[np.ndarray, int | None]]:
        """[y, x, (inside, void)] of each file, and its own Orientation tag."""
        if self._coco and (entries := self._companions.of(picture)):
            inside = self._coco.inside(entries, picture, wanted)
            return [(np.dstack([inside, np.zeros_like(inside)]), None)]
        given = [self._own(picture)] if self._own else self._companions.of(picture)
        masks = [InputFile.of(one) if isinstance(one, str | os.PathLike) else one for one in given if one is not None]
        return [(self._chosen(values, wanted), own_turn) for values, own_turn in map(mask_values, masks)]

    def _chosen(self, values: np.ndarray, wanted: list[int] | None) -> np.ndarray:
        present = set(np.flatnonzero(np.bincount(values.clip(0, 2**16).ravel())).tolist()) - {0}
        is_void = values < 0
        if max(present, default=0) == VOID and self._is_void(present - {VOID}, wanted or []):
            self._tell_once(f"Among the masks' classes, {VOID} marks undecided pixels, and no score counts those.")
            is_void |= values == VOID
        if not (wanted or self._has_objects) and len(present - {VOID}) > 1:
            self._tell_once(
                "The masks hold several classes, and all but 0 count as the object; choose some with objects."
            )
        return np.dstack([np.isin(values, wanted) if wanted else (values > 0) & ~is_void, is_void])

    def _is_void(self, others: set[int], wanted: list[int]) -> bool:
        """Whether 255 is, in a mask that also holds `others`."""
        if VOID in wanted:
            return False
        if self.names:
            return _plain(self.names.get(VOID, "void")) in ("void", "ignore")
        is_of_classes = min([*others, *wanted], default=VOID) <= LOW_CLASS
        if others and not (is_of_classes or self._has_objects):
            raise Unusable(Problem.GREYS)
        return is_of_classes


def _fitted(mask: np.ndarray, own_turn: int | None, size: tuple[int, int], turn: int | None) -> np.ndarray:
    """Some programs draw on the stored picture and some on the upright one. The mask's shape or own tag tells which."""
    ways = [mask, Deep(mask).upright(turn).values] if turn and turn != 1 else [mask]
    if not (fitting := [one for one in ways if one.shape[:2] == size[::-1]]):
        raise Unusable(Problem.OTHER_SHAPE)
    if own_turn is None and len(fitting) > 1 and not np.array_equal(fitting[0], fitting[1]):
        raise Unusable(Problem.MAY_BE_TURNED)
    return fitting[0]


def _plain(name: str) -> str:
    return name.replace("_", " ").strip().casefold()

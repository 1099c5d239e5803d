"""An evaluation under way, and the function that takes one to its end."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, Unpack

import numpy as np
import pandas as pd
from PIL import Image

from vitviz.analysis.own_maps import covering
from vitviz.analysis.score_tables import Problem, problems
from vitviz.core.grid import Map, Scene
from vitviz.core.trace import Trace
from vitviz.datasets import Example, Images, examples_of
from vitviz.datasets.labels import Labels
from vitviz.errors import VitvizError, listed, tell
from vitviz.experiments.batched import Batched
from vitviz.experiments.evaluation.classes import Classes, ClassMatcher
from vitviz.experiments.evaluation.first_pass import can_share_a_pass
from vitviz.experiments.evaluation.mask_files import own_mask
from vitviz.experiments.evaluation.masks import Mask, Masks, MaskSource, Objects
from vitviz.experiments.evaluation.methods import Methods, methods_of
from vitviz.experiments.evaluation.records import Records
from vitviz.experiments.evaluation.scoring import Scoring, Subject
from vitviz.experiments.survey_feed import Feeder, Ready
from vitviz.files import InputFile, digest_of
from vitviz.folders import data_set_files
from vitviz.images import Picture, PictureSource, ReadingKeywords, open_picture
from vitviz.images.companions import Companions, masks_among
from vitviz.models import labels as class_labels
from vitviz.models.devices import working_on
from vitviz.models.feed import snapped
from vitviz.models.model import Model
from vitviz.models.preprocessing import size_in_pixels
from vitviz.vocabulary import On, Size

LARGEST_KEPT_SIDE = 40  # cells
NO_PHOTO = Image.new("RGB", (1, 1))


class EvaluationKeywords(ReadingKeywords, total=False):
    masks: MaskSource | None
    mask_classes: class_labels.Labels | None
    objects: Objects
    methods: Methods
    on: On | None
    classes: Classes
    target: Literal["prediction", "label"] | None
    deletion: bool
    size: Size


class Case(NamedTuple):
    """One picture with what was scored on it."""

    scene: Scene
    mask: np.ndarray | None
    """On the whole picture."""
    maps: dict[str, Map]
    """By method: the positive part of its map, as a multiple of its mean."""


class Evaluation(Batched[Records]):
    """Scores a model's maps over a data set. It can be left after any step, and keeps what is done.

    `masks` is a folder or COCO's JSON; by default those among the pictures. `mask_classes` names the numbers in masks
    of classes, and `objects` are those that count. `methods` are vitviz's by name, and your own as {name: function of
    (model, trace)} or {name: folder}; `on` says where such a map lies, if its shape does not. `classes` says which
    class each label is. The `target` is the prediction, or the label where that chooses the mask. `deletion` adds the
    deletion gap, at ten passes for each map.
    """

    noun = "evaluation"

    def __init__(
        self,
        model: Model | Sequence[Model],
        *,
        masks: MaskSource | None = None,
        mask_classes: class_labels.Labels | None = None,
        objects: Objects = None,
        methods: Methods = None,
        on: On | None = None,
        classes: Classes = None,
        target: Literal["prediction", "label"] | None = None,
        deletion: bool = False,
        size: Size = None,
        same_part: bool = True,
        **reading: Unpack[ReadingKeywords],
    ) -> None:
        models = [model] if isinstance(model, Model) else list(model)
        super().__init__(models, size, same_part=same_part, feeder=Feeder(reading=reading))
        if target not in (None, "prediction", "label") or on not in (None, "input", "picture"):
            raise VitvizError(f"The target is prediction or label, and on is input or picture; got {target!r}, {on!r}.")
        for one in models:
            one.require_pictures("An evaluation")
            if one.network.preprocessing.is_spectrogram:
                raise VitvizError(f"An evaluation is for models of pictures, and {one.name} takes spectrograms.")
            if deletion:
                one.require_labels("Leave deletion out.")
        self.methods = methods_of(methods, models)
        self._read_masks = partial(Masks, classes=mask_classes, objects=objects)
        self.masks = None if masks is None else self._read_masks(masks)
        self.labels: dict[str, str] = {}
        """By the pictures' names."""
        self._on, self._deletion, self._target, self._objects = on, deletion, target, objects
        self._matchers = [ClassMatcher(one, classes) for one in models]
        self._examples: dict[str, Example] = {}
        self._carried: dict[str, Any] = {}
        """The masks that came with the pictures at hand."""
        self._takes_carried = masks is None

    def run(self, images: Images, *, labels: Labels | None = None, limit: int | None = None, seed: int = 0) -> Self:
        """To the end. After an interruption, the same call goes on from there."""
        examples = self.examples(images, labels=labels, limit=limit, seed=seed)
        left = (one for one in examples if one.name not in self.rows.places)
        self.finish(list(left) if isinstance(examples, Sequence) else left)
        self.tell_problems()
        return self

    def examples(
        self, images: Images, *, labels: Labels | None = None, limit: int | None = None, seed: int = 0
    ) -> Iterable[Example]:
        """For `advance`: the pictures without their masks. All that can be asked before the work is asked here."""
        given = examples_of(self._without_masks(images), labels=labels, limit=limit, seed=seed)
        # A mask and a label are looked up by name, before the picture is opened.
        examples: Iterable[Example] = (replace(one, name=one.name or f"item {at}") for at, one in enumerate(given))
        if isinstance(given, Sequence):
            examples = list(examples)
            names = [one.name for one in examples]
            self._learn(examples, are_all=True)
            self._examples |= {one.name: one for one in examples}
            self._carry(examples)
            if self.masks:
                self.masks.check(names, set(self.labels.values()))
            for name, saved in self.saved.items():
                saved.check_pairs(names, f"saved map of {name!r}")
        return examples

    def _without_masks(self, images: Any) -> Images:
        place = str | os.PathLike | InputFile
        if isinstance(images, Iterator):  # such as a glob
            first = list(islice(images, 1))
            images = [*first, *images] if first and isinstance(first[0], place) else chain(first, images)
        given = [images] if isinstance(images, place) else images
        if not (isinstance(given, Sequence) and given and all(isinstance(one, place) for one in given)):
            return images
        files = data_set_files(given)
        if (among := masks_among(files)) and not self.masks:
            self.masks = self._read_masks(among)
        others = [*among, *(self.masks.files if self.masks else ())]
        taken = set(map(_identity, chain(others, *(saved.files for saved in self.saved.values()))))
        if not (pictures := [file for file in files if _identity(file) not in taken]):
            raise VitvizError("Every picture is given as a mask or a map too; name the pictures' own folder.")
        return pictures

    @property
    def saved(self) -> dict[str, Companions]:
        return {name: method for name, method in self.methods.items() if isinstance(method, Companions)}

    @property
    def classes(self) -> dict[str, int | None]:
        """The first model's, by label."""
        return self._matchers[0].found

    @property
    def has_answers(self) -> bool:
        return any(index is not None for matcher in self._matchers for index in matcher.found.values())

    def _learn(self, examples: Sequence[Example], *, are_all: bool) -> None:
        for matcher in self._matchers:
            matcher.match(examples, are_all=are_all)
        self.labels.update((one.name, str(one.label)) for one in examples if one.label is not None)

    def _carry(self, examples: Sequence[Example]) -> None:
        if self._takes_carried:
            self._carried.clear()
            self._carried.update((one.name, mask) for one in examples if (mask := own_mask(one)) is not None)
        if self._carried and not self.masks:
            self.masks = self._read_masks(self._carried)

    @property
    def settings(self) -> tuple[Any, ...]:
        classes = [sorted(matcher.found.items()) for matcher in self._matchers]
        asked = self._on, self._deletion, self._target, self._objects
        return *super().settings, list(self.methods), asked, classes, self.masks and self.masks.names

    def companions_of(self, name: str) -> list[InputFile]:
        """A picture's masks and saved maps."""
        return [
            *(self.masks.files_of(name) if self.masks else ()),
            *chain(*(one.of(name) for one in self.saved.values())),
        ]

    def digest_of(self, file: InputFile) -> str:
        digests = [own.digest for own in (file, *self.companions_of(file.name))]
        return digest_of(repr((digests, self.labels.get(file.name))).encode())

    def new_rows(self) -> Records:
        grids = {}
        for model, size in zip(self.models, self.sizes, strict=True):
            fed = snapped(size_in_pixels(size), model.network, model.structure) if size else model.size
            with working_on(model.network.device):
                shape = np.array(model.layout_at(fed).finest.grid.shape)
            grids[model] = tuple((-(-shape // -(-shape.max() // LARGEST_KEPT_SIDE))).tolist())
        return Records(grids, list(self.methods), self.labels, [matcher.found for matcher in self._matchers])

    def measure(self, batch: list[Ready]) -> np.ndarray:
        examples = [replace(one.example, name=one.name) for one in batch]
        self._learn(examples, are_all=False)
        self._carry(examples)
        by_label = self.masks is not None and self.masks.follow_labels
        target = self._target or ("label" if by_label else "prediction")
        framed = zip(self.models, self.sizes, strict=True)
        is_uncropped = any(size and not model.network.preprocessing.keeps_all for model, size in framed)
        scoring = Scoring(self.methods, target, self._deletion, self._on, is_uncropped)
        numbers = self.rows.blank(len(batch))
        by_model = zip(*map(self._subjects, batch, numbers), strict=True)
        for model, subjects in zip(self.models, by_model, strict=True):
            with working_on(model.network.device):
                together = can_share_a_pass(model, model.layout_at(subjects[0].scene.input.shape[1:]))
                self.parts.run(list(subjects), partial(scoring.fill, model), together=together)
        return numbers

    def _subjects(self, one: Ready, numbers: np.ndarray) -> list[Subject]:
        """For each model."""
        mask, label = self._mask(one.name, one.size, one.turn), self.labels.get(one.name, "")
        return [
            Subject(
                scene := Scene(one.name, NO_PHOTO, one.size, feed.pixels, feed.seen, feed.filled),
                matcher.found.get(label),
                mask.region(scene) if isinstance(mask, Mask) else mask,
                partial(self._traced, model, size, one.name, one.example.source),
                self.rows.of_model(numbers[None], model)[0],
            )
            for model, size, feed, matcher in zip(self.models, self.sizes, one.feeds, self._matchers, strict=True)
        ]

    def _mask(self, name: str, size: tuple[int, int], turn: int | None) -> Mask | Problem:
        return self.masks.of(name, size, turn, self.labels.get(name)) if self.masks else Problem.NONE

    def _opened(self, name: str, source: PictureSource) -> Picture:
        return replace(open_picture(source, self.feeder.ranges, **self.feeder.reading), name=name, notes=())

    def _traced(self, model: Model, size: Size, name: str, source: PictureSource) -> Trace:
        return model.trace(self._opened(name, source), size=size)

    def tell_problems(self) -> None:
        for problem, names in problems(self.table()).items():
            tell(f"Not scored ({problem}): {listed(names)}.")

    def heads(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        """model, layer, head, jaccard, margin, images, centre, chance: each head's mean Jaccard with the masks."""
        return self.rows.heads(self.named(names))

    def averages(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        """model, method, label, images, row, col, value: the mean map, as a multiple of an even share."""
        return self.rows.averages(self.named(names))

    def case(self, name: str, model: int = 0, source: PictureSource | Example | None = None) -> Case:
        """It takes no pass. `model` is a place in `models`, and `source` is needed if a stream gave the picture."""
        if name not in self.rows.places:
            raise VitvizError(f"No picture named {name!r} was evaluated; take a name from the table's column image.")
        if (source := self._examples.get(name) if source is None else source) is None:
            raise VitvizError(f"{name} came from a loader or a stream, and was not kept; give the images again.")
        example, own = replace(Example.of(source), name=name), self.models[model]
        self._carry([self._examples.get(name, example)])
        picture = self._opened(name, example.source)
        feed = own.feed(picture, self.sizes[model])
        scene = Scene(name, picture.image, picture.image.size, feed.pixels, feed.seen, feed.filled)
        mask = self._mask(name, scene.size, picture.turn)
        (maps,) = self.rows.of_model(self.rows.numbers([name]), own)["maps"]
        grid = covering(maps.shape[1:], feed.filled)
        placed = {method: Map(one, grid, scene) for method, one in zip(self.methods, maps, strict=True)}
        kept = {method: one for method, one in placed.items() if np.isfinite(one.values).all()}
        return Case(scene, mask.inside if isinstance(mask, Mask) else None, kept)


def _identity(file: InputFile) -> Path | InputFile:
    return file.source.resolve() if isinstance(file.source, Path) else file


def evaluate(
    model: Model | Sequence[Model],
    images: Images,
    *,
    labels: Labels | None = None,
    limit: int | None = None,
    seed: int = 0,
    **options: Unpack[EvaluationKeywords],
) -> pd.DataFrame:
    """A row for each model, picture and method, with the label, the prediction and each score.

    `images`, `labels`, `limit` and `seed` are as in `survey`, and the options are those of `Evaluation`, which also
    gives each head's score and the average maps. A picture whose mask cannot be used has a `problem` and no scores.
    """
    return Evaluation(model, **options).run(images, labels=labels, limit=limit, seed=seed).table()

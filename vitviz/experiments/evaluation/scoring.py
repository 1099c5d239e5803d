"""One model's maps of a batch, each scored against its picture's mask."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, cast

import numpy as np

from vitviz.analysis.mask_scores import Region, centred_gaussian, in_input
from vitviz.analysis.own_maps import covering, map_array, placed_map
from vitviz.analysis.score_tables import Problem
from vitviz.core.grid import Grid, Scene
from vitviz.core.trace import Trace
from vitviz.errors import VitvizError
from vitviz.experiments.deletion import deletion_curves, gap_of, ranking
from vitviz.experiments.evaluation.first_pass import FirstPass
from vitviz.experiments.evaluation.mask_files import stored_values
from vitviz.experiments.evaluation.records import PROBLEMS
from vitviz.images.companions import Companions
from vitviz.models.model import Model
from vitviz.vocabulary import On, Ranking

Placed = tuple[np.ndarray, Grid]


@dataclass(frozen=True, eq=False)
class Subject:
    """One picture, as one model sees it."""

    scene: Scene
    truth: int | None
    region: Region | Problem
    traced: Callable[[], Trace]
    """With the picture and all that `model.trace` keeps, for the user's function."""
    record: Any
    """Its place in `Records`, to be filled."""


@dataclass(frozen=True, eq=False)
class Scoring:
    methods: Mapping[str, Callable[..., Any] | Companions | None]
    target: Literal["prediction", "label"]
    deletion: bool
    on: On | None
    is_uncropped: bool
    """A model that crops gets whole pictures, so a saved map of its input could be of either."""

    def fill(self, model: Model, subjects: Sequence[Subject]) -> None:
        has_gradcam = "gradcam" in self.methods
        first = FirstPass(model, [subject.scene for subject in subjects], for_gradcam=has_gradcam)
        targets = [self._target(trace, subject) for trace, subject in zip(first.traces, subjects, strict=True)]
        made = [{"gradcam": own} for own in first.gradcam(cast(list[int], targets))] if has_gradcam else []
        traces = first.traces
        del first  # with its graph
        for at, subject in enumerate(subjects):
            self._fill(model, subject, traces[at], targets[at], made[at] if made else {})

    def _target(self, trace: Trace, subject: Subject) -> int | None:
        if self.target == "label" and subject.truth is not None:
            return subject.truth
        return trace.predicted if trace.labels else None

    def _fill(self, model: Model, subject: Subject, trace: Trace, target: int | None, made: dict[str, Any]) -> None:
        subject = replace(subject, traced=cache(subject.traced))  # for this picture's methods alone
        record, region, finest = subject.record, subject.region, trace.tokens.grid
        record["target"] = np.nan if target is None else target
        if trace.labels and trace.has_probabilities:
            record["prediction"], record["probability"] = trace.predicted, trace.scores().max()
        record["problems"] = PROBLEMS.index(region if isinstance(region, Problem) else Problem.NONE)
        maps = [
            (made[name], finest) if name in made else self._map(name, model, subject, trace, target)
            for name in self.methods
        ]
        for at, placed in enumerate([*maps, (centred_gaussian(finest, trace.scene.filled), finest)]):
            if placed is None:
                record["problems"][at] = PROBLEMS.index(Problem.NO_MAP)
                continue
            values, grid = placed
            if at < len(maps):
                record["maps"][at] = _as_shares(values, grid, covering(record["maps"].shape[1:], trace.scene.filled))
            if isinstance(region, Region):
                record["scores"][at, :-1] = region.scores(*_on_picture(values, grid, trace))
            if self.deletion and target is not None:
                record["scores"][at, -1] = gap_of(deletion_curves(model, trace, grid.averaged(values, finest), target))
        if self.deletion:
            record["scores"][-1, -1] = 0
        if isinstance(region, Region):
            record["scores"][-1, :-1] = region.chance()
            record["heads"] = np.concatenate([_heads(trace, layer, region) for layer in range(trace.depth)])

    def _map(self, name: str, model: Model, subject: Subject, trace: Trace, target: int | None) -> Placed | None:
        method = self.methods[name]
        if method is None:
            seed = int(trace.input.view(np.uint32).sum())  # the picture's own, whatever comes before it
            return ranking(model, trace, cast(Ranking, name), target, seed), trace.tokens.grid
        if not isinstance(method, Companions):
            given = method(model, subject.traced(), target)
        elif len(files := method.of(trace.name)) > 1:
            raise VitvizError(f"Both {files[0].name} and {files[1].name} are maps of {trace.name}; keep one.")
        elif not files:
            return None
        else:
            given, _ = stored_values(files[0])
        try:
            if (values := map_array(given)).ndim > 2:
                raise VitvizError("It has three channels, such as colours or heads; give one value for each place.")
            # As for a mask, a shape that leaves any doubt about its place is a question.
            placed = placed_map(values.astype(float), trace, self.on, is_mask=True)
            is_picture_size = values.shape == trace.scene.size[::-1]
            if isinstance(method, Companions) and self.is_uncropped and not (self.on or is_picture_size):
                raise VitvizError(
                    "It may be of a model's own crop, and in this run the models see the whole picture; "
                    'give on="picture" if it covers that, or else score it with its model alone and no size.'
                )
            placed = in_input(placed, trace.scene)
        except VitvizError as error:
            raise VitvizError(f"Cannot score the map {name!r} of {trace.name}. {error}") from error
        return placed.values, placed.grid


def _on_picture(values: np.ndarray, grid: Grid, trace: Trace) -> Placed:
    placed = trace.placed(values, grid)
    return placed.values, placed.grid


def _as_shares(values: np.ndarray, grid: Grid, onto: Grid) -> np.ndarray:
    """Its positive part, with a mean of 1, so that each picture weighs the same in an average."""
    positive = grid.averaged(values.clip(min=0), onto)
    return positive / positive.mean() if positive.any() else np.ones_like(positive)


def _heads(trace: Trace, layer: int, region: Region) -> list[float]:
    grid = trace.layers[layer].keys.grid
    with contextlib.suppress(VitvizError):  # the readout is not among this layer's tokens
        maps, within = trace.maps(layer), grid.within(trace.scene.filled)
        return [region.jaccard(own[: within.shape[0], : within.shape[1]], within) for own in maps]
    return [np.nan] * trace.heads[layer]

"""Linear CKA between layers (Kornblith et al. 2019), by the unbiased HSIC summed over batches (Nguyen et al. 2021)."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd
import torch
from einops import einsum
from torch import Tensor

from vitviz.capture.interventions import PassEnded
from vitviz.capture.moments import AtMoments
from vitviz.datasets import Images, examples_of
from vitviz.errors import VitvizError
from vitviz.experiments.batched import tokens_per_batch
from vitviz.experiments.survey_feed import Feeder, Ready, reported
from vitviz.images import ReadingKeywords
from vitviz.models.devices import working_on
from vitviz.models.features import UNKNOWN, Output
from vitviz.models.feed import Feed, stacked
from vitviz.models.model import Model, same_view
from vitviz.models.probe import not_finite
from vitviz.vocabulary import Progress, Size

BATCH = 16
FEWEST = 4  # the unbiased HSIC divides by n − 3


def cka(
    model_a: Model,
    model_b: Model,
    images: Images,
    *,
    batch: int = BATCH,
    limit: int | None = None,
    seed: int = 0,
    size: Size = None,
    progress: Progress = iter,
    **reading: Unpack[ReadingKeywords],
) -> pd.DataFrame:
    """A row for each layer_a and layer_b, with their cka. Pictures are the samples, and all tokens the features.

    Only `batch` pictures' features are held at a time. A folder, a list or a data set is shuffled by `seed`, since a
    batch of one class would bias the result; a stream is taken as it comes. `progress` wraps a range, as tqdm does.
    """
    if not (isinstance(model_a, Model) and isinstance(model_b, Model)):
        raise VitvizError("CKA compares two results of vitviz.load; give one twice to compare it with itself.")
    if not isinstance(batch, int) or batch < FEWEST:
        raise VitvizError(f"A batch has at least {FEWEST} pictures; got {batch!r}.")
    models = list(dict.fromkeys([model_a, model_b]))
    sizes, feeder = same_view(models, size, same_part=True), Feeder(reading=reading, shows=False)
    meters = [_Grams(model, batch + FEWEST - 1) for model in models]
    sources = examples_of(images, slices=model_a.slices, limit=limit, seed=seed, shuffled=True)
    hsic, done = np.zeros(()), 0
    with contextlib.closing(feeder.each_ready(sources, models, sizes, 1, batch)) as ready:
        for pictures in reported(_batches(ready, batch), sources, progress):
            grams = torch.cat([meter.of([one.feeds[at] for one in pictures]) for at, meter in enumerate(meters)])
            hsic, done = hsic + _unbiased_hsic(grams).numpy(), done + len(pictures)
    if not (hsic.diagonal() > 0).all():
        raise VitvizError("These pictures give some layer the same features, so it has no CKA; give different ones.")
    every_pair = hsic / np.sqrt(np.outer(hsic.diagonal(), hsic.diagonal()))
    table = cka_table(model_a, model_b, every_pair[: len(model_a.heads), -len(model_b.heads) :].flatten(), done, batch)
    table.attrs["skipped"] = feeder.skipped
    return table


def cka_table(model_a: Model, model_b: Model, values: np.ndarray | float, images: int, batch: int) -> pd.DataFrame:
    layer_a, layer_b = np.indices((len(model_a.heads), len(model_b.heads))).reshape(2, -1)
    about = {"model_a": model_a.name, "model_b": model_b.name, "images": images, "batch": batch}
    return pd.DataFrame({"layer_a": layer_a, "layer_b": layer_b, "cka": values} | about)


def _batches(ready: Iterator[Ready], size: int) -> Iterator[list[Ready]]:
    """A last one that would be too small joins the one before."""
    waiting: list[Ready] = []
    for one in ready:
        waiting.append(one)
        if len(waiting) == size + FEWEST:
            yield waiting[:size]
            waiting = waiting[size:]
    if len(waiting) < FEWEST:
        raise VitvizError(f"CKA needs at least {FEWEST} pictures, and a hundred to be steady; got {len(waiting)}.")
    yield waiting


def _unbiased_hsic(grams: Tensor) -> Tensor:
    """[layer, layer], as the inner products of U-centred matrices (Székely and Rizzo 2014), so all pairs at once."""
    count = grams.shape[-1]
    off_diagonal = 1 - torch.eye(count, dtype=grams.dtype, device=grams.device)
    grams = grams * off_diagonal
    rows = grams.sum(-1, keepdim=True) / (count - 2)
    centred = (grams - rows - rows.mT + rows.sum(-2, keepdim=True) / (count - 1)) * off_diagonal
    return einsum(centred, centred, "a row col, b row col -> a b") / (count * (count - 3))


class _Grams:
    """One model's Gram matrices of a batch. Each layer's features go into memory that every batch uses again."""

    def __init__(self, model: Model, most: int) -> None:
        self._model, self._most, self._size = model, most, tuple[int, ...]()
        self._held: list[Tensor] = []
        model.follow_changes()

    def of(self, feeds: list[Feed]) -> Tensor:
        """[layer, picture, picture]"""
        model, device = self._model, self._model.network.device
        if any(feed.size != (self._size if self._held else feeds[0].size) for feed in feeds):
            raise VitvizError("CKA needs every picture at one size; give one such as 224 or 448x672.")
        with working_on(device):
            self._size = feeds[0].size
            if not (outputs := model.layout_at(self._size).outputs[:-1]):
                raise VitvizError(UNKNOWN.format(model.name))
            self._held = self._held or [
                torch.empty(self._most, own.tokens.count * own.channels, dtype=torch.float32, device=device)
                for own in outputs
            ]
            together = model.structure.batches and all(own.picture_axis is not None for own in outputs)
            step = max(1, tokens_per_batch(model) // feeds[0].tokens) if together else 1
            for start in range(0, len(feeds), step):
                self._fill(outputs, feeds[start : start + step], start)
            # HSIC is blind to the mean, which would otherwise use up float32's digits.
            centred = (rows.sub_(rows.mean(0)) for held in self._held for rows in [held[: len(feeds)]])
            grams = torch.stack([rows @ rows.T for rows in centred]).cpu().double()
            if not grams.isfinite().all():
                raise not_finite(model.network.module)
        return grams

    def _fill(self, outputs: Sequence[Output], feeds: list[Feed], start: int) -> None:
        def keep(output: Output, held: Tensor, result: Tensor) -> None:
            by_picture = result.movedim(output.picture_axis or 0, 0)
            held[start : start + len(feeds)].view(by_picture.shape).copy_(by_picture)
            if output is outputs[-1]:
                raise PassEnded

        uses = {own.moment: partial(keep, own, held) for own, held in zip(outputs, self._held, strict=True)}
        pixels = stacked(feeds, self._model.network.device)
        if self._model.run(pixels, AtMoments(uses)).output is not None:
            raise VitvizError(UNKNOWN.format(self._model.name))

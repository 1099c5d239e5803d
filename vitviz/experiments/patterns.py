"""Each head's average pattern around its query, streamed over many pictures."""

import contextlib
from collections import Counter
from functools import cache
from typing import Unpack

import pandas as pd
import torch
from torch import Tensor

from vitviz.analysis.head_stats import head_columns
from vitviz.analysis.patterns import COLUMNS, OFFSET, OffsetMeter
from vitviz.capture.calls import Call
from vitviz.capture.interventions import EndsAfter
from vitviz.capture.observers import EachCall
from vitviz.datasets import Images, examples_of
from vitviz.errors import VitvizError
from vitviz.experiments.batched import Parts, each_batch
from vitviz.experiments.survey_feed import Feeder, reported
from vitviz.images import ReadingKeywords
from vitviz.models.devices import working_on
from vitviz.models.feed import Feed, stacked
from vitviz.models.model import Model
from vitviz.models.probe import not_finite
from vitviz.vocabulary import Progress, Size


def patterns(
    model: Model,
    images: Images,
    *,
    limit: int | None = None,
    seed: int = 0,
    size: Size = None,
    progress: Progress = iter,
    **reading: Unpack[ReadingKeywords],
) -> pd.DataFrame:
    """A row for each layer, head and offset (row, col) from a query to a key, in patches down and to the right.

    `weight` is the mean attention over the `pairs` of patches that lie so and may see each other. It takes pictures
    as `survey` does, and `progress` wraps a range of them, as tqdm does.
    """
    if not isinstance(model, Model):
        raise VitvizError(f"Patterns are of one result of vitviz.load; got {type(model).__name__}.")
    sources = examples_of(images, slices=model.slices, limit=limit, seed=seed)
    feeder, sums, parts = Feeder(reading=reading, shows=False), _Sums(model), Parts()
    with contextlib.closing(each_batch([model], [size], sources, feeder)) as batches:
        for batch in reported(batches, sources, progress):
            with working_on(model.network.device):
                parts.run([one.feeds[0] for one in batch], sums.add, together=model.structure.batches)
    if not sums.pictures:
        raise feeder.nothing_read()
    table = sums.table()
    table.attrs["skipped"] = feeder.skipped
    return table


def blank_patterns(model: Model, images: int) -> pd.DataFrame:
    alike = {"row": 0, "col": 0, "weight": 1.0, "pairs": 1, "images": images}
    return pd.DataFrame({"model": model.name} | head_columns(model.heads) | alike)


class _Sums:
    """Kept for each shape of input, since each has its own offsets."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._meter = cache(lambda placement, filled: OffsetMeter(placement, filled, model.network.device))
        self._sums: dict[tuple[int, OffsetMeter], Tensor] = {}
        self._counts: Counter[tuple[int, OffsetMeter]] = Counter()
        self.pictures = 0

    def add(self, feeds: list[Feed]) -> None:
        model, layout = self._model, self._model.layout_at(feeds[0].size)
        meters = [self._meter(layer, feeds[0].filled) for layer in layout.layers]
        layer_of = {call: layer for layer, calls in enumerate(layout.calls) for call in calls}
        found: list[list[Tensor]] = [[] for _ in meters]

        def measure(call: Call) -> None:
            if (layer := layer_of.get(call.number)) is not None:
                heads = layout.layers[layer].heads // len(layout.calls[layer])
                found[layer].append(meters[layer].sums(call.attention, heads))

        pixels = stacked(feeds, model.network.device)
        model.run(pixels, EachCall(measure), EndsAfter(layout.own_calls))
        for key, parts in zip(enumerate(meters), found, strict=True):
            if not (sums := torch.cat(parts)).isfinite().all():
                raise not_finite(model.network.module)
            self._sums.setdefault(key, torch.zeros_like(sums)).add_(sums)
            self._counts[key] += len(feeds)
        self.pictures += len(feeds)

    def table(self) -> pd.DataFrame:
        parts = [
            meter.table(sums, self._counts[layer, meter]).assign(layer=layer)
            for (layer, meter), sums in self._sums.items()
        ]
        table = pd.concat(parts).groupby(["layer", "head", *OFFSET], as_index=False).sum()
        table = table.assign(weight=table["weight"] / table["pairs"], model=self._model.name, images=self.pictures)
        return table[list(COLUMNS)]

"""Each head's average pattern around its query, streamed over many pictures."""

import contextlib
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Unpack

import pandas as pd
import torch
from torch import Tensor

from vitviz.analysis.head_stats import head_columns
from vitviz.analysis.patterns import COLUMNS, OFFSET, OffsetMeter
from vitviz.capture.calls import Call
from vitviz.capture.interventions import EndsAfter
from vitviz.capture.observers import EachCall
from vitviz.datasets import Example, Images, examples_of
from vitviz.errors import VitvizError
from vitviz.experiments.batched import Parts, each_batch, rescue
from vitviz.experiments.survey_feed import Feeder, Ready, reported
from vitviz.images import ReadingKeywords
from vitviz.models.devices import working_on
from vitviz.models.feed import stacked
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
    as `survey` does, and `progress` wraps a range of them, as tqdm does. If Ctrl-C or an error ends it, the exception
    has what is done as its `table`.
    """
    if not isinstance(model, Model):
        raise VitvizError(f"Patterns are of one result of vitviz.load; got {type(model).__name__}.")
    run = PatternRun(model.name, size, Feeder(reading=reading, shows=False))
    try:
        for _ in run.advance(model, examples_of(images, slices=model.slices, limit=limit, seed=seed), progress):
            pass
    except BaseException as error:
        if run.done:
            rescue(error, run.table(), len(run.done), "patterns")
        raise
    return run.table()


def blank_patterns(model: Model, images: int) -> pd.DataFrame:
    alike = {"row": 0, "col": 0, "weight": 1.0, "pairs": 1, "images": images}
    return pd.DataFrame({"model": model.name} | head_columns(model.heads) | alike)


@dataclass(frozen=True)
class _Done:
    """Replaced as a whole, so Ctrl-C leaves a batch whole or absent."""

    names: tuple[str, ...] = ()
    sums: dict[tuple[int, OffsetMeter], tuple[Tensor, int]] = field(default_factory=dict)
    """With their number of pictures, by layer and by shape of input, since each has its own offsets."""
    earlier: tuple[pd.DataFrame, ...] = ()


class PatternRun:
    """It can be left after any step, and keeps what is done. Unlike a survey it keeps only sums, for their size."""

    def __init__(self, model_name: str, size: Size, feeder: Feeder) -> None:
        self._model_name, self.size, self.feeder = model_name, size, feeder
        self._meter, self._done = cache(OffsetMeter), _Done()

    @property
    def done(self) -> tuple[str, ...]:
        return self._done.names

    def take_up(self, table: pd.DataFrame, names: Iterable[str]) -> None:
        """Starts from the table of those pictures."""
        sums = table[["layer", "head", *OFFSET, "pairs"]].assign(weight=table["weight"] * table["pairs"])
        self._done = _Done(tuple(names), earlier=(sums,))

    def advance(self, model: Model, examples: Iterable[Example], progress: Progress = iter) -> Generator[None]:
        """Yields after each batch of the pictures that are not done."""
        if done := set(self.done):
            examples = [one for one in examples if one.name not in done]
        self.feeder.skipped.clear()
        parts = Parts()
        with contextlib.closing(each_batch([model], [self.size], examples, self.feeder)) as batches:
            for batch in reported(batches, examples, progress):
                with working_on(model.network.device):
                    parts.run(batch, partial(self._add, model), together=model.structure.batches)
                yield

    def _add(self, model: Model, batch: Sequence[Ready]) -> None:
        feeds, device = [one.feeds[0] for one in batch], model.network.device
        layout = model.layout_at(feeds[0].size)
        meters = [self._meter(layer, feeds[0].filled, device) for layer in layout.layers]
        layer_of = {call: layer for layer, calls in enumerate(layout.calls) for call in calls}
        found: list[list[Tensor]] = [[] for _ in meters]

        def measure(call: Call) -> None:
            if (layer := layer_of.get(call.number)) is not None:
                heads = layout.layers[layer].heads // len(layout.calls[layer])
                found[layer].append(meters[layer].sums(call.attention, heads))

        model.run(stacked(feeds, device), EachCall(measure), EndsAfter(layout.own_calls))
        done, sums = self._done, {}
        for key, parts in zip(enumerate(meters), found, strict=True):
            if not (new := torch.cat(parts)).isfinite().all():
                raise not_finite(model.network.module)
            before, pictures = done.sums.get(key, (0, 0))
            sums[key] = new + before, pictures + len(batch)
        self._done = replace(done, names=(*done.names, *(one.name for one in batch)), sums=done.sums | sums)

    def table(self) -> pd.DataFrame:
        if not (done := self._done).names:
            raise self.feeder.nothing_read()
        parts = [meter.table(*sums).assign(layer=layer) for (layer, meter), sums in done.sums.items()]
        table = pd.concat([*done.earlier, *parts]).groupby(["layer", "head", *OFFSET], as_index=False).sum()
        table = table.assign(weight=table["weight"] / table["pairs"], model=self._model_name, images=len(done.names))
        table.attrs["skipped"] = list(self.feeder.skipped)
        return table[list(COLUMNS)]

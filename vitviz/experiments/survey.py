"""Head statistics over many pictures, streamed in batches."""

import contextlib
import tempfile
from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import groupby, islice
from typing import TypeVar, Unpack, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from vitviz.analysis.columns import LABEL
from vitviz.analysis.head_stats import HeadMeter, own_axes
from vitviz.analysis.tables import csv_parts, layer_numbers
from vitviz.capture.calls import Call, fold
from vitviz.capture.interventions import EndsAfter, LinearLayers
from vitviz.capture.mode import Intervention, Observer
from vitviz.core.attention import Factored
from vitviz.datasets import Example, Images, examples_of
from vitviz.datasets.items import Label
from vitviz.datasets.labels import Labels, class_folders
from vitviz.errors import OutOfMemoryError, VitvizError, tell
from vitviz.experiments.own_statistics import Statistics, check_statistics, own_numbers
from vitviz.experiments.survey_feed import Feeder, Ready
from vitviz.experiments.survey_rows import Rows
from vitviz.fast.shortcuts import RoundedLinear, bfloat16_pays
from vitviz.files import Names
from vitviz.images import Picture, PictureSource, ReadingKeywords
from vitviz.models.devices import working_on
from vitviz.models.feed import Feed
from vitviz.models.layout import Layout
from vitviz.models.model import Model, same_view
from vitviz.models.probe import not_finite
from vitviz.vocabulary import Precision, Size

Source = TypeVar("Source", bound=PictureSource)

# On a CPU, a larger batch's activations fall out of cache and out of the allocator's reused memory.
TOKENS_PER_BATCH = {"cpu": 1600}
GPU_TOKENS_PER_BATCH = 16_000
DECODERS = {"cpu": 1}
GPU_DECODERS = 8


def survey(
    model: Model | Sequence[Model],
    images: Images,
    *,
    labels: Labels | None = None,
    statistics: Statistics | None = None,
    limit: int | None = None,
    seed: int = 0,
    size: Size = None,
    precision: Precision = "float32",
    **reading: Unpack[ReadingKeywords],
) -> pd.DataFrame:
    """`head_stats` for each picture of a folder, a batch, a data set or a loader, with its names and geometry.

    Labels come from a data set, from class folders or from the CSV file `labels`, and go in a column `label`.
    Each of `statistics` is a further column: a function from a picture's trace to [layer][head].
    `limit` takes a seeded random sample. Several models see the same part of each picture. Unreadable
    pictures are skipped with a warning, and listed in `table.attrs["skipped"]`. If Ctrl-C or an error ends it, the
    exception has what is done as its `table`, and a note that names a CSV file of it.
    """
    models = [model] if isinstance(model, Model) else model
    running = Survey(models, size, precision, feeder=Feeder(reading=reading, shows=False), statistics=statistics or {})
    sources = examples_of(images, labels=labels, slices=models[0].slices, limit=limit, seed=seed)
    try:
        for _ in running.advance(sources):
            pass
    except BaseException as error:
        if running.done:
            _rescue(running, error)
        raise
    return running.table()


def _rescue(running: "Survey", error: BaseException) -> None:
    """A script ends with its exception, so the table goes to a file too."""
    table = vars(error)["table"] = running.table()
    error.add_note(f"The {running.done:,} pictures that were surveyed are in this exception's `table`.")
    with contextlib.suppress(OSError):  # the first error is the one to report
        with tempfile.NamedTemporaryFile(prefix="vitviz-survey-", suffix=".csv", delete=False) as file:
            file.writelines(csv_parts(table))
        error.add_note(f"They are also saved in {file.name}, for vitviz.read_table.")


def each_batch(
    models: Sequence[Model], sizes: Sequence[Size], sources: Iterable[PictureSource | Example], feeder: Feeder
) -> Generator[list[Ready]]:
    """Pictures that are ready for each model at its size, as many of one shape as suit the device."""
    for model in models:
        with working_on(model.network.device):
            model.follow_changes()
    device = models[0].network.device.type
    budget = TOKENS_PER_BATCH.get(device, GPU_TOKENS_PER_BATCH)

    def feed(picture: Picture) -> list[Feed]:
        return [model.feed(picture, size) for model, size in zip(models, sizes, strict=True)]

    workers, ahead = DECODERS.get(device, GPU_DECODERS), budget // 100
    with contextlib.closing(feeder.each_ready(sources, feed, workers, ahead, models[0].slices)) as ready:
        for _, alike in groupby(ready, key=lambda one: [(feed.size, feed.filled) for feed in one.feeds]):
            for first in alike:
                tokens = max(feed.tokens for feed in first.feeds)
                yield [first, *islice(alike, max(0, budget // tokens - 1))]  # noqa: B031 - the same group


@dataclass(eq=False)
class Survey:
    """A survey under way. It can be left after any step, and keeps what is done."""

    models: Sequence[Model]
    size: Size = None
    precision: Precision = "float32"
    same_part: bool = True
    feeder: Feeder = field(default_factory=Feeder)
    statistics: Statistics = field(default_factory=dict)
    _labels: dict[str, Label] = field(default_factory=dict)
    _names: Names = field(default_factory=Names)
    _rounded: defaultdict[str, RoundedLinear] = field(default_factory=lambda: defaultdict(RoundedLinear))
    _largest_batch: int = 2**16

    def __post_init__(self) -> None:
        if self.precision not in ("float32", "bfloat16"):
            raise VitvizError(f"The precision is float32 or bfloat16; got {self.precision!r}.")
        if len({model.name for model in self.models}) != len(self.models) or not self.models:
            raise VitvizError("A survey needs at least one model, and a different name for each.")
        if any(_axes_of(model) != _axes_of(self.models[0]) for model in self.models):
            raise VitvizError("Models of pictures, of clips and of spectrograms take other inputs; survey them apart.")
        check_statistics(self.statistics)

    @cached_property
    def rows(self) -> Rows:
        heads = {model.name: model.heads for model in self.models}
        return Rows(heads, with_uniform=self._with_uniform, own=[*_axes_of(self.models[0]), *self.statistics])

    @property
    def _with_uniform(self) -> bool:
        return any(
            model.network.preprocessing.pads
            or model.slices
            or not all(layer.is_plain for layer in model.structure.layout.layers)
            for model in self.models
        )

    @property
    def done(self) -> int:
        return len(self.rows.places)

    @property
    def skipped(self) -> list[str]:
        return self.feeder.skipped

    def advance(self, sources: Iterable[Source | Example]) -> Generator[list[Source]]:
        """Yields each batch's pictures once they are in the table."""
        with contextlib.closing(each_batch(self.models, self._sizes, sources, self.feeder)) as batches:
            for batch in batches:
                self._add(batch)
                yield [cast(Source, one.example.source) for one in batch]

    @property
    def _sizes(self) -> list[Size]:
        return same_view(self.models, self.size, same_part=self.same_part)

    def table(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        """Of the pictures named, in that order; by default of all."""
        if not self.done:
            raise VitvizError(
                self.skipped[0] if self.skipped else "There are no pictures to survey; give at least one."
            )
        names = names or list(self.rows.places)
        table = self.rows.table(names)
        if labels := self._labels or class_folders(names):
            table.insert(2, LABEL, table["image"].map(labels).infer_objects())
        table.attrs["skipped"] = list(self.skipped)
        return table

    def _add(self, batch: list[Ready]) -> None:
        parts = []
        for at, (model, size) in enumerate(zip(self.models, self._sizes, strict=True)):
            feeds = [one.feeds[at] for one in batch]
            with working_on(model.network.device):
                values = self._measured(model, feeds).double()
                layers = model.layout_at(feeds[0].size).layers
            if self.statistics:
                values = torch.cat([values, torch.stack([self._own(model, size, one) for one in batch])], 2)
            shared = torch.from_numpy(layer_numbers(layers, feeds[0].filled, with_uniform=self._with_uniform))
            parts.append(torch.cat([values, shared.expand(len(feeds), -1, -1)], 2))
        names = [self._names.unused(one.name) for one in batch]
        labels = zip(names, (one.example.label for one in batch), strict=True)
        self._labels.update((name, label) for name, label in labels if label is not None)
        self.rows.add(names, torch.cat(parts, 1).numpy())
        for one in batch:
            for note in (*one.notes, *one.feeds[0].notes):
                tell(note)

    def _own(self, model: Model, size: Size, one: Ready) -> Tensor:
        """[head, statistic], from a second pass, since the first keeps no attention."""
        picture = replace(
            self.feeder.open(one.example, self.feeder.ranges or {}, model.slices), name=one.name, notes=()
        )
        return torch.from_numpy(own_numbers(self.statistics, model.trace(picture, size=size)))

    def _measured(self, model: Model, feeds: list[Feed]) -> Tensor:
        """[picture, head, statistic]"""
        most = self._largest_batch if model.structure.batches else 1
        if len(feeds) > most:
            return torch.cat([self._measured(model, feeds[at : at + most]) for at in range(0, len(feeds), most)])
        device, layout = model.network.device, model.layout_at(feeds[0].size)
        measures = _Measures(layout, feeds[0].filled, device, _axes_of(model).values())
        parts: list[Intervention] = [measures, EndsAfter(layout.calls[-1][-1] + 1)]
        if self.precision == "bfloat16" and has_bfloat16(device):
            parts.append(LinearLayers(self._rounded[model.name], after_calls=1))  # the first is the most sensitive
        try:
            model.run(torch.from_numpy(np.stack([feed.pixels for feed in feeds])), *parts)
        except OutOfMemoryError:
            if len(feeds) == 1:
                raise
            self._largest_batch = len(feeds) // 2
        else:
            values = torch.cat([layer.unflatten(0, (len(feeds), -1)) for layer in measures.statistics], 1).cpu()
            if values[..., 0].isnan().any():
                raise not_finite(model.network.module)
            return values
        return self._measured(model, feeds)


def _axes_of(model: Model) -> dict[str, int]:
    return own_axes(len(model.network.size), is_spectrogram=model.network.preprocessing.medium == "spectrogram")


class _Measures(Observer, Intervention):
    """Measures each layer. Where it can, the same walk over the weights gives the model the layer's output."""

    def __init__(self, layout: Layout, filled: tuple[int, ...], device: torch.device, axes: Iterable[int]) -> None:
        meter_for = cache(lambda layer: HeadMeter(layer, filled, device, axes))
        pairs = zip(layout.calls, layout.layers, strict=True)
        self._meters = {call: meter_for(layer) for calls, layer in pairs for call in calls}
        self.statistics: list[Tensor] = []

    def attend(self, call: Call) -> Tensor | None:
        if call.number not in self._meters or not isinstance(call.attention, Factored):
            return None
        statistics, output = self._meters.pop(call.number).measure(call.attention, fold(call.values).float())
        self.statistics.append(statistics)
        return None if output is None else output.to(call.values.dtype)

    def heard(self, call: Call) -> None:
        if call.number in self._meters:
            self.statistics.append(self._meters.pop(call.number).measure(call.attention)[0])


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cpu" and not bfloat16_pays():
        tell("This CPU is no faster in bfloat16, so the survey runs in float32.")
        return False
    return True

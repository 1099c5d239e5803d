"""Head statistics over many pictures, streamed in batches."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Unpack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from vitviz.analysis.columns import LABEL
from vitviz.analysis.head_stats import HeadMeter, own_axes
from vitviz.analysis.tables import layer_numbers
from vitviz.capture.calls import Call, fold
from vitviz.capture.interventions import EndsAfter, LinearLayers
from vitviz.capture.mode import Intervention, Observer
from vitviz.core.attention import Factored
from vitviz.core.layer import Placement
from vitviz.datasets import Images, examples_of
from vitviz.datasets.items import Label
from vitviz.datasets.labels import Labels, class_folders
from vitviz.errors import VitvizError, tell
from vitviz.experiments.batched import Batched
from vitviz.experiments.own_statistics import Statistics, check_statistics, own_numbers
from vitviz.experiments.survey_feed import Feeder, Ready
from vitviz.experiments.survey_rows import Rows
from vitviz.fast.shortcuts import RoundedLinear, bfloat16_pays
from vitviz.images import ReadingKeywords
from vitviz.models.batching import folds_pictures_first
from vitviz.models.devices import working_on
from vitviz.models.feed import Feed, stacked
from vitviz.models.layout import Layout
from vitviz.models.model import Model
from vitviz.models.probe import not_finite
from vitviz.vocabulary import Precision, Size

METERS_KEPT = 8  # each holds the distances of one kind of layer at one size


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
    running.finish(examples_of(images, labels=labels, slices=models[0].slices, limit=limit, seed=seed))
    return running.table()


@dataclass(eq=False)
class Survey(Batched[Rows]):
    statistics: Statistics = field(default_factory=dict)
    _labels: dict[str, Label] = field(default_factory=dict)
    _rounded: defaultdict[str, RoundedLinear] = field(default_factory=lambda: defaultdict(RoundedLinear))
    _meter_for: Callable[..., HeadMeter] = field(default_factory=lambda: lru_cache(METERS_KEPT)(HeadMeter))

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(_axes_of(model) != _axes_of(self.models[0]) for model in self.models):
            raise VitvizError("Models of pictures, of clips and of spectrograms take other inputs; survey them apart.")
        check_statistics(self.statistics)

    def new_rows(self) -> Rows:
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

    def table(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        table = super().table(names := self.named(names))
        if labels := self._labels or class_folders(names):
            table.insert(2, LABEL, table["image"].map(labels).infer_objects())
        return table

    def measure(self, batch: list[Ready]) -> np.ndarray:
        parts = []
        for at, (model, size) in enumerate(zip(self.models, self.sizes, strict=True)):
            feeds = [one.feeds[at] for one in batch]
            with working_on(model.network.device):
                together = len(feeds) > 1 and folds_pictures_first(model, feeds[0].size)
                values = torch.cat(self.parts.run(feeds, partial(self._measured, model), together=together)).double()
                layers = model.layout_at(feeds[0].size).layers
            if self.statistics:
                values = torch.cat([values, torch.stack([self._own(model, size, one) for one in batch])], 2)
            shared = torch.from_numpy(layer_numbers(layers, feeds[0].filled, with_uniform=self._with_uniform))
            parts.append(torch.cat([values, shared.expand(len(feeds), -1, -1)], 2))
        return torch.cat(parts, 1).numpy()

    def note_names(self, names: list[str], batch: list[Ready]) -> None:
        labels = zip(names, (one.example.label for one in batch), strict=True)
        self._labels.update((name, label) for name, label in labels if label is not None)

    def _own(self, model: Model, size: Size, one: Ready) -> Tensor:
        """[head, statistic], from a second pass, since the first keeps no attention."""
        picture = replace(
            self.feeder.open(one.example, self.feeder.ranges or {}, model.slices), name=one.name, notes=()
        )
        return torch.from_numpy(own_numbers(self.statistics, model.trace(picture, size=size)))

    def _measured(self, model: Model, feeds: list[Feed]) -> Tensor:
        """[picture, head, statistic]"""
        device, layout = model.network.device, model.layout_at(feeds[0].size)
        axes = tuple(_axes_of(model).values())
        measures = _Measures(layout, len(feeds), lambda layer: self._meter_for(layer, feeds[0].filled, device, axes))
        parts: list[Intervention] = [measures, EndsAfter(layout.own_calls)]
        if self.precision == "bfloat16" and has_bfloat16(device):
            parts.append(LinearLayers(self._rounded[model.name], after_calls=1))  # the first is the most sensitive
        model.run(stacked(feeds, device), *parts)
        values = torch.cat([layer.unflatten(0, (len(feeds), -1)) for layer in measures.statistics], 1).cpu()
        if values[..., 0].isnan().any():
            raise not_finite(model.network.module)
        return values


def _axes_of(model: Model) -> dict[str, int]:
    return own_axes(len(model.network.size), is_spectrogram=model.network.preprocessing.is_spectrogram)


class _Measures(Observer, Intervention):
    """Measures each layer. Where it can, the same walk over the weights gives the model the layer's output."""

    def __init__(self, layout: Layout, pictures: int, meter_for: Callable[[Placement], HeadMeter]) -> None:
        pairs = zip(layout.calls, layout.layers, strict=True)
        self._meters = {call: meter_for(layer) for calls, layer in pairs for call in calls}
        self._pictures = pictures
        self.statistics: list[Tensor] = []

    def attend(self, call: Call) -> Tensor | None:
        if call.number not in self._meters or not isinstance(call.attention, Factored):
            return None
        meter, values = self._meters.pop(call.number), fold(call.values).float()
        statistics, output = meter.measure(call.attention, values, self._pictures)
        self.statistics.append(statistics)
        return None if output is None else output.to(call.values.dtype)

    def heard(self, call: Call) -> None:
        if call.number in self._meters:
            self.statistics.append(self._meters.pop(call.number).measure(call.attention, pictures=self._pictures)[0])


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cpu" and not bfloat16_pays():
        tell("This CPU is no faster in bfloat16, so the survey runs in float32.")
        return False
    return True

"""Head statistics over many pictures, streamed in batches."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from vitviz.analysis.head_stats import STATISTICS, HeadMeter, head_columns
from vitviz.analysis.tables import GEOMETRY, geometry
from vitviz.attention import Attention, Factored
from vitviz.errors import OutOfMemoryError, PictureError, VitvizError, tell
from vitviz.files import unused_name
from vitviz.folders import each_picture, sample
from vitviz.images import PictureSource, open_picture
from vitviz.models.capture import Call, Capture, Enough, Operation
from vitviz.models.model import Feed, Model, same_view
from vitviz.models.preprocessing import Size
from vitviz.models.probe import not_finite
from vitviz.models.rounded_linear import RoundedLinear

Precision = Literal["float32", "bfloat16"]

# On a CPU, a larger batch's activations fall out of cache and out of the allocator's reused memory.
TOKENS_PER_BATCH = {"cpu": 1600}
GPU_TOKENS_PER_BATCH = 16_000
DECODERS = {"cpu": 1}
GPU_DECODERS = 8


def survey(
    model: Model | Sequence[Model],
    images: PictureSource | Iterable[PictureSource],
    *,
    limit: int | None = None,
    seed: int = 0,
    size: Size = None,
    precision: Precision = "float32",
) -> pd.DataFrame:
    """`head_stats` for each picture of a folder or an iterable, with model, image and geometry columns.

    `limit` takes a seeded random sample. Several models see the same part of each picture. Unreadable
    pictures are skipped with a warning, and listed in `table.attrs["skipped"]`.
    """
    running = Survey([model] if isinstance(model, Model) else model, size=size, precision=precision)
    for _ in running.advance(sample(each_picture(images), limit, seed)):
        pass
    return running.table()


@dataclass(frozen=True, eq=False)
class _Ready:
    source: PictureSource
    name: str
    feeds: list[Feed]
    notes: tuple[str, ...]


@dataclass(eq=False)
class Survey:
    """A survey under way. It can be left after any step, and keeps what is done."""

    models: Sequence[Model]
    size: Size = None
    precision: Precision = "float32"
    same_part: bool = True
    skipped: list[str] = field(default_factory=list)
    _names: dict[str, None] = field(default_factory=dict)
    # One buffer for each model: a small table for each batch would pin the freed activations around it in the heap.
    _rows: defaultdict[str, bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    _rounded: defaultdict[str, RoundedLinear] = field(default_factory=lambda: defaultdict(RoundedLinear))
    _largest_batch: int = 2**16

    def __post_init__(self) -> None:
        if self.precision not in ("float32", "bfloat16"):
            raise VitvizError(f"The precision is float32 or bfloat16; got {self.precision!r}.")
        if len({model.name for model in self.models}) != len(self.models) or not self.models:
            raise VitvizError("A survey needs at least one model, and a different name for each.")

    def advance(self, sources: Iterable[PictureSource]) -> Iterator[list[PictureSource]]:
        """Yields each batch's pictures once they are in the table."""
        sizes = same_view(self.models, self.size, same_part=self.same_part)
        device = self.models[0].network.device.type
        budget = TOKENS_PER_BATCH.get(device, GPU_TOKENS_PER_BATCH)
        ready = self._prepared(iter(sources), sizes, DECODERS.get(device, GPU_DECODERS), ahead=budget // 100)
        for _, alike in groupby(ready, key=lambda one: [feed.pixels.shape for feed in one.feeds]):
            for first in alike:
                tokens = max(feed.tokens.count for feed in first.feeds)
                batch = [first, *islice(alike, max(0, budget // tokens - 1))]  # noqa: B031 - draws from the same group
                self._add(batch)
                yield [one.source for one in batch]

    @property
    def done(self) -> int:
        return len(self._names)

    def table(self) -> pd.DataFrame:
        if not self._names:
            raise VitvizError(
                self.skipped[0] if self.skipped else "There are no pictures to survey; give at least one."
            )
        parts = []
        for model in self.models:
            columns = {"model": model.name, "image": pd.Index(list(self._names)).repeat(sum(model.heads))}
            columns |= {name: np.tile(column, self.done) for name, column in head_columns(model.heads).items()}
            numbers = np.frombuffer(self._rows[model.name]).reshape(-1, len(STATISTICS) + len(GEOMETRY))
            parts.append(pd.DataFrame(columns | dict(zip((*STATISTICS, *GEOMETRY), numbers.T, strict=True))))
        counts = {name: int for name in GEOMETRY if not name.startswith("patch")}
        table = pd.concat(parts, ignore_index=True).astype(counts)
        table.attrs["skipped"] = list(self.skipped)
        return table

    def _prepared(
        self, sources: Iterator[PictureSource], sizes: list[Size], workers: int, ahead: int
    ) -> Iterator[_Ready]:
        """Pictures are decoded while the model works, and only their small inputs are kept."""

        def prepare(source: PictureSource) -> _Ready:
            picture = open_picture(source)
            feeds = [model.feed(picture, size) for model, size in zip(self.models, sizes, strict=True)]
            return _Ready(source, picture.name, feeds, picture.notes)

        waiting: deque[Future[_Ready]] = deque()
        pool = ThreadPoolExecutor(workers)
        try:
            while True:
                # A stream may reuse one array for every frame.
                coming = (
                    one.copy() if isinstance(one, np.ndarray) else one for one in islice(sources, ahead - len(waiting))
                )
                waiting += (pool.submit(prepare, source) for source in coming)
                if not waiting:
                    return
                try:
                    yield waiting.popleft().result()
                except PictureError as error:
                    self.skipped.append(str(error))
                    tell(f"Skipped: {error}")
        finally:
            pool.shutdown(cancel_futures=True)

    def _add(self, batch: list[_Ready]) -> None:
        feeds = list(zip(*(one.feeds for one in batch), strict=True))
        measured = [self._measured(model, list(own)) for model, own in zip(self.models, feeds, strict=True)]
        for model, own, values in zip(self.models, feeds, measured, strict=True):
            shape = torch.tensor(list(geometry(own[0].tokens).values()), dtype=torch.float64)
            self._rows[model.name] += (
                torch.cat([values.double(), shape.expand(*values.shape[:2], -1)], 2).numpy().tobytes()
            )
        for one in batch:
            self._names[unused_name(one.name, self._names)] = None
            for note in (*one.notes, *one.feeds[0].notes):
                tell(note)

    def _measured(self, model: Model, feeds: list[Feed]) -> Tensor:
        """[picture, head, statistic]"""
        most = self._largest_batch if model.structure.batches else 1
        if len(feeds) > most:
            return torch.cat([self._measured(model, feeds[at : at + most]) for at in range(0, len(feeds), most)])
        device = model.network.device
        rounded = self._rounded[model.name] if self.precision == "bfloat16" and has_bfloat16(device) else None
        capture = _Measure(HeadMeter(feeds[0].tokens, device), sum(model.structure.calls), rounded)
        try:
            model.run(torch.from_numpy(np.stack([feed.pixels for feed in feeds])), capture)
        except OutOfMemoryError:
            if len(feeds) == 1:
                raise
            self._largest_batch = len(feeds) // 2
        else:
            values = torch.cat([layer.unflatten(0, (len(feeds), -1)) for layer in capture.values], 1).cpu()
            if values[..., 0].isnan().any():
                raise not_finite()
            return values
        return self._measured(model, feeds)


class _Measure(Capture):
    def __init__(self, meter: HeadMeter, calls: int, rounded: RoundedLinear | None) -> None:
        super().__init__()
        self._meter, self._calls, self._rounded = meter, calls, rounded
        self.values: list[Tensor] = []

    def apply(self, operation: Operation, *args: Any, **kwargs: Any) -> Any:
        if operation is F.linear and self._rounded and self.shapes:  # the first attention is the most sensitive
            return self._rounded(*args, **kwargs)
        return super().apply(operation, *args, **kwargs)

    def attend(self, attention: Factored, values: Tensor) -> tuple[Tensor, Factored] | None:
        output = self._measure(attention, values.float())
        return None if output is None else (output.to(values.dtype), attention)

    def heard(self, call: Call) -> None:
        if len(self.values) < len(self.shapes):  # this one did not come through `attend`
            self._measure(call.attention, None)
        if len(self.values) == self._calls:
            raise Enough

    def _measure(self, attention: Attention, values: Tensor | None) -> Tensor | None:
        with torch.autocast(attention.device.type, enabled=False):
            statistics, output = self._meter.measure(attention, values)
        self.values.append(statistics)
        return output


def has_bfloat16(device: torch.device) -> bool:
    """A CPU without the instructions would only be slower."""
    if device.type == "cpu" and not any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name):
        tell("This CPU has no bfloat16 instructions, so the survey runs in float32, which is faster here.")
        return False
    return True

"""What a survey and an evaluation share: pictures in batches, a few numbers kept of each, and leaving at any step."""

import contextlib
import tempfile
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, islice
from typing import Any, ClassVar, Generic, TypeVar, cast

import numpy as np
import pandas as pd

from vitviz.analysis.tables import csv_parts
from vitviz.datasets import Example
from vitviz.errors import OutOfMemoryError, VitvizError, tell
from vitviz.experiments.survey_feed import Feeder, Ready
from vitviz.files import InputFile, Names
from vitviz.images import PictureSource
from vitviz.models.batching import typical_tokens
from vitviz.models.model import Model, same_view
from vitviz.vocabulary import Precision, Size

Source = TypeVar("Source", bound=PictureSource)
Item = TypeVar("Item")
Result = TypeVar("Result")

# On a CPU, a larger batch's activations fall out of cache and out of the allocator's reused memory.
TOKENS_PER_BATCH = {"cpu": 1600}
GPU_TOKENS_PER_BATCH = 16_000
DECODERS = {"cpu": 1}
GPU_DECODERS = 8


def tokens_per_batch(model: Model) -> int:
    return TOKENS_PER_BATCH.get(model.network.device.type, GPU_TOKENS_PER_BATCH)


@dataclass(eq=False)
class Parts:
    """Does work on as many items at a time as the device has memory for."""

    largest: int = 2**16

    def run(self, items: list[Item], work: Callable[[list[Item]], Result], *, together: bool = True) -> list[Result]:
        results = []
        while items:
            some = items[: self.largest if together else 1]
            try:
                results.append(work(some))
                items = items[len(some) :]
            except OutOfMemoryError:
                if len(some) == 1:
                    raise
                self.largest = len(some) // 2
        return results


def each_batch(
    models: Sequence[Model], sizes: Sequence[Size], sources: Iterable[PictureSource | Example], feeder: Feeder
) -> Generator[list[Ready]]:
    """Pictures that are ready for each model at its size, as many of one shape as suit the device."""
    for model in models:
        model.follow_changes()
    budget, workers = tokens_per_batch(models[0]), DECODERS.get(models[0].network.device.type, GPU_DECODERS)
    with contextlib.closing(feeder.each_ready(sources, models, sizes, workers, budget // 100)) as ready:
        for _, alike in groupby(ready, key=lambda one: [(feed.size, feed.filled) for feed in one.feeds]):
            for first in alike:
                tokens = max(map(typical_tokens, models, (feed.tokens for feed in first.feeds)))
                yield [first, *islice(alike, max(0, budget // tokens - 1))]  # noqa: B031 - the same group


def rescue(error: BaseException, table: pd.DataFrame, pictures: int, noun: str) -> None:
    """A script ends with its exception, so what is done by then goes to a file too."""
    vars(error)["table"] = table
    error.add_note(f"The {pictures:,} pictures that are done are in this exception's `table`.")
    with contextlib.suppress(OSError):  # the first error is the one to report
        with tempfile.NamedTemporaryFile(prefix=f"vitviz-{noun}-", suffix=".csv", delete=False) as file:
            file.writelines(csv_parts(table))
        error.add_note(f"They are also saved in {file.name}, for vitviz.read_table.")


class Kept:
    """Each picture's numbers, in float64 and all of one shape."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.places: dict[str, int] = {}
        # One buffer: a small table for each batch would pin the freed activations around it in the heap.
        self._buffer = bytearray()
        self._stride = 8 * int(np.prod(shape))

    def add(self, names: Sequence[str], numbers: np.ndarray) -> None:
        """The names go in last and at once, so Ctrl-C leaves a batch whole or absent."""
        places = {name: place for place, name in enumerate(names, len(self._buffer) // self._stride)}
        self._buffer += numbers.tobytes()
        self.places.update(places)

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """[picture, *shape]"""
        starts = (self.places[name] * self._stride for name in names)
        parts = bytearray()
        for start in starts:
            parts += self._buffer[start : start + self._stride]
        return np.frombuffer(parts).reshape(-1, *self.shape)

    def table(self, names: Sequence[str]) -> pd.DataFrame:
        raise NotImplementedError


OwnRows = TypeVar("OwnRows", bound=Kept)


@dataclass(eq=False)
class Batched(Generic[OwnRows]):
    """A run over many pictures. It can be left after any step, and keeps what is done."""

    models: Sequence[Model]
    size: Size = None
    precision: Precision = "float32"
    same_part: bool = True
    feeder: Feeder = field(default_factory=Feeder)
    _names: Names = field(default_factory=Names)
    parts: Parts = field(default_factory=Parts)
    noun: ClassVar[str] = "survey"

    def __post_init__(self) -> None:
        if self.precision not in ("float32", "bfloat16"):
            raise VitvizError(f"The precision is float32 or bfloat16; got {self.precision!r}.")
        if len({model.name for model in self.models}) != len(self.models) or not self.models:
            raise VitvizError(f"The {self.noun} needs at least one model, and a different name for each.")

    def new_rows(self) -> OwnRows:
        raise NotImplementedError

    def measure(self, batch: list[Ready]) -> np.ndarray:
        """[picture, *rows.shape]"""
        raise NotImplementedError

    def note_names(self, names: list[str], batch: list[Ready]) -> None:
        """Told before a batch is kept. Two pictures may have come under one name."""

    @cached_property
    def rows(self) -> OwnRows:
        return self.new_rows()

    @property
    def done(self) -> int:
        return len(self.rows.places)

    @property
    def skipped(self) -> list[str]:
        return self.feeder.skipped

    @property
    def sizes(self) -> list[Size]:
        return same_view(self.models, self.size, same_part=self.same_part)

    @property
    def settings(self) -> tuple[Any, ...]:
        """What decides the numbers, besides the models and the pictures."""
        return self.size, self.same_part, self.precision, self.feeder.reading

    def digest_of(self, file: InputFile) -> str:
        """Of all that is read for one picture."""
        return file.digest

    def advance(self, sources: Iterable[Source | Example]) -> Generator[list[Source]]:
        """Yields each batch's pictures once they are in the table."""
        with contextlib.closing(each_batch(self.models, self.sizes, sources, self.feeder)) as batches:
            for batch in batches:
                self._add(batch)
                yield [cast(Source, one.example.source) for one in batch]

    def _add(self, batch: list[Ready]) -> None:
        numbers = self.measure(batch)  # first, so that a batch that is interrupted uses up no names
        names = [self._names.unused(one.name) for one in batch]
        self.note_names(names, batch)
        self.rows.add(names, numbers)
        for one in batch:
            for note in (*one.notes, *one.feeds[0].notes):
                tell(note)

    def finish(self, sources: Iterable[PictureSource | Example]) -> None:
        try:
            for _ in self.advance(sources):
                pass
        except BaseException as error:
            if self.done:
                rescue(error, self.table(), self.done, self.noun)
            raise

    def named(self, names: Sequence[str] | None) -> Sequence[str]:
        """By default all that are done."""
        if not self.done:
            raise self.feeder.nothing_read()
        return names or list(self.rows.places)

    def table(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        """Of the pictures named, in that order; by default of all."""
        table = self.rows.table(self.named(names))
        table.attrs["skipped"] = list(self.skipped)
        return table

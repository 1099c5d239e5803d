"""A survey's pictures, decoded while the model works. The deep ones all get one range from black to white."""

import pickle
import tempfile
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO

from vitviz.datasets import Example
from vitviz.errors import PictureError, UnstatedError, VitvizError, tell
from vitviz.files import InputFile, cannot_write
from vitviz.images import (
    Picture,
    PictureSource,
    ReadingKeywords,
    UnmeasuredError,
    extent_of,
    open_picture,
    range_note,
)
from vitviz.images.arrays import Array, arranged, unshown_input
from vitviz.images.brightness import ranges_of
from vitviz.models.feed import Feed
from vitviz.models.model import Model
from vitviz.vocabulary import Progress, Ranges, Size


@dataclass(frozen=True, eq=False)
class Ready:
    """Only a picture's small inputs are kept."""

    example: Example
    name: str
    feeds: list[Feed]
    notes: tuple[str, ...]
    size: tuple[int, int]
    """(width, height) of the upright picture."""
    turn: int | None


@dataclass(eq=False)
class Feeder:
    ranges: Ranges | None = None
    """Measured when the first deep picture comes, over it and all that follow; so an 8-bit set is read once."""
    skipped: list[str] = field(default_factory=list)
    reading: ReadingKeywords = field(default_factory=ReadingKeywords)
    shows: bool = True
    """False where only the pictures' feeds are used."""

    def measure(self, sources: Iterable[PictureSource | Example], slices: int | None = None) -> None:
        self.ranges = ranges_of(extent_of(Example.of(one).source, slices=slices, **self.reading) for one in sources)
        for numbers, shown in self.ranges.items():
            tell(f"In all the pictures of deep {numbers}, {range_note(shown)}")

    def open(self, example: Example, ranges: Ranges, slices: int | None) -> Picture:
        return open_picture(example.source, ranges, with_digest=True, slices=slices, **self.reading)

    def nothing_read(self) -> VitvizError:
        return VitvizError(self.skipped[0] if self.skipped else "There are no pictures; give at least one.")

    def each_ready(
        self,
        sources: Iterable[PictureSource | Example],
        models: Sequence[Model],
        sizes: Sequence[Size],
        workers: int,
        ahead: int,
    ) -> Generator[Ready]:
        """With a feed for each model at its size."""
        slices = models[0].slices

        def ready(example: Example, ranges: Ranges) -> Ready:
            if not self.shows and self.reading == {"normalized": True} and isinstance(example.source, Array):
                picture = unshown_input(arranged(example.source, slices), example.name)
            else:
                picture = self.open(example, ranges, slices)
            told = tuple(map(range_note, ranges.values()))  # once, for the whole set
            notes = tuple(note for note in picture.notes if not note.endswith(told))
            feeds = [model.feed(picture, size) for model, size in zip(models, sizes, strict=True)]
            return Ready(example, example.name or picture.name, feeds, notes, picture.image.size, picture.turn)

        is_stream = not isinstance(sources, Sequence)
        coming: Iterator[Example] = map(Example.of, sources)
        coming = map(Example.detached, coming) if is_stream else coming
        waiting: deque[tuple[Example, Future[Ready]]] = deque()
        with ExitStack() as stack:
            pool = ThreadPoolExecutor(workers)
            stack.callback(pool.shutdown, cancel_futures=True)
            while True:
                for source in islice(coming, ahead - len(waiting)):
                    waiting.append((source, pool.submit(ready, source, self.ranges or {})))
                if not waiting:
                    return
                source, future = waiting.popleft()
                try:
                    yield future.result()
                except UnstatedError:
                    raise
                except PictureError as error:
                    if isinstance(error, UnmeasuredError) and self.ranges is None:
                        rest = chain([source], [later for later, _ in waiting], coming)
                        waiting.clear()
                        again = _Spool(rest, stack.enter_context(tempfile.TemporaryFile())) if is_stream else list(rest)
                        self.measure(again, slices)
                        coming = iter(again)
                    else:
                        self.skipped.append(str(error))
                        tell(f"Skipped: {error}")


def reported(batches: Iterable[list[Ready]], sources: Iterable[Example], progress: Progress) -> Iterator[list[Ready]]:
    """`progress` wraps a range of the pictures, if their number is known. Their notes are told at the end."""
    ticks, notes = iter(progress(range(len(sources))) if isinstance(sources, Sized) else ()), set[str]()
    next(ticks, None)  # a bar counts an item once the next is asked for
    for batch in batches:
        yield batch
        notes.update(note for one in batch for note in (*one.notes, *one.feeds[0].notes))
        list(islice(ticks, len(batch)))
    list(ticks)
    for note in sorted(notes):
        tell(note)


class _Spool:
    """A stream that can be gone through twice. Its pictures may not fit in memory, so they wait in a file."""

    def __init__(self, sources: Iterable[Example], file: IO[bytes]) -> None:
        self._file = file
        self._held: list[Example | None] = [self._stored(source) for source in sources]

    def __iter__(self) -> Iterator[Example]:
        self._file.seek(0)
        return (pickle.load(self._file) if source is None else source for source in self._held)

    def _stored(self, source: Example) -> Example | None:
        if isinstance(source.source, InputFile):
            return source
        try:
            data = pickle.dumps(source)
        except Exception:  # it is damaged, or no picture; opening it will say which
            return source
        try:
            self._file.write(data)
        except OSError as error:
            raise cannot_write(Path(tempfile.gettempdir()), error) from error
        return None

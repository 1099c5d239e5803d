"""A survey in the background, which any tab of its browser can watch, stop and go on with."""

import contextlib
import copy
import random
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from vitviz.errors import VitvizError, first_line
from vitviz.files import InputFile, Names

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from vitviz.experiments.batched import Batched
    from vitviz.views.sources import Sources


class SurveyRun:
    """It holds its models only while it works, so that the cache alone decides how many stay in memory."""

    noun: ClassVar[str] = "survey"

    def __init__(self, sources: "Sources", files: list[InputFile]) -> None:
        self.choices, self.settings = [choice for choice, _ in sources.models], sources.settings
        names = Names()
        # New objects, since one that was surveyed before has the digest that its file had then.
        self.files = [InputFile(names.unused(file.name), file.source) for file in files]
        self.used: list[InputFile] = []
        self._numbers: np.ndarray | None = None
        self._prepare(sources)

    def _prepare(self, sources: "Sources") -> None:
        self.total, self._done_before = 0, len(self.used)
        self.skipped: list[str] = []
        self.table: pd.DataFrame | None = None
        self.nbytes = 0
        self.problem = ""
        self.stopping, self._began = threading.Event(), time.monotonic()
        self.worker = threading.Thread(target=self._work, args=(sources,), daemon=True)

    def continued(self, sources: "Sources") -> Self:
        """Another run, not yet started, which has what this one has done. `sources` gives its models."""
        later = copy.copy(self)
        later.used = list(self.used)
        later._prepare(sources)
        return later

    def stop(self) -> None:
        self.stopping.set()

    @property
    def is_whole(self) -> bool:
        return len(self.used) + len(self.skipped) >= self.total

    @property
    def inputs(self) -> list[InputFile]:
        """Every file that it keeps."""
        return self.files

    def _new(self, sources: "Sources") -> tuple["Batched[Any]", Sequence[Any]]:
        """The work, and all that its `advance` is to take."""
        return sources.survey(), self.files

    def restored(self, sources: "Sources") -> tuple[Any, Sequence[Any]]:
        """Likewise, with what is done."""
        work, pictures = self._new(replace(sources, settings=self.settings))
        if self._numbers is not None:
            work.rows.add([file.name for file in self.used], self._numbers)
        return work, pictures

    def _work(self, sources: "Sources") -> None:
        try:
            work, pictures = self.restored(sources)
            self.skipped, self.total = work.skipped, len(pictures)
            # In a random order, so that a part is a fair sample of class folders too.
            left = [one for one in random.Random(0).sample(pictures, self.total) if one.name not in work.rows.places]
            with contextlib.closing(work.advance(left)) as batches:
                for batch in batches:
                    self.used += batch
                    if self.stopping.is_set():
                        break
        except VitvizError as error:
            self._fail(error)
        except Exception as error:
            self.problem = f"The {self.noun} failed ({first_line(error)}); try it again."
            raise
        if self.total and self.used:
            self.settings = self.settings.changed(ranges=work.feeder.ranges)
            self._numbers, table = work.rows.numbers([file.name for file in self.used]), work.table()
            self.nbytes, self.table = int(table.memory_usage().sum()) + self._numbers.nbytes, table

    def _fail(self, error: VitvizError) -> None:
        self.problem = str(error)

    def progress(self) -> tuple[float, str]:
        if not (total := self.total):
            return 0, "Starting…"
        done = min(total, len(self.used) + len(self.skipped))
        text = f"{done:,} of {total:,} pictures"
        if len(self.used) > self._done_before:
            left = (time.monotonic() - self._began) / (done - self._done_before) * (total - done)
            text += f", about {left:.0f} s left" if left < 100 else f", about {left / 60:.0f} min left"
        return done / total, text

"""A survey in the background, which can go on after a stop."""

import contextlib
import copy
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from vitviz.files import InputFile, Names
from vitviz.ui.background_run import STARTING, BackgroundRun

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from vitviz.experiments.batched import Batched
    from vitviz.views.sources import Sources


class SurveyRun(BackgroundRun):
    noun = "survey"

    def __init__(self, sources: "Sources", files: list[InputFile]) -> None:
        self.choices, self.settings = [choice for choice, _ in sources.models], sources.settings
        names = Names()
        # New objects, since one that was surveyed before has the digest that its file had then.
        self.files = [InputFile(names.unused(file.name), file.source) for file in files]
        self.used: list[InputFile] = []
        self._numbers: np.ndarray | None = None
        self._prepare(sources)

    def _prepare(self, sources: "Sources") -> None:
        super().__init__(self._work, sources)
        self.total, self._done_before, self._began = 0, len(self.used), time.monotonic()
        self.skipped: list[str] = []
        self.table: pd.DataFrame | None = None
        self.nbytes = 0

    def continued(self, sources: "Sources") -> Self:
        """Another run, not yet started, which has what this one has done. `sources` gives its models."""
        later = copy.copy(self)
        later.used = list(self.used)
        later._prepare(sources)
        return later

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
        with self._keeping_problems():
            work, pictures = self.restored(sources)
            self.skipped, self.total = work.skipped, len(pictures)
            # In a random order, so that a part is a fair sample of class folders too.
            left = [one for one in random.Random(0).sample(pictures, self.total) if one.name not in work.rows.places]
            with contextlib.closing(work.advance(left)) as batches:
                for batch in batches:
                    self.used += batch
                    if self.stopping.is_set():
                        break
        if self.total and self.used:
            self.settings = self.settings.changed(ranges=work.feeder.ranges)
            self._numbers, table = work.rows.numbers([file.name for file in self.used]), work.table()
            self.nbytes, self.table = int(table.memory_usage().sum()) + self._numbers.nbytes, table

    def progress(self) -> tuple[float, str]:
        if not (total := self.total):
            return STARTING
        done = min(total, len(self.used) + len(self.skipped))
        text = f"{done:,} of {total:,} pictures"
        if len(self.used) > self._done_before:
            left = (time.monotonic() - self._began) / (done - self._done_before) * (total - done)
            text += f", about {left:.0f} s left" if left < 100 else f", about {left / 60:.0f} min left"
        return done / total, text

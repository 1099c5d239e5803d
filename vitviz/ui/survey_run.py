"""A survey in the background, which any tab of its browser can watch and stop."""

import contextlib
import random
import threading
import time
from typing import TYPE_CHECKING

from vitviz.errors import VitvizError, first_line
from vitviz.files import InputFile, Names

if TYPE_CHECKING:
    import pandas as pd

    from vitviz.views.sources import Sources


class SurveyRun:
    """It holds its models only while it works, so that the cache alone decides how many stay in memory."""

    def __init__(self, sources: "Sources", files: list[InputFile]) -> None:
        self.choices, self.settings = [choice for choice, _ in sources.models], sources.settings
        names = Names()
        # New objects, since one that was surveyed before has the digest that its file had then.
        self.files = [InputFile(names.unused(file.name), file.source) for file in files]
        self.used: list[InputFile] = []
        self.skipped: list[str] = []
        self.table: pd.DataFrame | None = None
        self.nbytes = 0
        self.problem = ""
        self.stopping, self._began = threading.Event(), time.monotonic()
        self.worker = threading.Thread(target=self._work, args=(sources,), daemon=True)

    def stop(self) -> None:
        self.stopping.set()

    @property
    def is_whole(self) -> bool:
        return len(self.used) + len(self.skipped) >= len(self.files)

    def _work(self, sources: "Sources") -> None:
        survey = sources.survey()
        self.skipped = survey.skipped
        try:
            # In a random order, so that a part is a fair sample of class folders too.
            with contextlib.closing(survey.advance(random.Random(0).sample(self.files, len(self.files)))) as batches:
                for batch in batches:
                    self.used += batch
                    if self.stopping.is_set():
                        break
        except VitvizError as error:
            self.problem = str(error)
        except Exception as error:
            self.problem = f"The survey failed ({first_line(error)}); try it again."
            raise
        if self.used:
            self.settings = self.settings.changed(ranges=survey.feeder.ranges)
            table = survey.table()
            self.nbytes, self.table = int(table.memory_usage().sum()), table

    def progress(self) -> tuple[float, str]:
        total = len(self.files)
        done = min(total, len(self.used) + len(self.skipped))
        text = f"{done:,} of {total:,} pictures"
        if self.used:
            left = (time.monotonic() - self._began) / done * (total - done)
            text += f", about {left:.0f} s left" if left < 100 else f", about {left / 60:.0f} min left"
        return done / total, text

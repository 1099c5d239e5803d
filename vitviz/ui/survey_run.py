"""A survey in the background, which the page can watch and stop."""

import threading
import time
import weakref
from dataclasses import replace

from vitviz.errors import VitvizError, first_line
from vitviz.files import InputFile, Names
from vitviz.folders import sample
from vitviz.views.sources import ChosenPicture, Sources


class _Worker(threading.Thread):
    def __init__(self, sources: Sources, files: list[InputFile]) -> None:
        super().__init__(daemon=True)
        self.sources, self.files, self.stopping = sources, files, threading.Event()
        self.survey = sources.survey()
        self.result: Sources | None = None
        self.problem = ""

    def run(self) -> None:
        used: list[ChosenPicture] = []
        try:
            for batch in self.survey.advance(self.files):
                used += map(ChosenPicture, batch)
                if self.stopping.is_set():
                    break
        except VitvizError as error:
            self.problem = str(error)
        except Exception as error:
            self.problem = f"The survey failed ({first_line(error)}); try it again."
            raise
        if used:
            table, ranges = self.survey.table(), self.survey.feeder.ranges
            self.result = replace(self.sources.with_settings(ranges=ranges), pictures=used, surveyed=table)


class SurveyRun:
    def __init__(self, sources: Sources, offered: list[InputFile], limit: int) -> None:
        self.offered, names = offered, Names()
        # New objects, since one that was surveyed before has the digest that its file had then.
        files = [InputFile(names.unused(file.name), file.source) for file in sample(offered, limit, seed=0)]
        self.worker, self.total, self._began = _Worker(sources, files), len(files), time.monotonic()
        # When the visitor leaves, this object goes, and the work with it.
        self.stop = weakref.finalize(self, self.worker.stopping.set)
        self.worker.start()

    def progress(self) -> tuple[float, str]:
        surveyed = self.worker.survey.done
        done = min(self.total, surveyed + len(self.worker.survey.skipped))
        text = f"{done:,} of {self.total:,} pictures"
        if surveyed:
            left = (time.monotonic() - self._began) / done * (self.total - done)
            text += f", about {left:.0f} s left" if left < 100 else f", about {left / 60:.0f} min left"
        return done / self.total, text

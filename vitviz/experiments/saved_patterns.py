"""Head patterns that are saved as they grow, so that the same command goes on where it stopped.

NAME.partial-KEY.csv is the table so far, and NAME.partial-KEY.log says of which pictures.
"""

import contextlib
import json
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from vitviz.analysis.tables import read_table, to_csv
from vitviz.capture.calls import Call
from vitviz.capture.observers import EachCall
from vitviz.datasets import Example
from vitviz.errors import VitvizError, tell
from vitviz.experiments.patterns import PatternRun
from vitviz.experiments.saved_survey import partial_paths
from vitviz.files import InputFile, digest_of, write_whole
from vitviz.models.model import Model, uses_device
from vitviz.vocabulary import Progress

SECONDS_BETWEEN_SAVES = 30  # each writes the whole table


class SavedPatterns:
    def __init__(self, run: PatternRun, model: Model, files: Sequence[InputFile], output: Path) -> None:
        self._run, self._model, self.files = run, model, {file.name: file for file in files}
        self.table_path, self._log_path = partial_paths(output, [model], run.feeder.reading, run.size, list(self.files))
        self.kept = 0
        self._on_noise = _weights_on_noise(model)

    def finish(self, progress: Progress) -> None:
        self._take_up()
        due = time.monotonic() + SECONDS_BETWEEN_SAVES
        try:
            for _ in self._run.advance(
                self._model, [Example(file, name) for name, file in self.files.items()], progress
            ):
                if time.monotonic() >= due:
                    self._save()
                    due = time.monotonic() + SECONDS_BETWEEN_SAVES
        finally:
            self._save()

    def tidy_up(self) -> None:
        self.table_path.unlink(missing_ok=True)
        self._log_path.unlink(missing_ok=True)

    def _take_up(self) -> None:
        """A sum cannot give up one picture, so any change starts it anew."""
        if not self._log_path.exists():
            return
        with contextlib.suppress(VitvizError, ValueError):  # a file has gone, or is damaged
            log, table = json.loads(self._log_path.read_bytes()), InputFile.of(self.table_path)
            is_same_model = np.allclose(self._on_noise, log["on_noise"], rtol=1e-3, atol=1e-6)
            if is_same_model and table.digest == log["table"] and self._digests(log["pictures"]) == log["pictures"]:
                self._run.take_up(read_table(table), log["pictures"])
                self._run.feeder.ranges = log["ranges"] and {kind: tuple(own) for kind, own in log["ranges"].items()}
                self.kept = len(self._run.done)
                tell(f"Going on from {self.table_path}: {self.kept:,} of {len(self.files):,} pictures are done.")
                return
        tell(f"{self.table_path}, the model or a picture has changed, so the patterns start anew.")

    def _digests(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self.files[name].digest for name in names}

    def _save(self) -> None:
        if len(self._run.done) > self.kept:
            table, pictures = to_csv(self._run.table()), self._digests(self._run.done)
            log = {"table": digest_of(table), "pictures": pictures, "ranges": self._run.feeder.ranges}
            write_whole(
                {self.table_path: table, self._log_path: json.dumps(log | {"on_noise": self._on_noise}).encode()}
            )
            self.kept = len(pictures)


@uses_device
def _weights_on_noise(model: Model) -> list[float]:
    """A few of each attention's. They show a change in the model's code or config, which no digest covers."""
    weights: list[float] = []

    def keep(call: Call) -> None:
        weights.extend(call.attention.weights(slice(0, 1)).flatten()[:16].tolist())

    model.run(model.network.noise(), EachCall(keep))
    return weights

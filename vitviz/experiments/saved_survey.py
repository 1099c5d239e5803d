"""A survey or an evaluation of files that is saved as it grows, so that the same command goes on where it stopped.

NAME.partial-KEY.csv is for the user: the table so far. NAME.partial-KEY.log is what a later run reads. It has a line of
JSON for each save, and is only added to, so a kill spoils at most its last line. KEY stands for the models and
settings, but not for the models' names.
"""

import base64
import contextlib
import json
import os
import time
import zlib
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import vitviz
from vitviz.analysis.tables import to_csv
from vitviz.errors import VitvizError, tell
from vitviz.experiments.batched import Batched, Kept
from vitviz.files import InputFile, cannot_write, check_writable, digest_of
from vitviz.models.model import Model

SECONDS_BETWEEN_SAVES = 1
PICTURES_AT_A_TIME = 256
TOLERANCE = {"float32": 1e-3, "bfloat16": 0.1}


def partial_paths(output: Path, models: Sequence[Model], *settings: Any) -> tuple[Path, Path]:
    """Of the table and the log, which can both be written."""
    key = digest_of(repr((vitviz.__version__, [(model.digest, model.setup) for model in models], *settings)).encode())
    table, log = (output.with_name(f"{output.stem}.partial-{key[:8]}{suffix}") for suffix in (".csv", ".log"))
    check_writable(table)
    check_writable(log)
    return table, log


class SavedSurvey:
    def __init__(self, survey: Batched[Any], files: Sequence[InputFile], output: Path) -> None:
        self.survey, self.files = survey, {file.name: file for file in files}
        self.table_path, self.log_path = partial_paths(output, survey.models, survey.feeder.reading, *survey.settings)
        self._logged: set[str] = set()
        self._found: list[str] = []
        """The digest of each picture that earlier runs left in the log."""
        self._written = (0, 0)
        """The pictures and the bytes that the CSV file holds."""

    @property
    def kept(self) -> int:
        return len(self._logged)

    def advance(self) -> Generator[None]:
        """Yields after each batch."""
        due = 0.0
        try:
            for _ in self._batches():
                if time.monotonic() >= due:
                    self._save()
                    due = time.monotonic() + SECONDS_BETWEEN_SAVES
                yield
        finally:
            self._save()

    def tidy_up(self) -> None:
        """Remove the files, unless they hold pictures that the finished table lacks."""
        done = {self.survey.digest_of(self.files[name]) for name in self.survey.rows.places}
        if lacking := set(self._found) - done:
            self._restore_table()
            tell(
                f"{self.table_path} is kept, as it holds {len(lacking):,} pictures that this {self.survey.noun} "
                "does not."
            )
            return
        self.table_path.unlink(missing_ok=True)
        self.log_path.unlink(missing_ok=True)

    def _restore_table(self) -> None:
        """This run wrote its own pictures over those of the earlier ones."""
        rows = self.survey.new_rows()
        for _, name, _, numbers in islice(self._log(), len(self._found)):
            rows.add([name], numbers)
        self._written = (0, 0)
        try:
            while names := self._unwritten(rows):
                self._add_to_table(rows, names)
        except OSError as error:
            raise cannot_write(self.table_path, error) from error

    def _batches(self) -> Iterator[None]:
        files, survey, earlier = list(self.files.values()), self.survey, self._earlier()
        # One batch is measured again. It shows whether the model's code or config has changed, which no digest
        # covers, and gives bfloat16 the centres that it had before.
        with contextlib.closing(survey.advance(files)) as batches:
            for batch in batches:
                if again := [file.name for file in batch if file.name in earlier]:
                    break
                yield
            else:
                return
        rest = files[files.index(batch[-1]) + 1 :]
        self._take_up(earlier, again)
        yield
        for _ in survey.advance([file for file in rest if file.name not in survey.rows.places]):
            yield

    def _take_up(self, earlier: dict[str, np.ndarray], again: list[str]) -> None:
        rows, tolerance = self.survey.rows, TOLERANCE[self.survey.precision]
        before = np.stack([earlier[name] for name in again])
        if not np.allclose(rows.numbers(again), before, rtol=tolerance, atol=tolerance, equal_nan=True):
            tell(f"The model no longer gives the numbers in {self.table_path}, so the {self.survey.noun} starts anew.")
            self.log_path.unlink()
            self._logged.clear()
            self._found.clear()
            return
        tell(f"Going on from {self.table_path}: {len(earlier):,} of {len(self.files):,} pictures are done.")
        self._logged.update(earlier)
        for name in list(earlier):
            numbers = earlier.pop(name)
            if name not in rows.places:
                rows.add([name], numbers)

    def _earlier(self) -> dict[str, np.ndarray]:
        """The saved numbers of the pictures that are still the same, and shown in the same range."""
        found, feeder = {}, self.survey.feeder
        for ranges, name, digest, numbers in self._log():
            self._found.append(digest)
            if ranges and feeder.ranges is None:
                feeder.measure(self.files.values(), self.survey.models[0].slices)
            same_range = not ranges or json.dumps(ranges) == json.dumps(feeder.ranges)
            with contextlib.suppress(VitvizError):  # it has gone since it was listed
                if same_range and name in self.files and self.survey.digest_of(self.files[name]) == digest:
                    found[name] = numbers
        return found

    def _log(self) -> Iterator[tuple[Any, str, str, np.ndarray]]:
        if not self.log_path.exists():
            return
        with InputFile.of(self.log_path).open() as lines:
            for line in lines:
                try:
                    save = json.loads(line)
                    numbers = np.frombuffer(zlib.decompress(base64.b64decode(save["numbers"])))
                except (ValueError, zlib.error):  # cut by a kill or a full disk
                    continue
                for picture, own in zip(save["pictures"], numbers.reshape(-1, *self.survey.rows.shape), strict=True):
                    yield save["ranges"], picture["name"], picture["sha256"], own

    def _save(self) -> None:
        rows = self.survey.rows
        try:
            while names := self._unwritten(rows):
                self.table_path.parent.mkdir(parents=True, exist_ok=True)
                self._add_to_log([name for name in names if name not in self._logged])
                self._add_to_table(rows, names)
        except OSError as error:
            raise cannot_write(self.table_path, error) from error

    def _unwritten(self, rows: Kept) -> list[str]:
        return list(islice(rows.places, self._written[0], self._written[0] + PICTURES_AT_A_TIME))

    def _add_to_log(self, names: list[str]) -> None:
        if not names:
            return
        save = {
            "pictures": [{"name": name, "sha256": self.survey.digest_of(self.files[name])} for name in names],
            "ranges": self.survey.feeder.ranges,
            "numbers": base64.b64encode(zlib.compress(self.survey.rows.numbers(names).tobytes(), 1)).decode(),
        }
        with self.log_path.open("a") as log:
            log.write(f"\n{json.dumps(save)}")  # the break comes first, to end a line that was cut
        self._logged.update(names)

    def _add_to_table(self, rows: Kept, names: list[str]) -> None:
        count, size = self._written
        text = to_csv(rows.table(names))
        text = text.partition(b"\n")[2] if count else text
        self.table_path.touch()
        try:
            with self.table_path.open("r+b") as table:
                table.seek(size)
                table.truncate()
                table.write(text)
            self._written = (count + len(names), size + len(text))
        finally:
            os.truncate(self.table_path, self._written[1])  # a full disk leaves no half of a picture

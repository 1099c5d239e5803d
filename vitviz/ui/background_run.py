"""Work in a thread of its own, which any tab of its browser can watch and stop."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar

from vitviz.errors import VitvizError, first_line

STARTING = 0.0, "Starting…"


class BackgroundRun:
    """Only its thread holds the models, so that the cache alone decides how many stay in memory."""

    noun: ClassVar[str]

    def __init__(self, work: Callable[..., None], *arguments: object) -> None:
        self.problem = ""
        self.stopping = threading.Event()
        self.worker = threading.Thread(target=work, args=arguments, daemon=True)

    def stop(self) -> None:
        self.stopping.set()

    @contextmanager
    def _keeping_problems(self) -> Iterator[None]:
        """For the page to show. An unforeseen one reaches the server's log too."""
        try:
            yield
        except VitvizError as error:
            self._fail(error)
        except Exception as error:
            self.problem = f"The {self.noun} failed ({first_line(error)}); try it again."
            raise

    def _fail(self, error: VitvizError) -> None:
        self.problem = str(error)

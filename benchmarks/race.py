"""Runs contenders in turn. Each has its own process, so that its peak memory is its own."""

import ctypes
import gc
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import psutil

_work: Any = None
_idle_bytes = 0


def _prepare(make: Callable[[], Any]) -> None:
    global _work, _idle_bytes
    _work = make()
    if sys.platform == "linux":
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse, uncounted, what loading has freed
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak that loading made
    _idle_bytes = psutil.Process().memory_info().rss


def _peak_bytes() -> int:
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _timed(argument: Any) -> tuple[float, np.ndarray, int]:
    start = time.perf_counter()
    answer = _work(argument)
    return time.perf_counter() - start, np.ravel(answer), _peak_bytes() - _idle_bytes


@dataclass
class Result:
    times: list[float] = field(default_factory=list)
    answers: list[np.ndarray] = field(default_factory=list)
    extra_bytes: int = 0

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


def race(contenders: dict[str, Callable[[], Any]], rounds: Sequence[Any], warm_up: Any = None) -> dict[str, Result]:
    pools = {name: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for name in contenders}
    results = {name: Result() for name in contenders}
    for name, pool in pools.items():
        pool.submit(_prepare, contenders[name]).result()
        if warm_up:
            pool.submit(_timed, warm_up).result()
    for argument in rounds:
        for name, pool in pools.items():
            seconds, answer, results[name].extra_bytes = pool.submit(_timed, argument).result()
            results[name].times.append(seconds)
            results[name].answers.append(answer)
    for pool in pools.values():
        pool.shutdown()
    return results

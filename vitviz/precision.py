"""True float32, whatever the caller has switched on around vitviz."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch.backends import cuda, cudnn, mkldnn

# The kinds of operation that have a switch of their own, from torch 2.9.
KINDS: list[Any] = [
    getattr(backend, kind, None)
    for backend, kind in [(cudnn, "conv"), (cudnn, "rnn"), (cuda, "matmul"), (mkldnn, "conv"), (mkldnn, "matmul")]
]


class _Switches:
    """TF32 is set for the whole process, so the first thread in switches it off and the last one out restores it."""

    def __init__(self) -> None:
        self._lock, self._inside, self._restore = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._switch_off()
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._restore.close()

    def _switch_off(self) -> None:
        rounding = [kind for kind in KINDS if getattr(kind, "fp32_precision", "none") not in ("none", "ieee")]
        for kind in rounding:
            self._restore.callback(setattr, kind, "fp32_precision", kind.fp32_precision)
        # torch's older switches must agree with these, or reading them raises, as it does if they disagree already.
        with suppress(RuntimeError):
            if cudnn.allow_tf32:
                self._restore.callback(setattr, cudnn, "allow_tf32", True)
                cudnn.allow_tf32 = False
        with suppress(RuntimeError):
            if (products := torch.get_float32_matmul_precision()) != "highest":
                self._restore.callback(torch.set_float32_matmul_precision, products)
                torch.set_float32_matmul_precision("highest")
        for kind in rounding:
            kind.fp32_precision = "ieee"


_switches = _Switches()


@contextmanager
def full_precision() -> Iterator[None]:
    """No autocast and no TF32. It also serves as a decorator."""
    with _switches, ExitStack() as stack:
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps", "xpu")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield

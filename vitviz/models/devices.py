"""The conditions under which a model works on its device."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from vitviz.errors import OutOfMemoryError, VitvizError, first_line
from vitviz.precision import full_precision

# Two threads on MPS can abort the process.
ONE_THREAD_AT_A_TIME = {"mps": threading.RLock()}


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def usable(device: str | torch.device) -> torch.device:
    try:
        with working_on(torch.device(device)):
            return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise VitvizError(
            f"The device {device} cannot be used ({first_line(error)}); choose cpu, cuda or mps."
        ) from error


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Around all that touches a model's tensors, its backward passes included."""
    try:
        with (
            ONE_THREAD_AT_A_TIME.get(device.type, nullcontext()),
            full_precision(),
            torch.inference_mode(False),
            torch.autograd.set_multithreading_enabled(False),  # torch's own thread warns that it has no CUDA context
        ):
            yield
    except (RuntimeError, MemoryError) as error:
        is_typed = isinstance(error, torch.OutOfMemoryError | MemoryError)
        if is_typed or re.search("allocate memory|out of memory", str(error)):
            raise OutOfMemoryError("Memory ran out; choose a smaller size or a smaller model.") from error
        raise

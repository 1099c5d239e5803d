"""Importing torch and transformers without Python's collector, whose walks over their objects cost a second."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # what the program has frozen must stay so
            gc.freeze()
            gc.unfreeze()  # into the oldest generation, and not by a walk through each of the younger
        if was_on:
            gc.enable()

"""Importing torch and transformers without Python's collector, whose walks over their objects cost a second."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    was_on, modules = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        # What the program has frozen must stay so. Counting that is a walk too, so only after an import.
        if len(sys.modules) > modules and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # into the oldest generation, and not by a walk through each of the younger
        if was_on:
            gc.enable()

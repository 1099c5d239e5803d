"""What goes wrong, as one sentence with the cause and the remedy."""

import warnings
from collections.abc import Collection
from difflib import get_close_matches


class VitvizError(Exception):
    """The base of every error that vitviz raises on purpose."""


class PictureError(VitvizError):
    """A picture cannot be read. A survey skips it and goes on."""


class UnsupportedModelError(VitvizError):
    """The model's attention cannot be shown truly."""


class OutOfMemoryError(VitvizError):
    """The device ran out of memory. A survey lowers its batch and goes on."""


class VitvizWarning(UserWarning):
    """vitviz made a choice that the user should know of."""


def tell(note: str) -> None:
    warnings.warn(note, VitvizWarning, stacklevel=3)


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__


def did_you_mean(typed: str, names: Collection[str]) -> str:
    close = get_close_matches(typed, names, n=3)
    return f" Did you mean {' or '.join(close)}?" if close else ""

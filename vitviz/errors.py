"""What goes wrong, as one sentence with the cause and the remedy."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any


class VitvizError(Exception):
    """The base of every error that vitviz raises on purpose."""


class PictureError(VitvizError):
    """A picture cannot be read. A survey skips it and goes on."""


class UnstatedError(PictureError):
    """The user has yet to say how such numbers are read. A survey stops, since the rest are the same."""


class UnsupportedModelError(VitvizError):
    """The model's attention cannot be shown truly."""


class AmbiguousError(VitvizError):
    """Only the user can know. `choices` gives, for each answer, the arguments of `vitviz.load` that say it."""

    def __init__(self, doubt: str, choices: Mapping[str, Mapping[str, Any]]) -> None:
        super().__init__(doubt, choices)
        self.doubt, self.choices = doubt, choices

    def __str__(self) -> str:
        answers = (", ".join(f"{name}={value!r}" for name, value in one.items()) for one in self.choices.values())
        return f"{self.doubt}; give {' or '.join(answers)}."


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


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def did_you_mean(typed: str, names: Collection[str]) -> str:
    close = get_close_matches(typed, names, n=3)
    return f" Did you mean {' or '.join(close)}?" if close else ""

"""Options that are declared once, for the library, the command, the page, the URL and the recipe to read.

A field's `title` labels its control and its `description` is its help. A field without a description is vitviz's own:
it is stored, but neither the library nor the command offers it.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from vitviz.errors import VitvizError, did_you_mean


@dataclass(frozen=True)
class Spelled:
    """How a field is written on the command line, where its name and its type do not tell."""

    flag: str | None = None
    read: Callable[[Any], Any] | None = None
    """Gives the value from the text, or from the list of texts if the option is `repeated`."""
    repeated: bool = False


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, values: Any) -> Self:
        with cls.problems_explained():
            return cls.model_validate(values)

    @staticmethod
    @contextmanager
    def problems_explained() -> Iterator[None]:
        try:
            yield
        except ValidationError as error:
            raise VitvizError(_first_problem(error)) from error

    def changed(self, **changes: Any) -> Self:
        return self.checked(dict(self) | changes)

    @classmethod
    def offered(cls) -> dict[str, tuple[FieldInfo, Any]]:
        """(field, default) of each option that a user may give. Those of a group, such as `display`, are spread out."""
        offered = {name: (field, field.default) for name, field in cls.model_fields.items() if field.description}
        for group in cls._groups().values():
            offered |= {name: (field, getattr(group, name)) for name, (field, _) in group.offered().items()}
        return offered

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """From some of the `offered` options."""
        for name in keywords:
            if name not in cls.offered():
                raise VitvizError(f"Cannot use {name}: there is no such option.{did_you_mean(name, cls.offered())}")
        values = dict(keywords)
        for name, group in cls._groups().items():
            values[name] = group.changed(**{part: values.pop(part) for part in group.offered() if part in values})
        return cls.checked(values)

    @classmethod
    def _groups(cls) -> dict[str, "Options"]:
        return {name: field.default for name, field in cls.model_fields.items() if isinstance(field.default, Options)}


def _first_problem(error: ValidationError) -> str:
    """pydantic reports each alternative of a union on its own, under the alternative's type."""
    causes: dict[str, list[str]] = {}
    for problem in error.errors():
        names = (str(part) for part in problem["loc"] if not re.match(r"(str|int|float|bool)$|.*\[", str(part)))
        cause = "there is no such option" if problem["type"] == "extra_forbidden" else problem["msg"]
        causes.setdefault(".".join(names) or "the options", []).append(cause[0].lower() + cause[1:])
    where = next(iter(causes))
    return f"Cannot use {where}: {', or '.join(causes[where])}."


def read_pair(text: str, form: str) -> tuple[int, int]:
    if found := re.fullmatch(r"\(?(-?\d+)\s*[,.:]\s*(-?\d+)\)?", text.strip()):
        return int(found[1]), int(found[2])
    raise VitvizError(f"{text!r} is not a pair of whole numbers; write it as {form}.")


def read_numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.strip("()[] ").replace(",", " ").split()]
    except ValueError as error:
        raise VitvizError(f"{text!r} is not a list of numbers; write it as 0.5 or as 0.485,0.456,0.406.") from error

"""Options that a command takes as a group. Typer reads a signature, so each group is spread out in it."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from inspect import Parameter
from typing import Annotated, Any, get_args, get_origin

from pydantic.fields import FieldInfo
from typer import Option

from vitviz.declaration import Options, Spelled


@dataclass(frozen=True)
class Without:
    """Leaves some of a declaration's options out of a command, as in `Annotated[RunSettings, Without(("size",))]`."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class _Group:
    parameters: list[Parameter]
    build: Callable[..., Any]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Spreads each parameter that is a declaration, or a dataclass of Typer's options."""
    parameters = inspect.signature(command).parameters.values()
    groups = {one.name: group for one in parameters if (group := _group(one.annotation))}

    @functools.wraps(command)
    def gathered(**values: Any) -> None:
        built = {
            name: group.build(**{one.name: values.pop(one.name) for one in group.parameters})
            for name, group in groups.items()
        }
        command(**values, **built)

    spread = [one for one in parameters if one.name not in groups]
    spread += [one for group in groups.values() for one in group.parameters]
    gathered.__signature__ = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in spread])  # type: ignore[attr-defined]
    gathered.__annotations__ = {one.name: one.annotation for one in spread}
    return gathered


def _group(annotation: Any) -> _Group | None:
    declared, *marks = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    if isinstance(declared, type) and is_dataclass(declared):
        return _Group(list(inspect.signature(declared).parameters.values()), declared)
    if not (isinstance(declared, type) and issubclass(declared, Options)):
        return None
    left_out = [name for mark in marks for name in mark.names]
    offered = {name: option for name, option in declared.offered().items() if name not in left_out}

    def build(**typed: Any) -> Options:
        given = {name: _read(offered[name][0], text) for name, text in typed.items() if text is not None}
        return declared.from_keywords(given)

    return _Group([_parameter(name, field, default) for name, (field, default) in offered.items()], build)


def _spelling(field: FieldInfo) -> Spelled:
    return next((mark for mark in field.metadata if isinstance(mark, Spelled)), Spelled())


def _read(field: FieldInfo, typed: Any) -> Any:
    read = _spelling(field).read
    return read(typed) if read else typed


def _parameter(name: str, field: FieldInfo, default: Any) -> Parameter:
    spelled = _spelling(field)
    value_type: Any = field.annotation
    about, flags = field.description, [spelled.flag] if spelled.flag else []
    if spelled.repeated:
        value_type, default, about = list[str] | None, None, f"{about} Repeatable."
    elif spelled.read:
        value_type, default = str | None, _as_text(default)
    elif default is False and not flags:
        flags = [f"--{name.replace('_', '-')}"]  # or Typer adds a --no- twin
    annotation = Annotated[value_type, Option(*flags, help=about, show_default=default != "")]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _as_text(default: Any) -> str | None:
    """For --help to show. With None, the field's own default applies."""
    if isinstance(default, tuple):
        return ",".join(map(str, default))
    return default if isinstance(default, str) else None

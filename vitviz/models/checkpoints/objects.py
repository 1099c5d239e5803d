"""What the stand-ins for a checkpoint's objects hold, as plain data."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from vitviz.models.checkpoints.pickles import Inert

TRANSFORM = re.compile(r"torchvision\.transforms\..*|torch\.nn\.modules\.container\.Sequential")
NUMBER_OR_TEXT = re.compile(r"[biufSU]\d+")
LONGEST_ARRAY = 100_000  # more than any list of classes
DEEPEST_TRANSFORM = 4


def plain(value: Any) -> Any:
    """An object's attributes, an OmegaConf node's content, an array's values, or a transform's means and stds."""
    if normalizers := list(_normalizers(value, DEEPEST_TRANSFORM)):
        return {f"normalize_{number}": one for number, one in enumerate(normalizers)}
    return [_opened(part) for part in value] if isinstance(value := _opened(value), list | tuple) else value


def _opened(value: Any) -> Any:
    if not isinstance(value, Inert) or TRANSFORM.fullmatch(value.name):
        return value
    if value.name.startswith("numpy."):
        try:
            return _from_numpy(value)
        except (AttributeError, IndexError, TypeError, ValueError):  # left as it is, it counts as unreadable
            return value
    if isinstance(value.state, Mapping):
        return value.state.get("_content", value.state.get("_val", value.state))
    return value


def _normalizers(value: Any, depth: int) -> Iterator[dict[str, Any]]:
    parts = value if isinstance(value, list | tuple) else ()
    if isinstance(value, Inert) and TRANSFORM.fullmatch(value.name) and isinstance(value.state, Mapping):
        if value.name.endswith(".Normalize"):
            pair = {name: value.state.get(name) for name in ("mean", "std")}
            yield {name: part.flatten().tolist() if isinstance(part, Tensor) else part for name, part in pair.items()}
        modules = value.state.get("_modules")
        parts = [value.state.get("transforms"), *(modules.values() if isinstance(modules, Mapping) else ())]
    for part in parts if depth else ():
        yield from _normalizers(part, depth - 1)


def _from_numpy(value: Inert) -> Any:
    """A scalar as a number or a string, and an array with one long axis as a list."""
    shape: tuple[int, ...]
    match value.name.rpartition(".")[2]:
        case "scalar":
            shape, (dtype, data) = (), value.arguments
        case "_reconstruct":
            _, shape, dtype, _, data = value.state
        case "_frombuffer":  # protocol 5
            data, dtype, shape = value.arguments[:3]
        case _:
            return value
    if sum(side > 1 for side in shape) > 1 or max(shape, default=1) > LONGEST_ARRAY:
        return value
    code, byte_order = dtype.arguments[0], dtype.state[1]
    if isinstance(data, list):  # of Python objects, as pandas keeps its strings
        values = data
    elif NUMBER_OR_TEXT.fullmatch(code):
        raw = data.encode("latin-1") if isinstance(data, str) else data
        array = np.frombuffer(raw, np.dtype(code).newbyteorder(byte_order))
        values = [one.decode() if isinstance(one, bytes) else one for one in array.tolist()]
    else:
        return value
    return values if shape else values[0]

"""A checkpoint file as its weights, its labels and its recorded settings."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from vitviz.errors import VitvizError, first_line
from vitviz.files import InputFile
from vitviz.models.checkpoints.objects import plain
from vitviz.models.checkpoints.pickles import check_unpacked_size, unpickled
from vitviz.models.checkpoints.settings import Setting
from vitviz.models.labels import names_in

Weights = dict[str, Tensor]

LABEL_KEYS = ("labels", "classes", "class_names", "class_to_idx", "id2label")
DEEPEST = 5


@dataclass(frozen=True)
class Checkpoint:
    name: str
    content: Mapping[Any, Any]

    def labels(self) -> tuple[str, ...] | None:
        for key in LABEL_KEYS:
            if isinstance(found := plain(self.content.get(key)), list | Mapping):
                try:
                    return names_in(found, key)
                except VitvizError:
                    continue
        return None

    @cached_property
    def state_dicts(self) -> dict[str, Weights]:
        """Each group of tensors, by its path in the file."""
        found: dict[str, Weights] = {}
        for path, key, value in _entries(self.content, ()):
            if isinstance(value, Tensor):  # torch.compile leaves its mark at any depth
                found.setdefault("/".join(path), {})[key.replace("_orig_mod.", "")] = value
        return found

    @cached_property
    def settings(self) -> dict[str, list[Setting]]:
        """Every value that the file records under each name, at any depth, such as in `args`."""
        found: dict[str, list[Setting]] = {}
        for path, key, value in _entries(self.content, ()):
            if isinstance(value, Tensor):  # a wrapper may keep its mean and std as buffers
                value = value.flatten().tolist() if value.numel() == 3 else None
            *steps, name = key.split(".")
            found.setdefault(name.lower(), []).append(Setting((*path, *steps), value))
        return found


def read_checkpoint(file: InputFile) -> Checkpoint:
    with file.open() as stream:
        try:
            content = _content(stream, file)
        except Exception as error:  # a damaged file can fail anywhere in the unpickler
            raise VitvizError(
                f"{file.name} is not a whole PyTorch, safetensors or .npz checkpoint ({_cause(error)}); "
                "copy it again, or save model.state_dict() with torch.save."
            ) from error
    if not isinstance(content, Mapping):
        raise VitvizError(
            f"{file.name} holds a pickled object, which cannot be read without running its code; "
            "save model.state_dict() instead."
        )
    return Checkpoint(file.name, content)


def _content(stream: BinaryIO, file: InputFile) -> Any:
    start = stream.read(9)
    if start[8:] == b"{":
        header = json.loads(b"{" + stream.read(int.from_bytes(start[:8], "little") - 1))
        metadata = {key: _decoded(text) for key, text in (header.get("__metadata__") or {}).items()}
        return metadata | safetensors.torch.load(file.read())
    stream.seek(0)
    if not start.startswith(b"PK"):
        return unpickled(stream, zipped=False)
    archive = zipfile.ZipFile(stream)
    if not all(name.endswith(".npy") for name in archive.namelist()):
        return unpickled(stream, zipped=True)
    check_unpacked_size(archive)
    stream.seek(0)
    return {name: torch.from_numpy(array) for name, array in np.load(stream, allow_pickle=False).items()}


def _decoded(text: str) -> Any:
    """safetensors keeps only text beside the weights."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _cause(error: Exception) -> str:
    # torch's own text advises weights_only=False, which is the thing to avoid.
    return "it cannot be read as plain data" if "weights_only" in str(error) else first_line(error).split(". ")[0]


def _entries(content: Mapping[Any, Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str, Any]]:
    """(path, key, value) at every depth, outside the optimiser's state."""
    for key, stored in content.items():
        value = plain(stored)
        if isinstance(key, str):
            yield path, key, value
        if isinstance(value, Mapping) and len(path) < DEEPEST and "optim" not in str(key):
            yield from _entries(value, (*path, str(key)))

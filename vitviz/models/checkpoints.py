"""Checkpoints as training scripts save them, read without running any of their code."""

import json
import pickletools
import re
import threading
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from vitviz.errors import VitvizError, first_line
from vitviz.files import InputFile
from vitviz.models.labels import names_in

PREFERRED = ("teacher", "target_encoder", "ema", "base_encoder", "encoder_q")
LAST_RESORT = ("student", "momentum", "encoder_k")
LABEL_KEYS = ("labels", "classes", "class_names", "class_to_idx", "id2label")
LIKE_A_DICT = re.compile(r"(dict|cfgnode|munch|bunch)$", re.I)
MAX_UNPACKED_BYTES = 32 * 2**30

_allow_list_lock = threading.Lock()  # torch keeps one allow-list for all threads


@dataclass(frozen=True)
class WeightSet:
    name: str
    weights: dict[str, Tensor]
    prefix: str
    beside: dict[str, Tensor]
    """The weights outside the prefix."""
    among: tuple[str, ...] = ()
    """The names of all the file's sets."""

    def siblings(self) -> dict[str, Tensor]:
        """The other parts of a model that keeps these weights as one of its parts."""
        parent = re.sub(r"[^.]+\.$", "", self.prefix)
        return {key.removeprefix(parent): w for key, w in self.beside.items() if key.startswith(parent)}


@dataclass(frozen=True)
class Checkpoint:
    name: str
    content: Any

    def labels(self) -> tuple[str, ...] | None:
        for key in LABEL_KEYS:
            if isinstance(found := self.content.get(key), list | tuple | Mapping):
                try:
                    return names_in(found, key)
                except VitvizError:
                    continue
        return None

    def sets(self, expected: Collection[str]) -> list[WeightSet]:
        """Every group of weights, under any prefix, that has the `expected` names; the usual choice first."""
        found = []
        for path, weights in _tensor_dicts(self.content, ""):
            prefixes = Counter(key[:start] for key in weights for start in _part_starts(key) if key[start:] in expected)
            found += [(path, prefix, count, weights) for prefix, count in prefixes.items()]
        most = max((count for _, _, count, _ in found), default=0)
        sets = [
            WeightSet(
                name="/".join(filter(None, (path, prefix.rstrip(".")))) or "top level",
                weights={key.removeprefix(prefix): w for key, w in weights.items() if key.startswith(prefix)},
                prefix=prefix,
                beside={key: w for key, w in weights.items() if not key.startswith(prefix)},
            )
            for path, prefix, count, weights in found
            if count > 0.75 * most
        ]
        return sorted(sets, key=_rank)

    def choose(self, expected: Collection[str], wanted: str | None) -> WeightSet:
        sets = self.sets(expected)
        if not sets:
            raise VitvizError(
                f"{self.name} holds no weights of this architecture; name the one that it was trained as."
            )
        names = [one.name for one in sets]
        if wanted is not None:
            sets = (
                [one for one in sets if one.name == wanted]
                or [one for one in sets if wanted in re.split(r"[/.]", one.name)]
                or [one for one in sets if wanted.lower() in one.name.lower()]
            )
            if len(sets) != 1:
                raise VitvizError(
                    f"{self.name} has no one set of weights named {wanted!r}; choose {' or '.join(names)}."
                )
        return replace(sets[0], among=tuple(names))


def read_checkpoint(file: InputFile) -> Checkpoint:
    with file.open() as stream:
        start = stream.read(9)
        try:
            if start[8:] == b"{":
                header = json.loads(b"{" + stream.read(int.from_bytes(start[:8], "little") - 1))
                content: Any = safetensors.torch.load(file.read())
                content |= {k: json.loads(v) for k, v in (header.get("__metadata__") or {}).items() if k in LABEL_KEYS}
            else:
                content = _unpickled(stream, zipped=start.startswith(b"PK"))
        except Exception as error:  # a damaged file can fail anywhere in the unpickler
            raise VitvizError(
                f"{file.name} is not a whole PyTorch or safetensors checkpoint ({_cause(error)}); "
                "copy it again, or save model.state_dict() with torch.save."
            ) from error
    if not isinstance(content, Mapping):
        raise VitvizError(
            f"{file.name} holds a pickled object, which cannot be read without running its code; "
            "save model.state_dict() instead."
        )
    return Checkpoint(file.name, content)


def _cause(error: Exception) -> str:
    # torch's own text advises weights_only=False, which is the thing to avoid.
    return "it cannot be read as plain data" if "weights_only" in str(error) else first_line(error).split(". ")[0]


def _unpickled(stream: Any, *, zipped: bool) -> Any:
    stream.seek(0)
    if zipped and sum(member.file_size for member in zipfile.ZipFile(stream).infolist()) > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB")
    with _allow_list_lock:
        stream.seek(0)
        if zipped:
            names = torch.serialization.get_unsafe_globals_in_checkpoint(stream)
        else:  # before torch 1.6: three small pickles, and then the content
            steps = (step for _ in range(4) for step in pickletools.genops(stream))
            names = [str(name).replace(" ", ".") for code, name, _ in steps if code.name == "GLOBAL"]
        stream.seek(0)
        with torch.serialization.safe_globals([(_stand_in(name), name) for name in set(names)]):
            return torch.load(stream, map_location="cpu", weights_only=True)


def _stand_in(name: str) -> type:
    """A class that does nothing, in place of one that the checkpoint names. torch fills only plain dicts and lists."""
    plain = OrderedDict if LIKE_A_DICT.search(name) else list if name.lower().endswith(("deque", "list")) else None

    class Inert:
        def __new__(cls, *_: Any, **__: Any) -> Any:
            return plain() if plain else super().__new__(cls)

        def __setstate__(self, _: Any) -> None:
            pass

    return Inert


def _tensor_dicts(content: Mapping[Any, Any], path: str) -> Iterator[tuple[str, dict[str, Tensor]]]:
    # torch.compile leaves its mark at any depth.
    weights = {
        key.replace("_orig_mod.", ""): value
        for key, value in content.items()
        if isinstance(key, str) and isinstance(value, Tensor)
    }
    if weights:
        yield path, weights
    for key, value in content.items():
        if isinstance(value, Mapping) and path.count("/") < 3 and "optim" not in str(key):
            yield from _tensor_dicts(value, f"{path}/{key}".lstrip("/"))


def _part_starts(key: str) -> list[int]:
    return [0, *(dot.end() for dot in re.finditer(r"\.", key))]


def _rank(one: WeightSet) -> int:
    name = one.name.lower()
    preferred = [index for index, word in enumerate(PREFERRED) if word in name]
    return preferred[0] if preferred else len(PREFERRED) + any(word in name for word in LAST_RESORT)

"""Which of a checkpoint's sets of weights to take, and what else the model around that set holds."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch.nn.functional as F

from vitviz.errors import AmbiguousError, VitvizError
from vitviz.models.checkpoints.reading import Checkpoint, Weights

# The first that a set's name matches gives its rank; a name that matches none has rank 0.
RANKS = {
    r"teacher": 2,
    r"online|momentum|encoder_k": 1,
    r"(?<![a-z])ema(?![a-z])": -2,
    r"target_encoder|base_encoder|encoder_q": -1,
}
RELATED = 0.5  # the cosine between two weights, above which one may be a moving average of the other


@dataclass(frozen=True)
class WeightSet:
    name: str
    weights: Weights
    beside: Weights
    """The other parts of the model that keeps these weights as one of its parts."""
    among: tuple[str, ...]
    """The names of all the file's sets."""
    head_was_beside: bool = False
    """`weights` took in a head from beside them, so the code that fed it is unknown."""


class _Place(NamedTuple):
    path: str
    prefix: str

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.path, self.prefix.rstrip(".")))) or "top level"

    @property
    def parts(self) -> list[str]:
        return re.findall(r"[^./]+", f"{self.path}/{self.prefix}")


def choose(checkpoint: Checkpoint, own: Weights, wanted: str | None, evaluated: str | None) -> WeightSet:
    """The set, under any prefix, that has the names of `own`. `evaluated` matches the one that its script evaluates."""
    found = _places(checkpoint.state_dicts, own)
    if not found:
        raise VitvizError(
            f"{checkpoint.name} holds no weights of this architecture; name the one that it was trained as."
        )

    def order(place: _Place) -> tuple[bool, bool, int]:
        fitting = sum(key in own and own[key].shape == weight.shape for key, weight in found[place].items())
        return fitting < len(found[place]) / 2, not (evaluated and re.search(evaluated, place.name)), _rank(place)

    places = sorted(found, key=order)
    place = places[0] if wanted is None else _named(wanted, places, checkpoint.name)
    if wanted is None and not evaluated and _rank(place) == 0:
        for teacher in (other for other in places if "teacher" in other.name.lower()):
            if _are_related(found[place], found[teacher]):
                raise AmbiguousError(
                    f"{checkpoint.name} does not say whether its teacher is a moving average, which is what gets "
                    "evaluated, or was frozen for distillation",
                    {one.name: {"weight_set": one.name} for one in places},
                )
    beside = _beside(checkpoint.state_dicts, place, [other for other in places if other != place])
    return WeightSet(place.name, found[place], beside, tuple(one.name for one in places))


def _places(state_dicts: Mapping[str, Weights], own: Weights) -> dict[_Place, Weights]:
    counts = Counter(
        _Place(path, key[:start])
        for path, weights in state_dicts.items()
        for key in weights
        for start in [0, *(dot.end() for dot in re.finditer(r"\.", key))]
        if key[start:] in own
    )
    return {
        place: {
            key.removeprefix(place.prefix): weight
            for key, weight in state_dicts[place.path].items()
            if key.startswith(place.prefix)
        }
        for place, count in counts.items()
        if count > 0.75 * max(counts.values())
    }


def _rank(place: _Place) -> int:
    return next((rank for words, rank in RANKS.items() if re.search(words, place.name, re.I)), 0)


def _named(wanted: str, places: list[_Place], file: str) -> _Place:
    matching = (
        [place for place in places if place.name == wanted]
        or [place for place in places if wanted in place.parts]
        or [place for place in places if wanted.lower() in place.name.lower()]
    )
    if len(matching) != 1:
        names = " or ".join(place.name for place in places)
        raise VitvizError(f"{file} has no one set of weights named {wanted!r}; choose {names}.")
    return matching[0]


def _are_related(first: Weights, second: Weights) -> bool:
    key = max(first.keys() & second.keys(), key=lambda key: (first[key].numel(), key))
    pair = first[key].flatten().float(), second[key].flatten().float()
    return first[key].shape == second[key].shape and bool(F.cosine_similarity(*pair, dim=0) > RELATED)


def _beside(state_dicts: Mapping[str, Weights], place: _Place, others: list[_Place]) -> Weights:
    """Each weight is named from where it parts from `place`. What lies on another set's branch is that set's."""

    def shared(parts: list[str], with_place: _Place) -> int:
        pairs = enumerate(zip(parts, with_place.parts, strict=False))
        return next((depth for depth, (a, b) in pairs if a != b), min(len(parts), len(with_place.parts)))

    beside = {}
    for path, weights in state_dicts.items():
        for key, weight in weights.items():
            parts = _Place(path, key).parts
            depth = shared(parts, place)
            is_own = path == place.path and key.startswith(place.prefix)
            if not is_own and all(shared(parts, other) <= depth for other in others):
                beside[".".join(parts[depth:])] = weight
    return beside

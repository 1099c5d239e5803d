"""The methods that are scored: vitviz's by name, and the user's own as functions or saved maps."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from vitviz.errors import VitvizError, did_you_mean
from vitviz.experiments.explain import METHODS
from vitviz.files import InputFile
from vitviz.images.companions import Companions, Place, files_at
from vitviz.models.model import Model
from vitviz.vocabulary import CENTRE, CHANCE, MAP_NAMES

Own = Mapping[str, Callable[..., Any] | Place | Sequence[Place]]
"""By name: a function of (model, trace), which may also take `target`; or a folder of saved maps."""
Methods = str | Own | Iterable[str | Own] | None
"""A mapping alone is scored beside the usual methods, and a list is all that is scored."""
OF_A_CLASSIFIER, OF_A_BACKBONE = ("combined", "gradcam", "rollout"), ("attention", "rollout")


def usual_methods(models: Sequence[Model]) -> tuple[str, ...]:
    if not all(model.labels for model in models):
        return OF_A_BACKBONE
    layouts = [model.structure.layout for model in models]
    has_blocks = all(len(one.block_inputs) >= len(one.layers) and all(one.block_inputs) for one in layouts)
    return tuple(method for method in OF_A_CLASSIFIER if has_blocks or method != "gradcam")


def methods_of(given: Methods, models: Sequence[Model]) -> dict[str, Callable[..., Any] | Companions | None]:
    """None for vitviz's own. Each function takes (model, trace, target)."""
    if given is None or isinstance(given, Mapping):
        given = [given or {}, *usual_methods(models)]
    methods: dict[str, Callable[..., Any] | Companions | None] = {}
    for one in [given] if isinstance(given, str) else given:
        if isinstance(one, Mapping):
            methods |= {_own_name(name): _own_method(method) for name, method in one.items()}
        elif isinstance(one, str) and one in MAP_NAMES:
            methods[one] = None
        else:
            raise VitvizError(
                f'There is no method {one!r:.60}; choose {", ".join(MAP_NAMES)}, or give {{"name": function}}.'
                + did_you_mean(str(one), MAP_NAMES)
            )
    if methods.keys() & METHODS.keys():
        for model in models:
            model.require_labels("Score attention or rollout instead.")
    if not methods:
        raise VitvizError("The list of methods is empty; name at least one.")
    return methods


def _own_name(name: Any) -> str:
    if not isinstance(name, str) or name in ("", CENTRE, CHANCE, *MAP_NAMES):
        raise VitvizError(f"Your own method cannot be named {name!r}; give it a name that none of vitviz's has.")
    return name


def _own_method(method: Any) -> Callable[..., Any] | Companions:
    if not callable(method):
        if not isinstance(method, str | os.PathLike | InputFile | list | tuple):
            raise VitvizError(f"Your own method is a function or a folder of maps; got {type(method).__name__}.")
        return Companions(files_at(method))
    signature = inspect.signature(method)
    try:
        signature.bind_partial("model", "trace")
    except TypeError:
        raise VitvizError(f"Your own method is a function of (model, trace); got one of {signature}.") from None
    if "target" in signature.parameters:
        return lambda model, trace, target: method(model, trace, target=target)
    return lambda model, trace, _: method(model, trace)

"""A model as the user named it, in a form that can be kept in a list, a cache or a recipe."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from vitviz.declaration import read_numbers
from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.models.catalog import DEFAULT_MODEL
from vitviz.models.labels import read_labels

if TYPE_CHECKING:
    from vitviz.models.model import Model


@dataclass(frozen=True, eq=False)
class ModelChoice:
    source: str = DEFAULT_MODEL
    name: str | None = None
    weights: InputFile | None = None
    options: dict[str, Any] = field(default_factory=dict)
    """More arguments of `vitviz.load`: weight_set, labels, prompts, task, size, normalization, mean, std and arch."""
    is_code: bool = False
    """`source` is file.py:function. Only the command line may set this."""
    weights_stand_alone: bool = False
    """Whatever else their folder holds is ignored, as it was for a recipe of the first release."""

    @property
    def key(self) -> str:
        return repr((self.source, self.name, self.weights and self.weights.digest, self.options, self.is_code))

    def named(self, name: str) -> "ModelChoice":
        return replace(self, name=name)

    def given(self, **options: Any) -> "ModelChoice":
        return replace(self, options=self.options | options)

    def load(self, device: str | None = None, progress: Callable[[int, int], None] | None = None) -> "Model":
        # The app paints before torch is imported.
        from vitviz.models.checkpoints.reading import read_checkpoint
        from vitviz.models.devices import best_device
        from vitviz.models.loading import load
        from vitviz.models.sources.from_module import build_from_code

        source = build_from_code(self.source) if self.is_code else self.source
        return load(
            source,
            name=self.name,
            weights=read_checkpoint(self.weights) if self.weights and self.weights_stand_alone else self.weights,
            device=device or best_device(),
            progress=progress,
            **self.options,
        )


def load_options(
    labels: str | InputFile | None,
    size: str | None,
    mean: str | None,
    std: str | None,
    arch: Iterable[str],
    **words: str | None,
) -> dict[str, Any]:
    """A choice's options, from what the user typed."""
    options = {
        "labels": labels and list(read_labels(labels)),
        "size": size,
        "mean": mean and _numbers(mean),
        "std": std and _numbers(std),
        "arch": dict(map(_argument, arch)),
    }
    return {name: value for name, value in (options | words).items() if value not in (None, "", {})}


def _numbers(text: str) -> float | list[float]:
    numbers = read_numbers(text)
    return numbers[0] if len(numbers) == 1 else numbers


def _argument(text: str) -> tuple[str, Any]:
    name, sign, value = (part.strip() for part in text.partition("="))
    if not sign or not name.isidentifier():
        raise VitvizError(f"{text!r} is not an architecture argument; write it as num_heads=12.")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):  # a word, as in global_pool=avg
        return name, {"true": True, "false": False}.get(value, value)

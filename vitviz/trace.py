"""One picture's attention. It is read-only and holds no model."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Literal

import numpy as np
import torch
from PIL import Image

from vitviz.attention import Attention
from vitviz.errors import VitvizError
from vitviz.images import Box
from vitviz.tokens import Query, Tokens

Direction = Literal["from", "to"]
"""Where the query looks ("from"), or which patches look at it ("to")."""


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    name: str
    model_name: str
    image: Image.Image
    input: np.ndarray
    """[channel, y, x]: exactly what the model was fed."""
    box: Box
    """The part of `image` that the patches cover."""
    tokens: Tokens
    layers: tuple[Attention, ...]
    logits: np.ndarray | None = None
    labels: tuple[str, ...] | None = None
    multi_label: bool = False
    heads_off: frozenset[tuple[int, int]] = frozenset()
    notes: tuple[str, ...] = field(default=())

    def __post_init__(self) -> None:
        for array in (self.input, self.logits, self.tokens.readout, self.tokens.patches):
            if array is not None:
                array.flags.writeable = False

    def __repr__(self) -> str:
        return f"<Trace of {self.name!r} by {self.model_name!r}: {self.depth} layers, grid {self.grid}>"

    @property
    def grid(self) -> tuple[int, int]:
        return self.tokens.grid

    @property
    def depth(self) -> int:
        return len(self.layers)

    @property
    def heads(self) -> tuple[int, ...]:
        """The number of heads in each layer."""
        return tuple(layer.shape[0] for layer in self.layers)

    @property
    def nbytes(self) -> int:
        pixels = 4 * self.image.width * self.image.height
        return pixels + self.input.nbytes + sum(layer.nbytes for layer in self.layers)

    def layer_index(self, layer: int) -> int:
        return checked_index(layer, self.depth, "Layer")

    def attention(self, layer: int) -> np.ndarray:
        """[head, query, key], for every token."""
        return self.layers[self.layer_index(layer)].weights().numpy()

    def weights(self, layer: int, query: Query = None, *, direction: Direction = "from") -> np.ndarray:
        """[head, token]: one query's attention, extra tokens included."""
        attention, mix = self.layers[self.layer_index(layer)], torch.tensor(self.tokens.mix(query))
        if direction not in ("from", "to"):
            raise VitvizError(f"The direction is 'from' or 'to'; got {direction!r}.")
        return (attention.looks_at(mix) if direction == "from" else attention.looked_at_by(mix)).numpy()

    def maps(self, layer: int, query: Query = None, *, direction: Direction = "from") -> np.ndarray:
        """[head, row, col]: one query's attention to the patches; by default the readout's."""
        return self.tokens.on_grid(self.weights(layer, query, direction=direction))

    def live_heads(self, layer: int) -> list[int]:
        layer = self.layer_index(layer)
        return [head for head in range(self.heads[layer]) if (layer, head) not in self.heads_off]

    def mean_of_heads(self, layer: int, values: np.ndarray) -> np.ndarray:
        """The mean along the first axis, over the heads that are on."""
        live = self.live_heads(layer)
        return values[live].sum(0) / max(len(live), 1)

    def probabilities(self) -> np.ndarray:
        if self.logits is None:
            raise VitvizError(f"{self.model_name} has no classifier, so it predicts nothing; choose one that has.")
        return self.as_probabilities(torch.tensor(self.logits))

    def as_probabilities(self, logits: torch.Tensor) -> np.ndarray:
        """Of any of this model's logits."""
        return (logits.sigmoid() if self.multi_label else logits.softmax(-1)).cpu().numpy()

    def top_classes(self, count: int = 5) -> list[tuple[int, str, float]]:
        """(index, name, probability) of the likeliest classes; none for a backbone."""
        return top_classes(self.probabilities(), self.labels, count) if self.labels else []


def top_classes(chances: np.ndarray, labels: tuple[str, ...], count: int = 5) -> list[tuple[int, str, float]]:
    return [(int(i), labels[i], float(chances[i])) for i in np.argsort(-chances, kind="stable")[:count]]


def checked_index(index: int, count: int, what: str) -> int:
    """`index` from 0, where negative ones count from the end."""
    if not isinstance(index, Integral) or not -count <= index < count:
        raise VitvizError(f"{what} {index!r} is out of range; choose 0 to {count - 1}, or -1 for the last.")
    return int(index) % count

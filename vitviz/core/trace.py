"""One picture's attention. It is read-only and holds no model."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Literal

import numpy as np
import torch
from PIL import Image

from vitviz.core.attention import Attention
from vitviz.core.tokens import Tokens
from vitviz.errors import VitvizError
from vitviz.images import Box
from vitviz.precision import full_precision
from vitviz.vocabulary import Direction, Query

Task = Literal["classes", "labels", "regression", "features"]
"""What the output is: a score for one of several classes, for any number of them, values, or nothing to show."""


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
    task: Task | None = None
    """None where one output could be either a logit or a value."""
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

    @full_precision()
    def attention(self, layer: int) -> np.ndarray:
        """[head, query, key], for every token."""
        return self.layers[self.layer_index(layer)].weights().numpy()

    @full_precision()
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

    @property
    def has_probabilities(self) -> bool:
        return self.task in ("classes", "labels")

    def scores(self, logits: np.ndarray | None = None) -> np.ndarray:
        """Probabilities, or a regression's values: of this pass, or of any other `logits` of its model."""
        if self.logits is None:
            raise VitvizError(f"{self.model_name} has no classifier, so it predicts nothing; choose one that has.")
        outputs = torch.tensor(self.logits if logits is None else logits)
        if self.has_probabilities:
            outputs = outputs.softmax(-1) if self.task == "classes" and len(self.logits) > 1 else outputs.sigmoid()
        return outputs.numpy()

    def probabilities(self) -> np.ndarray:
        if self.labels and not self.has_probabilities:
            raise VitvizError(
                f"{self.model_name}'s output is read as a value, which is in trace.logits; "
                'if it is the logit of a class, load it with task="labels".'
            )
        return self.scores()

    def predictions(self, count: int = 5, logits: np.ndarray | None = None) -> list[tuple[int, str, float]]:
        """(index, name, score) of the likeliest classes, or of a regression's first values; none for a backbone."""
        if not self.labels:
            return []
        scores = self.scores(logits)
        order = np.argsort(-scores, kind="stable") if self.has_probabilities else np.arange(len(scores))
        return [(int(index), self.labels[index], float(scores[index])) for index in order[:count]]

    @property
    def predicted(self) -> int:
        """The output that is explained by default."""
        return int(self.scores().argmax()) if self.has_probabilities else 0

    def top_classes(self, count: int = 5) -> list[tuple[int, str, float]]:
        """(index, name, probability) of the likeliest classes; none for a backbone or a regression."""
        return self.predictions(count) if self.has_probabilities else []

    def score_text(self, score: float) -> str:
        return f"{score:.1%}" if self.has_probabilities else f"{score:.5g}"


def checked_index(index: int, count: int, what: str) -> int:
    """`index` from 0, where negative ones count from the end."""
    if not isinstance(index, Integral) or not -count <= index < count:
        raise VitvizError(f"{what} {index!r} is out of range; choose 0 to {count - 1}, or -1 for the last.")
    return int(index) % count

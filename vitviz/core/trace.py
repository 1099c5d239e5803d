"""One picture's attention and features. It is read-only and holds no model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from vitviz.core.attention import LEFT_OUT, Attention
from vitviz.core.grid import Grid, Map, Scene
from vitviz.core.layer import CrossLayer, Features, Layer, feeding, finest_of, stream
from vitviz.core.prediction import Prediction
from vitviz.core.tokens import ReadTokens, Tokens
from vitviz.errors import VitvizError
from vitviz.images import Box
from vitviz.options import Reading
from vitviz.precision import full_precision
from vitviz.vocabulary import Direction, Point, Query, RelativePoint, Size

NOT_KEPT = "This trace holds no features; make it again without features=False."


class Readout(NamedTuple):
    """The mix of tokens that the model's head reads."""

    name: str
    tokens: Tokens
    weights: np.ndarray


class Detection(NamedTuple):
    query: int
    label: str
    score: float
    box: Box

    @property
    def name(self) -> str:
        return f"{self.label} {self.score:.2f}, query {self.query}"


class Request(NamedTuple):
    """What a trace was made from, for a recipe."""

    model: dict[str, Any] | None = None
    """The arguments of `vitviz.load`, if they are names and files."""
    file: Path | None = None
    size: Size = None
    crop: Box | None = None
    reading: Reading = Reading()


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Prediction):
    scene: Scene
    layers: tuple[Layer, ...]
    readout: Readout
    cross_layers: tuple[CrossLayer, ...] = ()
    detections: tuple[Detection, ...] = ()
    """What each of a detector's queries found, the surest first."""
    heads_off: frozenset[tuple[int, int]] = frozenset()
    notes: tuple[str, ...] = ()
    request: Request = field(default_factory=Request)
    outputs: tuple[Features, ...] = ()
    """Each block's, and then the last norm's."""
    why_no_features: str = NOT_KEPT

    def __post_init__(self) -> None:
        for array in (self.input, self.logits, self.readout.weights):
            if array is not None:
                array.flags.writeable = False

    def __repr__(self) -> str:
        return f"<Trace of {self.name!r} by {self.model_name!r}: {self.depth} layers, grid {self.grid}>"

    @property
    def name(self) -> str:
        return self.scene.name

    @property
    def image(self) -> Image.Image:
        return self.scene.image

    @property
    def input(self) -> np.ndarray:
        return self.scene.input

    @cached_property
    def tokens(self) -> ReadTokens:
        """Those on the finest grid; in a plain ViT, those of every layer."""
        finest = finest_of([layer.placement for layer in self.layers])
        readout = finest.received(self.readout.weights, self.readout.tokens)
        return ReadTokens(finest.grid, finest.cells, finest.extras, readout, self.readout.name)

    @property
    def grid(self) -> tuple[int, ...]:
        """(rows, cols) of the finest grid, or (slices, rows, cols)."""
        return self.tokens.grid.shape

    @property
    def grids(self) -> tuple[tuple[int, ...], ...]:
        """(rows, cols) of each layer's keys."""
        return tuple(layer.keys.grid.shape for layer in self.layers)

    @property
    def box(self) -> Box:
        """The part of `image` that the finest grid covers."""
        return self.scene.box_of(self.tokens.grid)

    @property
    def is_plain(self) -> bool:
        """One set of tokens, all attending to each other in every layer."""
        return all(
            layer.placement.windows is None and layer.queries is layer.keys is self.layers[0].keys
            for layer in self.layers
        )

    @property
    def depth(self) -> int:
        return len(self.layers)

    @property
    def heads(self) -> tuple[int, ...]:
        """The number of heads in each layer."""
        return tuple(layer.placement.heads for layer in self.layers)

    @property
    def nbytes(self) -> int:
        pixels = 4 * self.image.width * self.image.height + (self.scene.stack.frames.nbytes if self.scene.stack else 0)
        norms = sum(layer.value_norms.nbytes for layer in self._all_layers if layer.value_norms is not None)
        attention = sum(layer.attention.nbytes for layer in self._all_layers)
        return pixels + self.input.nbytes + norms + attention + sum(own.values.nbytes for own in set(self.outputs))

    @property
    def _all_layers(self) -> list[Layer | CrossLayer]:
        return [*self.layers, *self.cross_layers]

    @property
    def has_values(self) -> bool:
        """Whether its attention can be weighted by value."""
        return all(layer.value_norms is not None for layer in self._all_layers)

    def require_values(self) -> None:
        if not self.has_values:
            raise VitvizError(
                f"vitviz cannot see one value for each of {self.model_name}'s tokens, so it cannot weight its "
                "attention by value; show the plain attention."
            )

    def attention_of(self, layer: Layer | CrossLayer, *, weighted: bool) -> Attention:
        if not weighted:
            return layer.attention
        self.require_values()
        assert layer.value_norms is not None
        return layer.attention.weighted_by(layer.value_norms)

    def layer_index(self, layer: int) -> int:
        return checked_index(layer, self.depth, "Layer")

    def feeding(self, layer: int) -> Tokens:
        return feeding([one.placement for one in self.layers], layer)

    def stream(self, tokens: Tokens) -> Tokens:
        return stream([one.placement for one in self.layers], tokens)

    def ends(self, layer: int, direction: Direction) -> tuple[Tokens, Tokens]:
        """The tokens among which a query is chosen, and those that its map shows."""
        if direction not in ("from", "to"):
            raise VitvizError(f"The direction is 'from' or 'to'; got {direction!r}.")
        own = self.layers[self.layer_index(layer)]
        return (own.queries, own.keys) if direction == "from" else (own.keys, own.queries)

    def cell_of(self, query: tuple[int, ...] | Point | RelativePoint, grid: Grid) -> tuple[int, ...]:
        if isinstance(query, Point | RelativePoint) and self.scene.stack:
            raise VitvizError(f"A point lies in every slice; give a patch of the {grid} grid as {grid.axes}.")
        if isinstance(query, RelativePoint):
            left, top, right, bottom = self.scene.seen
            query = Point(left + query.across * (right - left), top + query.down * (bottom - top))
        if not isinstance(query, Point):
            return query
        cell = grid.cell_at(self.scene.in_input(query.x, query.y))
        if cell is None or query.x >= self.scene.seen[2] or query.y >= self.scene.seen[3]:
            left, top, right, bottom = np.minimum(self.scene.box_of(grid), self.scene.seen[2:] * 2)
            raise VitvizError(
                f"The model did not see ({query.x:g}, {query.y:g}) of {self.name}; choose x from {left:.0f} to "
                f"{right:.0f} and y from {top:.0f} to {bottom:.0f}."
            )
        return cell

    def mix(self, query: Query, tokens: Tokens) -> np.ndarray:
        """A query as a weight for each of `tokens`."""
        if query is None:
            weights = tokens.received(self.readout.weights, self.readout.tokens)
            if not weights.any():
                raise VitvizError(f"{self.readout.name} is not among this layer's tokens; choose a patch as the query.")
            return weights
        weights = np.zeros(tokens.count, np.float32)
        weights[tokens.index(query if isinstance(query, str) else self.cell_of(query, tokens.grid))] = 1
        return weights

    def query_name(self, query: Query, tokens: Tokens) -> str:
        if query is None or isinstance(query, str):
            return self.readout.name if query is None else tokens.named(query)
        if isinstance(query, RelativePoint):
            return f"the point {query.across:.0%} across and {query.down:.0%} down"
        if isinstance(query, Point):
            return f"point ({query.x:g}, {query.y:g})"
        return f"patch ({', '.join(map(str, query))})"

    @full_precision()
    def attention(self, layer: int, *, weighted: bool = False) -> np.ndarray:
        """[head, query, key], for every token."""
        return self.attention_of(self.layers[self.layer_index(layer)], weighted=weighted).weights().numpy()

    @full_precision()
    def weights(
        self, layer: int, query: Query = None, *, direction: Direction = "from", weighted: bool = False
    ) -> np.ndarray:
        """[head, token]: one query's attention, extra tokens included.

        `weighted` multiplies each weight by the norm of its key's value, and makes each query's row sum to 1 again.
        """
        mix = torch.tensor(self.mix(query, self.ends(layer, direction)[0]))
        attention = self.attention_of(self.layers[layer], weighted=weighted)
        return (attention.looks_at(mix) if direction == "from" else attention.looked_at_by(mix)).numpy()

    def maps(
        self, layer: int, query: Query = None, *, direction: Direction = "from", weighted: bool = False
    ) -> np.ndarray:
        """[head, row, col]: one query's attention to the patches; by default the readout's."""
        weights = self.weights(layer, query, direction=direction, weighted=weighted)
        return self.ends(layer, direction)[1].on_grid(weights)

    @full_precision()
    def cross(self, layer: int = -1, *, weighted: bool = False) -> np.ndarray:
        """[head, query, row, col]: where a decoder's queries, or a pooling head's, look in the picture."""
        if not self.cross_layers:
            raise VitvizError(f"{self.model_name} has no decoder or pooling head that attends to one grid of patches.")
        own = self.cross_layers[checked_index(layer, len(self.cross_layers), "Cross-attention layer")]
        return own.keys.on_grid(self.attention_of(own, weighted=weighted).weights().numpy())

    def features_of(self, layer: int | None) -> Features:
        if not self.outputs:
            raise VitvizError(self.why_no_features)
        return self.outputs[-1 if layer is None else self.layer_index(layer)]

    def features(self, layer: int | None = None) -> np.ndarray:
        """[row, col, channel]: a block's output, or by default the last one's after the model's last norm."""
        return self.features_of(layer).on_grid()

    def without_attention(self) -> "Trace":
        """For a figure of many pictures' features. Attention takes twice their memory or more."""
        return replace(self, layers=tuple(Layer(layer.placement, LEFT_OUT) for layer in self.layers), cross_layers=())

    def placed(self, values: np.ndarray, grid: Grid | None = None) -> Map:
        """[row, col] on one of this trace's grids, by default the finest."""
        return Map(values, grid or self.tokens.grid, self.scene).on_picture()

    def live_heads(self, layer: int) -> list[int]:
        layer = self.layer_index(layer)
        return [head for head in range(self.heads[layer]) if (layer, head) not in self.heads_off]

    def mean_of_heads(self, layer: int, values: np.ndarray) -> np.ndarray:
        """The mean along the first axis, over the heads that are on."""
        live = self.live_heads(layer)
        return values[live].sum(0) / max(len(live), 1)


def checked_index(index: int, count: int, what: str) -> int:
    """`index` from 0, where negative ones count from the end."""
    if not isinstance(index, Integral) or not -count <= index < count:
        raise VitvizError(f"{what} {index!r} is out of range; choose 0 to {count - 1}, or -1 for the last.")
    return int(index) % count


def layer_range(layers: tuple[int, int], depth: int) -> range:
    """From the first and the last layer, both included."""
    if np.shape(layers) != (2,):
        raise VitvizError(f"The layers are a range, (first, last); got {layers!r}.")
    first, last = (checked_index(layer, depth, "Layer") for layer in layers)
    if first > last:
        raise VitvizError(f"The layer range runs backwards, from {first} to {last}; give the earlier layer first.")
    return range(first, last + 1)

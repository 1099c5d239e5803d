"""One forward pass, and any score's gradient at its blocks and its attention weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vitviz.capture.calls import Call
from vitviz.capture.interventions import Gradients
from vitviz.capture.mode import Intervention, Observer
from vitviz.capture.observers import BlockInputs, EachCall
from vitviz.core.attention import ALL, Attention, Heads, join_heads
from vitviz.core.layer import Placement
from vitviz.core.tokens import Tokens
from vitviz.errors import UnsupportedModelError
from vitviz.models.layout import Layout
from vitviz.models.model import Model


class Block(NamedTuple):
    input: Tensor
    update: Tensor
    """What its attention adds to the input."""
    middle: Tensor
    """Their sum."""


class GradientPass:
    def __init__(self, model: Model, pixels: Tensor, *parts: Observer | Intervention, since: int = 0) -> None:
        """Nothing before the input of the layer `since` is kept, or has a gradient."""
        self.calls: dict[int, Call] = {}
        self._blocks: list[Block | None] = []
        self.layout = model.layout_at(tuple(pixels.shape[2:]))
        skipped = calls_before(self.layout, since)
        calls = EachCall(lambda call: call.number < skipped or self.calls.setdefault(call.number, call))
        blocks = BlockInputs(lambda *own: self._blocks.append(Block(*own) if len(self._blocks) >= since else None))
        self.passed = model.run(pixels, *parts, Gradients(skipped), calls, blocks)

    @property
    def output(self) -> Tensor:
        assert self.passed.output is not None
        return self.passed.output[0]

    @property
    def has_blocks(self) -> bool:
        """Whether each layer adds to a stream of tokens whose places are known."""
        found = min(len(self._blocks), len(self.layout.block_inputs))
        return found >= len(self.layout.layers) and all(self.layout.block_inputs)

    def block(self, layer: int) -> Block:
        if not self.has_blocks:
            raise UnsupportedModelError(
                "vitviz cannot find the tokens that pass from block to block in this model, which this method needs; "
                "use gradient-weighted rollout."
            )
        block = self._blocks[layer]
        assert block
        return block

    def stream(self, layer: int) -> Tokens:
        """The tokens of a block's input."""
        tokens = self.layout.block_inputs[layer]
        assert tokens
        return tokens

    def calls_of(self, layer: int) -> list[Call]:
        return [self.calls[call] for call in self.layout.calls[layer]]

    def results(self, layers: Sequence[int]) -> list[Tensor]:
        return [call.result for layer in layers for call in self.calls_of(layer)]

    def by_layer(self, layers: Sequence[int], gradients: Sequence[Tensor]) -> list[list[tuple[Call, Tensor]]]:
        """Gradients at `results`, each with its call."""
        each = iter(gradients)
        return [[(call, next(each)) for call in self.calls_of(layer)] for layer in layers]

    def at_attention(self, score: Tensor, layers: Sequence[int]) -> list[list[tuple[Call, Tensor]]]:
        return self.by_layer(layers, gradients_of(score, self.results(layers)))

    def on_finest(self, tokens: Tokens, values: Tensor) -> np.ndarray:
        """[..., token] → [row, col] of the finest grid."""
        return tokens.grid.spread(tokens.on_grid(values.detach().flatten().cpu().numpy()), self.layout.finest.grid)

    def by_key(self, layer: int, gradients: list[tuple[Call, Tensor]], *, weighted: bool) -> np.ndarray:
        """[row, col]: `relevance`, averaged over heads and queries."""
        placement = self.layout.layers[layer]
        evenly = torch.full([placement.queries.count], 1 / placement.queries.count, dtype=torch.float32, device="cpu")
        by_head = relevance(placement, gradients, weighted=weighted).looks_at(evenly)
        return self.on_finest(placement.keys, by_head.mean(0))


def calls_before(layout: Layout, layer: int) -> int:
    return layout.calls[layer - 1][-1] + 1 if layer else 0


def gradients_of(score: Tensor, tensors: Sequence[Tensor], start: Tensor | None = None) -> tuple[Tensor, ...]:
    return torch.autograd.grad(score, tensors, start, retain_graph=True, materialize_grads=True)


def relevance(placement: Placement, gradients: list[tuple[Call, Tensor]], *, weighted: bool) -> Attention:
    """max(0, ∂score/∂A) between a layer's tokens, in the place of A; if `weighted`, max(0, A ⊙ ∂score/∂A)."""
    visible = None
    if placement.visible is not None and not weighted:
        by_window = placement.visible.to(gradients[0][1].device)
        visible = by_window.new_zeros(gradients[0][0].shape)
        visible[placement.folded] = by_window
    parts: list[Attention] = [Relevance(call, gradient, weighted, visible) for call, gradient in gradients]
    return placement.placed(join_heads(parts))


@dataclass(frozen=True, eq=False)
class Relevance(Attention):
    call: Call
    gradient: Tensor
    weighted: bool = False
    visible: Tensor | None = None
    """[folded, query, key]. A weight that a mask hides has a gradient all the same."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.call.shape

    @property
    def device(self) -> torch.device:
        return self.gradient.device

    def weights(self, rows: slice = ALL, heads: Heads = ALL) -> Tensor:
        positive = self.call.weight_gradient(self.gradient, heads, rows).clamp_min(0)
        if self.weighted:
            return positive.mul_(self.call.attention.weights(rows, heads))
        return positive if self.visible is None else positive.mul_(self.visible[heads, rows])

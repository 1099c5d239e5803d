"""Reading each step's values off a real forward pass of a plain ViT."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vitviz.capture.calls import Call, fold
from vitviz.capture.mode import PRODUCTS, Observer, Operation
from vitviz.capture.observers import summands
from vitviz.core.tokens import Tokens

Values = np.ndarray | None
SCALINGS = {torch.mul, Tensor.mul, Tensor.mul_, Tensor.__mul__, Tensor.__rmul__}


@dataclass(eq=False)
class Block:
    """One block's values, [token, channel] or [head, token, channel]; None for a step that it does not have."""

    input: Values = None
    normed: Values = None
    query: Values = None
    key: Values = None
    value: Values = None
    mixed: Values = None
    """weights × value"""
    projected: Values = None
    """What attention adds: after `Walkthrough.then`, as is `mlp`."""
    middle: Values = None
    """input + projected"""
    middle_normed: Values = None
    hidden: Values = None
    """The MLP's wide layer, after its activation."""
    mlp: Values = None
    output: Values = None
    """middle + mlp"""

    @property
    def missing(self) -> list[str]:
        return [part.name for part in fields(self) if getattr(self, part.name) is None]

    def scores(self, head: int, token: int) -> Values:
        """[key]: query · key ÷ √d"""
        if self.query is None or self.key is None:
            return None
        return self.key[head] @ self.query[head, token] / np.sqrt(self.query.shape[-1])


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.reshape(-1, tensor.shape[-1]).to("cpu", copy=True).numpy()


class Recorder(Observer):
    def __init__(self, tokens: Tokens) -> None:
        self._tokens, self._has_attended = tokens, False
        self.embedded: Values = None
        self.positions: Values = None
        self.blocks: list[Block] = []
        self._heads: list[dict[str, Tensor]] = []
        self._norms: list[tuple[Tensor, Tensor]] = []
        self._product: tuple[Tensor, ...] = ()
        self._linear_input = self._middle = torch.empty(0)
        self.then = ""
        self._last_results: dict[str, Tensor] = {}
        self._of_one_vector: list[tuple[np.ndarray, np.ndarray]] = []
        self._last_norms: list[tuple[Tensor, Tensor]] = []

    def before(self, operation: Operation, args: tuple[Any, ...]) -> None:
        if (parts := summands(operation, args)) and not self._has_attended and self.positions is None:
            self._note_positions(*parts)

    def after(self, operation: Operation, args: tuple[Any, ...], result: Any) -> None:
        parts = summands(operation, args)
        if operation in (F.conv2d, F.linear) and self.embedded is None and not self._has_attended:
            flat = result.movedim(1, -1) if operation is F.conv2d else result
            if flat.shape[:-1].numel() == len(self._tokens.patches):
                self.embedded = _array(flat)[self._tokens.patches.argsort().argsort()]
        if operation in (F.layer_norm, F.rms_norm):
            self._norms.append((args[0], result))
            self._last_norms = [*self._last_norms[-3:], (args[0], result)]
            self._last_results["LayerNorm"] = result
        elif operation is F.linear:
            self._linear_input, self._last_results["linear"] = args[0], result
            if result.shape[:-1].numel() == 1:
                self._of_one_vector.append((_array(args[0])[0], _array(result)[0]))
        elif operation in SCALINGS and any(isinstance(part, Tensor) and part.ndim == 1 for part in args):
            self._last_results["LayerScale"] = result
        elif operation in PRODUCTS:
            self._product = args
        for stream, update in (parts, parts[::-1]) if parts else ():
            if stream is self._middle and self.blocks[-1].output is None and stream is not result:
                block = self.blocks[-1]
                block.middle_normed, block.hidden = self._normed(stream), _array(self._linear_input)
                block.mlp, block.output = _array(update), _array(result)

    def heard(self, call: Call) -> None:
        self._has_attended = True
        weights, value = call.attention.weights(slice(1, 2)), fold(call.values)
        found = {"value": value, "mixed": fold(call.result) if call.fused else fold(call.result) @ value}
        pair = (
            (call.scores.query, call.scores.key)
            if call.scores
            else (*self._product[:1], *(part.mT for part in self._product[1:]))
        )
        if len(pair) == 2 and pair[0].shape == pair[1].shape and fold(pair[0]).shape[:2] == call.attention.shape[:2]:
            query, key = map(fold, pair)
            plain = (query[:, 1:2] @ key.mT / query.shape[-1] ** 0.5).softmax(-1)
            if torch.allclose(plain, weights, atol=1e-5, rtol=1e-3):  # not so with a bias or another scale
                found |= {"query": query, "key": key}
        self._heads.append(found)

    def rejoined(self, stream: Tensor, update: Tensor, total: Tensor) -> None:
        gave_it = [
            name for name, result in self._last_results.items() if torch.equal(result.flatten(), update.flatten())
        ]
        self.then = "" if "linear" in gave_it else next(iter(gave_it), "a further step")
        names = set.intersection(*map(set, self._heads))
        heads = {name: torch.cat([part[name] for part in self._heads]).cpu().numpy() for name in names}
        self.blocks.append(
            Block(
                input=_array(stream),
                normed=self._normed(stream),
                projected=_array(update),
                middle=_array(total),
                **heads,
            )
        )
        self._heads, self._norms, self._middle = [], [], total

    def final(self, last: Values) -> Values:
        normed = (
            normed for source, normed in self._last_norms if last is not None and np.array_equal(_array(source), last)
        )
        return next(map(_array, normed), None)

    def inputs_that_give(self, logits: np.ndarray) -> list[np.ndarray]:
        for count in (1, 2):
            last = self._of_one_vector[-count:]
            fits = last and all(result.shape == logits.shape for _, result in last)
            if fits and np.allclose(np.mean([result for _, result in last], 0), logits, atol=1e-3):
                return [read for read, _ in last]
        return []

    def _normed(self, stream: Tensor) -> Values:
        return next((_array(normed) for source, normed in self._norms if source is stream), None)

    def _note_positions(self, first: Tensor, second: Tensor) -> None:
        patches = self._tokens.patches
        for tokens, added in ((first, second), (second, first)):
            if (
                self.embedded is None
                or tokens.numel() != added.numel()
                or tokens.shape[-1:] != self.embedded.shape[-1:]
            ):
                return
            count = tokens.shape[:-1].numel()
            rows = patches if count == self._tokens.count else patches.argsort().argsort() + count - len(patches)
            if count >= len(patches) and np.array_equal(_array(tokens)[rows], self.embedded):
                self.positions = _array(added)[rows]

"""Learns a model's layers, tokens and readout, and refuses what cannot be shown truly."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vitviz.capture.calls import Call
from vitviz.capture.interventions import LinearLayers
from vitviz.capture.mode import Observer, Operation
from vitviz.capture.observers import SIGMOIDS
from vitviz.errors import UnsupportedModelError, VitvizError
from vitviz.models.arranging import Locations, side_by_side
from vitviz.models.layout import Layout
from vitviz.models.network import Network
from vitviz.models.readout import AVERAGES, ReadoutRule, Reductions, extra_names, rows_read, rule_for
from vitviz.vocabulary import Task

COMPUTED_TOKENS = 5
NOT_SHOWN = "Some of this model's cross-attention looks at several grids or windows at once, and is not shown."


@dataclass(frozen=True, eq=False)
class Structure:
    layout: Layout
    """At the network's own size."""
    extra_names: tuple[str, ...]
    readout: ReadoutRule
    fused: bool
    batches: bool
    """Whether a batch's pictures can be told apart in each operation."""
    outputs: int | None
    """The number of classes, if the output can be one score for each."""
    ends_in_linear: bool
    task: Task | None
    """What a final softmax or sigmoid shows it to be."""
    notes: tuple[str, ...]

    @property
    def heads(self) -> tuple[int, ...]:
        return tuple(layer.heads for layer in self.layout.layers)


def _linear_on_a_few(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Exact for a few tokens, as a classifier has. Past those, their results are repeated."""
    tokens = input.reshape(-1, input.shape[-1])
    if len(tokens) <= COMPUTED_TOKENS:
        return F.linear(input, weight, bias)
    repeats = torch.arange(len(tokens), device=input.device) % COMPUTED_TOKENS
    return F.linear(tokens[:COMPUTED_TOKENS], weight, bias)[repeats].unflatten(0, input.shape[:-1])


class _Watch(Observer):
    def __init__(self) -> None:
        self.linears: deque[Tensor] = deque(maxlen=2)
        self.leads: list[tuple[int, ...]] = []
        self.fused: list[bool] = []
        self.reuses_values: set[int] = set()
        self._values: Tensor | None = None

    def after(self, operation: Operation, args: tuple[Any, ...], result: Any) -> None:
        if operation is F.linear and result.shape[:-1].numel() == 1:
            self.linears.append(result.clone())

    def heard(self, call: Call) -> None:
        if self._values is not None and self._values.data_ptr() == call.values.data_ptr():
            self.reuses_values.add(call.number)
        self._values = call.values
        self.leads.append(tuple(call.lead))
        self.fused.append(call.fused)


def probe(network: Network) -> Structure:
    fresh, network = network, network.copy()  # a pass may leave something behind in a module
    watch, reductions = _Watch(), Reductions()
    passed = network.run(network.noise(), watch, reductions, LinearLayers(_linear_on_a_few))
    output = passed.output
    assert output is not None
    if not output.isfinite().all():
        raise not_finite(network.module)
    locations = Locations.of(fresh, network.size)
    unnamed = locations.layout()
    for calls in unnamed.calls:
        if len(calls) > 1 and any(call in watch.reuses_values or np.prod(watch.leads[call]) > 1 for call in calls):
            raise side_by_side()
    for calls, placement in zip(unnamed.calls, unnamed.layers, strict=True):
        windows = placement.folded.shape[1]
        if (
            placement.windows
            and placement.queries.extras
            and not reductions.pool(AVERAGES, windows, calls[0], calls[0] + 1)
        ):
            raise UnsupportedModelError(
                "Each frame has its own copy of this model's extra tokens, and no mean joins them after the layer, "
                "so no one map is theirs; choose another model."
            )
    is_vector = output.ndim == 2 and len(output) == 1
    pooling = _pooling(network, unnamed) if is_vector else None
    layer, read = (len(unnamed.layers) - 1, None) if pooling else _read_layer(network, unnamed)
    extras = unnamed.layers[layer].queries.extras
    read_extras = {int(name.split()[1]) for name, index in extras.items() if read is not None and read[index]}
    names = extra_names(network.module, unnamed, read_extras)
    layout = locations.layout(names)
    notes = [NOT_SHOWN] if layout.unplaced else []
    if read is None:
        readout = ReadoutRule("attention pooling", pooling=pooling)
    else:
        readout, more = rule_for(layout.layers[layer].queries, read, output, reductions, layout.calls[layer][-1])
        notes += more
    own_calls = [call for calls in layout.calls for call in calls]
    is_one_call_each = len(own_calls) == len(layout.layers)
    return Structure(
        layout=layout,
        extra_names=tuple(names),
        readout=readout,
        fused=is_one_call_each and all(watch.fused[call] for call in own_calls),
        batches=is_one_call_each and layout.is_plain and all(watch.leads[call][:-1] == (1,) for call in own_calls),
        outputs=output.shape[1] if is_vector else None,
        ends_in_linear=_is_linear(output, watch.linears),
        task=None if passed.squash is None else "labels" if passed.squash in SIGMOIDS else "classes",
        notes=tuple(notes),
    )


def _pooling(network: Network, layout: Layout) -> tuple[int, tuple[int, ...]] | None:
    """A pooling head may run and go unused."""
    read = rows_read(network, max(layout.cross)) if layout.cross else None
    return None if read is None else (max(layout.cross), tuple(np.flatnonzero(read).tolist()))


def _read_layer(network: Network, layout: Layout) -> tuple[int, np.ndarray]:
    """The last layer that the output depends on, and which of its queries it does."""
    for layer, placement in reversed(list(enumerate(layout.layers))):
        if not placement.queries.extras:
            return layer, np.ones(placement.queries.count, bool)
        if (read := rows_read(network, layout.calls[layer][0])) is not None:
            slots = placement.windows.queries.numpy()[:, read] if placement.windows else np.flatnonzero(read)
            return layer, np.isin(np.arange(placement.queries.count), slots)
    raise UnsupportedModelError(
        "No gradient leads from this model's output to its layers, as with reentrant gradient checkpointing, so "
        "vitviz cannot tell what its head reads; switch that off first."
    )


def _is_linear(output: Tensor, linears: Iterable[Tensor]) -> bool:
    """Whether the output is the last linear layer's, scaled or mixed with the one before, as in distilled DeiT."""
    parts = [part.flatten().cpu().double().numpy() for part in linears if part.numel() == output.numel()]
    if not parts:
        return False
    basis, target = np.stack(parts, 1), output.flatten().cpu().double().numpy()
    return np.allclose(basis @ np.linalg.lstsq(basis, target)[0], target, rtol=0, atol=1e-4 * abs(target).max())


def is_about_shapes(error: Exception) -> bool:
    """Whether the error is torch's, timm's, einops' or a model's own word that an input has the wrong shape."""
    words = (
        r"size of (the )?tensor|shapes? |sizes? (must|mismatch)|(image|input) (height|width|size)|to have \d+ channels"
    )
    return not isinstance(error, VitvizError) and bool(re.search(words, str(error), re.I))


def not_finite(module: nn.Module) -> VitvizError:
    if all(weight.isfinite().all() for weight in module.parameters()):
        return VitvizError(
            "The model's output holds NaN or infinity although its weights do not, as after an overflow or a softmax "
            "over a fully masked row; mend that in the model."
        )
    return VitvizError("The model's weights hold NaN or infinity; use an earlier checkpoint.")

"""Learns a model's layers, tokens and readout from one pass on noise, and refuses what cannot be shown truly."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vitviz.capture.mode import SIGMOIDS, Call, Capture, Operation, fold
from vitviz.core.tokens import CLS, DISTILLATION, Tokens
from vitviz.core.trace import Task
from vitviz.errors import UnsupportedModelError, VitvizError
from vitviz.models.hidden_layers import check_no_layer_is_hidden
from vitviz.models.locate import Patches, locate_patches
from vitviz.models.network import Network

AVERAGES = {
    torch.mean,
    Tensor.mean,
    torch.sum,
    Tensor.sum,
    F.adaptive_avg_pool1d,
    F.avg_pool1d,
    F.adaptive_avg_pool2d,
}
MAXIMA = {torch.amax, Tensor.amax, torch.max, Tensor.max, F.adaptive_max_pool1d}


@dataclass(frozen=True, eq=False)
class Structure:
    tokens: Tokens
    overlap: tuple[int, int]
    heads: tuple[int, ...]
    calls: tuple[int, ...]
    """The attention operations in each layer: one, or one for each head."""
    pooling_queries: list[int] | None
    """Under attention pooling, the queries that the head reads."""
    fused: bool
    batches: bool
    """Whether a batch's pictures can be told apart in each operation."""
    outputs: int | None
    """The number of classes, if the output can be one score for each."""
    ends_in_linear: bool
    task: Task | None
    """What a final softmax or sigmoid shows it to be."""
    operations: int
    notes: tuple[str, ...]


class _Probe(Capture):
    gradients = True

    def __init__(self) -> None:
        super().__init__()
        self.layers: list[list[Call]] = []
        self.saved: list[list[Tensor]] = []
        self.reductions: list[tuple[Operation, torch.Size, torch.Size]] = []
        self.linears: deque[Tensor] = deque(maxlen=2)

    def apply(self, operation: Operation, *args: Any, **kwargs: Any) -> Any:
        result = operation(*args, **kwargs)
        if operation is F.linear:
            self.linears.append(result.detach().clone())
        elif operation in AVERAGES or operation in MAXIMA:
            reduced = result if isinstance(result, Tensor) else result[0]
            self.reductions.append((operation, args[0].shape, reduced.shape))
        return result

    def heard(self, call: Call) -> None:
        if self.layers and not _follows(call, self.layers[-1][-1]):
            self.layers[-1].append(call)
            return
        self.layers.append([call])
        if call.attention.shape[1] == call.attention.shape[2]:
            self.reductions.clear()
            # The backward pass stops at the last layer, so what came before need not stay in memory.
            while self.saved:
                self.saved.pop().clear()


def _boxed(boxes: list[list[Tensor]], tensor: Tensor) -> list[Tensor]:
    """Not a method: the graph holds this hook, and a cycle through the graph is never collected."""
    boxes.append([tensor.detach()])
    return boxes[-1]


def _follows(call: Call, earlier: Call) -> bool:
    queue = deque(tensor.grad_fn for tensor in call.inputs if tensor.grad_fn)
    seen = set(queue)
    while queue:
        node = queue.popleft()
        if node is earlier.result.grad_fn:
            return True
        if "Checkpoint" in node.name():
            raise UnsupportedModelError("Gradient checkpointing hides this model's layers; switch it off first.")
        parents = {parent for parent, _ in node.next_functions if parent} - seen
        seen |= parents
        queue += parents
    return False


def probe(network: Network) -> Structure:
    watched = _Probe()
    with torch.autograd.graph.saved_tensors_hooks(partial(_boxed, watched.saved), lambda box: box[0]):
        output = network.run(network.noise(), watched)
    assert output is not None
    if not output.isfinite().all():
        raise not_finite()
    layers, pooling = _checked_layers(watched.layers)
    patches = locate_patches(network)
    count = layers[0][0].attention.shape[2]
    if pooling and pooling.attention.shape[2] not in (count, len(patches.indices)):
        raise _uneven()
    check_no_layer_is_hidden(network, count, len(layers))
    read = _rows_read(output, pooling) if pooling else None
    if read is None:  # a pooling head may run and go unused
        pooling, read = None, _rows_read(output, layers[-1][0])
    extras = _named_extras(network.module, count, patches, None if pooling else read)
    notes: list[str] = []
    if pooling:
        readout, name = np.full(count, 1 / count), "attention pooling"
    else:
        readout, name, notes = _readout(read, patches, extras, watched)
    is_vector = output.ndim == 2 and len(output) == 1
    return Structure(
        tokens=Tokens(patches.grid, patches.pitch, patches.indices, extras, readout.astype(np.float32), name),
        overlap=patches.overlap,
        heads=tuple(sum(call.attention.shape[0] for call in layer) for layer in layers),
        calls=tuple(len(layer) for layer in layers),
        pooling_queries=np.flatnonzero(read).tolist() if pooling and read is not None else None,
        fused=all(len(layer) == 1 and layer[0].fused for layer in layers),
        batches=all(len(layer) == 1 and layer[0].result.shape[:-3] == (1,) for layer in layers),
        outputs=output.shape[1] if is_vector else None,
        ends_in_linear=_is_linear(output.detach(), watched.linears),
        task=None if watched.final_squash is None else "labels" if watched.final_squash in SIGMOIDS else "classes",
        operations=len(watched.shapes),
        notes=tuple(notes),
    )


def _is_linear(output: Tensor, linears: Iterable[Tensor]) -> bool:
    """Whether the output is the last linear layer's, scaled or mixed with the one before, as in distilled DeiT."""
    parts = [part.flatten() for part in linears if part.numel() == output.numel()]
    if not parts:
        return False
    basis, target = torch.stack(parts, 1).cpu().double().numpy(), output.flatten().cpu().double().numpy()
    return np.allclose(basis @ np.linalg.lstsq(basis, target)[0], target, rtol=0, atol=1e-4 * abs(target).max())


def is_about_shapes(error: Exception) -> bool:
    """Whether the error is torch's, timm's, einops' or a model's own word that an input has the wrong shape."""
    words = r"size of tensor|shapes? |sizes? (must|mismatch)|(image|input) (height|width|size)|to have \d+ channels"
    return not isinstance(error, VitvizError) and bool(re.search(words, str(error), re.I))


def not_finite() -> VitvizError:
    return VitvizError(
        "The model's output holds NaN or infinity, so its weights are broken; use an earlier checkpoint."
    )


def _uneven() -> UnsupportedModelError:
    return UnsupportedModelError(
        "This model does not attend over one fixed set of tokens (its attention is windowed or hierarchical, "
        "as in Swin), so its maps do not lie on one grid; choose a plain ViT."
    )


def _checked_layers(layers: list[list[Call]]) -> tuple[list[list[Call]], Call | None]:
    """The self-attention layers, and the attention pooling after them if there is one."""
    pooling = None
    if layers and len(layers[-1]) == 1 and layers[-1][0].attention.shape[1] != layers[-1][0].attention.shape[2]:
        layers, pooling = layers[:-1], layers[-1][0]
    if not layers:
        raise UnsupportedModelError(
            "No self-attention ran in this model: it is a CNN or an MLP, or it hides its attention in "
            "TorchScript or a custom kernel; choose a ViT that attends with torch's own functions."
        )
    count = layers[0][0].attention.shape[2]
    if any(call.attention.shape[1:] != (count, count) for layer in layers for call in layer):
        raise _uneven()
    for layer in layers:
        one_head_each = all(call.attention.shape[0] == 1 for call in layer)
        own_values = len({call.values.data_ptr() for call in layer}) == len(layer)
        if len(layer) > 1 and not (one_head_each and own_values):
            raise UnsupportedModelError(
                "This model combines several attentions side by side (differential attention or parallel "
                "blocks), so no single map is its weights; choose a plain ViT."
            )
    return layers, pooling


def _rows_read(output: Tensor, last: Call) -> np.ndarray | None:
    """Which queries of the last attention reach the output. NaN gets through a head of zeros; a gradient does not."""
    if output.ndim > 2 or not output.requires_grad:
        return None
    (taint,) = torch.autograd.grad(
        output, last.result, torch.full_like(output, torch.nan), allow_unused=True, retain_graph=True
    )
    rows = None if taint is None else fold(taint).isnan().any(2).any(0).cpu().numpy()
    return rows if rows is not None and rows.any() else None


def _named_extras(module: nn.Module, count: int, patches: Patches, read: np.ndarray | None) -> dict[str, int]:
    weights = " ".join(name for name, weight in module.named_parameters() if weight.numel())
    has_registers = re.search(r"reg(ister)?s?(_token|\b)|storage_token", weights)
    indices = np.setdiff1d(np.arange(count), patches.indices).tolist()
    if read is not None and not read[indices].all():
        indices.sort(key=lambda index: not read[index])  # CLS is the one that the head reads, wherever it stands
    names = [CLS] if re.search(r"cls|class_?(tok|emb)", weights) or not has_registers else []
    names += [DISTILLATION] if re.search(r"dist(illation)?_token", weights) else []
    names += [f"{'register' if has_registers else 'extra'} {number}" for number in range(len(indices))]
    return dict(zip(names, indices, strict=False))


def _readout(
    read: np.ndarray | None, patches: Patches, extras: dict[str, int], watched: _Probe
) -> tuple[np.ndarray, str, list[str]]:
    count = len(patches.indices) + len(extras)
    over_patches = np.bincount(patches.indices, minlength=count) / len(patches.indices)
    if read is None:  # the model returns its tokens and pools none
        return (np.eye(1, count, extras[CLS])[0], CLS, []) if CLS in extras else (over_patches, "mean of patches", [])
    names = [name for name, index in extras.items() if read[index]]
    over_extras = np.bincount([extras[name] for name in names], minlength=count) / max(len(names), 1)
    if not read[patches.indices].any():
        return over_extras, names[0] if len(names) == 1 else f"mean of {' and '.join(names)}", []

    def pools(operations: set[Any], size: int) -> bool:
        return any(
            operation in operations and before.count(size) > after.count(size)
            for operation, before, after in watched.reductions
        )

    of_patches = pools(AVERAGES, len(patches.indices)) or pools(AVERAGES, patches.grid[0])
    of_all = pools(AVERAGES, int(read.sum()))
    plain = (of_patches or of_all) and read[patches.indices].all() and not pools(MAXIMA, int(read.sum()))
    notes = [] if plain else ["This model's head is not a plain mean of tokens; their mean stands in for its readout."]
    if not names:
        return over_patches, "mean of patches", notes
    if of_patches and not of_all:
        return (over_extras + over_patches) / 2, f"{' and '.join(names)} + mean of patches", notes
    return read / read.sum(), "mean of tokens", notes

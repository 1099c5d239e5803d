"""A loaded model: give it a picture, get a trace."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from itertools import accumulate, pairwise
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor, nn

from vitviz.capture.mode import Call, Capture
from vitviz.core.attention import Attention, Factored, join_heads
from vitviz.core.tokens import Tokens
from vitviz.core.trace import Task, Trace, checked_index
from vitviz.errors import VitvizError, first_line, tell
from vitviz.fast import kernels
from vitviz.fast.fast_linear import FastLinear
from vitviz.images import Box, Picture, PictureSource, open_picture
from vitviz.models.devices import working_on
from vitviz.models.network import Network
from vitviz.models.preprocessing import cropped, size_in_pixels
from vitviz.models.private_copy import zero_weights
from vitviz.models.probe import Structure, is_about_shapes, not_finite
from vitviz.models.resizing import network_at
from vitviz.vocabulary import Size

Item = TypeVar("Item")
Rest = ParamSpec("Rest")

MAX_DENSE_BYTES = 8 * 2**30
MOST_TOKENS_WITH_MEAN = 1600  # 10 MB a layer
MOST_LOG_TOTAL = 500  # the rounding of a larger one would show in the weights


@dataclass(frozen=True, eq=False)
class Feed:
    """A picture made ready for one model."""

    pixels: np.ndarray
    box: Box
    tokens: Tokens
    notes: tuple[str, ...]

    @property
    def batch(self) -> Tensor:
        return torch.from_numpy(self.pixels)[None]


class _KeepAttention(Capture):
    def __init__(self, off: dict[int, list[int]]) -> None:
        super().__init__(off)
        self.attentions: list[Attention] = []

    def attend(self, attention: Factored, values: Tensor) -> tuple[Tensor, Factored] | None:
        """Keeps what will shorten rollout's walk over the weights: their mean, or else their rows' totals."""
        if not values.is_cpu or values.dtype != torch.float32 or values.shape != attention.query.shape:
            return None
        _, queries, keys = attention.shape
        keep_mean = queries <= MOST_TOKENS_WITH_MEAN
        if keep_mean or attention.head_by_head(queries * keys):
            return attention.applied(values, keep_mean=keep_mean)
        if attention.bias is not None or not kernels.has_log_totals():
            return None
        output, log_totals = kernels.attention_and_log_totals(attention.query, attention.key, values)
        return output, replace(attention, log_totals=log_totals if log_totals.abs().max() < MOST_LOG_TOTAL else None)

    def heard(self, call: Call) -> None:
        self.attentions.append(call.attention.cpu())


def uses_device(function: Callable[Concatenate["Model", Rest], Item]) -> Callable[Concatenate["Model", Rest], Item]:
    """For a function of a model that works on its tensors."""

    @wraps(function)
    def guarded(model: "Model", *args: Rest.args, **kwargs: Rest.kwargs) -> Item:
        with working_on(model.network.device):
            return function(model, *args, **kwargs)

    return guarded


class Model:
    def __init__(self, name: str, network: Network, structure: Structure) -> None:
        self.name, self.network, self.structure = name, network, structure
        self.notes = (*network.notes, *structure.notes)
        self._resized: LRUCache[tuple[int, int], Network] = LRUCache(4)
        self._digest = ""
        self._may_be_edited = False
        self._lock = threading.Lock()  # some modules keep state during a pass

    def __repr__(self) -> str:
        kind = "Snapshot of" if self.network.source_has_changed else "Model"
        lines = [f"{kind} {self.name!r}: {len(self.heads)} layers, on {self.network.device}"]
        return "<" + "\n  ".join(lines + [f"{what}: {fact} ({origin})" for what, fact, origin in self.facts()]) + ">"

    def facts(self, size: Size = None) -> list[tuple[str, str, str]]:
        """(what, how it is, where that came from) for the preprocessing and readout in use, at `trace`'s `size`."""
        facts = self.network.preprocessing.facts() | {"readout": self.structure.tokens.readout_name}
        origins = self.network.origins
        if size is not None:
            facts |= {"size": str(size), "crop": "none, the whole picture"}
            origins = origins | {"size": "given", "crop": "given"}
        facts |= {"heads": str(max(self.heads))} if "heads" in origins else {}
        facts |= {"task": self.task} if self.task and "task" in origins else {}
        return [(what, fact, origins[what]) for what, fact in facts.items()]

    @property
    def module(self) -> nn.Module:
        """vitviz's own copy: float32, in eval mode. It may now be edited at any time, so nothing made of it is kept."""
        self._may_be_edited, self.network.linear = True, FastLinear()
        return self.network.module

    @property
    def labels(self) -> tuple[str, ...] | None:
        return self.network.labels

    @property
    def task(self) -> Task | None:
        return self.network.task

    @property
    def size(self) -> tuple[int, int]:
        return self.network.preprocessing.size

    @property
    def heads(self) -> tuple[int, ...]:
        return self.structure.heads

    @property
    def weight_set(self) -> str | None:
        """Which of a checkpoint's sets of weights was taken."""
        return self.network.weight_set

    @property
    def nbytes(self) -> int:
        return sum(weight.nbytes for weight in self.network.module.parameters()) + self.network.linear.most_bytes

    @property
    @uses_device
    def digest(self) -> str:
        """SHA-256 of the weights, whatever their names, their order and the file that they came from."""
        if self._may_be_edited or not self._digest:
            weights = (weight.detach() for weight in self.network.module.parameters() if weight.numel())
            parts = (hashlib.sha256(weight.cpu().contiguous().numpy().data).digest() for weight in weights)
            self._digest = hashlib.sha256(b"".join(sorted(parts))).hexdigest()
        return self._digest

    @property
    def setup(self) -> dict[str, list[float]]:
        """What shapes the results besides the weights, for a recipe to check."""
        own = self.network.preprocessing
        framing = [*(own.resized or own.size), own.keep_shape, own.resample]
        parts = {"heads": self.heads, "size": own.size, "mean": own.mean, "std": own.std, "resize": framing}
        return {name: [round(float(value), 6) for value in values] for name, values in parts.items()}

    @uses_device
    def trace(
        self,
        image: PictureSource,
        *,
        size: Size = None,
        crop: Box | None = None,
        heads_off: Iterable[tuple[int, int]] = (),
    ) -> Trace:
        """Run the model once and keep every layer's attention.

        `size` feeds the whole picture at that size, in place of the model's own resize and crop. `crop`
        cuts the picture first. `heads_off` zeroes the output of each (layer, head).
        """
        picture = open_picture(image)
        feed = self.feed(picture, size, crop)
        off = frozenset(map(self._checked_head, heads_off))
        capture = _KeepAttention(self.off_by_call(off))
        output = self.output(feed.batch, capture)
        notes = (*picture.notes, *feed.notes)
        for note in notes:
            tell(note)
        return Trace(
            name=picture.name,
            model_name=self.name,
            image=picture.image,
            input=feed.pixels,
            box=feed.box,
            tokens=self.with_readout(feed.tokens, capture.attentions[-1]),
            layers=tuple(join_heads(parts) for parts in self.by_layer(capture.attentions)),
            logits=output[0].float().cpu().numpy() if self.labels else None,
            labels=self.labels,
            task=self.task,
            heads_off=off,
            notes=notes,
        )

    def require_labels(self) -> tuple[str, ...]:
        if self.labels is None:
            raise VitvizError(f"{self.name} has no class to explain. {self.network.why_no_predictions}")
        return self.labels

    def feed(self, picture: Picture, size: Size = None, crop: Box | None = None) -> Feed:
        image, (left, top) = cropped(picture.image, crop)
        preprocessing, notes = self.network.preprocessing, []
        if size is not None:
            asked = size_in_pixels(size, (image.height, image.width))
            preprocessing = preprocessing.whole(self.snapped(asked))
            if preprocessing.size != asked and not str(size).startswith("long:"):
                notes.append(snap_note(asked, preprocessing.size))
        preprocessing = preprocessing.for_picture(image)
        if self.network.source_has_changed and self.network.source_has_changed():
            notes.append(
                f"Your module has changed since it was loaded, and {self.name} is a snapshot from then; "
                "load it again to see it as it is now."
            )
        tokens = self.tokens_at(preprocessing.size)
        pixels, seen = preprocessing.apply(image)
        # Pixels past the last whole patch never reach a token.
        origin, extent = (
            np.array([seen[1] + top, seen[0] + left]),
            np.array([seen[3] - seen[1], seen[2] - seen[0]]),
        )
        start = np.divide(self.structure.overlap, 2)
        end = start + np.multiply(tokens.grid, tokens.patch)
        (y0, x0), (y1, x1) = ((origin + extent * edge / preprocessing.size).tolist() for edge in (start, end))
        return Feed(pixels, (x0, y0, x1, y1), tokens, tuple(notes))

    def snapped(self, size: tuple[int, int]) -> tuple[int, int]:
        """The nearest size that is a whole number of patches."""
        if size == self.network.size:
            return size
        rows, cols = self._grid_at(size, nearest=True)
        (down, across), overlap = self.structure.tokens.patch, self.structure.overlap
        return round(rows * down + overlap[0]), round(cols * across + overlap[1])

    def tokens_at(self, size: tuple[int, int]) -> Tokens:
        if size == self.network.size:
            return self.structure.tokens
        tokens = self.structure.tokens.resized(self._grid_at(size))
        if not self.structure.fused and 4 * sum(self.heads) * tokens.count**2 > MAX_DENSE_BYTES:
            raise VitvizError(
                f"{self.name} builds its attention matrices in full, which at {size[0]}×{size[1]} takes more "
                f"than {MAX_DENSE_BYTES >> 30} GB; choose a smaller size."
            )
        return tokens

    def run(self, pixels: Tensor, capture: Capture) -> Tensor | None:
        """One pass over [picture, channel, y, x]: the output, or None if `capture` ended it early."""
        size = (pixels.shape[2], pixels.shape[3])
        tokens = self.tokens_at(size)
        with self._lock:
            try:
                output = self._network_at(size).run(pixels, capture)
            except Exception as error:
                if size == self.network.size or not is_about_shapes(error):
                    raise
                raise VitvizError(
                    f"{self.name} fails at {size[0]}×{size[1]} ({first_line(error)}); "
                    f"run it at its own {self.network.size[0]}×{self.network.size[1]}."
                ) from error
        shapes = {shape[1:] for shape in capture.shapes[: sum(self.structure.calls)]}
        if shapes - {(tokens.count,) * 2} or (output is not None and len(capture.shapes) != self.structure.operations):
            raise VitvizError(
                f"At {size[0]}×{size[1]}, {self.name} does not attend over the tokens that its patch size "
                "implies, so no map would lie in place; run it at its own size."
            )
        if output is not None and not output.isfinite().all():
            raise not_finite()
        return output

    def output(self, pixels: Tensor, capture: Capture) -> Tensor:
        """A pass to the end."""
        output = self.run(pixels, capture)
        assert output is not None
        return output

    def with_zeros(self, names: Iterable[str]) -> "Model":
        """The same model with those weights zeroed."""
        network = self.network.copy()
        zero_weights(network.module, set(names))
        return Model(self.name, network, self.structure)

    def by_layer(self, per_call: list[Item]) -> list[list[Item]]:
        """Attention pooling, which is no layer, is left out."""
        return [per_call[start:end] for start, end in pairwise(accumulate(self.structure.calls, initial=0))]

    def with_readout(self, tokens: Tokens, last: Attention) -> Tokens:
        """Attention pooling reads other tokens in each picture."""
        if self.structure.pooling_queries is None:
            return tokens
        weights = last.weights()[:, self.structure.pooling_queries].mean((0, 1)).cpu().numpy()
        readout = np.zeros(tokens.count, np.float32)
        readout[slice(None) if len(weights) == tokens.count else np.sort(tokens.patches)] = weights
        return replace(tokens, readout=readout)

    def _grid_at(self, size: tuple[int, int], *, nearest: bool = False) -> tuple[int, int]:
        parts = zip(size, self.structure.overlap, self.structure.tokens.patch, strict=True)
        rounding = 0.5 if nearest else 0.04  # a pitch need not be a whole number of pixels
        rows, cols = (max(1, int((side - overlap) / pitch + rounding)) for side, overlap, pitch in parts)
        return rows, cols

    def _network_at(self, size: tuple[int, int]) -> Network:
        if self._may_be_edited:
            self.network.module.eval()
            self._resized.clear()
        if size == self.network.size:
            return self.network
        if size not in self._resized:
            self._resized[size] = network_at(self.network, size, self.structure.tokens, self.tokens_at(size))
        return self._resized[size]

    def _checked_head(self, head: tuple[int, int]) -> tuple[int, int]:
        if np.shape(head) != (2,):
            raise VitvizError(f"Heads are a list of (layer, head) pairs, as in [(11, 3)]; got {head!r} in it.")
        layer = checked_index(head[0], len(self.heads), "Layer")
        return layer, checked_index(head[1], self.heads[layer], "Head")

    def off_by_call(self, heads: Iterable[tuple[int, int]]) -> dict[int, list[int]]:
        off = defaultdict(list)
        for layer, head in map(self._checked_head, heads):
            call, within = divmod(head, self.heads[layer] // self.structure.calls[layer])
            off[sum(self.structure.calls[:layer]) + call].append(within)
        return off


def snap_note(asked: tuple[int, int], snapped: tuple[int, int]) -> str:
    return f"{asked[0]}×{asked[1]} was snapped to {snapped[0]}×{snapped[1]}, a whole number of patches."


def same_view(models: Sequence[Model], size: Size, *, same_part: bool) -> list[Size]:
    """A size for each model, such that all see the same part of a picture: all of it, unless their crops agree."""
    if same_part and size is None and len({model.network.preprocessing.framing() for model in models}) > 1:
        return [model.size for model in models]
    return [size] * len(models)

"""A loaded model: give it a picture, get a trace."""

import copy
import hashlib
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, Unpack

import torch
from torch import Tensor, nn

from vitviz.capture.interventions import RolloutShortcuts
from vitviz.capture.mode import Intervention, Observer
from vitviz.capture.observers import EachCall, ValueNorms
from vitviz.core.attention import Attention
from vitviz.core.grid import Scene
from vitviz.core.layer import CrossLayer
from vitviz.core.trace import NOT_KEPT, Request, Trace
from vitviz.errors import VitvizError, tell
from vitviz.fast.shortcuts import linear_for
from vitviz.images import Box, Picture, PictureSource, ReadingKeywords, open_picture
from vitviz.models import resizing
from vitviz.models.devices import working_on
from vitviz.models.features import UNKNOWN, KeepsFeatures
from vitviz.models.feed import Feed, feed_of, scene_of
from vitviz.models.layout import Layout
from vitviz.models.network import Network, Passed
from vitviz.models.phrases import NO_PROBABILITY, PhraseHead, checked_phrases, no_text_tower
from vitviz.models.preprocessing import size_words
from vitviz.models.private_copy import zero_weights
from vitviz.models.probe import Structure, not_finite, probe
from vitviz.vocabulary import Size, Task

Item = TypeVar("Item")
Rest = ParamSpec("Rest")


def uses_device(function: Callable[Concatenate["Model", Rest], Item]) -> Callable[Concatenate["Model", Rest], Item]:
    """For a function of a model that works on its tensors."""

    @wraps(function)
    def guarded(model: "Model", *args: Rest.args, **kwargs: Rest.kwargs) -> Item:
        model.follow_changes()
        with working_on(model.network.device):
            return function(model, *args, **kwargs)

    return guarded


class Prepared(NamedTuple):
    """All that a trace has before the model runs."""

    scene: Scene
    notes: tuple[str, ...]
    request: Request


class Model:
    def __init__(self, name: str, network: Network, structure: Structure) -> None:
        self.name, self.network, self.structure = name, network, structure
        self.notes = (*network.notes, *structure.notes)
        self.loaded_as: dict[str, Any] | None = None
        """The arguments of `vitviz.load` that give this model again, if they are names and files."""
        self._sizes = resizing.Sizes(network, structure)
        self._phrases: PhraseHead | None = None
        self._digest = ""
        self._outline: list[Any] | None = None  # of the module, once it may be edited
        self._lock = threading.RLock()  # some modules keep state during a pass

    def __repr__(self) -> str:
        kind = "Snapshot of" if self.network.source_has_changed else "Model"
        lines = [f"{kind} {self.name!r}: {len(self.heads)} layers, on {self.network.device}"]
        return "<" + "\n  ".join(lines + [f"{what}: {fact} ({origin})" for what, fact, origin in self.facts()]) + ">"

    def facts(self, size: Size = None) -> list[tuple[str, str, str]]:
        """(what, how it is, where that came from) for the preprocessing and readout in use, at `trace`'s `size`."""
        facts = self.network.preprocessing.facts() | {"readout": self.structure.readout.name}
        origins = self.network.origins
        if size is not None:
            facts |= {"size": size_words(size), "crop": "none, the whole picture"}
            origins = origins | {"size": "given", "crop": "given"}
        facts |= {"heads": str(max(self.heads))} if "heads" in origins else {}
        facts |= {"task": self.task} if self.task and "task" in origins else {}
        return [(what, fact, origins[what]) for what, fact in facts.items()]

    @property
    def module(self) -> nn.Module:
        """vitviz's own copy: float32, in eval mode. It may now be edited at any time, so nothing made of it is kept."""
        self._outline, self.network.linear = self._outline or _outline(self.network.module), linear_for()
        self.network.is_editable = True
        return self.network.module

    def follow_changes(self) -> None:
        """Probe `module` again if its parts or settings were edited, and warn if its source has changed."""
        network = self.network
        with working_on(network.device):
            is_stale = network.source_has_changed and network.source_has_changed()
        if is_stale:
            tell(
                f"Your module has changed since it was loaded, and {self.name} is a snapshot from then; "
                "load it again to see it as it is now."
            )
        if not network.is_editable:
            return
        with working_on(network.device), self._lock:
            network.module.requires_grad_(False).eval()
            self._sizes.forget_copies()
            self._digest = ""
            if _outline(network.module) != self._outline:
                self.structure, network.obeys_sum_rule = probe(network), None
                self._outline = _outline(network.module)
                self._sizes = resizing.Sizes(network, self.structure)
                if network.labels and len(network.labels) != (count := self.structure.outputs or 0):
                    network.labels = tuple(f"class {index}" for index in range(count)) or None

    @property
    def labels(self) -> tuple[str, ...] | None:
        return self.prompts or self.network.labels

    @property
    def prompts(self) -> tuple[str, ...]:
        return self._phrases.phrases if self._phrases else ()

    @property
    def task(self) -> Task | None:
        return self._phrases.task if self._phrases else self.network.task

    @property
    def size(self) -> tuple[int, int]:
        return self.network.preprocessing.size

    @property
    def slices(self) -> int | None:
        """How many frames or slices it takes; None for a model of pictures."""
        return self.network.preprocessing.slices

    @property
    def heads(self) -> tuple[int, ...]:
        return self.structure.heads

    @property
    def weight_set(self) -> str | None:
        """Which of a checkpoint's sets of weights was taken."""
        return self.network.weight_set

    @property
    def nbytes(self) -> int:
        packed = getattr(self.network.linear, "most_bytes", 0)
        return sum(weight.nbytes for weight in self.network.parameters(with_text=True)) + packed

    @property
    @uses_device
    def digest(self) -> str:
        """SHA-256 of the weights, whatever their names, their order and the file that they came from."""
        if not self._digest:
            weights = (one.detach() for one in self.network.parameters(with_text=bool(self.prompts)) if one.numel())
            parts = (hashlib.sha256(weight.cpu().contiguous().numpy().data).digest() for weight in weights)
            self._digest = hashlib.sha256(b"".join(sorted(parts))).hexdigest()
        return self._digest

    @property
    def setup(self) -> dict[str, list[float]]:
        """What shapes the results besides the weights, for a recipe to check."""
        own = self.network.preprocessing
        framing = [*(own.resized or own.size), own.keep_shape, own.resample]
        parts = {"heads": self.heads, "size": own.shape, "mean": own.mean, "std": own.std, "resize": framing}
        return {name: [round(float(value), 6) for value in values] for name, values in parts.items()}

    @uses_device
    def trace(
        self,
        image: PictureSource,
        *,
        size: Size = None,
        crop: Box | None = None,
        heads_off: Iterable[tuple[int, int]] = (),
        features: bool = True,
        **reading: Unpack[ReadingKeywords],
    ) -> Trace:
        """Run the model once and keep every layer's attention, and unless `features` is False its output.

        `size` feeds the whole picture at that size, in place of the model's own resize and crop. `crop`
        cuts the picture first. `heads_off` zeroes the output of each (layer, head). A tensor or array is fed as it
        is with `normalized=True`, or from 0 to 1 through the preprocessing with False; `show` is a picture of it.
        """
        return self.trace_of(self.prepared(self.open(image, **reading), size, crop), heads_off, features=features)

    def prepared(self, picture: Picture, size: Size, crop: Box | None) -> Prepared:
        feed = self.feed(picture, size, crop)
        request = Request(self.loaded_as, picture.path, size, crop, picture.reading)
        return Prepared(scene_of(picture, feed, self.network.preprocessing), (*picture.notes, *feed.notes), request)

    def trace_of(self, prepared: Prepared, heads_off: Iterable[tuple[int, int]], *, features: bool) -> Trace:
        scene, notes, request = prepared
        layout = self.layout_at(scene.input.shape[1:])
        off = frozenset(map(layout.checked_head, heads_off))
        attentions: list[Attention] = []
        keeps = EachCall(lambda call: attentions.append(call.attention.cpu()))
        norms, outputs = ValueNorms(), KeepsFeatures(layout.outputs if features else ())
        changes = RolloutShortcuts(layout.windowed_calls), layout.switched_off(off)
        passed = self.run(torch.from_numpy(scene.input)[None], keeps, norms, outputs, *changes)
        for note in notes:
            tell(note)
        return Trace(
            model_name=self.name,
            scene=scene,
            layers=tuple(
                layout.layer(at, attentions.__getitem__, norms.of(*calls)) for at, calls in enumerate(layout.calls)
            ),
            readout=self.structure.readout.of(layout, attentions.__getitem__),
            cross_layers=tuple(
                CrossLayer(keys, attentions[call], norms.of(call)) for call, keys in layout.cross.items()
            ),
            detections=self.network.detections(passed.returned, scene),
            logits=passed.output[0].float().cpu().numpy() if self.labels and passed.output is not None else None,
            labels=self.labels,
            task=self.task,
            heads_off=off,
            notes=notes,
            request=request,
            outputs=outputs.features(),
            why_no_features=UNKNOWN.format(self.name) if features else NOT_KEPT,
        )

    def with_prompts(self, prompts: Iterable[str]) -> "Model":
        """The same CLIP or SigLIP with those phrases as its classes, or with none. This one stays as it is."""
        if not (phrases := checked_phrases(prompts)):
            return self._with_phrases(None)
        if self.network.text is None:
            raise no_text_tower(self.name)
        with working_on(self.network.device):
            head = self.network.text.head(phrases, self.network.device)
        if head.task == "regression":
            tell(NO_PROBABILITY)
        return self._with_phrases(head)

    def contrasted(self) -> "Model":
        """Each phrase's logit less the mean of the others'; a lone phrase's less that of "a photo of a"."""
        return self._with_phrases(self._phrases.contrasted()) if self._phrases else self

    def _with_phrases(self, head: PhraseHead | None) -> "Model":
        twin = copy.copy(self)
        twin._phrases, twin._digest = head, ""
        twin.loaded_as = self.loaded_as and self.loaded_as | {"prompts": list(twin.prompts) or None}
        return twin

    def require_labels(self, hint: str = "") -> tuple[str, ...]:
        if self.labels is None:
            raise VitvizError(f"{self.name} has no class to explain. {self.network.why_no_predictions} {hint}".strip())
        return self.labels

    def require_pictures(self, what: str) -> None:
        if self.slices:
            raise VitvizError(f"{what} is for models of pictures, and {self.name} takes clips or volumes.")

    def open(self, source: PictureSource, **reading: Unpack[ReadingKeywords]) -> Picture:
        return open_picture(source, slices=self.slices, **reading)

    def feed(self, picture: Picture, size: Size = None, crop: Box | None = None) -> Feed:
        return feed_of(picture, size, crop, self.network, self.structure)

    def layout_at(self, size: tuple[int, ...]) -> Layout:
        with self._lock:
            return self._sizes.layout(size)

    def run(self, pixels: Tensor, *parts: Observer | Intervention) -> Passed:
        """One pass over [picture, channel, y, x], with the slices before y if it has any."""
        size = tuple(pixels.shape[2:])
        with self._lock, self._sizes.blamed(size):
            network, layout = self._sizes.network(size), self._sizes.layout(size)
            passed = network.run(pixels, *parts, head=self._phrases)
        if not layout.was_followed(passed):
            raise VitvizError(
                f"{self.name} attends over other tokens on this picture than when it was probed, so no map would "
                "lie in place; switch off whatever prunes its tokens or skips its layers."
            )
        if passed.output is not None and not passed.output.isfinite().all():
            raise not_finite(network.module)
        return passed

    def output(self, pixels: Tensor, *parts: Observer | Intervention) -> Tensor:
        """Of a pass to the end."""
        output = self.run(pixels, *parts).output
        assert output is not None
        return output

    def with_zeros(self, names: Iterable[str]) -> "Model":
        """The same model with those weights zeroed."""
        network = self.network.copy()
        network.source_has_changed, network.is_editable = None, False
        zero_weights(network.module, set(names))
        return Model(self.name, network, self.structure)._with_phrases(self._phrases)


def _outline(module: nn.Module) -> list[Any]:
    """Its parts and their plain settings, which an edit of the weights alone leaves as they are."""
    return [
        (part, {name: value for name, value in vars(part).items() if isinstance(value, str | bool | int)})
        for part in module.modules()
    ]


def same_view(models: Sequence[Model], size: Size, *, same_part: bool) -> list[Size]:
    """A size for each model, such that all see the same part of a picture: all of it, unless their crops agree."""
    if same_part and size is None and len({model.network.preprocessing.framing() for model in models}) > 1:
        return [None if model.network.preprocessing.keeps_all else model.size for model in models]
    return [size] * len(models)

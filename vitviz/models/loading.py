"""`vitviz.load`: from a name, a folder or a module to a model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from torch import nn

from vitviz.errors import AmbiguousError, VitvizError, first_line, tell
from vitviz.fast.shortcuts import linear_for
from vitviz.files import InputFile
from vitviz.models.catalog import CATALOG, DEFAULT_MODEL, HUB_PREFIX
from vitviz.models.checkpoints.reading import Checkpoint
from vitviz.models.checkpoints.training import UNREADABLE, Training, training_of
from vitviz.models.devices import best_device, usable, working_on
from vitviz.models.feed import snap_note, snapped
from vitviz.models.labels import Labels, read_labels
from vitviz.models.model import Model
from vitviz.models.network import GIVEN, NO_CLASSIFIER, PROBLEM_TYPES, Network
from vitviz.models.phrases import checked_phrases
from vitviz.models.positions import tables_of
from vitviz.models.preprocessing import NORMALIZATIONS, normalization_words, per_channel, shape_in_pixels, shape_words
from vitviz.models.probe import Structure, is_about_shapes, probe
from vitviz.models.resizing import checked_token_count, cuts_its_positions_short
from vitviz.models.sources import hub
from vitviz.models.sources.choosing import Request, from_name, from_users_module, is_folder
from vitviz.models.sources.folder_weights import checkpoint_for
from vitviz.models.sources.from_module import STATED
from vitviz.vocabulary import Size, Task

RAW_OUTPUT = 'The one output is shown raw; give the task "regression" if it is a value, or "labels" if it is a logit.'
NAMES = {"imagenet": "ImageNet's", "half": "From −1 to 1", "clip": "CLIP's"}


def load(
    model: str | os.PathLike[str] | nn.Module = DEFAULT_MODEL,
    *,
    weights: str | os.PathLike[str] | InputFile | Checkpoint | None = None,
    weight_set: str | None = None,
    labels: Labels | None = None,
    prompts: Sequence[str] | None = None,
    tokenizer: Any = None,
    task: Task | None = None,
    name: str | None = None,
    size: Size | tuple[int, int, int] = None,
    normalization: str | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    arch: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
    progress: hub.Progress | None = None,
) -> Model:
    """Load a timm name, a Hub id, a folder, or a snapshot of any nn.Module, which is left as it was found.

    `weights` is a checkpoint, and `weight_set` picks among its sets ("student", "ema"). `task` says what the output
    is. `size`, `mean` and `std` replace the model's own preprocessing, and `normalization` is a mean and std by
    name: "imagenet", "half" or "clip". A module of clips or volumes has the `size` (slices, height, width).
    `arch` holds what weights do not reveal, such as {"num_heads": 12}.
    `prompts` are phrases that become a CLIP's or SigLIP's classes; `tokenizer` is for one that comes with none.
    `device` is by default a module's own, or else the GPU if there is one.
    """
    if not isinstance(model, str | os.PathLike | nn.Module):
        raise VitvizError(f"A model is a name, a folder or a built nn.Module; got {type(model).__name__}.")
    if task not in (None, *get_args(Task)):
        raise VitvizError(f"The task is one of {', '.join(get_args(Task))}; got {task!r}.")
    if (phrases := checked_phrases(() if prompts is None else prompts)) and (labels is not None or task):
        raise VitvizError(f"The phrases are the classes; leave out the {'task' if task else 'labels'}.")
    names = None if labels is None else read_labels(labels)
    shape = () if size is None else shape_in_pixels(size)
    pixels, slices = (shape[-2], shape[-1]) if shape else None, shape[0] if len(shape) == 3 else None
    given: dict[str, Any] = {"weight_set": weight_set, "labels": names, "task": task}
    given |= {"size": shape_words(shape) if slices else pixels, "normalization": normalization}
    given |= {"mean": mean, "std": std, "arch": arch and dict(arch)}
    checkpoint = weights if isinstance(weights, Checkpoint | None) else checkpoint_for(model, InputFile.of(weights))
    training = training_of(checkpoint) if checkpoint else Training()
    if hasattr(model, "image_mean") and training.origins.get("normalization") == training.script:
        del training.facts["normalization"]  # what a module states is worth more than what a layout suggests
    mean, std, origin = _normalization(normalization, mean, std, training)
    request = Request(checkpoint, training, weight_set, arch or {}, pixels, mean, std, slices)
    is_module = isinstance(model, nn.Module)
    target = usable(device or (_device_of(model) if isinstance(model, nn.Module) else best_device()))
    # Building a module draws its first weights.
    with torch.random.fork_rng(devices=[]), working_on(_device_of(model) if is_module else torch.device("cpu")):
        network = (
            from_users_module(model, request) if isinstance(model, nn.Module) else from_name(model, request, progress)
        )
        _prepare(network, request, origin)
        if task:
            network.task, network.origins["task"] = task, GIVEN
        elif (recorded := PROBLEM_TYPES.get(training.facts.get("task"))) and not network.why_no_predictions:
            network.task, network.origins["task"] = recorded, training.origins["task"]
        with working_on(target):
            network.module.requires_grad_(False).eval().float().to(target)
            structure = _probed(network)
            if type(network) is Network and cuts_its_positions_short(network, structure.layout):
                network.notes.append(
                    "The model has more position embeddings than tokens at this size; "
                    "if it was trained at a larger one, load it at that."
                )
    network.linear = linear_for(unchanging=network.module.parameters())
    _name_outputs(network, structure, names, checkpoint)
    loaded = Model(name or _default_name(model, checkpoint), network, structure)
    if pixels := pixels or _recorded_size(network, training):
        network.preprocessing = network.preprocessing.at(snapped(pixels, network, structure))
        network.origins["size"] = GIVEN if size else training.origins["size"]
        checked_token_count(structure, network.preprocessing.shape)  # now, not at the first picture
        loaded.notes += (snap_note(pixels, loaded.size),) if loaded.size != pixels else ()
    loaded.loaded_as = _as_plain_arguments(model, weights, given | {"device": str(target)})
    for note in loaded.notes:
        tell(note)
    if network.text:
        network.text.use_tokenizer(getattr(model, "tokenizer", None) if tokenizer is None else tokenizer)
    return loaded.with_prompts(phrases)


def _as_plain_arguments(model: Any, weights: Any, options: dict[str, Any]) -> dict[str, Any] | None:
    if isinstance(model, nn.Module) or not isinstance(weights, str | os.PathLike | None):
        return None
    source = str(Path(model).expanduser().resolve() if is_folder(model) else model)
    plain = {name: np.asarray(value).tolist() for name, value in options.items() if value is not None}
    return plain | {"model": source, "weights": weights and Path(weights).expanduser().absolute()}


def _device_of(module: Any) -> torch.device:
    return next(module.parameters(), torch.empty(0)).device


def _normalization(name: str | None, mean: Any, std: Any, training: Training) -> tuple[Any, Any, str]:
    """(mean, std, where they came from): as given, else as the checkpoint tells, else None."""
    if name is not None and (name not in NORMALIZATIONS or mean is not None or std is not None):
        raise VitvizError(f"Give a mean and std, or a normalization, which is {' or '.join(NORMALIZATIONS)}.")
    mean, std = NORMALIZATIONS[name] if name else (mean, std)
    known = training.facts.get("normalization")
    if known is None or (mean is not None and std is not None):
        return mean, std, "" if mean is None and std is None else GIVEN
    if known == UNREADABLE:
        raise _ask(
            "The checkpoint records several means and stds, or one that cannot be read, so it needs mean= and std=",
            NORMALIZATIONS.values(),
        )
    origin = training.origins["normalization"] if mean is None and std is None else f"{GIVEN} in part"
    return known[0] if mean is None else mean, known[1] if std is None else std, origin


def _prepare(network: Network, request: Request, origin: str) -> None:
    """Set how pictures are fed. A mean or std from a checkpoint or a name is fitted to the model's channels."""
    training, mean, std = request.training, request.mean, request.std
    if request.slices not in (None, network.preprocessing.slices):
        raise VitvizError(
            f"This model takes {shape_words(network.size)}, not {request.slices} slices; leave those out."
        )
    if not origin and (known := training.facts.get("normalization")):  # learned from the architecture
        (mean, std), origin = known, training.origins["normalization"]
    if len(network.doubted) > 1 and (mean is None or std is None):
        raise _ask(
            "The checkpoint does not record its mean and std, and this architecture was published with several",
            network.doubted,
        )
    if origin != GIVEN or _is_named(mean, std):
        channels = len(network.preprocessing.mean)
        mean, std = (None if part is None else per_channel(part, channels) for part in (mean, std))
    network.preprocessing = training.framed(network.preprocessing).normalised(mean, std)
    network.origins["normalization"] = origin or network.origins["normalization"]
    if _is_averaged(network):
        network.preprocessing = replace(network.preprocessing, knows_mean=False)
    network.origins["crop"] = training.origins.get("crop_pct", network.origins["crop"])


def _is_named(mean: Any, std: Any) -> bool:
    return isinstance(mean, tuple) and isinstance(std, tuple) and (mean, std) in NORMALIZATIONS.values()


def _is_averaged(network: Network) -> bool:
    """A mean of red, green and blue says nothing of the bands that a model was rebuilt for."""
    own = network.preprocessing
    is_told = network.origins["normalization"] in (GIVEN, STATED)
    return len(own.mean) not in (1, 3) and len(set(own.mean)) == 1 and not is_told


def _ask(doubt: str, normalizations: Any) -> AmbiguousError:
    choices: dict[str, dict[str, Any]] = {}
    for mean, std in normalizations:
        name = next((name for name, known in NORMALIZATIONS.items() if np.allclose(known, (mean, std))), None)
        words = normalization_words(mean, std)
        choices[f"{NAMES[name]}: {words}" if name else words] = (
            {"normalization": name} if name else {"mean": list(mean), "std": list(std)}
        )
    return AmbiguousError(doubt, choices)


def _recorded_size(network: Network, training: Training) -> tuple[int, int] | None:
    """A model without a position table shows its trained size only in its record."""
    size = training.facts.get("size")
    has_table = bool(tables_of(network.module, learned=True))
    return size if size != network.preprocessing.size and not has_table else None


def _probed(network: Network) -> Structure:
    shape = (1, len(network.preprocessing.mean), *network.size)
    try:
        return probe(network)
    except VitvizError:
        raise
    except Exception as error:
        if not is_about_shapes(error):
            error.add_note(f"vitviz had fed the model an input of shape {shape}.")
            raise
        raise VitvizError(
            f"The model fails on an input of shape {shape} ({first_line(error)}); "
            "give the size that it was built for, and one mean and std for each channel."
        ) from error


def _name_outputs(
    network: Network, structure: Structure, given: tuple[str, ...] | None, checkpoint: Checkpoint | None
) -> None:
    """Settle the task and the labels, or why there are none."""
    count, is_told = structure.outputs, network.origins.get("task") == GIVEN
    if network.task == "features":
        network.why_no_predictions = "This model's output is taken as features, so it predicts nothing."
    elif not (count and (structure.ends_in_linear or given or is_told)):
        network.why_no_predictions = network.why_no_predictions or NO_CLASSIFIER
    if network.why_no_predictions or not count:
        if given or (is_told and network.task != "features"):
            raise VitvizError(f"{network.why_no_predictions} Leave out the {'labels' if given else 'task'}.")
        network.labels, network.task = None, "features"
        if checkpoint and not is_told:
            tell(network.why_no_predictions)
        return
    if given is not None and len(given) != count:
        raise VitvizError(f"There are {len(given)} labels for {count} classes; give one name for each class.")
    if network.task:
        network.origins.setdefault("task", "its config")
    network.task = network.task or structure.task or ("classes" if count > 1 else None)
    if network.task is None:
        network.notes.append(RAW_OUTPUT)
    noun = {"regression": "value", None: "output"}.get(network.task, "class")
    numbered = (noun,) if count == 1 and noun != "class" else tuple(f"{noun} {index}" for index in range(count))
    saved = checkpoint.labels() if checkpoint else None
    network.labels = next(
        (names for names in (given, saved, network.labels) if names and len(names) == count), numbered
    )


def _default_name(model: str | os.PathLike[str] | nn.Module, checkpoint: Checkpoint | None) -> str:
    if isinstance(model, nn.Module):
        name = getattr(model, "pretrained_cfg", {}).get("architecture", type(model).__name__)
    else:
        name = Path(model).resolve().name if is_folder(model) else str(model).removeprefix(HUB_PREFIX)
    if checkpoint:
        return f"{name}@{Path(checkpoint.name).stem}"
    return CATALOG[name].name if name in CATALOG and isinstance(model, str) else name

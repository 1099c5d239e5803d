"""Building transformers' models from a folder or a checkpoint. Code in a repository is never run."""

import contextlib
import copy
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers

from vitviz.errors import UnsupportedModelError, VitvizError, first_line
from vitviz.models.checkpoints.fitting import check_fit, trained_size, wrong_shape
from vitviz.models.checkpoints.heads import (
    ASSUMED,
    BEFORE_HEAD,
    HEAD,
    layers_beside,
    why_no_predictions,
    with_lone_head,
)
from vitviz.models.checkpoints.reading import Checkpoint, Weights
from vitviz.models.checkpoints.sets import WeightSet, choose
from vitviz.models.checkpoints.training import Training
from vitviz.models.network import Network
from vitviz.models.private_copy import zero_weights
from vitviz.models.sources import hub
from vitviz.models.sources.transformers_network import adopt, as_pair, own_size, vision_config


def pretrained(folder: Path, arch: Mapping[str, Any]) -> Network:
    config = read_config(folder, arch)
    module, missing = loaded(model_class(config), hub.name_of(folder), folder, config=config, local_files_only=True)
    network = adopt(module)
    if any(map(HEAD.match, missing)):
        network.why_no_predictions = f"{hub.name_of(folder)} holds no classifier."
    return network


def trained(
    kind: Any, config: Any, checkpoint: Checkpoint, training: Training, wanted: str | None, size: tuple[int, int] | None
) -> Network:
    """The architecture, built to what the checkpoint records and reveals."""
    config = copy.deepcopy(config)
    vision, origins = vision_config(config), {}
    with torch.device("meta"):
        own = kind(config).base_model.state_dict()
    chosen = choose(checkpoint, own, wanted, training.evaluated)
    check_fit(checkpoint.name, missing=(), unused=(), beside=chosen.beside)
    if "heads" in training.facts:
        vision.num_attention_heads, origins["heads"] = training.facts["heads"], training.origins["heads"]
    before, patch = own_size(vision), as_pair(getattr(vision, "patch_size", 1))
    if (table := "embeddings.position_embeddings") in own.keys() & chosen.weights.keys():
        extras = own[table].shape[1] - (before[0] // patch[0]) * (before[1] // patch[1])
        size = size or training.facts.get("size")
        found = trained_size(chosen.weights[table].shape[1] - extras, patch, before, size, checkpoint.name)
        vision.image_size = found[0] if found[0] == found[1] else found
    if (filters := chosen.weights.get("embeddings.patch_embeddings.projection.weight")) is not None:
        vision.num_channels = filters.shape[1]
    weights = {key: weight for key, weight in chosen.weights.items() if not HEAD.match(key)}
    with_head, head = _classifier(kind, config, chosen)
    pooling = "token" if "embeddings.cls_token" in own and not getattr(vision, "use_mean_pooling", False) else "avg"
    if training.unknown_pooling or training.facts.get("pooling", pooling) != pooling:
        head = {}
    if head:
        if "pooling" in training.facts:
            origins["readout"] = training.origins["pooling"]
        elif not (chosen.name.endswith(with_head.base_model_prefix) and head.keys() <= chosen.beside.keys()):
            origins["readout"] = ASSUMED  # it is not laid out as transformers' own classifier
        kind, weights = with_head, {f"{with_head.base_model_prefix}.{key}": w for key, w in weights.items()} | head
    module, _ = loaded(kind, checkpoint.name, None, config=config, state_dict=weights)
    network = adopt(module)
    network.holds(chosen, "" if head else training.unknown_pooling or _why_not(checkpoint.name, chosen))
    network.origins |= origins | ({"size": "its position embeddings"} if own_size(vision) != before else {})
    return network


def _classifier(kind: Any, config: Any, chosen: WeightSet) -> tuple[Any, Weights]:
    """The class that classifies, and its head, if the checkpoint's head can only be that one. It sets the labels."""
    if "Classification" not in kind.__name__:
        # transformers' classifiers on image-text towers read the patches, and most people's read the pooled output.
        if hasattr(config, "vision_config") or config.model_type.endswith("vision_model"):
            return kind, {}
        kind = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING.get(type(config), None)
    if kind is None or "pooler.dense.weight" in chosen.weights:  # a head may read the pooler's input or its output
        return kind, {}
    with torch.device("meta"):
        own = {key: weight for key, weight in kind(config).state_dict().items() if HEAD.match(key)}
    if "classifier.weight" in own:
        chosen = with_lone_head(chosen, "classifier", own["classifier.weight"].shape[1])
    inside = {key: weight for key, weight in chosen.weights.items() if HEAD.match(key) or BEFORE_HEAD.match(key)}
    head = {key: weight for key, weight in inside.items() if not key.startswith("pooler.")} | layers_beside(chosen)
    if not own or head.keys() != own.keys() or any(head[key].shape[1:] != own[key].shape[1:] for key in own):
        return kind, {}
    classes = len(next(iter(head.values())))
    config.problem_type = config.problem_type if classes == config.num_labels else None
    config.id2label = {index: f"LABEL_{index}" for index in range(classes)}
    return kind, head


def _why_not(file: str, chosen: WeightSet) -> str:
    return why_no_predictions(file, chosen, missing={"classifier"}, unused=set(chosen.weights))


def folder_of(module: Any) -> Path | None:
    origin, commit = module.config.name_or_path, getattr(module.config, "_commit_hash", None)
    if origin and Path(origin).is_dir():
        return Path(origin)
    with contextlib.suppress(VitvizError):  # the module is already here, so a Hub out of reach must not stop it
        if re.fullmatch(r"[\w.-]+/[\w.-]+", origin):
            return hub.model_folder(f"{origin}@{commit or ''}", needs_weights=False)
    return None


def read_config(folder: Path, arch: Mapping[str, Any]) -> Any:
    settings = json.loads((folder / "config.json").read_bytes())
    if settings.get("model_type") not in transformers.CONFIG_MAPPING:
        raise UnsupportedModelError(
            f"transformers has no model type {settings.get('model_type')!r}, and vitviz never runs a "
            "repository's own code; build the module yourself and pass it to vitviz.load."
        )
    # These would have transformers fetch and run a kernel.
    settings = {
        key: value for key, value in settings.items() if not re.search("_implementation|quantization|kernel", key)
    }
    with _quiet():
        config = transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)
    for name, value in arch.items():
        if name.startswith("_") or name not in vision_config(config).to_dict():
            raise VitvizError(f"{name} is not an architecture argument of {config.model_type}; see its config.json.")
        setattr(vision_config(config), name, value)
    return config


def model_class(config: Any) -> Any:
    named = getattr(transformers, (config.architectures or [""])[0], None)
    if isinstance(named, type) and issubclass(named, transformers.PreTrainedModel):
        return named
    return transformers.MODEL_MAPPING[type(config)]


def loaded(kind: Any, file: str, source: Path | None, **options: Any) -> tuple[Any, set[str]]:
    """The module, and the weights outside its backbone that `source` lacks."""
    module, missing, unused = partly_loaded(kind, file, source, **options)
    check_fit(file, missing=missing, unused=unused)
    zero_weights(module, missing)
    return module, missing


def partly_loaded(kind: Any, file: str, source: Path | None, **options: Any) -> tuple[Any, set[str], set[str]]:
    """The module, the weights that `source` lacks, and those that it has to spare."""
    try:
        with _quiet():
            module, report = kind.from_pretrained(
                source,
                dtype=torch.float32,
                attn_implementation=None,  # torch's fused attention where the model has it, whatever its config says
                output_loading_info=True,
                ignore_mismatched_sizes=True,
                **options,
            )
    except Exception as error:
        raise VitvizError(f"The weights in {file} cannot be loaded: {first_line(error)}.") from error
    for key, found, needed in sorted(report["mismatched_keys"]):
        raise wrong_shape(file, key, found, needed)
    return module, set(report["missing_keys"]), set(report["unexpected_keys"])


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """transformers' reports say less than vitviz's errors. The user's own setting is put back."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    bars = transformers.logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(bars)

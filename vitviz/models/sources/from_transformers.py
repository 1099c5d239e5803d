"""transformers' models: from a folder, or as modules. Code in a repository is never run."""

import contextlib
import copy
import inspect
import json
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from vitviz.core.grid import Scene
from vitviz.core.tokens import Tokens
from vitviz.core.trace import Detection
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
from vitviz.models.network import NO_CLASSIFIER, PROBLEM_TYPES, Network, real_names
from vitviz.models.preprocessing import HALF, IMAGENET, OPENAI, Preprocessing, per_channel
from vitviz.models.private_copy import zero_weights
from vitviz.models.sources import hub
from vitviz.models.sources.processors import processor_file, saved_preprocessing

ENCODERS = ("vision_model", "vision_tower", "vision_encoder", "visual")
USUAL_NORMALISATION = {
    "vit": HALF,
    "beit": HALF,
    "siglip": HALF,
    "siglip_vision_model": HALF,
    "clip": OPENAI,
    "clip_vision_model": OPENAI,
}


class TransformersNetwork(Network):
    @property
    def resized_by_library(self) -> bool:
        return any("position_embedding" in name for name, _ in self.module.named_parameters()) and hasattr(
            self.config, "image_size"
        )

    @property
    def config(self) -> Any:
        return _vision_config(self.module.config)

    def call(self, pixels: Tensor) -> Any:
        options: dict[str, Any] = {}
        if tuple(pixels.shape[2:]) != _own_size(self.config) and self._interpolates():
            options["interpolate_pos_encoding"] = True
        if self.config.model_type == "vit_mae":  # rising noise leaves the patches in order
            count = int(np.prod(np.floor_divide(pixels.shape[2:], self.config.patch_size)))
            options["noise"] = torch.arange(count, device=pixels.device).float().expand(len(pixels), -1)
        return self.module(pixel_values=pixels, return_dict=True, **options)

    def detections(self, returned: Any, scene: Scene) -> tuple[Detection, ...]:
        if returned.get("pred_boxes") is None:
            return ()
        config: Any = self.module.config
        names, logits = config.id2label, returned.logits[0].cpu()
        # DETR and YOLOS have one more class, for no object; their successors have a sigmoid for each.
        scores, classes = (logits.softmax(-1)[:, :-1] if logits.shape[1] > len(names) else logits.sigmoid()).max(-1)
        centres, sides = returned.pred_boxes[0].cpu().split(2, -1)
        corner, extent = torch.tensor(scene.seen[:2]), torch.tensor(scene.seen[2:]) - torch.tensor(scene.seen[:2])
        boxes = torch.cat([corner + extent * (centres + sign * sides / 2) for sign in (-1, 1)], -1).tolist()
        return tuple(
            Detection(query, names[int(classes[query])], float(scores[query]), tuple(boxes[query]))
            for query in scores.argsort(descending=True, stable=True).tolist()
        )

    def _interpolates(self) -> bool:
        return "interpolate_pos_encoding" in inspect.signature(self.module.forward).parameters

    def table_grid(self, tokens: Tokens) -> tuple[int, ...]:
        if not hasattr(self.config, "image_size"):
            return tokens.grid.shape
        rows, cols = np.floor_divide(self.config.image_size, _pair(self.config.patch_size)).tolist()
        return rows, cols

    def resize(self, size: tuple[int, int], old: Tokens, new: tuple[int, int]) -> None:
        if len(set(self.table_grid(old))) > 1 or not isinstance(self.config.patch_size, int):
            # transformers' own interpolation takes a square root.
            super().resize(size, old, new)
            self.module.config = copy.deepcopy(self.module.config)
            self.config.image_size = size
        elif not self._interpolates() and (tower := getattr(self.module, "vision_model", None)):
            tower.forward = partial(type(tower).forward, tower, interpolate_pos_encoding=True)
        self.size = size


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
    vision, origins = _vision_config(config), {}
    with torch.device("meta"):
        own = kind(config).base_model.state_dict()
    chosen = choose(checkpoint, own, wanted, training.evaluated)
    check_fit(checkpoint.name, missing=(), unused=(), beside=chosen.beside)
    if "heads" in training.facts:
        vision.num_attention_heads, origins["heads"] = training.facts["heads"], training.origins["heads"]
    before, patch = _own_size(vision), _pair(getattr(vision, "patch_size", 1))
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
    network.origins |= origins | ({"size": "its position embeddings"} if _own_size(vision) != before else {})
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


def adopt(module: Any) -> Network:
    """Fed as is usual for its family, until `use_processor` knows better."""
    whole, module = type(module).__name__, _running_on_pictures(module)
    classifies = "Classification" in type(module).__name__
    is_inside = whole != type(module).__name__ or getattr(module.config, "backbone_config", None) is not None
    notes = [f"The layers shown are those of the vision encoder inside {whole}."] if is_inside else []
    config = _vision_config(module.config)
    for part in module.modules():
        if getattr(getattr(part, "config", None), "mask_ratio", 0):
            part.config = copy.deepcopy(part.config)
            part.config.mask_ratio = 0.0
    usual, channels = USUAL_NORMALISATION.get(config.model_type, IMAGENET), getattr(config, "num_channels", 3)
    size = _own_size(config)
    preprocessing = Preprocessing(size, per_channel(usual[0], channels), per_channel(usual[1], channels))
    origins = {"size": "its config" if hasattr(config, "image_size") else "usual", "readout": "traced"}
    origins |= dict.fromkeys(("crop", "normalization"), f"no processor was saved; usual for {config.model_type}")
    network = TransformersNetwork(module, size, preprocessing, origins, notes=notes)
    if classifies:
        take_task(network, module.config)
    else:
        network.why_no_predictions = NO_CLASSIFIER
    return network


def take_task(network: Network, config: Any) -> None:
    network.labels = real_names([name for _, name in sorted((config.id2label or {}).items())])
    network.task = PROBLEM_TYPES.get(getattr(config, "problem_type", None))


def use_processor(network: Network, folder: Path | None) -> None:
    if not (file := folder and processor_file(folder)):
        network.notes.append("No image processor was saved with this model, so it is fed as is usual for its family.")
        return
    saved = saved_preprocessing(file.parent, network.size, len(network.preprocessing.mean))
    network.origins |= dict.fromkeys(("crop", "normalization"), file.name)
    if network.origins["size"] in ("its config", "usual"):
        network.size, network.preprocessing, network.origins["size"] = saved.size, saved, file.name
    else:
        network.preprocessing = saved.at(network.size)


def folder_of(module: Any) -> Path | None:
    origin, commit = module.config.name_or_path, getattr(module.config, "_commit_hash", None)
    if origin and Path(origin).is_dir():
        return Path(origin)
    with contextlib.suppress(VitvizError):  # the module is already here, so a Hub out of reach must not stop it
        if re.fullmatch(r"[\w.-]+/[\w.-]+", origin):
            return hub.model_folder(f"{origin}@{commit or ''}", needs_weights=False)
    return None


def _pair(size: Any) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def _vision_config(config: Any) -> Any:
    inner = (getattr(config, name, None) for name in ("vision_config", "backbone_config"))
    return next((one for one in inner if hasattr(one, "patch_size")), config)


def _own_size(config: Any) -> tuple[int, int]:
    return _pair(getattr(config, "image_size", None) or 224)


def _running_on_pictures(module: Any) -> Any:
    """The module, or its vision encoder if the whole needs text or prompts too."""
    name, takes = type(module).__name__, inspect.signature(module.forward).parameters
    if name.endswith(("ForPreTraining", "ForMaskedImageModeling")) and module.base_model is not module:
        return _running_on_pictures(module.base_model)
    if takes.keys() & {"input_ids", "decoder_input_ids", "input_points"}:
        parts = sorted(module.named_modules(), key=lambda part: part[0].count("."))
        ends = ("encoder",) if name == "VisionEncoderDecoderModel" else ENCODERS
        if encoder := next((part for path, part in parts if path.endswith(ends) and hasattr(part, "config")), None):
            return _running_on_pictures(encoder)
    needs = [one.name for one in takes.values() if one.default is one.empty and one.kind is one.POSITIONAL_OR_KEYWORD]
    if "pixel_values" not in takes:
        raise UnsupportedModelError(
            f"{name} takes {next(iter(takes))}, not pictures; choose a model that takes pictures."
        )
    if more := [need for need in needs if need != "pixel_values"]:
        raise UnsupportedModelError(
            f"{name} needs {' and '.join(more)} besides the picture, which vitviz cannot supply; wrap it in a module "
            "that takes the picture alone."
        )
    return module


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
    config = transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)
    for name, value in arch.items():
        if name.startswith("_") or name not in _vision_config(config).to_dict():
            raise VitvizError(f"{name} is not an architecture argument of {config.model_type}; see its config.json.")
        setattr(_vision_config(config), name, value)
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
    # Its load report says less than the errors below. The user's own setting is put back.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    bars = transformers.logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        module, report = kind.from_pretrained(
            source,
            dtype=torch.float32,
            attn_implementation=None,  # torch's fused attention where the model has it, whatever its config asked for
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )
    except Exception as error:
        raise VitvizError(f"The weights in {file} cannot be loaded: {first_line(error)}.") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(bars)
    for key, found, needed in sorted(report["mismatched_keys"]):
        raise wrong_shape(file, key, found, needed)
    return module, set(report["missing_keys"]), set(report["unexpected_keys"])

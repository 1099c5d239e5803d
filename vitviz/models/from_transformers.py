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
from PIL import Image
from torch import Tensor, nn

from vitviz.errors import UnsupportedModelError, VitvizError, first_line
from vitviz.models import hub
from vitviz.models.checkpoints import Checkpoint
from vitviz.models.fitting import HEAD, check_fit, lone_head, trained_size, wrong_shape
from vitviz.models.network import Network
from vitviz.models.preprocessing import HALF, IMAGENET, OPENAI, Preprocessing, pads_with_border, per_channel
from vitviz.models.private_copy import zero_weights
from vitviz.tokens import Tokens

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
    def config(self) -> Any:
        return _vision_config(self.module.config)

    def call(self, pixels: Tensor) -> Any:
        options: dict[str, Any] = {}
        if tuple(pixels.shape[2:]) != _pair(self.config.image_size) and self._interpolates():
            options["interpolate_pos_encoding"] = True
        if self.config.model_type == "vit_mae":  # rising noise leaves the patches in order
            count = int(np.prod(np.floor_divide(pixels.shape[2:], self.config.patch_size)))
            options["noise"] = torch.arange(count, device=pixels.device).float().expand(len(pixels), -1)
        return self.module(pixel_values=pixels, return_dict=True, **options)

    def _interpolates(self) -> bool:
        return "interpolate_pos_encoding" in inspect.signature(self.module.forward).parameters

    def table_grid(self, tokens: Tokens) -> tuple[int, int]:
        rows, cols = np.floor_divide(self.config.image_size, _pair(self.config.patch_size)).tolist()
        return rows, cols

    def resize(self, size: tuple[int, int], old: Tokens, new: Tokens) -> None:
        if len(set(self.table_grid(old))) > 1 or not isinstance(self.config.patch_size, int):
            # transformers' own interpolation takes a square root.
            super().resize(size, old, new)
            self.module.config = copy.deepcopy(self.module.config)
            self.config.image_size = size
        elif not self._interpolates() and (tower := getattr(self.module, "vision_model", None)):
            tower.forward = partial(type(tower).forward, tower, interpolate_pos_encoding=True)
        self.size = size


def from_folder(
    folder: Path,
    arch: Mapping[str, Any],
    checkpoint: Checkpoint | None,
    wanted: str | None,
    size: tuple[int, int] | None,
) -> Network:
    config = _read_config(folder, arch)
    kind = _model_class(config)
    if checkpoint is None:
        module, has_head = _load(kind, folder.name, folder, config=config, local_files_only=True)
        network = adopt(module, folder)
        network.classifies = network.classifies and has_head
        return network
    return with_checkpoint(kind, config, folder, checkpoint, wanted, size)


def with_checkpoint(
    kind: Any,
    config: Any,
    folder: Path | None,
    checkpoint: Checkpoint,
    wanted: str | None,
    size: tuple[int, int] | None,
) -> Network:
    """The architecture, built to what the checkpoint reveals: classes, channels and resolution."""
    config = copy.deepcopy(config)
    vision = _vision_config(config)
    with torch.device("meta"):
        own = kind(config).base_model.state_dict()
    chosen = checkpoint.choose(own, wanted)
    check_fit(checkpoint.name, missing=(), unused=(), beside=chosen.beside)
    weights, head = chosen.weights, chosen.siblings()
    if lone := lone_head(head, "classifier", vision.hidden_size):
        head = lone
    classifier = head.get("classifier.weight", head.get("cls_classifier.weight"))
    # A classifier beside a pooler may have been trained on either's output.
    if classifier is not None and "pooler.dense.weight" not in weights:
        weights = {f"{kind.base_model_prefix}.{key}": weight for key, weight in weights.items()} | head
        config.id2label = {index: f"LABEL_{index}" for index in range(len(classifier))}
        if "Classification" not in kind.__name__:
            kind = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING.get(type(config), kind)
    before, patch = _pair(vision.image_size), _pair(vision.patch_size)
    if (table := "embeddings.position_embeddings") in own.keys() & chosen.weights.keys():
        extras = own[table].shape[1] - (before[0] // patch[0]) * (before[1] // patch[1])
        found = trained_size(chosen.weights[table].shape[1] - extras, patch, before, size, checkpoint.name)
        vision.image_size = found[0] if found[0] == found[1] else found
    if (filters := chosen.weights.get("embeddings.patch_embeddings.projection.weight")) is not None:
        vision.num_channels = filters.shape[1]
    module, has_head = _load(kind, checkpoint.name, None, config=config, state_dict=weights)
    network = adopt(module, folder)
    if (after := _pair(vision.image_size)) != before:
        network.size, network.preprocessing = after, network.preprocessing.at(after)
    network.took(chosen, has_head=has_head)
    return network


def adopt(module: Any, folder: Path | None = None) -> Network:
    folder = folder or folder_of(module)
    classifies = "Classification" in type(module).__name__
    if hasattr(module, "text_model") or type(module).__name__.endswith(("ForPreTraining", "ForMaskedImageModeling")):
        module = getattr(module, "vision_model", module.base_model)
    config = _vision_config(module.config)
    if not hasattr(config, "image_size") or not hasattr(config, "patch_size"):
        raise _not_a_vit(config.model_type)
    for part in module.modules():
        if getattr(getattr(part, "config", None), "mask_ratio", 0):
            part.config = copy.deepcopy(part.config)
            part.config.mask_ratio = 0.0
    preprocessing = _saved_preprocessing(folder, config) if folder else None
    notes = []
    if preprocessing is None:
        usual, channels = USUAL_NORMALISATION.get(config.model_type, IMAGENET), getattr(config, "num_channels", 3)
        preprocessing = Preprocessing(
            _pair(config.image_size), per_channel(usual[0], channels), per_channel(usual[1], channels)
        )
        notes.append(
            f"No preprocessor_config.json: the whole picture is used, normalised as usual for {config.model_type}."
        )
    names = tuple(name for _, name in sorted((module.config.id2label or {}).items()))
    labels = names if classifies and not all(re.fullmatch(r"LABEL_\d+", name) for name in names) else None
    network = TransformersNetwork(module, preprocessing.size, preprocessing, labels, classifies, notes=notes)
    network.multi_label = getattr(module.config, "problem_type", None) == "multi_label_classification"
    return network


def folder_of(module: Any) -> Path | None:
    origin = module.config.name_or_path
    if origin and Path(origin).is_dir():
        return Path(origin)
    with contextlib.suppress(VitvizError):  # the module is already here, so a Hub out of reach must not stop it
        if re.fullmatch(r"[\w.-]+/[\w.-]+", origin) and (found := hub.fetch(origin, "preprocessor_config.json")):
            return found.parent
    return None


def _pair(size: Any) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def _vision_config(config: Any) -> Any:
    return getattr(config, "vision_config", config)


def _not_a_vit(kind: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"A {kind} model does not cut pictures into patches that attend to each other; choose a ViT."
    )


def _read_config(folder: Path, arch: Mapping[str, Any]) -> Any:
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
    if not hasattr(_vision_config(config), "patch_size"):
        raise _not_a_vit(config.model_type)
    for name, value in arch.items():
        if name.startswith("_") or name not in _vision_config(config).to_dict():
            raise VitvizError(f"{name} is not an architecture argument of {config.model_type}; see its config.json.")
        setattr(_vision_config(config), name, value)
    return config


def _model_class(config: Any) -> Any:
    named = getattr(transformers, (config.architectures or [""])[0], None)
    if isinstance(named, type) and issubclass(named, transformers.PreTrainedModel):
        return named
    return transformers.MODEL_MAPPING[type(config)]


def _load(kind: Any, file: str, source: Path | None, **options: Any) -> tuple[nn.Module, bool]:
    """The module, and whether its head was loaded."""
    # Its load report says less than the errors below. The user's own setting is put back.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    bars = transformers.logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        module, report = kind.from_pretrained(
            source,
            dtype=torch.float32,
            attn_implementation="sdpa" if kind._supports_sdpa else "eager",
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )
    except Exception as error:
        raise VitvizError(f"The weights in {file} cannot be loaded ({first_line(error)}); fetch them again.") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(bars)
    for key, found, needed in sorted(report["mismatched_keys"]):
        raise wrong_shape(file, key, found, needed)
    check_fit(file, missing=report["missing_keys"], unused=report["unexpected_keys"])
    zero_weights(module, report["missing_keys"])
    return module, not any(HEAD.match(key) for key in report["missing_keys"])


def _saved_preprocessing(folder: Path, config: Any) -> Preprocessing | None:
    path = folder / "preprocessor_config.json"
    if not path.is_file():
        return None
    # The processor's class supplies what the file leaves out.
    saved = transformers.AutoImageProcessor.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    shortest = saved.size.get("shortest_edge")
    resized = (shortest, shortest) if shortest else (saved.size["height"], saved.size["width"])
    size = (saved.crop_size["height"], saved.crop_size["width"]) if saved.do_center_crop else resized
    if size[0] > resized[0] or size[1] > resized[1]:
        raise pads_with_border()
    scale = 255 * saved.rescale_factor if saved.do_rescale else 255
    mean, std = (
        tuple(value / scale for value in per_channel(values, getattr(config, "num_channels", 3)))
        for values in ((saved.image_mean, saved.image_std) if saved.do_normalize else (0, 1))
    )
    return Preprocessing(size, mean, std, resized, bool(shortest), Image.Resampling(saved.resample), round_cut=False)

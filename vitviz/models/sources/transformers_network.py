"""A transformers module as a network: which part of it runs on pictures, and how it is fed and called."""

import copy
import inspect
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vitviz.core.grid import Scene
from vitviz.core.tokens import Tokens
from vitviz.core.trace import Detection
from vitviz.errors import UnsupportedModelError
from vitviz.models.network import NO_CLASSIFIER, PROBLEM_TYPES, Network, real_names
from vitviz.models.preprocessing import HALF, IMAGENET, OPENAI, Preprocessing, per_channel
from vitviz.models.sources import transformers_text
from vitviz.models.sources.processors import processor_file, saved_preprocessing
from vitviz.models.sources.transformers_media import SPECTROGRAMS, for_its_medium

ENCODERS = ("vision_model", "vision_tower", "vision_encoder", "visual")

USUAL_NORMALISATION = {
    "vit": HALF,
    "beit": HALF,
    "siglip": HALF,
    "siglip_vision_model": HALF,
    "vivit": ((0.75,) * 3, (0.25,) * 3),  # its processor takes pixels to ±1, and then normalises by halves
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
        return vision_config(self.module.config)

    def call(self, pixels: Tensor) -> Any:
        options: dict[str, Any] = {}
        if tuple(pixels.shape[2:]) != own_size(self.config) and self._interpolates():
            options["interpolate_pos_encoding"] = True
        if self.config.model_type == "vit_mae":  # rising noise leaves the patches in order
            count = int(np.prod(np.floor_divide(pixels.shape[2:], self.config.patch_size)))
            options["noise"] = torch.arange(count, device=pixels.device).float().expand(len(pixels), -1)
        return self.module(pixel_values=pixels, return_dict=True, **options)

    @property
    def detector_labels(self) -> tuple[str, ...]:
        config: Any = self.module.config
        return tuple(name for _, name in sorted(config.id2label.items()))

    def detections(self, returned: Any, scene: Scene) -> tuple[Detection, ...]:
        if isinstance(returned, Tensor) or returned.get("pred_boxes") is None:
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
        rows, cols = np.floor_divide(self.config.image_size, as_pair(self.config.patch_size)).tolist()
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


def adopt(module: Any) -> Network:
    """Fed as is usual for its family, until `use_processor` knows better."""
    whole, module = module, _running_on_pictures(module)
    text = transformers_text.taken_from(whole)
    classifies = "Classification" in type(module).__name__
    is_inside = whole is not module or getattr(module.config, "backbone_config", None) is not None
    note = f"The layers shown are those of the vision encoder inside {type(whole).__name__}."
    config = vision_config(module.config)
    for part in module.modules():
        if getattr(getattr(part, "config", None), "mask_ratio", 0):
            part.config = copy.deepcopy(part.config)
            part.config.mask_ratio = 0.0
    usual, channels = USUAL_NORMALISATION.get(config.model_type, IMAGENET), getattr(config, "num_channels", 3)
    size = own_size(config)
    preprocessing = Preprocessing(size, per_channel(usual[0], channels), per_channel(usual[1], channels))
    origins = {"size": "its config" if hasattr(config, "image_size") else "usual", "readout": "traced"}
    origins |= dict.fromkeys(("crop", "normalization"), f"no processor was saved; usual for {config.model_type}")
    notes = [note] if is_inside and not text else []
    network = for_its_medium(TransformersNetwork(module, size, preprocessing, origins, notes=notes), config)
    if classifies:
        take_task(network, module.config)
    else:
        network.why_no_predictions = NO_CLASSIFIER
    network.reads_phrases_with(text)
    return network


def take_task(network: Network, config: Any) -> None:
    network.labels = real_names([name for _, name in sorted((config.id2label or {}).items())])
    network.task = PROBLEM_TYPES.get(getattr(config, "problem_type", None))


def use_processor(network: Network, folder: Path | None) -> None:
    own = network.preprocessing
    if own.medium == "spectrogram":
        return
    if not (file := folder and processor_file(folder)):
        network.notes.append("No image processor was saved with this model, so it is fed as is usual for its family.")
        return
    saved = replace(saved_preprocessing(file.parent, own), slices=own.slices, medium=own.medium)
    network.origins |= dict.fromkeys(("crop", "normalization"), file.name)
    if network.origins["size"] in ("its config", "usual"):
        network.size, network.preprocessing, network.origins["size"] = saved.shape, saved, file.name
    else:
        network.preprocessing = saved.at(own.size)


def as_pair(size: Any) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def vision_config(config: Any) -> Any:
    inner = (getattr(config, name, None) for name in ("vision_config", "backbone_config"))
    return next((one for one in inner if hasattr(one, "patch_size")), config)


def own_size(config: Any) -> tuple[int, int]:
    return as_pair(getattr(config, "image_size", None) or 224)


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
    if module.config.model_type == SPECTROGRAMS:
        return module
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

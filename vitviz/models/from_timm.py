"""timm's models: by name, from a folder, or as modules."""

import inspect
import math
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors
import timm
import torch
from PIL import Image
from timm.data import infer_imagenet_subset, resolve_model_data_config
from torch import Tensor, nn

from vitviz.errors import VitvizError, did_you_mean, first_line
from vitviz.models import hub
from vitviz.models.checkpoints import Checkpoint
from vitviz.models.fitting import HEAD, fill, lone_head, trained_size, wrong_shape
from vitviz.models.labels import imagenet_labels
from vitviz.models.network import Network
from vitviz.models.preprocessing import Preprocessing, pads_with_border, per_channel
from vitviz.tokens import Tokens

PATCH_FILTERS = "patch_embed.proj.weight"
IMAGE_TEXT = re.compile(r"clip|_pe_core")


class TimmNetwork(Network):
    def resize(self, size: tuple[int, int], old: Tokens, new: Tokens) -> None:
        module: Any = self.module
        if not getattr(module, "dynamic_img_size", type(module).__name__ == "NaFlexVit"):
            if not hasattr(module, "set_input_size"):
                return super().resize(size, old, new)
            module.set_input_size(img_size=size)
        self.size = size
        return None

    def table_grid(self, tokens: Tokens) -> tuple[int, int]:
        table = getattr(getattr(self.module, "embeds", None), "pos_embed", None)  # NaFlex
        return tokens.grid if table is None else (table.shape[1], table.shape[2])


def check_name(name: str) -> None:
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture) or (tag and name not in timm.list_pretrained()):
        known = timm.list_pretrained() if tag else timm.list_models()
        raise VitvizError(
            f"{name!r} is not a timm model, a Hub id or a folder; check the name.{did_you_mean(name, known)}"
        )


def pretrained(source: str | Path, arch: Mapping[str, Any], progress: hub.Progress | None) -> Network:
    if arch.get("num_classes"):
        raise VitvizError("A new head would be random; give a checkpoint that holds it, or leave num_classes out.")
    overlay = {}
    if isinstance(source, str):
        config = timm.get_pretrained_cfg(source)
        if config is None or not config.hf_hub_id:
            raise VitvizError(f"timm has no weights on the Hub for {source}; give it a checkpoint.")
        repo, own_file = config.hf_hub_id, config.hf_hub_filename
        names = ("open_clip_model.safetensors", own_file) if own_file else hub.WEIGHT_FILES
        overlay = {"file": str(hub.fetch_weights(repo, progress, names)), "custom_load": False}
    network = adopt(_create(source, arch, pretrained=True, pretrained_cfg_overlay=overlay or None))
    network.labels = _published_labels(
        network.module, from_timm=isinstance(source, str) or "models--timm--" in str(source)
    )
    return network


def trained(
    source: str | Path,
    arch: Mapping[str, Any],
    checkpoint: Checkpoint,
    wanted: str | None,
    size: tuple[int, int] | None,
) -> Network:
    """The architecture, built to what the checkpoint reveals: classes, channels, pooling and resolution."""
    with torch.device("meta"):
        outline = _create(source, arch)
    own = outline.state_dict()
    chosen = checkpoint.choose(own, wanted)
    weights, notes = chosen.weights, []
    if lone := lone_head(chosen.siblings() | weights, _head_name(outline), outline.num_features):
        weights = {key: weight for key, weight in weights.items() if not HEAD.match(key)} | lone
        chosen = replace(chosen, weights=weights)
    found: dict[str, Any] = {"num_classes": 0}
    if (head := weights.get(f"{_head_name(outline)}.weight")) is not None:
        found["num_classes"] = len(head)
    if PATCH_FILTERS in weights and PATCH_FILTERS in own:
        theirs, ours = weights[PATCH_FILTERS].shape, own[PATCH_FILTERS].shape
        if (theirs[0], *theirs[2:]) != (ours[0], *ours[2:]):
            raise wrong_shape(checkpoint.name, PATCH_FILTERS, theirs, ours)
        found |= {"in_chans": theirs[1]} if theirs[1] != ours[1] else {}
    if "fc_norm.weight" in weights and "fc_norm.weight" not in own and "global_pool" not in arch:
        found["global_pool"] = "avg"
        notes.append(f"{checkpoint.name} has fc_norm, so it is read as average-pooled.")
    if "img_size" not in arch and (trained_at := _trained_size(outline, weights, size, checkpoint.name)):
        found["img_size"] = trained_at
    module = _create(source, found | dict(arch))
    convert = getattr(sys.modules[type(module).__module__], "checkpoint_filter_fn", None)
    if convert and module.state_dict().keys() - weights.keys():  # the authors' own names for the weights
        chosen = replace(chosen, weights=_converted(convert, weights, module))
    has_head = fill(module, chosen, checkpoint.name) and found["num_classes"] > 0
    network = adopt(module)
    network.took(chosen, has_head=has_head)
    network.notes += notes
    return network


def adopt(module: Any) -> Network:
    config = resolve_model_data_config(module)
    if config["crop_mode"] == "border":
        raise pads_with_border()
    height, width = getattr(getattr(module, "patch_embed", None), "img_size", None) or config["input_size"][1:]
    channels = getattr(module, "in_chans", config["input_size"][0])
    mean, std = per_channel(config["mean"], channels), per_channel(config["std"], channels)
    preprocessing = Preprocessing(
        size=(height, width),
        mean=mean,
        std=std,
        resized=(math.floor(height / config["crop_pct"]), math.floor(width / config["crop_pct"])),
        keep_shape=config["crop_mode"] != "squash",
        resample=Image.Resampling[config["interpolation"].upper()],
    )
    published = getattr(module, "pretrained_cfg", {})
    heads = module.get_classifier() if hasattr(module, "get_classifier") else module
    has_head = any(list(head.parameters()) for head in (heads if isinstance(heads, tuple) else [heads]))
    classes = getattr(heads, "out_features", None)
    # The "head" of an image-text model is its projection.
    projects = IMAGE_TEXT.search(published.get("architecture", "")) and classes == published.get("num_classes")
    classifies = has_head and not (projects and not infer_imagenet_subset(published))
    labels = _published_labels(module, from_timm=True) if classifies and _has_published_head(module) else None
    return TimmNetwork(module, (height, width), preprocessing, labels, classifies)


def _create(source: str | Path, arch: Mapping[str, Any], **options: Any) -> Any:
    # A recipe supplies `arch`, and create_model's own arguments name files.
    if reserved := arch.keys() & inspect.signature(timm.create_model).parameters.keys():
        raise VitvizError(f"{min(reserved)} is not an architecture argument; leave it out.")
    try:
        return timm.create_model(f"local-dir:{source}" if isinstance(source, Path) else source, **options, **arch)
    except Exception as error:
        raise VitvizError(
            f"timm cannot build {source} ({first_line(error)}); check the name and the architecture arguments."
        ) from error


def _head_name(module: Any) -> str:
    name = module.pretrained_cfg.get("classifier") or "head"
    return name if isinstance(name, str) else name[0]


def _trained_size(
    outline: Any, weights: Mapping[str, Tensor], size: tuple[int, int] | None, file: str
) -> tuple[int, int] | None:
    """The input size that the checkpoint's position table is made for, if it is not the architecture's own."""
    table = next((key for key in outline.state_dict() if re.search(r"pos_embed$|position_bias_table$", key)), "")
    if table not in weights or not hasattr(getattr(outline, "patch_embed", None), "grid_size"):
        return None
    embed = outline.patch_embed
    down, across = (side // cells for side, cells in zip(embed.img_size, embed.grid_size, strict=True))
    entries = weights[table].shape[-2]
    if table.endswith("bias_table"):  # BEiT: one entry for each offset, and three for CLS
        count = ((math.isqrt(entries - 3) + 1) // 2) ** 2
    else:
        extra = outline.state_dict()[table].shape[-2] - embed.num_patches
        count = entries - (1 if "register_tokens" in weights or "mask_token" in weights else extra)
    found = trained_size(count, (down, across), embed.img_size, size, file)
    return None if found == embed.img_size else found


def _converted(convert: Any, weights: dict[str, Tensor], module: nn.Module) -> dict[str, Tensor]:
    options = {"adapt_layer_scale": True} if "adapt_layer_scale" in inspect.signature(convert).parameters else {}
    try:
        converted = convert(dict(weights), module, **options)
    except (
        KeyError,
        RuntimeError,
        AttributeError,
    ):  # not a layout that timm knows; `fill` says what is amiss
        return weights
    return converted | {key: weight for key, weight in weights.items() if "pre_logits" in key}  # timm drops these


def _published_labels(module: Any, *, from_timm: bool) -> tuple[str, ...] | None:
    config = module.pretrained_cfg
    if names := config.get("label_names"):
        names = [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
        return tuple((config.get("label_descriptions") or {}).get(name, name) for name in names)
    subset = infer_imagenet_subset(config) if from_timm else None
    return imagenet_labels(subset) if subset else None


def _has_published_head(module: Any) -> bool:
    """A thousand classes need not be ImageNet's: the head must be the very one that timm published."""
    repo = getattr(module, "pretrained_cfg", {}).get("hf_hub_id")
    path = hub.cached(repo, "model.safetensors") if repo and repo.startswith("timm/") else None
    if path is None:
        return False
    key = f"{_head_name(module)}.weight"
    with safetensors.safe_open(path, "pt") as published:
        own = module.state_dict().get(key)
        if own is None or key not in published.keys():  # noqa: SIM118 - not a dict
            return False
        theirs = published.get_tensor(key)
    return own.shape == theirs.shape and torch.allclose(own.float().cpu(), theirs.float(), rtol=0.01, atol=1e-6)

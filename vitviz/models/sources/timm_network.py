"""A timm module as a network: how it is fed and resized, and whose labels it has."""

import re
from collections.abc import Mapping
from typing import Any

import safetensors
import timm
import torch
from PIL import Image
from timm.data import infer_imagenet_subset, resolve_model_data_config
from timm.models import Eva, SwinTransformer, SwinTransformerV2, SwinTransformerV2Cr, VisionTransformer

from vitviz.core.tokens import Tokens
from vitviz.models.labels import imagenet_labels
from vitviz.models.network import NO_CLASSIFIER, Network
from vitviz.models.positions import resample_table
from vitviz.models.preprocessing import Preprocessing, per_channel
from vitviz.models.sources import hub

IMAGE_TEXT = re.compile(r"clip|_pe_core")


class TimmNetwork(Network):
    @property
    def resized_by_library(self) -> bool:
        return type(self.module).__module__.startswith("timm.") and (
            self._is_dynamic or hasattr(self.module, "set_input_size")
        )

    @property
    def _is_dynamic(self) -> bool:
        return bool(getattr(self.module, "dynamic_img_size", type(self.module).__name__ == "NaFlexVit"))

    def resize(self, size: tuple[int, int], old: Tokens, new: tuple[int, int]) -> None:
        module: Any = self.module
        if self._is_dynamic:
            self.size = size
        elif hasattr(module, "set_input_size"):
            table = module.pos_embed if isinstance(module, VisionTransformer | Eva) else None
            module.set_input_size(img_size=size, **_own_windows(module))
            # Older timm leaves the table as it is for another grid of as many patches.
            if table is not None and module.pos_embed is table and new != old.grid.shape:
                resample_table(module, old, new)
            self.size = size
        else:
            super().resize(size, old, new)

    def table_grid(self, tokens: Tokens) -> tuple[int, ...]:
        table = getattr(getattr(self.module, "embeds", None), "pos_embed", None)  # NaFlex
        return tokens.grid.shape if table is None else (table.shape[1], table.shape[2])


def _own_windows(module: Any) -> dict[str, Any]:
    """Left alone, timm's Swin would grow its windows with the input, which only MaxViT's are meant to."""
    if not isinstance(module, SwinTransformer | SwinTransformerV2 | SwinTransformerV2Cr):
        return {}
    stages = module.stages if isinstance(module, SwinTransformerV2Cr) else module.layers
    sizes = [getattr(stage.blocks[0], "target_window_size", None) or stage.blocks[0].window_size for stage in stages]
    return {"window_size": sizes[0] if sizes[0] == max(sizes) else sizes}


def published_normalizations(architecture: str) -> tuple[tuple[Any, Any], ...]:
    configs = map(timm.get_pretrained_cfg, timm.list_pretrained(f"{architecture}.*"))
    return tuple(dict.fromkeys((tuple(config.mean), tuple(config.std)) for config in configs))


def doubts_about(published: Mapping[str, Any]) -> tuple[tuple[Any, Any], ...]:
    """A module has its architecture's default tag whether or not it was asked for."""
    default = timm.get_pretrained_cfg(name) if timm.is_model(name := published.get("architecture", "")) else None
    is_default = default and (default.tag, default.mean) == (published.get("tag"), published.get("mean"))
    return published_normalizations(name) if is_default else ()


def adopt(module: Any, size: tuple[int, int] | None = None) -> Network:
    """`size` is for a module that does not say what it was built for."""
    config = resolve_model_data_config(module)
    height, width = getattr(getattr(module, "patch_embed", None), "img_size", None) or size or config["input_size"][1:]
    channels = getattr(module, "in_chans", config["input_size"][0])
    mean, std = per_channel(config["mean"], channels), per_channel(config["std"], channels)
    preprocessing = Preprocessing(
        (height, width), mean, std, resample=Image.Resampling[config["interpolation"].upper()]
    ).cutting(config["crop_pct"], config["crop_mode"])
    published = getattr(module, "pretrained_cfg", {})
    heads = module.get_classifier() if hasattr(module, "get_classifier") else module
    has_head = any(list(head.parameters()) for head in (heads if isinstance(heads, tuple) else [heads]))
    classes = getattr(heads, "out_features", None)
    # The "head" of an image-text model is its projection.
    projects = IMAGE_TEXT.search(published.get("architecture", "")) and classes == published.get("num_classes")
    classifies = has_head and not (projects and not infer_imagenet_subset(published))
    labels = published_labels(module, from_timm=True) if classifies and _has_published_head(module) else None
    name = ".".join(filter(None, (published.get("architecture"), published.get("tag"))))
    origins = dict.fromkeys(("size", "crop", "normalization"), f"timm's {name}") | {"readout": "traced"}
    return TimmNetwork(module, (height, width), preprocessing, origins, labels, "" if classifies else NO_CLASSIFIER)


def head_name(module: Any) -> str:
    name = module.pretrained_cfg.get("classifier") or "head"
    return name if isinstance(name, str) else name[0]


def published_labels(module: Any, *, from_timm: bool) -> tuple[str, ...] | None:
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
    key = f"{head_name(module)}.weight"
    with safetensors.safe_open(path, "pt") as published:
        own = module.state_dict().get(key)
        if own is None or key not in published.keys():  # noqa: SIM118 - not a dict
            return False
        theirs = published.get_tensor(key)
    return own.shape == theirs.shape and torch.allclose(own.float().cpu(), theirs.float(), rtol=0.01, atol=1e-6)

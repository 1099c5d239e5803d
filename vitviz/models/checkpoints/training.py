"""How a checkpoint's model was fed and read: by what the file records, else by the script that its layout shows."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from PIL import Image

from vitviz.models.checkpoints.reading import Checkpoint
from vitviz.models.preprocessing import HALF, IMAGENET, Preprocessing

# The crop of each script's own evaluation: 224 px from 256.
USUAL = {"normalization": IMAGENET, "crop_pct": 0.875, "crop_mode": "center", "interpolation": "bicubic"}
MOCO_ARCHITECTURES = ("vit_small", "vit_base", "vit_conv_small", "vit_conv_base")
PREFIXES = ("", "image_", "img_", "norm_", "rgb_", "pixel_", "input_")
TIMMS_SCRIPT = "timm's train.py"
UNREADABLE = "unreadable"


@dataclass
class Training:
    facts: dict[str, Any] = field(default_factory=dict)
    """Any of normalization, crop_pct, crop_mode, interpolation, size, pooling, heads, architecture and arguments."""
    origins: dict[str, str] = field(default_factory=dict)
    script: str = ""
    evaluated: str | None = None
    """Matches the name of the set of weights that the script evaluates."""

    def learn(self, origin: str, /, **facts: Any) -> None:
        """What is known already stays."""
        for name, value in facts.items():
            if value is not None and name not in self.facts:
                self.facts[name], self.origins[name] = value, origin

    def framed(self, own: Preprocessing) -> Preprocessing:
        if interpolation := self.facts.get("interpolation"):
            own = replace(own, resample=Image.Resampling[interpolation.upper()])
        if "crop_pct" not in self.facts:
            return own
        return own.cutting(self.facts["crop_pct"], self.facts.get("crop_mode", "center"))


def training_of(checkpoint: Checkpoint) -> Training:
    script, evaluated, usual = _script(checkpoint)
    training = Training(script=script, evaluated=evaluated)
    training.learn("recorded in the checkpoint", **_recorded(checkpoint))
    training.learn(script, **usual)
    return training


def _script(checkpoint: Checkpoint) -> tuple[str, str | None, dict[str, Any]]:
    """(its name, the set that it evaluates, its settings)"""
    names = "\n".join(f"{path}.{key}" for path, weights in checkpoint.state_dicts.items() for key in weights)
    top, settings = checkpoint.content.keys(), checkpoint.settings.keys()

    def holds(pattern: str) -> bool:
        return bool(re.search(pattern, names, re.M))

    dinov3 = {"pooling": "token"} if holds(r"rope_embed\.periods$") else {}
    has_classifier = holds(r"^teacher\.(module\.)?(head|fc|classifier)\.weight$")
    if (holds(r"^teacher\.(module\.)?backbone\.") and not has_classifier) or holds(r"\.(dino|ibot)_head\."):
        is_ibot = "ibot_loss" in top or holds("masked_embed$")
        name = "DINOv3" if dinov3 else "DINOv2" if holds(r"dino_head|ls1\.gamma") else "iBOT" if is_ibot else "DINO"
        return f"{name}'s script", "teacher", USUAL | dinov3
    if dinov3:  # published with two normalisations
        return "DINOv3's code", None, dinov3
    if holds(r"\.base_encoder\.") or _text(checkpoint.content.get("arch")) in MOCO_ARCHITECTURES:
        return "MoCo v3's script", "base_encoder", USUAL | {"interpolation": "bilinear", "heads": 12}
    if holds("decoder_pos_embed$") or "norm_pix_loss" in settings or {"blr", "global_pool"} <= settings:
        is_large = max(_size(checkpoint) or (0,)) > 224
        return "MAE's script", None, USUAL | ({"crop_pct": 1.0} if is_large else {})
    if {"gp", "crop_pct", "model"} <= settings:
        return TIMMS_SCRIPT, "ema", {}
    if holds(r"encoder_layer_0\.ln_1"):
        return "torchvision's script", None, USUAL | {"interpolation": "bilinear"}
    if holds(r"Transformer/encoder_norm"):
        return "the ViT paper's code", None, {"normalization": HALF}
    # Scripts that descend from DeiT's keep a moving average too, and evaluate the model itself.
    is_like_deit = {"model", "model_ema"} <= top and len(top) > 2 and not holds("n_averaged$")
    if settings & {"distillation_type", "eval_crop_ratio"} or (is_like_deit and "lr_scheduler" in top):
        return "DeiT's script", "^model(/|$)", USUAL
    return "", "^model(/|$)" if is_like_deit else None, {}


def _recorded(checkpoint: Checkpoint) -> dict[str, Any]:
    def setting(kind: type, *names: str) -> Any:
        values = [value for name in names for value in checkpoint.settings.get(name, ()) if type(value) is kind]
        return values[0] if values and values.count(values[0]) == len(values) else None

    averages = setting(bool, "global_pool", "use_mean_pooling")
    uses_imagenets = setting(bool, "imagenet_default_mean_and_std")
    crop, interpolation = setting(float, "crop_pct", "eval_crop_ratio"), setting(str, "interpolation")
    return {
        "normalization": _normalization(checkpoint) or {True: IMAGENET, False: HALF}.get(uses_imagenets),
        "crop_pct": crop or setting(int, "crop_pct") or None,
        "crop_mode": setting(str, "crop_mode"),
        "interpolation": interpolation if str(interpolation).upper() in Image.Resampling.__members__ else None,
        "size": _size(checkpoint),
        "pooling": setting(str, "gp", "global_pool") or {True: "avg", False: "token"}.get(averages),
        "heads": setting(int, "num_heads", "num_attention_heads"),
        "architecture": setting(str, "model") or setting(str, "arch", "architecture", "model_name"),
        "arguments": setting(dict, "model_kwargs"),
    }


def _normalization(checkpoint: Checkpoint) -> Any:
    """(mean, std); UNREADABLE where the file records one that cannot be read, or several."""
    found = set()
    for prefix in PREFIXES:
        mean, std = (
            [value for value in checkpoint.settings.get(prefix + name, ()) if value is not None]
            for name in ("mean", "std")
        )
        if mean or std:
            pairs = [(_numbers(one), _numbers(other)) for one in mean or [None] for other in std or [None]]
            # A single number above 1 is a regression target's, not a picture's.
            found |= {pair for pair in pairs if not any(len(part) == 1 and part[0] > 1 for part in pair)}
    if not found:
        return None
    mean, std = found.pop()
    if found or not mean or not std:
        return UNREADABLE
    scale = 255 if max(mean) > 1 else 1
    return tuple(value / scale for value in mean), tuple(value / scale for value in std)


def _numbers(value: Any) -> Any:
    values = tuple(value) if isinstance(value, list) else (value,)
    return values if len(values) in (1, 3) and all(type(one) in (int, float) for one in values) else ()


def _size(checkpoint: Checkpoint) -> tuple[int, int] | None:
    for name in ("input_size", "img_size", "image_size"):
        for value in checkpoint.settings.get(name, ()):
            sides = value[-2:] if isinstance(value, list) else [value, value]
            if len(sides) == 2 and all(type(side) is int and side > 0 for side in sides):
                return sides[0], sides[1]
    return None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""

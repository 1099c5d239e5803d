"""How a checkpoint's model was fed and read: by what the file records, else by the script that its layout shows."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from PIL import Image

from vitviz.models.checkpoints.reading import Checkpoint
from vitviz.models.checkpoints.settings import CONTAINERS, INPUT, MODEL, PICTURES, READOUT, Words
from vitviz.models.preprocessing import HALF, IMAGENET, Preprocessing

# The crop of each script's own evaluation: 224 px from 256.
USUAL = {"normalization": IMAGENET, "crop_pct": 0.875, "crop_mode": "center", "interpolation": "bicubic"}
MOCO_ARCHITECTURES = ("vit_small", "vit_base", "vit_conv_small", "vit_conv_base")
PICTURE_PREFIXES = ("image_", "img_", "rgb_", "pixel_", "input_")
POOLINGS = {"mean": "avg", "avg": "avg", "cls": "token", "token": "token"}
TIMMS_SCRIPT = "timm's train.py"
UNREADABLE = "unreadable"


@dataclass
class Training:
    facts: dict[str, Any] = field(default_factory=dict)
    """Any of normalization, crop_pct, crop_mode, interpolation, size, pooling, heads, architecture, arguments, task."""
    origins: dict[str, str] = field(default_factory=dict)
    script: str = ""
    evaluated: str | None = None
    """Matches the name of the set of weights that the script evaluates."""
    unknown_pooling: str = ""
    """Why no predictions can be shown, if the pooling that it records cannot be built."""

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
    pooling, training.unknown_pooling = _pooling(checkpoint)
    training.learn("recorded in the checkpoint", pooling=pooling, **_recorded(checkpoint))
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


def _values(checkpoint: Checkpoint, topic: Words, *names: str) -> list[Any]:
    return [one.value for name in names for one in checkpoint.settings.get(name, ()) if one.is_about(topic)]


def _recorded(checkpoint: Checkpoint) -> dict[str, Any]:
    def setting(topic: Words, kind: type, *names: str) -> Any:
        values = [value for value in _values(checkpoint, topic, *names) if type(value) is kind]
        return values[0] if values and values.count(values[0]) == len(values) else None

    uses_imagenets = setting(INPUT, bool, "imagenet_default_mean_and_std")
    crop, interpolation = setting(INPUT, float, "crop_pct", "eval_crop_ratio"), setting(INPUT, str, "interpolation")
    regresses = str(setting(INPUT | READOUT, str, "task", "task_type")).lower() == "regression"
    return {
        "normalization": _normalization(checkpoint) or {True: IMAGENET, False: HALF}.get(uses_imagenets),
        "crop_pct": crop or setting(INPUT, int, "crop_pct") or None,
        "crop_mode": setting(INPUT, str, "crop_mode"),
        "interpolation": interpolation if str(interpolation).upper() in Image.Resampling.__members__ else None,
        "size": _size(checkpoint),
        "heads": setting(MODEL, int, "num_heads", "num_attention_heads"),
        "architecture": setting(MODEL, str, "model") or setting(MODEL, str, "arch", "architecture", "model_name"),
        "arguments": setting(MODEL, dict, "model_kwargs"),
        # in the words of transformers' configs
        "task": setting(READOUT, str, "problem_type") or ("regression" if regresses else None),
    }


def _pooling(checkpoint: Checkpoint) -> tuple[str | None, str]:
    """(timm's name for it, or else why the record gives none that can be built)"""

    def texts(*names: str) -> set[str]:
        return {value.lower() for value in _values(checkpoint, READOUT, *names) if value and isinstance(value, str)}

    timms, others = texts("gp", "global_pool"), texts("pool", "pooling")
    found = {POOLINGS.get(name, name) for name in timms | others}
    if len(found) > 1 or others - timms - POOLINGS.keys():
        return None, (
            f"{checkpoint.name} records its pooling as {' and '.join(map(repr, sorted(timms | others)))}, which does "
            "not show how its head reads the backbone; for predictions, load your own module."
        )
    switches = _values(checkpoint, READOUT, "global_pool", "use_mean_pooling")
    found = found or {"avg" if averages else "token" for averages in switches if isinstance(averages, bool)}
    return found.pop() if len(found) == 1 else None, ""


def _normalization(checkpoint: Checkpoint) -> Any:
    """(mean, std); UNREADABLE where the file records one that cannot be read, or several."""

    def values(prefix: str, name: str) -> list[Any]:
        """A single number is as likely a score's or a target's, unless its name or its place says otherwise."""
        return [
            one.value
            for one in checkpoint.settings.get(prefix + name, ())
            if one.value is not None and one.is_about(INPUT)
            if type(one.value) not in (int, float)
            or prefix in PICTURE_PREFIXES
            or one.is_directly_in(CONTAINERS | PICTURES)
        ]

    found = set()
    for prefix in ("", "norm_", *PICTURE_PREFIXES):
        mean, std = values(prefix, "mean"), values(prefix, "std")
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
    if len(values) not in (1, 3) or any(type(one) not in (int, float) for one in values):
        return ()
    return tuple(float(f"{one:.7g}") for one in values)  # so that a copy in float32 is the same record


def _size(checkpoint: Checkpoint) -> tuple[int, int] | None:
    for value in _values(checkpoint, INPUT, "input_size", "img_size", "image_size"):
        sides = value[-2:] if isinstance(value, list) else [value, value]
        if len(sides) == 2 and all(type(side) is int and side > 0 for side in sides):
            return sides[0], sides[1]
    return None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""

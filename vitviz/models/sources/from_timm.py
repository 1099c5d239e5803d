"""Building timm's models by name, from a folder or from a checkpoint."""

import inspect
import json
import math
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from vitviz.errors import VitvizError, did_you_mean, first_line
from vitviz.files import InputFile
from vitviz.models.checkpoints.fitting import fill, trained_size, wrong_shape
from vitviz.models.checkpoints.heads import ASSUMED, with_lone_head
from vitviz.models.checkpoints.names import in_timms_names
from vitviz.models.checkpoints.reading import Checkpoint, Weights, read_checkpoint
from vitviz.models.checkpoints.sets import choose
from vitviz.models.checkpoints.training import TIMMS_SCRIPT, Training
from vitviz.models.network import GIVEN, PROBLEM_TYPES, Network, real_names
from vitviz.models.sources import hub
from vitviz.models.sources.timm_network import adopt, head_name, published_labels, published_normalizations

FOLDER_WEIGHTS = (
    "model.safetensors",
    "pytorch_model.bin",
    "*model.pth",
    "*.safetensors",
    "*.pth",
    "*.pth.tar",
    "*.bin",
)
PATCH_FILTERS = "patch_embed.proj.weight"
DATA_CONFIG = ("input_size", "mean", "std", "crop_pct", "crop_mode", "interpolation", "tag")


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
    if isinstance(source, Path) and (wrapper := _wrapper_config(source)):
        return _from_wrapper(source, wrapper, arch)
    # Left to find a folder's file itself, timm before 1.0.32 cannot read safetensors.
    overlay = {"source": "", "file": str(_weights_file(source, progress)), "custom_load": False}
    network = adopt(_create(source, arch, pretrained=True, pretrained_cfg_overlay=overlay))
    network.labels = published_labels(
        network.module, from_timm=isinstance(source, str) or "models--timm--" in str(source)
    )
    return network


def _weights_file(source: str | Path, progress: hub.Progress | None) -> Path:
    if isinstance(source, Path):
        if file := next((file for pattern in FOLDER_WEIGHTS for file in sorted(source.glob(pattern))), None):
            return file
        raise VitvizError(f"{source} holds no weights; save them there as model.safetensors, or give a checkpoint.")
    config = timm.get_pretrained_cfg(source)
    if config is None or not config.hf_hub_id:
        raise VitvizError(f"timm has no weights on the Hub for {source}; give it a checkpoint.")
    own_file = config.hf_hub_filename
    names = ("open_clip_model.safetensors", own_file) if own_file else hub.WEIGHT_FILES
    return hub.weights_file(config.hf_hub_id, names, progress)


def trained(
    source: str | Path,
    arch: Mapping[str, Any],
    checkpoint: Checkpoint,
    training: Training,
    wanted: str | None,
    size: tuple[int, int] | None,
) -> Network:
    """The architecture, built to what the checkpoint records and reveals."""
    recorded = {name: value for name, value in training.facts.get("arguments", {}).items() if _is_plain(value)}
    source, outline = _outline(source, recorded | dict(arch), training)
    chosen = choose(in_timms_names(checkpoint), outline.state_dict(), wanted, training.evaluated)
    chosen = with_lone_head(chosen, head_name(outline), outline.num_features)
    weights, origins = chosen.weights, {"readout": ASSUMED} if chosen.head_was_beside else {}
    found = _revealed(outline, weights, checkpoint.name)
    if "fc_norm.weight" in weights and "fc_norm.weight" not in outline.state_dict():
        training.learn("its fc_norm weights", pooling="avg")
    for fact, argument, shown in (("pooling", "global_pool", "readout"), ("heads", "num_heads", "heads")):
        if argument in arch:
            origins[shown] = GIVEN
        elif fact in training.facts:
            found[argument], origins[shown] = training.facts[fact], training.origins[fact]
    if trained_at := _trained_size(outline, weights, size or training.facts.get("size"), checkpoint.name):
        found["img_size"], origins["size"] = trained_at, "its position embeddings"
    module = _create(source, found | recorded | dict(arch))
    convert = getattr(sys.modules[type(module).__module__], "checkpoint_filter_fn", None)
    if convert and module.state_dict().keys() - weights.keys():  # more of the authors' own names
        chosen = replace(chosen, weights=_converted(convert, weights, module))
    why_no_predictions = fill(module, chosen, checkpoint.name)
    if not found["num_classes"]:
        why_no_predictions = why_no_predictions or f"{checkpoint.name} holds no classifier."
    elif "global_pool" not in arch:
        why_no_predictions = why_no_predictions or training.unknown_pooling
    network = adopt(module)
    network.holds(chosen, why_no_predictions)
    network.origins |= origins
    if isinstance(source, str) and "." not in source:
        network.doubted = published_normalizations(source)
    return network


def check_built_as_trained(module: Any, training: Training, file: str) -> None:
    built = {"heads": next((part.num_heads for part in module.modules() if hasattr(part, "num_heads")), None)}
    built["pooling"] = getattr(module, "global_pool", None)
    for fact, argument in (("heads", "num_heads"), ("pooling", "global_pool")):
        if built[fact] and training.facts.get(fact, built[fact]) != built[fact]:
            raise VitvizError(
                f"{file} was trained with {argument}={training.facts[fact]!r} ({training.origins[fact]}), and this "
                f"module has {built[fact]!r}; build it so, or give its name instead."
            )


def _outline(source: str | Path, arch: Mapping[str, Any], training: Training) -> tuple[str | Path, Any]:
    """The model without its weights; under the name that the checkpoint records, if that has the same weights."""
    with torch.device("meta"):
        outline, recorded = _create(source, arch), training.facts.get("architecture", "")
        is_other = isinstance(source, str) and recorded not in (source, source.partition(".")[0])
        if is_other and timm.is_model(recorded) and ("." not in recorded or recorded in timm.list_pretrained()):
            with suppress(VitvizError):
                if _shapes(other := _create(recorded, arch)) == _shapes(outline):
                    source, outline = recorded, other
    if training.script == TIMMS_SCRIPT and recorded.partition(".")[0] == outline.pretrained_cfg["architecture"]:
        used = timm.get_pretrained_cfg(recorded if recorded in timm.list_pretrained() else recorded.partition(".")[0])
        settings = {name: getattr(used, name) for name in ("crop_pct", "crop_mode", "interpolation")}
        training.learn(f"{TIMMS_SCRIPT} for {recorded}", normalization=(used.mean, used.std), **settings)
    return source, outline


def _shapes(module: nn.Module) -> dict[str, Any]:
    return {key: weight.shape for key, weight in module.state_dict().items() if key.startswith("blocks.")}


def _is_plain(value: Any) -> bool:
    return isinstance(value, bool | int | float | str) or (isinstance(value, list) and all(map(_is_plain, value)))


def _revealed(outline: Any, weights: Weights, file: str) -> dict[str, Any]:
    """The arguments that the weights' names and shapes settle."""
    own, takes = outline.state_dict(), inspect.signature(type(outline)).parameters
    found: dict[str, Any] = {"num_classes": len(weights.get(f"{head_name(outline)}.weight", ()))}
    if PATCH_FILTERS in weights and PATCH_FILTERS in own:
        theirs, ours = weights[PATCH_FILTERS].shape, own[PATCH_FILTERS].shape
        if (theirs[0], *theirs[2:]) != (ours[0], *ours[2:]):
            raise wrong_shape(file, PATCH_FILTERS, theirs, ours)
        found |= {"in_chans": theirs[1]} if theirs[1] != ours[1] else {}
    if ("fc_norm.weight" in weights) != ("norm.weight" in weights) and "mask_token" not in weights:
        found |= dict.fromkeys(takes.keys() & {"fc_norm", "use_fc_norm"}, "fc_norm.weight" in weights)
    if "rope.periods" in weights:
        found["qkv_bias"] = "blocks.0.attn.q_bias" in weights
    return found


def _wrapper_config(folder: Path) -> dict[str, Any] | None:
    config = json.loads((folder / "config.json").read_bytes())
    return config if config.get("model_type") == "timm_wrapper" else None


def _from_wrapper(folder: Path, config: dict[str, Any], arch: Mapping[str, Any]) -> Network:
    """What transformers' TimmWrapper saved: timm's own weights, under a prefix."""
    files = sorted(folder.glob("model*.safetensors")) or [folder / "pytorch_model.bin"]
    weights = {key: value for file in files for key, value in read_checkpoint(InputFile.of(file)).content.items()}
    network = trained(folder, arch, Checkpoint(folder.name, weights), Training(), None, None)
    network.weight_set, network.weight_sets = None, ()
    network.labels = real_names(config.get("label_names") or ())
    network.task = PROBLEM_TYPES.get(config.get("problem_type"))
    if "pretrained_cfg" not in config:
        network.doubted = published_normalizations(config["architecture"])
    return network


def _create(source: str | Path, arch: Mapping[str, Any], **options: Any) -> Any:
    # A recipe or a checkpoint supplies `arch`, and create_model's own arguments name files.
    if reserved := arch.keys() & inspect.signature(timm.create_model).parameters.keys():
        raise VitvizError(f"{min(reserved)} is not an architecture argument; leave it out.")
    if isinstance(source, Path) and (wrapper := _wrapper_config(source)):
        saved = {name: value for name, value in wrapper.get("pretrained_cfg", {}).items() if name in DATA_CONFIG}
        return _create(
            wrapper["architecture"], (wrapper.get("model_args") or {}) | dict(arch), pretrained_cfg_overlay=saved
        )
    try:
        return timm.create_model(f"local-dir:{source}" if isinstance(source, Path) else source, **options, **arch)
    except Exception as error:
        given = f" with {', '.join(f'{name}={value!r}' for name, value in arch.items())}" if arch else ""
        raise VitvizError(f"timm cannot build {source}{given}: {first_line(error)}.") from error


def _trained_size(
    outline: Any, weights: Mapping[str, Tensor], size: tuple[int, int] | None, file: str
) -> tuple[int, int] | None:
    """The input size that the checkpoint's position table is made for, if it is not the architecture's own."""
    table = next((key for key in outline.state_dict() if re.search(r"pos_embed$|position_bias_table$", key)), "")
    if table not in weights or not hasattr(getattr(outline, "patch_embed", None), "num_patches"):
        return None
    if table.endswith("bias_table") and not hasattr(outline, "cls_token"):  # a window's, which fits any size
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

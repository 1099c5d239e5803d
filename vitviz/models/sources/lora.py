"""A PEFT adapter's folder, merged into the model that it was trained on."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch.nn.functional as F

from vitviz.errors import UnsupportedModelError, VitvizError, listed
from vitviz.files import InputFile
from vitviz.models.checkpoints.heads import HEAD
from vitviz.models.checkpoints.reading import Checkpoint, Weights, read_checkpoint
from vitviz.models.checkpoints.training import Training
from vitviz.models.network import Network
from vitviz.models.sources import from_transformers, transformers_network
from vitviz.models.sources.hub import ADAPTER_CONFIG, ADAPTER_FILES

WRAPPING = re.compile(r"^base_model\.model\.|(?<=\.)(base_layer|modules_to_save(\.default)?)\.")
LEAVE_THE_BASE_ALONE = (True, False, "gaussian", "eva", "orthogonal")  # PiSSA and others start by changing it


def base_of(folder: Path) -> str:
    config = _config(folder)
    if not (base := config.get("base_model_name_or_path")):
        raise VitvizError(f"The adapter in {folder.name} does not name its base model; set it in {ADAPTER_CONFIG}.")
    return f"{base}@{revision}" if (revision := config.get("revision")) else str(base)


def merged(folder: Path, base: Path, arch: Mapping[str, Any]) -> Network:
    config = from_transformers.read_config(base, arch)
    kind = from_transformers.model_class(config)
    module, missing = from_transformers.loaded(kind, base.name, base, config=config, local_files_only=True)
    weights, head = _merged_weights(folder, module.base_model)
    # With bias="all", an adapter that keeps its base's head still trains that head's bias.
    if all(key.endswith(".bias") for key in head) and not any(map(HEAD.match, missing)):
        module.base_model.load_state_dict(weights)
        module.load_state_dict(head, strict=False)
        return transformers_network.adopt(module)
    # PEFT keeps the names of the class that it wrapped, and that class's head does not read the pooler.
    prefix = module.base_model_prefix
    weights = {f"{prefix}.{key}": weight for key, weight in weights.items() if not key.startswith("pooler.dense")}
    network = from_transformers.trained(kind, config, Checkpoint(folder.name, weights | head), Training(), None, None)
    network.weight_set, network.weight_sets = None, ()
    if (folder / "config.json").is_file():
        transformers_network.take_task(network, from_transformers.read_config(folder, {}))
    return network


def _merged_weights(folder: Path, base: Any) -> tuple[Weights, Weights]:
    """(the backbone's weights as W + scale · B·A, the adapter's head)"""

    def in_own_names(weights: Weights) -> Weights:
        """transformers renames what its earlier versions saved, but only while it loads."""
        if not weights:
            return {}
        twin, missing, unused = from_transformers.partly_loaded(
            type(base), folder.name, None, config=base.config, state_dict=weights
        )
        if unused:
            raise VitvizError(f"The adapter in {folder.name} has {listed(sorted(unused))}, which vitviz cannot merge.")
        own = base.state_dict().keys() - missing
        return {key: weight for key, weight in twin.state_dict().items() if key in own}

    config = _config(folder)
    file = next((folder / name for name in ADAPTER_FILES if (folder / name).is_file()), folder / ADAPTER_FILES[0])
    saved = {
        WRAPPING.sub("", key): weight.float()
        for key, weight in read_checkpoint(InputFile.of(file)).state_dicts.get("", {}).items()
        if ".original_module." not in key  # what a module in modules_to_save replaced
    }
    changes, lengths = {}, {}
    for layer in [key.removesuffix(".lora_A.weight") for key in saved if key.endswith(".lora_A.weight")]:
        down, up = saved.pop(f"{layer}.lora_A.weight"), saved.pop(f"{layer}.lora_B.weight")
        change = (up.flatten(1) @ down.flatten(1)).view(len(up), *down.shape[1:])
        changes[f"{layer}.weight"] = _scale(config, layer, rank=len(down)) * change
        if (length := saved.pop(f"{layer}.lora_magnitude_vector", None)) is not None:  # DoRA
            lengths[f"{layer}.weight"] = length.view(-1, *[1] * (change.ndim - 1)).expand_as(change).contiguous()
    head = {key: saved.pop(key) for key in list(saved) if HEAD.match(key)}
    backbone = base.state_dict() | in_own_names(saved)
    backbone |= {key: backbone[key] + change for key, change in in_own_names(changes).items()}
    for key, length in in_own_names(lengths).items():
        backbone[key] = length * F.normalize(backbone[key].flatten(1)).view_as(length)
    return backbone, head


def _config(folder: Path) -> dict[str, Any]:
    try:
        config = dict(json.loads((folder / ADAPTER_CONFIG).read_bytes()))
    except (ValueError, TypeError) as error:
        raise VitvizError(f"{ADAPTER_CONFIG} in {folder.name} is not valid JSON; copy it again.") from error
    if config.get("peft_type") != "LORA" or config.get("init_lora_weights", True) not in LEAVE_THE_BASE_ALONE:
        raise UnsupportedModelError(
            f"The adapter in {folder.name} is not plain LoRA or DoRA; "
            "load it with peft and pass model.merge_and_unload() to vitviz.load."
        )
    return config


def _scale(config: dict[str, Any], layer: str, rank: int) -> float:
    own = (alpha for end, alpha in (config.get("alpha_pattern") or {}).items() if re.match(rf"(.*\.)?({end})$", layer))
    return next(own, config["lora_alpha"]) / (rank**0.5 if config.get("use_rslora") else rank)

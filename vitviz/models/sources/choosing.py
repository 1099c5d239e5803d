"""From what the user named, a timm name, a Hub id, a folder or a module, to a network."""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from vitviz.errors import UnsupportedModelError, VitvizError
from vitviz.importing import collector_paused
from vitviz.models.catalog import HUB_PREFIX
from vitviz.models.checkpoints.fitting import fill
from vitviz.models.checkpoints.reading import Checkpoint
from vitviz.models.checkpoints.sets import choose
from vitviz.models.checkpoints.training import Training
from vitviz.models.network import Network
from vitviz.models.private_copy import change_detector, snapshot
from vitviz.models.sources import from_module, hub

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Request:
    """What `vitviz.load` was given besides the model."""

    checkpoint: Checkpoint | None
    training: Training
    weight_set: str | None
    arch: Mapping[str, Any]
    size: tuple[int, int] | None
    mean: Any
    std: Any
    slices: int | None = None

    @property
    def says_how_to_feed(self) -> bool:
        return all(part is not None for part in (self.size, self.mean, self.std))


def is_folder(model: Place) -> bool:
    """A folder of results may happen to be named like a timm model."""
    if not isinstance(model, str):
        return True
    path = Path(model).expanduser()
    has_config = any(os.path.isfile(path / name) for name in hub.CONFIGS)  # noqa: PTH113 - never raises
    return not model.startswith(HUB_PREFIX) and (has_config or ("/" in model and os.path.isdir(path)))  # noqa: PTH112


def from_name(model: Place, request: Request, progress: hub.Progress | None) -> Network:
    source = _located(model, progress, needs_weights=request.checkpoint is None)
    if isinstance(source, Path) and (source / hub.ADAPTER_CONFIG).is_file():
        return _from_adapter(source, request, progress, is_local=is_folder(model))
    if isinstance(source, Path) and hub.is_open_clips(source):
        return _from_open_clip(source, request)
    if isinstance(source, Path) and "architecture" not in _config_in(source):
        return _from_transformers(source, request)
    with collector_paused():
        from vitviz.models.sources import from_timm

    if isinstance(source, str):
        from_timm.check_name(source)
    if request.checkpoint is None:
        return from_timm.pretrained(source, request.arch, progress)
    return from_timm.trained(
        source, request.arch, request.checkpoint, request.training, request.weight_set, request.size
    )


def from_users_module(module: nn.Module, request: Request) -> Network:
    if isinstance(module, torch.jit.ScriptModule):
        raise UnsupportedModelError("TorchScript hides a model's attention; pass the module that it was made from.")
    if request.arch:
        raise VitvizError("A module is already built; give architecture arguments to its constructor.")
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or "_orig_mod" in module._modules:
        module = next(module.children())
    wrapper: Any = module
    if hasattr(wrapper, "active_peft_config") and not wrapper.active_peft_config.is_prompt_learning:
        module = wrapper.get_base_model()  # PEFT puts its adapters inside it
    if "transformers" in sys.modules and isinstance(module, sys.modules["transformers"].PreTrainedModel):
        from vitviz.models.sources import from_transformers, transformers_network

        network = (
            _trained(type(module), module.config, request)
            if request.checkpoint
            else transformers_network.adopt(snapshot(module))
        )
        network = _with_processor(network, from_transformers.folder_of(module), request)
    else:
        network = _filled(snapshot(module), request)
    if request.checkpoint is None:
        network.source_has_changed = change_detector(module)
    return network


def _filled(module: nn.Module, request: Request) -> Network:
    checkpoint, facts = request.checkpoint, request.training.facts
    if checkpoint:
        chosen = choose(checkpoint, module.state_dict(), request.weight_set, request.training.evaluated)
        why_no_predictions = fill(module, chosen, checkpoint.name)
    if published := getattr(module, "pretrained_cfg", None):
        from vitviz.models.sources import from_timm, timm_network

        network = timm_network.adopt(module, request.size)
        if checkpoint:
            from_timm.check_built_as_trained(module, request.training, checkpoint.name)
            network.doubted = timm_network.doubts_about(published)
    else:
        size = request.size or facts.get("size")
        network = from_module.adopt(
            module, (request.slices, *size) if request.slices and size else size, request.mean, request.std
        )
    if checkpoint:
        network.holds(chosen, why_no_predictions)
    return network


@collector_paused()  # transformers imports most of itself only as a model is built
def _from_transformers(folder: Path, request: Request) -> Network:
    from vitviz.models.sources import from_transformers  # each library takes seconds to import

    if request.checkpoint is None:
        return _with_processor(from_transformers.pretrained(folder, request.arch), folder, request)
    config = from_transformers.read_config(folder, request.arch)
    return _with_processor(_trained(from_transformers.model_class(config), config, request), folder, request)


def _from_open_clip(folder: Path, request: Request) -> Network:
    from vitviz.models.sources import from_open_clip

    if request.arch:
        raise VitvizError(f"An OpenCLIP model takes its architecture from {hub.OPEN_CLIP_CONFIG}; change it there.")
    checkpoint = request.checkpoint or from_open_clip.weights_in(folder)
    network = _filled(from_open_clip.built(folder), replace(request, checkpoint=checkpoint))
    if network.text:
        network.text.folder = folder
    return network


def _trained(kind: Any, config: Any, request: Request) -> Network:
    from vitviz.models.sources import from_transformers

    assert request.checkpoint
    if "num_attention_heads" in request.arch:
        request.training.facts.pop("heads", None)
    return from_transformers.trained(
        kind, config, request.checkpoint, request.training, request.weight_set, request.size
    )


def _with_processor(network: Network, folder: Path | None, request: Request) -> Network:
    from vitviz.models.sources import transformers_network

    if network.text:
        network.text.folder = folder
    try:
        transformers_network.use_processor(network, folder)
    except UnsupportedModelError:
        if not request.says_how_to_feed:
            raise
    return network


def _from_adapter(folder: Path, request: Request, progress: hub.Progress | None, *, is_local: bool) -> Network:
    from vitviz.models.sources import lora, processors

    if request.checkpoint:
        raise VitvizError(f"{folder.name} is an adapter; with a checkpoint, name its base model instead.")
    # An adapter from the Hub must not name a folder on this machine.
    base = _located(("" if is_local else HUB_PREFIX) + lora.base_of(folder), progress, needs_weights=True)
    if not isinstance(base, Path) or "architecture" in _config_in(base):
        raise UnsupportedModelError(
            f"The adapter in {folder.name} is for a timm model; pass model.merge_and_unload() to vitviz.load."
        )
    return _with_processor(
        lora.merged(folder, base, request.arch), folder if processors.processor_file(folder) else base, request
    )


def _located(model: Place, progress: hub.Progress | None, *, needs_weights: bool) -> str | Path:
    """A folder on disk, or else a name for timm."""
    name = str(model).removeprefix(HUB_PREFIX)
    may_be_path = name == str(model)
    if may_be_path and os.path.isfile(name):  # noqa: PTH113 - never raises
        raise VitvizError(
            f"{name} is a file; name its architecture too, as in vit_base_patch16_224@{name} or weights=."
        )
    if is_folder(model):
        return Path(model).expanduser()
    if may_be_path and re.match(r"[/~.]|.*/.*/|.*\\", name.partition("@")[0]):
        raise VitvizError(f"There is no folder {name}; check the path.")
    if "/" not in name:
        return name
    if re.fullmatch(r"timm/[a-z0-9_]+\.\w+", name):
        return name.removeprefix("timm/")
    return hub.model_folder(name, progress, needs_weights=needs_weights)


def _config_in(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise VitvizError(
            f"{folder} has no readable config.json; name a folder that save_pretrained wrote, or an architecture "
            "and a checkpoint file."
        ) from error

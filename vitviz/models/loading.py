"""`vitviz.load`: from a name, a folder or a module to a model."""

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from vitviz.errors import UnsupportedModelError, VitvizError, first_line, tell
from vitviz.files import InputFile
from vitviz.models import from_module, hub
from vitviz.models.catalog import CATALOG, DEFAULT_MODEL
from vitviz.models.checkpoints import Checkpoint, read_checkpoint
from vitviz.models.choice import HUB_PREFIX
from vitviz.models.fast_linear import FastLinear
from vitviz.models.fitting import fill
from vitviz.models.labels import Labels, read_labels
from vitviz.models.model import Model, snap_note
from vitviz.models.network import Network
from vitviz.models.positions import has_spare_positions
from vitviz.models.preprocessing import Size, size_in_pixels
from vitviz.models.private_copy import private_copy
from vitviz.models.probe import Structure, probe


@torch.inference_mode(False)
def load(
    model: str | os.PathLike[str] | nn.Module = DEFAULT_MODEL,
    *,
    weights: str | os.PathLike[str] | InputFile | None = None,
    weight_set: str | None = None,
    labels: Labels | None = None,
    name: str | None = None,
    size: Size = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    arch: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
    progress: hub.Progress | None = None,
) -> Model:
    """Load a timm name, a Hub id, a folder or any nn.Module, which is left as it was found.

    `weights` is a checkpoint, and `weight_set` picks among its sets ("student", "ema"). `size`, `mean` and
    `std` replace the model's own preprocessing. `arch` holds what weights do not reveal, such as
    {"num_heads": 12}. `device` is by default a module's own, or else the GPU if there is one.
    """
    if not isinstance(model, str | os.PathLike | nn.Module):
        raise VitvizError(f"A model is a name, a folder or a built nn.Module; got {type(model).__name__}.")
    names = None if labels is None else read_labels(labels)
    pixels = None if size is None else size_in_pixels(size)
    checkpoint = None if weights is None else read_checkpoint(InputFile.of(weights))
    if isinstance(model, nn.Module):
        if arch:
            raise VitvizError("A module is already built; give architecture arguments to its constructor.")
        network = _from_module(model, checkpoint, weight_set, pixels, mean, std)
    else:
        network = _from_name(model, arch or {}, checkpoint, weight_set, pixels, progress)
        device = device or best_device()
    network.preprocessing = network.preprocessing.normalised(mean, std)
    _move(network, device)
    structure = _probed(network)
    if not isinstance(model, nn.Module):  # a user's module may be trained on, or edited, after this
        network.linear = FastLinear(own=network.module.parameters())
    names = _labels(network, structure, names, checkpoint.labels() if checkpoint else None)
    if checkpoint and names is None:
        network.notes.append(f"{checkpoint.name} has no classifier that fits, so no predictions are shown.")
    if type(network) is Network and has_spare_positions(network.module, structure.tokens):
        network.notes.append(
            "The model has more position embeddings than tokens at this size; "
            "if it was trained at a larger one, load it at that."
        )
    loaded = Model(name or _default_name(model, checkpoint), network, structure, names)
    if pixels:
        network.preprocessing = network.preprocessing.at(loaded.snapped(pixels))
        loaded.tokens_at(loaded.size)  # refuses a size past the limit now, not at the first picture
        loaded.notes += (snap_note(pixels, loaded.size),) if loaded.size != pixels else ()
    for note in loaded.notes:
        tell(note)
    return loaded


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def _from_name(
    model: str | os.PathLike[str],
    arch: Mapping[str, Any],
    checkpoint: Checkpoint | None,
    weight_set: str | None,
    size: tuple[int, int] | None,
    progress: hub.Progress | None,
) -> Network:
    source = _located(model, progress, needs_weights=checkpoint is None)
    if isinstance(source, Path) and "architecture" not in _config_in(source):
        from vitviz.models import from_transformers  # each library takes seconds to import

        return from_transformers.from_folder(source, arch, checkpoint, weight_set, size)
    from vitviz.models import from_timm

    if isinstance(source, str):
        from_timm.check_name(source)
    if checkpoint is None:
        return from_timm.pretrained(source, arch, progress)
    return from_timm.trained(source, arch, checkpoint, weight_set, size)


def is_folder(model: str | os.PathLike[str]) -> bool:
    return not isinstance(model, str) or (
        not model.startswith(HUB_PREFIX) and (Path(model).expanduser() / "config.json").is_file()
    )


def _located(model: str | os.PathLike[str], progress: hub.Progress | None, *, needs_weights: bool) -> str | Path:
    """A folder on disk, or else a name for timm."""
    if is_folder(model):
        return Path(model).expanduser()
    repo = str(model).removeprefix(HUB_PREFIX)
    if repo == model and Path(repo).is_file():
        raise VitvizError(
            f"{repo} is a file; name its architecture too, as in vit_base_patch16_224@{repo} or weights=."
        )
    if "/" not in repo:
        return repo
    if repo.startswith("timm/") and re.fullmatch(r"timm/[a-z0-9_]+\.\w+", repo):
        return repo.removeprefix("timm/")
    config = hub.fetch(repo, "config.json", progress)
    if config is None:
        raise hub.not_found(repo)
    if "architecture" not in _config_in(config.parent):
        hub.fetch(repo, "preprocessor_config.json", progress)
    if needs_weights:
        hub.fetch_weights(repo, progress)
    return config.parent


def _config_in(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise VitvizError(f"{folder} has no readable config.json; name a folder that save_pretrained wrote.") from error


def _from_module(
    module: nn.Module,
    checkpoint: Checkpoint | None,
    weight_set: str | None,
    size: tuple[int, int] | None,
    mean: Any,
    std: Any,
) -> Network:
    if isinstance(module, torch.jit.ScriptModule):
        raise UnsupportedModelError("TorchScript hides a model's attention; pass the module that it was made from.")
    while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or "_orig_mod" in module._modules:
        module = next(module.children())
    module = private_copy(module)
    if "transformers" in sys.modules and isinstance(module, sys.modules["transformers"].PreTrainedModel):
        from vitviz.models import from_transformers

        if checkpoint is None:
            return from_transformers.adopt(module)
        folder = from_transformers.folder_of(module)
        return from_transformers.with_checkpoint(type(module), module.config, folder, checkpoint, weight_set, size)
    if checkpoint:
        chosen = checkpoint.choose(module.state_dict(), weight_set)
        has_head = fill(module, chosen, checkpoint.name)
    if getattr(module, "pretrained_cfg", None):
        from vitviz.models import from_timm

        network = from_timm.adopt(module)
    else:
        network = from_module.adopt(module, size, mean, std)
    if checkpoint:
        network.took(chosen, has_head=has_head)
    return network


def _move(network: Network, device: str | torch.device | None) -> None:
    try:
        network.module.requires_grad_(False).eval().float().to(device or network.device)
    except (RuntimeError, AssertionError) as error:
        raise VitvizError(
            f"The device {device} cannot be used ({first_line(error)}); choose cpu, cuda or mps."
        ) from error


def _probed(network: Network) -> Structure:
    try:
        return probe(network)
    except (RuntimeError, ValueError, AssertionError, TypeError, IndexError) as error:
        shape = (1, len(network.preprocessing.mean), *network.size)
        raise VitvizError(
            f"The model fails on an input of shape {shape} ({first_line(error)}); "
            "give the size that it was built for, and one mean and std for each channel."
        ) from error


def _labels(
    network: Network, structure: Structure, given: tuple[str, ...] | None, saved: tuple[str, ...] | None
) -> tuple[str, ...] | None:
    classes = structure.outputs
    if not (classes and network.classifies and (structure.ends_in_linear or given)):
        if given:
            raise VitvizError("This model has no classifier to put labels on; leave the labels out.")
        return None
    if given is not None and len(given) != classes:
        raise VitvizError(f"There are {len(given)} labels for {classes} classes; give one name for each class.")
    fitting = (names for names in (given, saved, network.labels) if names and len(names) == classes)
    return next(fitting, tuple(f"class {index}" for index in range(classes)))


def _default_name(model: str | os.PathLike[str] | nn.Module, checkpoint: Checkpoint | None) -> str:
    if isinstance(model, nn.Module):
        name = getattr(model, "pretrained_cfg", {}).get("architecture", type(model).__name__)
    else:
        name = Path(model).resolve().name if is_folder(model) else str(model).removeprefix(HUB_PREFIX)
    if checkpoint:
        return f"{name}@{Path(checkpoint.name).stem}"
    return CATALOG[name].name if name in CATALOG and isinstance(model, str) else name

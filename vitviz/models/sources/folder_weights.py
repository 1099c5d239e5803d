"""Weights that are part of a saved model's folder, whose config, processor and labels go with them."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from vitviz.errors import VitvizError
from vitviz.files import InputFile
from vitviz.models.catalog import HUB_PREFIX
from vitviz.models.checkpoints.reading import Checkpoint, read_checkpoint
from vitviz.models.network import real_names
from vitviz.models.sources import hub

BOOKKEEPING = {"transformers_version", "_name_or_path", "dtype", "torch_dtype", "architectures"}


def checkpoint_for(model: str | os.PathLike[str] | nn.Module, file: InputFile) -> Checkpoint:
    if not isinstance(file.source, Path):
        return read_checkpoint(file)
    if file.source.is_dir():
        raise VitvizError(f"{file.source} is a folder; load the folder as the model, or name one checkpoint file.")
    folder = file.source.parent
    config = _settings(folder / "config.json") if file.name in hub.WEIGHT_FILES else {}
    # A class of the user's own cannot be built from a folder.
    is_own_class = isinstance(model, nn.Module) and not type(model).__module__.startswith(("timm.", "transformers."))
    if is_own_class or not config.keys() & {"model_type", "pretrained_cfg"}:
        return read_checkpoint(file)
    base = _folder_of(model)
    for name in ("config.json", *hub.PROCESSOR_FILES):
        if (own := _settings(folder / name)) and (base is None or own != _settings(base / name)):
            raise VitvizError(
                f"{file.source} was saved with its own {name}, which would be ignored; "
                f"load the folder as the model, {folder.absolute()}, with no checkpoint."
            )
    checkpoint = read_checkpoint(file)
    labels = config.get("label_names") or Checkpoint(file.name, config).labels() or ()
    return replace(checkpoint, content={"labels": real_names(labels), **checkpoint.content})


def _folder_of(model: str | os.PathLike[str] | nn.Module) -> Path | None:
    name = getattr(getattr(model, "config", None), "name_or_path", "") if isinstance(model, nn.Module) else str(model)
    if name and (folder := Path(name).expanduser()).is_dir():
        return folder
    if isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+(@.+)?", repo := model.removeprefix(HUB_PREFIX)):
        return hub.model_folder(repo, needs_weights=False)
    return None


def _settings(path: Path) -> dict[str, Any]:
    try:
        return {name: value for name, value in dict(json.loads(path.read_bytes())).items() if name not in BOOKKEEPING}
    except (OSError, ValueError, TypeError):
        return {}

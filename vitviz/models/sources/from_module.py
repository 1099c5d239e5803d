"""Modules from anywhere else: torchvision, OpenCLIP, vit-pytorch, or written by hand."""

import importlib.util
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from vitviz.core.tokens import MAX_TOKENS, Tokens, too_many_tokens
from vitviz.errors import VitvizError, first_line
from vitviz.models import positions
from vitviz.models.network import GIVEN, NO_CLASSIFIER, Network
from vitviz.models.preprocessing import IMAGENET, OPENAI, Preprocessing, pads_with_border, shape_in_pixels
from vitviz.models.private_copy import private_copy

STATED = "stated by the module"
MOST_CHANNELS_TRIED = 4
LARGEST_PATCH = 64  # pixels; before the first pass, the real patch size is unknown


class TorchvisionNetwork(Network):
    def resize(self, size: tuple[int, int], old: Tokens, new: tuple[int, int]) -> None:
        positions.resample_table(self.module, old, new)
        project: Any = self.module.conv_proj

        def to_tokens(pixels: Tensor) -> Tensor:  # its own insists on a square
            return project(pixels).flatten(2).mT

        vars(self.module)["_process_input"] = to_tokens
        self.size = size


def build_from_code(name: str) -> nn.Module:
    """Run `file.py:function`. Only the command line may lead here, never a page or a recipe."""
    file, function = name.rsplit(":", 1)
    path = Path(file).expanduser().resolve()
    spec = importlib.util.spec_from_file_location(f"vitviz_user_{path.stem}", path)
    assert spec and spec.loader
    sys.modules[spec.name] = code = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))
    try:
        spec.loader.exec_module(code)
        module = getattr(code, function)()
    except Exception as error:
        raise VitvizError(
            f"{name} failed ({type(error).__name__}: {first_line(error)}); mend it and try again."
        ) from error
    if not isinstance(module, nn.Module):
        raise VitvizError(f"{name} returned {type(module).__name__}; make it return an nn.Module.")
    return module


def adopt(module: nn.Module, size: tuple[int, ...] | None, mean: Any, std: Any) -> Network:
    """What the caller leaves out is taken from the module's `image_size`, `image_mean` and `image_std`."""
    has_slices = isinstance(_first_layer(module), nn.Conv3d)
    library = "" if has_slices else type(module).__module__.partition(".")[0]  # their defaults are for pictures
    whole, module = module, getattr(module, "visual", module) if library == "open_clip" else module
    own = getattr(module, "preprocess_cfg", {})
    stated = STATED
    origins = {"size": stated, "crop": "a plain module states none", "normalization": stated, "readout": "traced"}
    if not hasattr(module, "image_size") and not hasattr(module, "img_size"):
        origins["size"] = GIVEN
    if usual_way := {"torchvision": "torchvision's IMAGENET1K_V1", "open_clip": "OpenCLIP's default"}.get(library):
        origins |= dict.fromkeys(("crop", "normalization"), stated if own else usual_way)
    usual = {"torchvision": IMAGENET, "open_clip": OPENAI}.get(library, (None, None))
    mean = _first(mean, getattr(module, "image_mean", None), own.get("mean"), usual[0])
    std = _first(std, getattr(module, "image_std", None), own.get("std"), usual[1])
    built_for = _first(getattr(module, "image_size", None), getattr(module, "img_size", None), size)
    built_for = size if size and len(size) == 3 else built_for  # the module's may leave out the slices
    if library == "torchvision" and not hasattr(module, "encoder"):
        built_for = built_for or 224  # not a ViT: let the probe say so
    shape = None if built_for is None else shape_in_pixels(built_for)
    is_flat = len(shape or ()) < 3
    if is_flat and has_slices:
        raise VitvizError(
            f"{type(module).__name__} takes clips or volumes; give the size that it was built for as (slices, height, "
            "width), as in size=(16, 224, 224)."
        )
    if shape and shape[-2] * shape[-1] > MAX_TOKENS * LARGEST_PATCH**2:
        raise too_many_tokens(shape[-2] * shape[-1] // LARGEST_PATCH**2)
    channels = _channels(module, shape, mean)
    examples = {"size=(224, 224)": shape} | (
        {"mean=0.5": mean, "std=0.5": std} if is_flat and channels in (1, 3) else {}
    )
    if not shape or any(value is None for value in examples.values()):
        missing = [example for example, value in examples.items() if value is None]
        raise VitvizError(
            f"{type(module).__name__} does not say how its pictures are prepared; give what it was trained with, "
            f"as in {', '.join(missing)}."
        )
    built_for, knows_mean = (shape[-2], shape[-1]), mean is not None and std is not None
    preprocessing = Preprocessing(built_for, (0.0,) * channels, (1.0,) * channels, knows_mean=knows_mean)
    preprocessing = replace(preprocessing, slices=None if is_flat else shape[0]).normalised(mean, std)
    if library == "torchvision":
        resized = (256, 256) if built_for == (224, 224) else built_for  # its IMAGENET1K_V1 transform
        preprocessing = Preprocessing(built_for, preprocessing.mean, preprocessing.std, resized, keep_shape=True)
        return TorchvisionNetwork(module, built_for, preprocessing, origins)
    if library == "open_clip":
        from vitviz.models.sources import from_open_clip

        keep_shape = own.get("resize_mode", "shortest") != "squash"
        if own.get("resize_mode") == "longest":
            raise pads_with_border()
        resample = Image.Resampling.BILINEAR if own.get("interpolation") == "bilinear" else Image.Resampling.BICUBIC
        preprocessing = Preprocessing(built_for, preprocessing.mean, preprocessing.std, built_for, keep_shape, resample)
        network = Network(module, built_for, preprocessing, origins, why_no_predictions=NO_CLASSIFIER)
        network.reads_phrases_with(from_open_clip.taken_from(whole))
        return network
    return Network(module, shape, preprocessing, origins)


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _first_layer(module: nn.Module) -> nn.Conv2d | nn.Conv3d | nn.Linear | None:
    return next((part for part in module.modules() if isinstance(part, nn.Conv2d | nn.Conv3d | nn.Linear)), None)


def _channels(module: nn.Module, shape: tuple[int, ...] | None, mean: Any) -> int:
    """From the first layer that takes pixels: a convolution, or a linear layer over a flattened patch."""
    if hasattr(mean, "__len__"):
        return len(mean)
    first = _first_layer(module)
    if isinstance(first, nn.Conv2d | nn.Conv3d):
        count = first.in_channels
        return count if count in (1, 3) or (shape and _runs(module, (1, count, *shape))) else 3
    if first is None:
        return 3
    if shape and len(shape) == 3:  # a tubelet's sides are not known
        divisors = (count for count in range(1, MOST_CHANNELS_TRIED + 1) if first.in_features % count == 0)
        return next((count for count in divisors if _runs(module, (1, count, *shape))), 3)
    return 1 if first.in_features % 3 or (first.in_features**0.5).is_integer() else 3


def _runs(module: nn.Module, shape: tuple[int, ...]) -> bool:
    """The layer that is registered first need not be the first to run."""
    try:
        with torch.no_grad():
            private_copy(module).eval()(next(module.parameters()).new_zeros(shape))
    except Exception:  # the probe reports what is wrong, if it is not the channels
        return False
    return True

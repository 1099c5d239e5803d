"""The tags that come out of a convolution, a pooling or a reduction."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_leaves


def holds_tags(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def resampled(tags: Tensor, sides: torch.Size) -> Tensor:
    """A smaller grid's cell stands for all that it replaces."""
    if tags.ndim == 4:
        tags = F.adaptive_max_pool2d(tags, (min(sides[0], tags.shape[2]), min(sides[1], tags.shape[3])))
    return F.interpolate(tags, sides, mode="nearest-exact")


def varies(tags: Tensor, largest: Tensor, axis: int) -> bool:
    """Whether different pixels lie along that axis."""
    return bool((torch.where(tags < 1, largest, tags).amin(axis, keepdim=True) != largest).any())


def fits(tags: Tensor, result: Tensor) -> bool:
    pairs = zip(tags.shape[::-1], result.shape[::-1], strict=False)
    return tags.ndim <= result.ndim and all(ours in (1, theirs) for ours, theirs in pairs)


def keeps_its_form(args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether an operation on each number gives a result with the shape and type of its first argument."""
    tensors = filter(torch.is_tensor, args)
    return "out" not in kwargs and all(one.dtype == torch.float32 and fits(one, args[0]) for one in tensors)


def reduced(func: Any, args: Any, kwargs: dict[str, Any], shape: torch.Size) -> Tensor | None:
    named = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False)) | kwargs
    tags = args[0].amax(named.get("dim") or () if named.get("dim") != 0 else 0)
    return tags.view(shape) if tags.numel() == shape.numel() else None


def convolved(func: Any, tags: Tensor, weight: Tensor, _: Any, *settings: Any) -> Tensor:
    stride, padding, dilation, transposed, _, groups = settings
    merged = tags.amax(1, keepdim=True)
    sides = func(merged, weight[:1, :1].float(), None, *settings[:-1], 1).shape[2:]
    if transposed:
        channels, cells = weight.shape[1] * groups, F.interpolate(merged, sides, mode="nearest-exact")
    else:
        reach = [(taps - 1) * step + 1 for taps, step in zip(weight.shape[2:], dilation * len(sides), strict=False)]
        channels, cells = len(weight), own_cells(merged, sides, reach, stride, padding)
    is_channels_last = tags.ndim == 4 and tags.stride(1) == 1 and not tags.is_contiguous()
    layout = torch.channels_last if is_channels_last else torch.contiguous_format
    return cells.expand(-1, channels, *sides).clone(memory_format=layout)


def own_cells(tags: Tensor, sides: torch.Size, reach: Any, stride: Any, padding: Any) -> Tensor:
    """The largest tag in each stride cell. Where a kernel overhangs its cell unpadded, the cell is at its middle."""
    for axis, cells, *numbers in zip(
        range(2, tags.ndim), sides, *(tree_leaves(part) * len(sides) for part in (reach, stride, padding)), strict=False
    ):
        taps, step, pad = numbers
        along = tags.movedim(axis, -1)[..., max(0, (taps - step) // 2 - pad) :]
        along = F.pad(along, (0, cells * step - along.shape[-1]))
        tags = along.unflatten(-1, (cells, step)).amax(-1).movedim(-1, axis)
    return tags

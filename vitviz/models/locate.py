"""Finds which token is which patch, by changing pixels and watching the first layer's values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vitviz.capture.mode import Call, Capture, Enough, Operation
from vitviz.errors import UnsupportedModelError
from vitviz.models.network import Network

UNCHANGED = 1e-3  # of a token's change when every pixel changes


@dataclass(frozen=True, eq=False)
class Patches:
    grid: tuple[int, int]
    pitch: tuple[float, float]
    overlap: tuple[int, int]
    """By how many pixels a patch is larger than its pitch."""
    indices: np.ndarray


class _FirstValues(Capture):
    def __init__(self, network: Network, pixels: Tensor) -> None:
        super().__init__()
        self.convolutions: list[tuple[tuple[int, int], tuple[int, int], Any, Any]] = []
        network.run(pixels, self)

    def apply(self, operation: Operation, *args: Any, **kwargs: Any) -> Any:
        result = super().apply(operation, *args, **kwargs)
        if operation is F.conv2d and len(args) > 4:
            self.convolutions.append((tuple(result.shape[-2:]), tuple(args[1].shape[-2:]), args[3], args[4]))
        return result

    def heard(self, call: Call) -> None:
        self.values = call.values.movedim(-2, 0).flatten(1).cpu()
        raise Enough


def locate_patches(network: Network) -> Patches:
    plain, other = network.noise(0), network.noise(1)
    base = _FirstValues(network, plain)

    def change(where: Tensor) -> np.ndarray:
        return (_FirstValues(network, torch.where(where, other, plain)).values - base.values).norm(dim=1).numpy()

    full = change(torch.tensor(True))
    if change(torch.tensor(False)).max() > UNCHANGED * full.max():
        raise UnsupportedModelError(
            "This model gives different tokens for the same picture (it shuffles, masks or drops patches at "
            "random), so no map would lie in place; switch that off first."
        )
    moving = full > 1e-6 * full.max()

    def bits(axis: int, cells: int, pitch: float, overlap: int) -> np.ndarray:
        """[bit, (clear, set), token]: how much each token follows the bands whose number has that bit."""
        band = ((torch.arange(network.size[axis]) - overlap / 2) / pitch).long().clamp(0, cells - 1)
        band = band[:, None] if axis == 0 else band
        changes = [[change((band >> bit & 1) == on) for on in (0, 1)] for bit in range((cells - 1).bit_length())]
        return np.reshape(changes, (-1, 2, len(full))) / np.where(moving, full, 1)

    for grid, pitch, overlap in _candidates(base, network.size, int(moving.sum())):
        codes = [bits(axis, grid[axis], pitch[axis], overlap[axis]) for axis in (0, 1)]
        indices = _decoded(codes, moving, grid)
        if indices is None and (len(base.convolutions) > 1 or any(overlap) or _padded(base)):
            indices = _row_by_row(codes, moving, grid) if grid in [c[0] for c in base.convolutions] else None
        if indices is not None:
            return Patches(grid, pitch, overlap, indices)
    raise UnsupportedModelError(
        "This model's tokens do not each stand for one patch of a grid (it attends within windows, across "
        "channels or over pooled tokens, or its first layers run in a custom kernel), "
        "so no map would be true; choose a plain ViT."
    )


def _padded(first: _FirstValues) -> bool:
    return any(np.any(padding) for *_, padding in first.convolutions)


def _candidates(
    first: _FirstValues, size: tuple[int, int], count: int
) -> list[tuple[tuple[int, int], tuple[float, float], tuple[int, int]]]:
    """(grid, pitch, overlap), the likeliest first."""
    if len(first.convolutions) == 1 and not _padded(first):
        grid, kernel, stride, _ = first.convolutions[0]
        down, across = np.broadcast_to(stride, 2).tolist()
        if grid[0] * grid[1] <= count:
            return [(grid, (down, across), (kernel[0] - down, kernel[1] - across))]
    grids = [grid for grid, *_ in reversed(first.convolutions) if grid[0] * grid[1] == count][:1]
    for patches in (count, count - 1):  # one extra token may be made from the picture
        exact = [(rows, patches // rows) for rows in range(1, patches + 1) if patches % rows == 0]
        exact = [(rows, cols) for rows, cols in exact if size[0] % rows == 0 and size[1] % cols == 0]
        grids += sorted(exact, key=lambda grid: abs(size[0] / grid[0] - size[1] / grid[1]))
    return [(grid, (size[0] / grid[0], size[1] / grid[1]), (0, 0)) for grid in dict.fromkeys(grids)]


def _decoded(codes: list[np.ndarray], moving: np.ndarray, grid: tuple[int, int]) -> np.ndarray | None:
    """In any order, where each token sees its own patch alone and so spells out its row and column."""
    local = moving & np.all(np.concatenate(codes).min(1) < UNCHANGED, 0)
    row, col = ((code.argmax(1) << np.arange(len(code))[:, None]).sum(0) for code in codes)
    place = (row * grid[1] + col)[local]
    complete = np.array_equal(np.sort(place), np.arange(grid[0] * grid[1]))
    return np.flatnonzero(local)[place.argsort()] if complete else None


def _row_by_row(codes: list[np.ndarray], moving: np.ndarray, grid: tuple[int, int]) -> np.ndarray | None:
    """After a convolutional stem tokens see their neighbours too, so only the usual order can be confirmed."""
    indices = np.flatnonzero(moving)
    if len(indices) != grid[0] * grid[1]:
        return None
    for code, position in zip(codes, np.indices(grid).reshape(2, -1), strict=True):
        if len(code):
            late = position >> (len(code) - 1) == 1
            lean = (code[-1, 1] - code[-1, 0])[indices]
            if (lean[late][:, None] > lean[~late]).mean() < 0.9:
                return None
    return indices

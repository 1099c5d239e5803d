"""The default evidence in its dense form: eager attention, hooks, and three whole backward passes."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from benchmarks.peers import Work, eager, with_libra_rules

SIDE, PATCH = 14, 16
FIRST_LAYER, FIRST_OF_LEGRAD = 4, 6


def standard(values: np.ndarray) -> np.ndarray:
    return (values - np.median(values)) / np.abs(values - np.median(values)).mean()


def joined(libra: np.ndarray, legrad: np.ndarray, weighted: np.ndarray) -> np.ndarray:
    return standard(np.arcsinh(standard(libra))) + standard(legrad) / 2 + standard(np.arcsinh(standard(weighted)))


def dense_combined(name: str) -> Work:
    module, prepare = eager(name, None)
    inputs = with_libra_rules(module)
    matrices: list[Any] = []
    for block in module.blocks:
        block.attn.attn_drop.register_forward_hook(lambda _, __, weights: matrices.append(weights.requires_grad_()))

    def look(pixels: torch.Tensor, target: int | None) -> tuple[list[np.ndarray], int]:
        inputs.clear()
        matrices.clear()
        logits = module(pixels[None])[0]
        target = int(logits.argmax()) if target is None else target
        for stream in inputs:
            stream.retain_grad()
        module.zero_grad()
        (logits[target] - logits[torch.arange(len(logits)) != target].logsumexp(0)).backward()
        by_layer = (
            [(stream * stream.grad).sum(-1)[0] for stream in inputs[FIRST_LAYER:]],
            [weights.grad.relu().mean((0, 1, 2)) for weights in matrices[FIRST_OF_LEGRAD:]],
            [(weights * weights.grad).relu().mean((0, 1, 2)) for weights in matrices[FIRST_LAYER:]],
        )
        return [torch.stack(part).detach().sum(0)[1:].view(SIDE, SIDE).numpy() for part in by_layer], target

    def work(path: Path) -> np.ndarray:
        pixels = prepare(path)
        (libra, legrad, weighted), target = look(pixels, None)
        seen = np.ones((SIDE, SIDE))
        for quantiles, ends in (((0.65, 0.75), (1, 0)), ((0.55, 0.65), (0, 1))):
            so_far = joined(libra, legrad, weighted)
            shown = np.interp(so_far, np.quantile(so_far, quantiles), ends)
            again, _ = look(pixels * torch.tensor(np.kron(shown, np.ones((PATCH, PATCH)))).float(), target)
            libra, legrad = (
                (seen * old + shown * new) / (seen + shown) for old, new in zip((libra, legrad), again, strict=False)
            )
            seen += shown
        values = joined(libra, legrad, weighted)
        neighbours = ndimage.maximum_filter(values, footprint=[[1, 1, 1], [1, 0, 1], [1, 1, 1]], mode="mirror")
        return ndimage.gaussian_filter(np.minimum(values, neighbours + 2), 0.5, mode="nearest")

    return work

"""The same work as other tools do it. Each function takes a model's name and returns the work to time."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

Work = Callable[[Any], np.ndarray]
CKA_BATCH = 16


def eager(name: str, size: int | None) -> tuple[Any, Callable[[Path], torch.Tensor]]:
    timm.layers.set_fused_attn(False)
    module = timm.create_model(name, pretrained=True, **({"img_size": size} if size else {})).eval()
    timm.layers.set_fused_attn(True)
    config = timm.data.resolve_model_data_config(module)
    config |= {"input_size": (3, size, size), "crop_mode": "squash", "crop_pct": 1.0} if size else {}
    transform = timm.data.create_transform(**config)
    return module, lambda path: transform(Image.open(path).convert("RGB"))


def hooked(module: Any) -> list[Any]:
    found: list[torch.Tensor] = []
    for block in module.blocks:
        block.attn.attn_drop.register_forward_hook(lambda _, inputs, __: found.append(inputs[0]))
    return found


def recipe_rollout(name: str, size: int | None = None) -> Work:
    module, prepare = eager(name, size)
    found = hooked(module)

    @torch.inference_mode()
    def work(path: Path) -> np.ndarray:
        module(prepare(path)[None])
        product = identity = torch.eye(found[0].shape[-1])
        for weights in found:
            product = (weights[0].mean(0) + identity) / 2 @ product
        found.clear()
        return product[0, module.num_prefix_tokens :].numpy()

    return work


def fast_vit_rollout(name: str, size: int | None = None) -> Work:
    from fast_vit_rollout import ViTAttentionRollout

    module, prepare = eager(name, size)
    roll = ViTAttentionRollout(module, discard_ratio=0)
    return lambda path: roll(prepare(path)[None])[0, 0, module.num_prefix_tokens :].numpy()


def batches(paths: list[Path], prepare: Callable[[Path], torch.Tensor], batch: int) -> Iterator[torch.Tensor]:
    return (torch.stack(list(map(prepare, paths[at : at + batch]))) for at in range(0, len(paths), batch))


def loader_of(count: int, batch: int) -> DataLoader[Any]:
    inputs = torch.randn(count, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    return DataLoader(TensorDataset(inputs), batch)


def recipe_survey(name: str, batch: int) -> Work:
    """Of photos, or of a number of tensors from a loader."""
    module, prepare = eager(name, None)
    found = hooked(module)
    centres = 16 * np.indices((14, 14)).reshape(2, -1).T
    distances = np.linalg.norm(centres[:, None] - centres, axis=-1).astype(np.float32)

    @torch.inference_mode()
    def work(given: list[Path] | int) -> np.ndarray:
        results = []
        for pixels in (
            (item[0] for item in loader_of(given, batch)) if isinstance(given, int) else batches(given, prepare, batch)
        ):
            module(pixels)
            results.append(
                np.stack([(weights.numpy()[..., 1:, 1:] * distances).sum(-1).mean(-1) for weights in found], 1)
            )
            found.clear()
        return np.concatenate(results).mean(0)

    return work


def recipe_cka(first: str, second: str) -> Work:
    """Hooks on both models' blocks, a Gram matrix for each, and the unbiased HSIC of each pair."""
    modules = [timm.create_model(name, pretrained=True).eval() for name in (first, second)]
    transforms = [timm.data.create_transform(**timm.data.resolve_model_data_config(module)) for module in modules]
    found: list[torch.Tensor] = []
    for block in (block for module in modules for block in module.blocks):
        block.register_forward_hook(lambda _, __, output: found.append(output.flatten(1)))

    def hsic(k: torch.Tensor, m: torch.Tensor) -> float:
        n = len(k)
        total = (k @ m).trace() + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)
        return float(total / n / (n - 3))

    @torch.inference_mode()
    def work(paths: list[Path]) -> np.ndarray:
        depth, sums = len(modules[0].blocks), np.zeros(())
        for start in range(0, len(paths), CKA_BATCH):
            pictures = [Image.open(path).convert("RGB") for path in paths[start : start + CKA_BATCH]]
            for module, transform in zip(modules, transforms, strict=True):
                module(torch.stack([transform(picture) for picture in pictures]))
            grams = [(rows @ rows.T).double().fill_diagonal_(0) for rows in found]
            sums = sums + np.array([[hsic(k, m) for m in grams] for k in grams])
            found.clear()
        return (sums / np.sqrt(np.outer(sums.diagonal(), sums.diagonal())))[:depth, depth:].flatten()

    return work


def recipe_pca(name: str) -> Work:
    """With fused attention, since it needs no weights."""
    from sklearn.decomposition import PCA

    module, (_, prepare) = timm.create_model(name, pretrained=True).eval(), eager(name, None)

    @torch.inference_mode()
    def work(paths: list[Path]) -> np.ndarray:
        tokens = [module.forward_features(prepare(path)[None])[0, module.num_prefix_tokens :] for path in paths]
        colours = PCA(3).fit_transform(torch.cat(tokens).numpy())
        low, high = np.percentile(colours, (1, 99), axis=0)
        return ((colours - low) / (high - low)).clip(0, 1)

    return work


def dense_gradient_rollout(name: str) -> Work:
    """As its authors run it: keep each matrix's gradient, and call backward on the logit."""
    module, prepare = eager(name, None)
    found = hooked(module)

    def work(path: Path) -> np.ndarray:
        logits = module(prepare(path)[None])
        for weights in found:
            weights.retain_grad()
        module.zero_grad()
        logits.max().backward()
        relevance = torch.eye(found[0].shape[-1])
        for weights in found:
            relevance += (weights.detach() * weights.grad).clamp(min=0)[0].mean(0) @ relevance
        found.clear()
        return relevance[0, 1:].numpy()

    return work


def with_libra_rules(module: Any) -> list[Any]:
    """As hooks on the modules. Gives the list that each pass adds its blocks' inputs to."""
    inputs: list[Any] = []

    def norm(layer: Any, args: Any, _: Any) -> torch.Tensor:
        spread = (args[0].var(-1, keepdim=True, correction=0) + layer.eps).sqrt().detach()
        return (args[0] - args[0].mean(-1, keepdim=True)) / spread * layer.weight + layer.bias

    for block in module.blocks:
        block.register_forward_pre_hook(lambda _, args: inputs.append(args[0]))
        block.attn.attn_drop.register_forward_hook(lambda _, args, __: args[0].detach())
        block.mlp.act.register_forward_hook(lambda _, args, __: args[0] * torch.special.ndtr(args[0].detach()))
    for part in module.modules():
        if isinstance(part, torch.nn.LayerNorm):
            part.register_forward_hook(norm)
    return inputs


def dense_libra(name: str) -> Work:
    """With backward on the logit."""
    module, prepare = eager(name, None)
    inputs = with_libra_rules(module)

    def work(path: Path) -> np.ndarray:
        inputs.clear()
        logits = module(prepare(path)[None])
        for stream in inputs:
            stream.retain_grad()
        module.zero_grad()
        logits.max().backward()
        return torch.stack([(stream.detach() * stream.grad).sum(-1)[0, 1:] for stream in inputs]).sum(0).numpy()

    return work


def grad_cam(name: str) -> Work:
    """Another method, so its map is not compared."""
    from pytorch_grad_cam import GradCAM

    module, prepare = eager(name, None)
    cam = GradCAM(module, [module.blocks[-1].norm1], reshape_transform=lambda x: x[:, 1:].mT.unflatten(-1, (14, 14)))
    return lambda path: cam(prepare(path)[None], None)[0]

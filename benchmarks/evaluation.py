"""Grad-CAM over many pictures with their scores, against the grad-cam package's batched loop."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image, ImageDraw

import vitviz
from benchmarks.library import BASE, best_rate, forward_flops, report
from benchmarks.peers import Work
from vitviz.analysis.mask_scores import upsampled

# The two crop a mask with different roundings, which moves its edge by up to a pixel.
SCORES_AGREE, MAPS_AGREE = 0.02, 1e-3


def make_masks(photos: list[Path], folder: Path) -> None:
    """An oval on each. What they hold does not change the time."""
    dice = np.random.default_rng(0)
    for path in photos:
        mask = Image.new("L", Image.open(path).size)
        corners = np.concatenate([dice.uniform(0.2, 0.4, 2), dice.uniform(0.6, 0.8, 2)]) * (mask.size * 2)
        ImageDraw.Draw(mask).ellipse(corners.tolist(), 255)
        mask.save(folder / f"{path.stem}.png")


def ours(name: str, masks: Path) -> Work:
    """It also scores every head, a centred Gaussian and chance, and keeps the average map."""
    model = vitviz.load(name, device="cpu")

    def work(paths: list[Path]) -> np.ndarray:
        table = vitviz.evaluate(model, paths, masks=masks, methods=["gradcam"])
        return table.loc[table["method"] == "gradcam", "average_precision"].to_numpy()

    return work


def their_maps(name: str) -> tuple[Callable[[list[Path]], np.ndarray], Any]:
    """From paths to [picture, y, x]; and the resize and crop."""
    from pytorch_grad_cam import GradCAM

    module = timm.create_model(name, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    cam = GradCAM(module, [module.blocks[-1].norm1], reshape_transform=lambda x: x[:, 1:].mT.unflatten(-1, (14, 14)))
    resize, crop = transform.transforms[:2]

    def maps(paths: list[Path]) -> np.ndarray:
        return cam(torch.stack([transform(Image.open(path).convert("RGB")) for path in paths]), None)

    return maps, lambda mask: np.asarray(crop(resize(mask))) > 127


def theirs(name: str, masks: Path, batch: int) -> Work:
    from sklearn.metrics import average_precision_score

    maps, fitted = their_maps(name)

    def work(paths: list[Path]) -> np.ndarray:
        scores = []
        for start in range(0, len(paths), batch):
            for path, values in zip(paths[start:], maps(paths[start : start + batch]), strict=False):
                inside = fitted(Image.open(masks / f"{path.stem}.png"))
                scores.append(average_precision_score(inside.ravel(), values.ravel()))
        return np.array(scores)

    return work


def difference_of_maps(name: str, paths: list[Path]) -> float:
    """The package scales each map from 0 to 1."""
    run = vitviz.Evaluation(vitviz.load(name, device="cpu"), methods=["gradcam"]).run(paths)
    placed = (run.case(name).maps["gradcam"] for name in run.rows.places)
    pixels = [upsampled(one.values, one.grid, one.scene.filled) for one in placed]
    scaled = [(one - one.min()) / (np.ptp(one) or 1) for one in pixels]
    return float(np.abs(scaled - their_maps(name)[0](paths)).max())


def run(photos: list[Path], parts: list[str], name: str = BASE) -> None:
    if "evaluate" not in parts:
        return
    with tempfile.TemporaryDirectory() as scratch:
        make_masks(photos[:128], masks := Path(scratch))
        contenders = {"vitviz": partial(ours, name, masks)}
        contenders |= {f"grad-cam, batch {batch}": partial(theirs, name, masks, batch) for batch in (4, 16)}
        floor = 128 * forward_flops(197, 768, 16) / best_rate()
        title = "Grad-CAM of 128 photos with their scores, ViT-B/16"
        report(title, contenders, [photos[:128]], floor, SCORES_AGREE, photos[:2])
    difference = difference_of_maps(name, photos[:8])
    assert difference <= MAPS_AGREE, f"The maps differ by {difference}"
    print(f"  The maps of 8 photos, from 0 to 1, differ by {difference:.1g}")

"""python -m benchmarks.gpu [FOLDER]: a survey on CUDA against its peers, from the same files.

The weights are random, since speed does not depend on them, so nothing is downloaded.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

import vitviz
from benchmarks.__main__ import made_photos
from benchmarks.library import BASE
from benchmarks.peers import Work, hooked
from benchmarks.race import race
from vitviz.folders import pictures_in
from vitviz.vocabulary import Precision

PICTURES, ROUNDS, LOADER_PROCESSES = 1024, 3, 8
CENTRES = 16 * np.indices((14, 14)).reshape(2, -1).T
DISTANCES = np.linalg.norm(CENTRES[:, None] - CENTRES, axis=-1).astype(np.float32)


def random_vit(*, fused: bool) -> Any:
    torch.manual_seed(0)
    timm.layers.set_fused_attn(fused)
    module = timm.create_model(BASE).eval()
    for block in module.blocks:  # fresh weights attend almost evenly, and any two answers would agree
        torch.nn.init.normal_(block.attn.qkv.weight, std=0.05)
    return module.cuda()


class Photos(Dataset[torch.Tensor]):
    def __init__(self, module: Any, paths: list[Path]) -> None:
        self.transform, self.paths = timm.data.create_transform(**timm.data.resolve_model_data_config(module)), paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[index]).convert("RGB"))


def ours(precision: Precision) -> Work:
    model = vitviz.load(random_vit(fused=True))
    return lambda paths: vitviz.survey(model, paths, precision=precision).groupby(["layer", "head"])["distance"].mean()


def usual_recipe(batch: int) -> Work:
    """As on the CPU: one loop reads the pictures, and NumPy weighs the distances."""
    module = random_vit(fused=False)
    found = hooked(module)

    @torch.inference_mode()
    def work(paths: list[Path]) -> np.ndarray:
        results = []
        for pixels in DataLoader(Photos(module, paths), batch):
            module(pixels.cuda())
            layers = [(weights.cpu().numpy()[..., 1:, 1:] * DISTANCES).sum(-1).mean(-1) for weights in found]
            results.append(np.stack(layers, 1))
            found.clear()
        return np.concatenate(results).mean(0)

    return work


def tuned_recipe(batch: int) -> Work:
    """Processes read the pictures, and nothing leaves the GPU until the end."""
    module, distances = random_vit(fused=False), torch.from_numpy(DISTANCES).cuda()
    found = hooked(module)

    @torch.inference_mode()
    def work(paths: list[Path]) -> np.ndarray:
        results = []
        loading: dict[str, Any] = {
            "num_workers": LOADER_PROCESSES,
            "pin_memory": True,
            "multiprocessing_context": "fork",
        }
        for pixels in DataLoader(Photos(module, paths), batch, **loading):
            module(pixels.cuda(non_blocking=True))
            results.append(torch.stack([(weights[..., 1:, 1:] * distances).sum(-1).mean(-1) for weights in found], 1))
            found.clear()
        return torch.cat(results).mean(0).cpu().numpy()

    return work


def main(folder: str | None = None) -> None:
    contenders: dict[str, Callable[[], Work]] = {
        "vitviz": partial(ours, "float32"),
        "vitviz, bfloat16": partial(ours, "bfloat16"),
        **{f"usual recipe, batch {batch}": partial(usual_recipe, batch) for batch in (4, 16)},
        **{f"tuned recipe, batch {batch}": partial(tuned_recipe, batch) for batch in (32, 64)},
    }
    with tempfile.TemporaryDirectory() as scratch:
        photos = [Path(str(file.source)) for file in pictures_in(Path(folder or made_photos(Path(scratch))))]
        paths = [photos[number % len(photos)] for number in range(PICTURES)]
        results = race(contenders, [paths] * ROUNDS, warm_up=paths[:256])
    print(f"Survey of {PICTURES:,} photos, ViT-B/16: {torch.cuda.get_device_name()}, torch {torch.__version__}")
    for name, result in results.items():
        difference = float(np.abs(np.subtract(result.answers, results["vitviz"].answers)).max())
        ratio, spread = (
            result.seconds / results["vitviz"].seconds,
            f"{min(result.times):.2f} to {max(result.times):.2f}",
        )
        print(f"  {name:26}{result.seconds:7.2f} s ({spread}) {ratio:6.2f}×   differs by {difference:.1g} px")
        assert difference <= (0.2 if "bfloat16" in name else 0.01), f"{name} differs from vitviz"


if __name__ == "__main__":
    main(*sys.argv[1:])

"""python -m benchmarks.gpu [FOLDER]: a survey on CUDA against its peers, from the same files.

The weights are random, since speed does not depend on them, so nothing is downloaded.
"""

import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import repeat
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
from vitviz.folders import pictures_in
from vitviz.vocabulary import Precision

PHOTOS, ROUNDS, LOADER_PROCESSES = 128, 3, 8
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


def loader_of(module: Any, paths: list[Path], batch: int) -> DataLoader[torch.Tensor]:
    return DataLoader(
        Photos(module, paths), batch, num_workers=LOADER_PROCESSES, pin_memory=True, multiprocessing_context="fork"
    )


def ours_from_a_loader(batch: int) -> Work:
    model = vitviz.load(module := random_vit(fused=True))

    def work(paths: list[Path]) -> np.ndarray:
        table = vitviz.survey(model, loader_of(module, paths, batch), normalized=True)
        return table.groupby(["layer", "head"])["distance"].mean()

    return work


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
        for pixels in loader_of(module, paths, batch):
            module(pixels.cuda(non_blocking=True))
            results.append(torch.stack([(weights[..., 1:, 1:] * distances).sum(-1).mean(-1) for weights in found], 1))
            found.clear()
        return torch.cat(results).mean(0).cpu().numpy()

    return work


def main(folder: str | None = None) -> None:
    # (the work, how many times it goes through the photos). The usual recipe is slow, and has no start-up to repay.
    contenders: dict[str, tuple[Callable[[], Work], int]] = {
        "vitviz": (partial(ours, "float32"), 8),
        "vitviz, bfloat16": (partial(ours, "bfloat16"), 8),
        "vitviz, from a loader": (partial(ours_from_a_loader, 64), 8),
        **{f"usual recipe, batch {batch}": (partial(usual_recipe, batch), 1) for batch in (1, 4, 16)},
        "tuned recipe": (partial(tuned_recipe, 64), 8),
    }
    print(f"Survey of ViT-B/16: {torch.cuda.get_device_name()}, torch {torch.__version__}")
    seconds, answers = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        photos = [Path(str(file.source)) for file in pictures_in(Path(folder or made_photos(Path(scratch))))][:PHOTOS]
        for name, (make, times) in contenders.items():
            work, paths = make(), photos * times
            answers[name] = np.ravel(work(photos))
            seconds[name] = statistics.median(repeat(partial(work, paths), number=1, repeat=ROUNDS)) / len(paths)
            difference, ratio = np.abs(answers[name] - answers["vitviz"]).max(), seconds[name] / seconds["vitviz"]
            line = f"{1000 * seconds[name]:6.2f} ms a photo {ratio:6.2f}×   differs by {difference:.1g} px"
            print(f"  {name:24}{line}", flush=True)
            assert difference <= (0.2 if "bfloat16" in name else 0.01), f"{name} differs from vitviz"


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A head's attention over a video, against the loops that people write. Each writes frames of the same size."""

import tempfile
from functools import partial
from pathlib import Path

import cv2
import matplotlib.image
import numpy as np
import timm
import torch
from PIL import Image

import vitviz
from benchmarks import peers
from benchmarks.race import race

DINO, TINY = "vit_small_patch16_224.dino", "vit_tiny_patch16_224"
FRAME, RATE, HEAD = (854, 480), 25, 2


def panning(photo: Path, path: Path, count: int) -> Path:
    whole = np.asarray(Image.open(photo).convert("RGB").resize((2 * FRAME[0], 2 * FRAME[1])))[..., ::-1]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), RATE, FRAME)
    for number in range(count):
        left = abs(7 * number % (2 * FRAME[0]) - FRAME[0])
        writer.write(np.ascontiguousarray(whole[FRAME[1] // 2 :][: FRAME[1], left : left + FRAME[0]]))
    writer.release()
    return path


def ours(name: str, size: int, suffix: str = "mp4") -> peers.Work:
    model = vitviz.load(name, device="cpu")
    return lambda path: np.array(
        vitviz.video(model, path, path.with_name(f"ours.{suffix}"), head=HEAD, size=size).stat().st_size
    )


def usual_loop(name: str, size: int, *, through_files: bool) -> peers.Work:
    """Each frame has a scale of its own, and OpenCV's codec is one that no browser plays."""
    module, _ = peers.eager(name, size)
    config = timm.data.resolve_model_data_config(module)
    prepare = timm.data.create_transform(**config | {"input_size": size, "crop_mode": "squash", "crop_pct": 1.0})
    found = peers.hooked(module)

    @torch.inference_mode()
    def work(path: Path) -> np.ndarray:
        reader, output = cv2.VideoCapture(str(path)), path.with_name("usual.mp4")
        writer = cv2.VideoWriter(str(output), cv2.VideoWriter.fourcc(*"mp4v"), RATE, FRAME)
        while (frame := reader.read()[1]) is not None:
            if through_files:
                cv2.imwrite(str(still := path.with_name("frame.jpg")), frame)
            module(prepare(Image.open(still) if through_files else Image.fromarray(frame[..., ::-1]))[None])
            cells = found[-1][0, HEAD, 0, module.num_prefix_tokens :].reshape(module.patch_embed.grid_size).numpy()
            found.clear()
            heat = cv2.resize(cells / cells.max(), FRAME, interpolation=cv2.INTER_CUBIC).clip(0, 1)
            if through_files:
                matplotlib.image.imsave(still, heat, cmap="inferno")
                colours = cv2.imread(str(still))
            else:
                colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)
            writer.write(cv2.addWeighted(frame, 0.4, colours, 0.6, 0))
        writer.release()
        return np.array(output.stat().st_size)

    return work


def run(photos: list[Path], parts: list[str]) -> None:
    if "video" not in parts:
        return
    with tempfile.TemporaryDirectory() as scratch:
        clips = {count: panning(photos[0], Path(scratch, f"{count}.mp4"), count) for count in (8, 48, 480)}
        for size, count in ((224, 48), (480, 8)):
            contenders = {
                "vitviz": partial(ours, DINO, size),
                "loop with OpenCV": partial(usual_loop, DINO, size, through_files=False),
                "loop with plt.imsave": partial(usual_loop, DINO, size, through_files=True),
            }
            results = race(dict(contenders), [clips[count]] * 3, clips[8])
            print(f"\nOne head over {count} frames, DINO ViT-S/16 at {size} px")
            for name, result in results.items():
                print(f"  {name:26}{result.seconds:8.3f} s {result.seconds / results['vitviz'].seconds:6.2f}×")
        for suffix in ("mp4", "gif"):
            few, many = (race({"": partial(ours, TINY, 224, suffix)}, [clips[n]], clips[8])[""] for n in (48, 480))
            print(f"{suffix} of 480 frames against 48, ViT-Ti/16: time ×{many.seconds / few.seconds:.1f}, ", end="")
            print(f"extra memory {many.extra_bytes / 1e6:.0f} MB against {few.extra_bytes / 1e6:.0f}", flush=True)

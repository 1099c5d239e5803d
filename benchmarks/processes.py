"""Whole processes: the wait for a first trace, and the memory that a sheet of large photos takes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from vitviz.models.catalog import DEFAULT_MODEL

FIRST_TRACE = {
    "vitviz": """
import vitviz
print(*vitviz.load(sys.argv[1], device="cpu").trace(sys.argv[2]).attention(-1)[0, 0].tolist(), flush=True)
""",
    "plain transformers": """
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification
processor = AutoImageProcessor.from_pretrained(sys.argv[1], local_files_only=True)
model = AutoModelForImageClassification.from_pretrained(sys.argv[1], local_files_only=True, attn_implementation="eager")
with torch.inference_mode():
    output = model(**processor(Image.open(sys.argv[2]).convert("RGB"), return_tensors="pt"), output_attentions=True)
print(*output.attentions[-1][0, 0, 0].tolist(), flush=True)
""",
}
SHEET = """
import sys, vitviz
model = vitviz.load(device="cpu")
vitviz.figures.rollout(model.trace(path, features=False) for path in sys.argv[1:]).savefig("library.pdf")
"""


def first_trace(photo: Path) -> None:
    times: dict[str, list[float]] = {name: [] for name in FIRST_TRACE}
    answers = {}
    for name in [*FIRST_TRACE] * 4:
        start, command = time.perf_counter(), [sys.executable, "-c", f"import sys{FIRST_TRACE[name]}"]
        with subprocess.Popen(
            [*command, DEFAULT_MODEL, photo], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as run:
            assert run.stdout
            answers[name] = np.array(run.stdout.readline().split(), float)
            times[name].append(time.perf_counter() - start)
    difference = abs(np.subtract(*answers.values())).max()
    assert difference < 0.01, f"the first traces differ by {difference}"  # the two resize a level apart
    ours, plain = (statistics.median(own[1:]) for own in times.values())
    print(f"\nA new process, to its first trace: {ours:.2f} s; plain transformers {plain:.2f} s, {plain / ours:.2f}×")


def peak_gigabytes(command: list[str], folder: str) -> float:
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as run:
        _, status, usage = os.wait4(run.pid, 0)
    assert status == 0, f"{command} failed"
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def sheet(photos: list[Path], count: int = 64) -> None:
    print(f"\nPeak memory for a sheet of {count} photos of 48 megapixels, and for one of a small photo")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.jpg") for number in range(count)]
        for photo, path in zip(photos, paths[:4], strict=False):
            Image.open(photo).convert("RGB").resize((8000, 6000)).save(path, quality=95)
        for number, path in enumerate(paths[4:]):
            path.hardlink_to(paths[number % 4])
        for name, start in (
            ("library", ["-c", SHEET]),
            ("command", ["-m", "vitviz.cli", "rollout", "-o", "sheet.pdf"]),
        ):
            large, small = (
                peak_gigabytes([sys.executable, *start, *map(str, own)], folder) for own in (paths, photos[:1])
            )
            print(f"  {name}: {large:.2f} GB and {small:.2f} GB, so {large - small:.2f} GB more", flush=True)


def run(photos: list[Path], parts: list[str]) -> None:
    if "start" in parts:
        first_trace(photos[0])
    if "sheet" in parts:
        sheet(photos)

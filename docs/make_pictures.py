"""Rebuilds the pictures in the docs: make pictures"""

import contextlib
import io
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

import vitviz
from vitviz.ui.server import HOME

PICTURES = HOME / "docs" / "pictures"
GALLERIES = ("library.md", "figures.md", "surveys.md", "evidence.md", "features.md")
GALLERY_DPI = 150
EXAMPLE = re.compile(r"(?:!\[[^]]*\]\(pictures/([^)]*)\)\s*)?```python\n(.*?)```", re.S)
# Over the bee, as fractions of the photo: thorax, abdomen, the flower's disc, petals, leaves.
TOUR = [(0.35, 0.38), (0.3, 0.66), (0.66, 0.5), (0.75, 0.8), (0.1, 0.3)]


def record_app() -> None:
    sys.path.append(str(HOME / "tests"))
    from browser.driving import COLD_START, QUIET, Tab, chromium_path, served

    command = ["vitviz.cli", "app", "--no-browser", "--port"]
    with tempfile.TemporaryDirectory() as folder, served(command, Path(folder)) as app, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(playwright), args=QUIET)
        tab = Tab(browser.new_page(viewport={"width": 1440, "height": 900}))
        tab.page.set_default_timeout(COLD_START)
        tab.page.goto(app.url)
        tab.explorer.wait_for()
        tab.settle()
        stage, shots = tab.page.locator(".stage").bounding_box(), [tab.page.screenshot()]
        for x, y in np.linspace(TOUR[:-1], TOUR[1:], 2, endpoint=False, axis=1).reshape(-1, 2):
            tab.page.mouse.move(stage["x"] + x * stage["width"], stage["y"] + y * stage["height"])
            tab.page.wait_for_timeout(100)
            shots.append(tab.page.screenshot())
        tab.go("Rollout")
        tab.page.mouse.move(0, 0)
        tab.settle()
        shrunk(tab.page.screenshot()).save(PICTURES / "app.webp", quality=82)
    first, *rest = map(shrunk, shots)
    first.save(
        PICTURES / "explorer.webp", save_all=True, append_images=rest, duration=[1800] + [450] * len(rest), quality=55
    )


def shrunk(screenshot: bytes) -> Image.Image:
    return Image.open(io.BytesIO(screenshot)).resize((960, 600), Image.Resampling.LANCZOS)


@contextlib.contextmanager
def in_a_fresh_clone() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("assets").symlink_to(HOME / "assets")
        yield


def keep(figure: Figure, name: str) -> None:
    figure.savefig(stream := io.BytesIO(), format="png", dpi=GALLERY_DPI)
    Image.open(stream).convert("RGB").save(PICTURES / name, quality=82)


def run_examples(page: str) -> None:
    """A picture that stands right above an example is that example's `figure`."""
    names: dict[str, Any] = {}
    for picture, code in EXAMPLE.findall((PICTURES.parent / page).read_text()):
        exec(code, names)
        if picture:
            keep(names["figure"], picture)


@in_a_fresh_clone()
def draw_video() -> None:
    run_examples("video.md")
    Image.open("attention.gif").save(PICTURES / "video.webp", save_all=True, duration=300, quality=55)


@in_a_fresh_clone()
def draw_shortcut() -> None:
    subprocess.run([sys.executable, HOME / "examples" / "shortcut.py", "-o", "."], check=True)
    model = vitviz.load("vit_tiny_patch16_224", weights="marked.pt", name="Trained with the ruler")
    run = vitviz.Evaluation(model, masks="masks", methods=["combined"]).run("test")
    squares = vitviz.cases(run.table(), label="square").iloc[[0, -1]]
    keep(vitviz.figures.cases(run, squares, width="cvpr-full"), "shortcut.webp")


if __name__ == "__main__":
    record_app()
    for page in GALLERIES:
        with in_a_fresh_clone():
            run_examples(page)
    draw_video()
    draw_shortcut()

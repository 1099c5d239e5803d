"""Rebuilds the pictures in the docs: make pictures"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

import vitviz
from vitviz.ui.server import HOME

PICTURES = HOME / "docs" / "pictures"
GALLERY_DPI = 150
EXAMPLE = re.compile(r"```python\n(.*?)```\s*(?:!\[[^]]*\]\(pictures/(.*?)\))?", re.S)
# Over the bee, as fractions of the photo: thorax, abdomen, the flower's disc, petals, leaves.
TOUR = [(0.35, 0.38), (0.3, 0.66), (0.66, 0.5), (0.75, 0.8), (0.1, 0.3)]


def record_explorer() -> None:
    sys.path.append(str(HOME / "tests"))
    from browser.driving import QUIET, Tab, served

    command = ["vitviz.cli", "app", "--no-browser", "--port"]
    with tempfile.TemporaryDirectory() as folder, served(command, Path(folder)) as app, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        tab = Tab(browser.new_page(viewport={"width": 1440, "height": 900}))
        tab.page.goto(app.url)
        tab.explorer.wait_for()
        tab.settle()
        stage, shots = tab.page.locator(".stage").bounding_box(), [tab.page.screenshot()]
        for x, y in np.linspace(TOUR[:-1], TOUR[1:], 2, endpoint=False, axis=1).reshape(-1, 2):
            tab.page.mouse.move(stage["x"] + x * stage["width"], stage["y"] + y * stage["height"])
            tab.page.wait_for_timeout(100)
            shots.append(tab.page.screenshot())
    first, *rest = (Image.open(io.BytesIO(shot)).resize((960, 600), Image.Resampling.LANCZOS) for shot in shots)
    first.save(
        PICTURES / "explorer.webp", save_all=True, append_images=rest, duration=[1800] + [450] * len(rest), quality=55
    )


def draw_inspection() -> None:
    model = vitviz.load()
    vitviz.figures.inspection(model, vitviz.survey(model, HOME / "assets"), width="cvpr-full", dpi=200).savefig(
        PICTURES / "fig7.png"
    )


def draw_gallery(page: str) -> None:
    """Each picture of that page is the `figure` of the code above it."""
    names: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("assets").symlink_to(HOME / "assets")
        for code, picture in EXAMPLE.findall((PICTURES.parent / page).read_text()):
            exec(code, names)
            if picture:
                names["figure"].savefig(stream := io.BytesIO(), format="png", dpi=GALLERY_DPI)
                Image.open(stream).convert("RGB").save(PICTURES / picture, quality=82)


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    record_explorer()
    draw_inspection()
    draw_gallery("figures.md")
    draw_gallery("features.md")

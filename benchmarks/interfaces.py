"""What a user waits for on the page and at the command line, and the server's memory over a long visit."""

import io
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil
import transformers
from browser.driving import QUIET, Tab, chromium_path, served
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import vitviz
from benchmarks.evaluation import make_masks
from benchmarks.video import panning
from vitviz.models.catalog import CATALOG
from vitviz.ui.server import HOME

EMPTY_APP = """
import streamlit as st
st.progress(0.5)
st.markdown(f"value {st.slider('Layer', 0, 11, 11)}")
"""
# From a key press on the focused control until the page shows something else and the frame is drawn.
RERUN = """(selector) => new Promise((done) => {
    const shown = () => [...document.querySelectorAll(selector)].map((part) => part.innerHTML).join();
    const before = shown();
    document.addEventListener("keydown", () => {
        const start = performance.now();
        const watch = () => (shown() === before ? requestAnimationFrame(watch) : done(performance.now() - start));
        watch();
    }, { once: true, capture: true });
})"""
POINTER = """async (stage) => {
    const { left, top, width, height } = stage.getBoundingClientRect(), times = [];
    const request = window.requestAnimationFrame, due = [];
    window.requestAnimationFrame = (callback) => due.push(callback);
    for (let step = 0; step < 60; step++) {
        await new Promise(request);
        const start = performance.now();
        const place = { clientX: left + width * (0.2 + step / 100), clientY: top + height / 2 };
        stage.dispatchEvent(new PointerEvent("pointermove", place));
        if (!due.length) throw new Error("The pointer asked for no frame.");
        for (const draw of due.splice(0)) draw();
        for (const canvas of stage.getRootNode().querySelectorAll("canvas")) {
            canvas.getContext("2d").getImageData(0, 0, 1, 1); // waits until the pixels are there
        }
        times.push(performance.now() - start);
    }
    window.requestAnimationFrame = request;
    for (const draw of due) request(draw);
    return times;
}"""


def seconds(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


@contextmanager
def visited(browser: Any, script: Path) -> Iterator[tuple[Any, Any, float]]:
    """The tab, the server, and the seconds from its start to a progress bar on the screen."""
    tab = Tab(browser.new_context(viewport={"width": 1440, "height": 900}).new_page())
    flags = [
        "--server.headless=true",
        "--server.address=127.0.0.1",
        "--browser.gatherUsageStats=false",
        "--server.port",
    ]
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, served(["streamlit", "run", script, *flags], Path(folder)) as server:
        tab.page.goto(server.url)
        tab.page.wait_for_function("document.querySelector('[data-testid=stProgress]')")
        yield tab, server, time.perf_counter() - start
    tab.page.context.close()


def rerun_ms(tab: Any, control: Any, key: str, selector: str) -> float:
    control.focus()
    tab.page.evaluate(f"window.timing = ({RERUN})({selector!r}); 0")
    tab.page.keyboard.press(key)
    taken = tab.page.evaluate("window.timing")
    tab.settle()
    return taken


def view_options(tab: Any, bare: Any) -> None:
    """Each change takes turns with one in the empty app, since a shared machine's speed drifts."""

    def slid(tab: Any, index: int = 0) -> list[tuple[Any, str]]:
        return [(tab.page.get_by_role("slider").nth(index), key) for key in ["ArrowLeft"] * 4 + ["ArrowRight"] * 4] * 2

    def chosen(*names: str) -> list[tuple[Any, str]]:
        return [(tab.page.get_by_role("radio", name=name, exact=True), "Space") for name in names] * 8

    for name, opened_by, changes, selector in (
        ("Heads: layer", None, slid(tab), ".sheet"),
        ("Heads: scale", "Display", chosen("Shared", "Each map its own"), ".sheet"),
        ("Rollout: layer range", None, slid(tab, 1), ".sheet"),
        ("Rollout: joining heads", "Method", chosen("Max", "Mean"), ".sheet"),
        ("Distance: unit", "Axes", chosen("Fractions", "Pixels"), ".g-ytitle"),
        ("Compare: scale", "Display", chosen("Shared", "Each map its own"), ".sheet"),
        ("How it works: layer", "3 One block", slid(tab, 2), ".values"),
    ):
        tab.go(name.partition(":")[0])
        if opened_by:
            tab.click(opened_by)
        pairs = [
            (rerun_ms(tab, *change, selector), rerun_ms(bare, *plain, "[data-testid=stMarkdown]"))
            for change, plain in zip(changes, slid(bare), strict=True)
        ]
        ours, empty = np.median(pairs, 0)
        print(f"{name}: {ours:.0f} ms, {ours / empty:.2f}× an empty app's rerun of {empty:.0f} ms", flush=True)
        tab.page.keyboard.press("Escape")


def pointer(tab: Any, shown: str) -> None:
    times = tab.page.locator(".stage").first.evaluate(POINTER)
    print(f"Pointer to drawn canvas, {shown}: median {np.median(times):.1f} ms, 95% {np.quantile(times, 0.95):.1f} ms")


def clips(browser: Any, photo: Path, scratch: Path) -> None:
    """The base models' tokens, layers and heads. The browser's work does not depend on their width or weights."""
    still = Image.open(photo).convert("RGB").resize((1400, 720))
    frames = np.stack([np.asarray(still)[:, at : at + 1280] for at in range(0, 96, 3)])
    for family in ("VideoMAE", "Vivit", "Timesformer"):
        config = getattr(transformers, f"{family}Config")(hidden_size=96, intermediate_size=96)
        with warnings.catch_warnings(action="ignore"):
            trace = vitviz.load(transformers.AutoModelForVideoClassification.from_config(config).eval()).trace(frames)
        vitviz.view(trace).save(scratch / "clip.html")
        tab = Tab(browser.new_context(viewport={"width": 1440, "height": 900}).new_page())
        tab.page.goto((scratch / "clip.html").as_uri())
        tab.explorer.wait_for()
        pointer(tab, f"{family}, {trace.tokens.grid}")
        tab.page.context.close()


def starts(browser: Any, scratch: Path) -> None:
    """A later start shows the first one's explorer. Export comes with the model."""
    with mock.patch.dict(os.environ, HF_ASSETS_CACHE=str(scratch / "assets")):
        for name in ("First start", "A later start"):
            with visited(browser, HOME / "app.py") as (tab, _, paint):
                explorer = paint + seconds(tab.explorer.wait_for)
                whole = explorer + seconds(tab.page.get_by_role("button", name=re.compile("Export$")).wait_for)
                print(f"{name}: {explorer:.1f} s to the explorer, {whole:.1f} s to the whole page")


def page(browser: Any, large: Path, scratch: Path) -> None:
    (empty := scratch / "empty.py").write_text(EMPTY_APP)
    paints: dict[Path, list[float]] = {empty: [], HOME / "app.py": []}
    for script in list(paints) * 3:
        with visited(browser, script) as (_, _, paint):
            paints[script].append(paint)
    bare, ours = map(statistics.median, paints.values())
    print(f"\nStart to first paint: {ours:.2f} s, {ours / bare:.2f}× an empty app's")

    starts(browser, scratch)
    with visited(browser, HOME / "app.py") as (tab, _, _):
        tab.explorer.wait_for()
        tab.settle()
        pointer(tab, "one model")
        for name in ("DINOv2-S/14 reg", "ViT-B/16 AugReg"):
            tab.pick("Second model", name)
            pointer(tab, f"beside {name}")
        tab.pick("Second model", "One model")
        tab.page.get_by_label("Direction").select_option("is similar to")
        tab.pick("Second picture", "cat.jpg")
        pointer(tab, "similarity on two pictures")
        tab.page.get_by_label("Direction").select_option("looks at")
        tab.settle()
        with visited(browser, empty) as (bare_tab, _, _):
            view_options(tab, bare_tab)
        tab.go("Explore")
        tab.sidebar.locator("input[type=file]").set_input_files(large)
        print(f"48-megapixel upload to the explorer: {seconds(tab.page.get_by_alt_text(large.name).wait_for):.1f} s")
        for name in ("Heads", "Rollout", "Distance", "Features", "Explain"):
            tab.go(name)
            tab.page.get_by_role("button", name="Export").click()
            print(f"Export preview, {name}: {seconds(tab.page.get_by_alt_text('The figure').wait_for):.1f} s")
            tab.dialog.get_by_role("button", name="Close").click()


def memory(browser: Any, photos: list[Path]) -> None:
    with visited(browser, HOME / "app.py") as (tab, server, _):
        tab.explorer.wait_for()
        names, used = [listed.name for listed in CATALOG.values()], [psutil.Process(server.pid).memory_info().rss]
        for number in range(1, 201):
            stream = io.BytesIO()
            Image.open(photos[number % len(photos)]).convert("RGB").resize((2000 + number, 1500)).save(stream, "JPEG")
            file = {"name": f"{number}.jpg", "mimeType": "image/jpeg", "buffer": stream.getvalue()}
            tab.sidebar.locator("input[type=file]").set_input_files(file)
            expect(tab.page.get_by_alt_text(file["name"], exact=True)).to_be_visible(timeout=90_000)
            if number % 10 == 0:
                tab.pick("Model", f"{names[number // 10 % len(names)]} ·")
            if number % 40 == 0:
                used.append(psutil.Process(server.pid).memory_info().rss)
    print(
        "\nServer memory in GB after each 40 of 200 uploads, with 20 model switches:",
        *(f"{size / 1e9:.2f}" for size in used),
    )


def commands(large: Path, photos: list[Path], scratch: Path) -> None:
    print(f"\nCommands, on a photo of 48 megapixels, on {len(photos)} small ones or on a video of as many frames")
    (masks := scratch / "masks").mkdir()
    make_masks(photos, masks)
    for arguments in (
        ["--help"],
        ["heads", large],
        ["rollout", large],
        ["distance", large],
        ["embeddings"],
        ["explain", large],
        ["pca", large],
        ["redo", "heads.json"],
        ["cka", *photos],
        ["patterns", *photos],
        ["evaluate", *photos, "--masks", masks, "--method", "gradcam"],
        ["video", panning(photos[0], scratch / "clip.mp4", len(photos))],
    ):
        command = [sys.executable, "-m", "vitviz.cli", *map(str, arguments)]
        taken = seconds(lambda: subprocess.run(command, cwd=scratch, check=True, capture_output=True))  # noqa: B023 - called at once
        print(f"vitviz {arguments[0]}: {taken:.2f} s")


def run(photos: list[Path], parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        large = Path(folder) / "48mp.jpg"
        Image.open(photos[0]).convert("RGB").resize((8000, 6000)).save(large, quality=95)
        if "commands" in parts:
            commands(large, photos[:16], Path(folder))
        if {"page", "memory"} & set(parts):
            browser = playwright.chromium.launch(executable_path=chromium_path(playwright), args=QUIET)
            if "page" in parts:
                page(browser, large, Path(folder))
                clips(browser, photos[0], Path(folder))
            if "memory" in parts:
                memory(browser, photos)

"""Starting the app and using it as a visitor does. The benchmarks and the docs' pictures use this too."""

import contextlib
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from playwright.sync_api import expect

COLD_START = 180_000  # ms
# The first has no window around its pages, and opens each in half the time.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",  # or each frame is drawn by a graphics card in software
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
]
# Counted in frames, so that a slow machine waits longer. A rerun may start late, or start another.
IDLE = """(idle) => {
    idle.frames = document.querySelector('[data-test-script-state="notRunning"]') ? idle.frames + 1 : 0;
    return idle.frames > 20;
}"""


def chromium_path(playwright):
    return next(filter(None, map(shutil.which, BROWSERS)), playwright.chromium.executable_path)


@contextlib.contextmanager
def served(arguments, folder):
    """Runs `python -m` with the arguments and a free port after them."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (scratch := folder / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch), "PYTHONPATH": str(Path(__file__).parents[2])}
    environment.setdefault("HF_ASSETS_CACHE", str(folder / "assets"))  # so that each start is a first one
    command = [sys.executable, "-m", *map(str, arguments), str(port)]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            assert process.poll() is None, (folder / "log").read_text()
            yield SimpleNamespace(url=f"http://localhost:{port}/", port=port, pid=process.pid, folder=folder)
        finally:
            process.kill()


class Tab:
    def __init__(self, page):
        self.page, self.errors, self.requests, self.sent = page, [], [], []
        page.set_default_timeout(40_000)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("websocket", lambda socket: socket.on("framesent", lambda frame: self.sent.append(frame)))
        self.explorer = page.locator(".ticks span").first
        self.sidebar, self.dialog = page.get_by_test_id("stSidebar"), page.get_by_role("dialog")

    def settle(self):
        self.page.wait_for_function(IDLE, arg={"frames": 0})

    def go(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()
        self.settle()

    def click(self, name, within=None):
        (within or self.page).locator(
            "button:visible", has_text=re.compile(rf"(^|[a-z] ?){re.escape(name)}(expand_\w+)?$")
        ).first.click()
        self.settle()

    def pick(self, label, text, within=None, *, exact=False):
        box = (within or self.page).get_by_role("combobox", name=re.compile(rf"(^|\. ){re.escape(label)}$"))
        box.click()
        box.fill(text)
        options = self.page.get_by_role("option").filter(has_text=text)
        (options.filter(has_text="Add") if exact else options).first.click()
        self.settle()
        if self.page.get_by_role("option").filter(visible=True).count():
            box.press("Escape")

    def upload(self, name, data, within=None):
        self.upload_file({"name": name, "mimeType": "application/octet-stream", "buffer": data}, within)

    def upload_file(self, file, within=None):
        """Give a large file by its path: Playwright takes seconds to pass on its bytes."""
        (within or self.sidebar).locator("input[type=file]").first.set_input_files(file)
        self.settle()

    def download(self, name):
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=name).click()
        return Path(download.value.path()).read_bytes()

    def export(self, button="Export"):
        """The files of the ZIP, by suffix; and all of them, by name, under "all"."""
        self.click(button)
        expect(self.dialog.get_by_alt_text("The figure")).to_be_visible()
        archive = zipfile.ZipFile(io.BytesIO(self.download("ZIP with numbers")))
        files = {name.rpartition(".")[2]: archive.read(name) for name in archive.namelist() if "/" not in name}
        assert self.download("Download PDF") == files["pdf"]
        self.dialog.get_by_role("button", name="Close").click()
        numbers = np.load(io.BytesIO(files["npz"])) if "npz" in files else None
        return SimpleNamespace(files=files, archive=archive, recipe=json.loads(files["json"]), numbers=numbers)

    def place(self, trace, row, col, grid=None):
        """A patch's centre, on the screen."""
        stage, (x, y) = self.page.locator(".stage").first.bounding_box(), centres(trace, grid)[row, col]
        return stage["x"] + x * stage["width"], stage["y"] + y * stage["height"]


def centres(trace, grid=None, share=1 / 2):
    """[row, col, (x, y)] in fractions of the picture: the middle of each cell's part on it. By default the finest."""
    grid = (grid or trace.tokens.grid).within(trace.scene.filled)
    left, top, right, bottom = np.divide(trace.scene.box_of(grid), trace.image.size * 2)
    xs = np.linspace(left, right, grid.shape[1] + 1).clip(0, 1)
    ys = np.linspace(top, bottom, grid.shape[0] + 1).clip(0, 1)
    return np.stack(np.meshgrid(xs[:-1] + share * np.diff(xs), ys[:-1] + share * np.diff(ys)), -1)

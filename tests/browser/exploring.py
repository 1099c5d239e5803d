"""Reading the explorer's canvases back into numbers."""

import json
from urllib.parse import quote

import matplotlib
import numpy as np

import vitviz
from browser.driving import centres
from vitviz.render.overlays import OPACITY_POWER

EXACT = {"smooth": False, "opacity": 1, "cmap": "viridis", "clip": False}
PIXELS = """async (canvas, points) => {
    await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
    const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return points.map(([x, y]) => 4 * (Math.floor(y * height) * width + Math.floor(x * width)))
        .map((at) => [...data.slice(at, at + 4)]);
}"""


def link(app, parameters, **view):
    return f"{app.url}?{parameters}&view={quote(json.dumps({'display': EXACT} | view))}"


def pixels(tab, points, pane=0, of=".map"):
    """[..., rgba] of a map at each (x, y), in fractions of the picture, once the next frame is drawn."""
    found = tab.page.locator(of).nth(pane).evaluate(PIXELS, np.reshape(points, (-1, 2)).tolist())
    return np.reshape(found, (*np.shape(points)[:-1], 4))


def is_drawn_at(tab, points):
    return (pixels(tab, points)[:, 3] > 0).tolist()


def premultiplied(rgba):
    return np.concatenate([rgba[..., :3] * rgba[..., 3:] / 255, rgba[..., 3:]], -1)


def assert_shows(tab, trace, fractions, grid=None, pane=0, signed=False):
    points = centres(trace, grid, 3 / 8)  # a query on a finer grid may be outlined in the very middle
    assert_shows_at(tab, points, fractions, pane, signed)


def assert_shows_at(tab, points, fractions, pane=0, signed=False):
    opacity = 255 * abs(np.linspace(-1 if signed else 0, 1, 256)) ** OPACITY_POWER
    table = np.column_stack([matplotlib.colormaps["viridis"](np.arange(256), bytes=True)[:, :3], opacity])
    shown = pixels(tab, points, pane)
    steps = (np.rint(255 * np.clip(fractions, 0, 1)).astype(int)[..., None] + np.arange(-2, 3)).clip(0, 255)
    misses = abs(premultiplied(shown)[:, :, None] - premultiplied(table)[steps]).max(-1).min(-1)
    np.testing.assert_array_less(misses, 2)


def assert_shows_map(tab, trace, values, grid=None, pane=0, top=None):
    values = trace.placed(values, grid).values
    assert_shows(tab, trace, values / (top or values.max()), grid, pane)


def point_at(trace, row, col):
    """The centre of a cell of the finest grid."""
    return vitviz.Point(*(centres(trace)[row, col] * trace.image.size).tolist())


def on_stage(tab, x, y, pane=0):
    """From fractions of the picture to the screen."""
    stage = tab.page.locator(".stage").nth(pane).bounding_box()
    return stage["x"] + x * stage["width"], stage["y"] + y * stage["height"]


def ranked(tab, pane=0):
    return tab.page.locator(".ranked").nth(pane).get_by_role("button")


def ranking(values, written):
    """The words of the five highest of [layer, head]."""
    highest = np.argsort(-values, axis=None, kind="stable")[:5]
    heads = zip(*np.unravel_index(highest, values.shape), strict=True)
    return [f"L{layer} H{head}: {written(values[layer, head])}" for layer, head in heads]


def drag_finger(tab, start, end):
    touch = tab.page.context.new_cdp_session(tab.page)
    for step, (x, y) in enumerate(np.linspace(start, end, 5).tolist()):
        kind = "touchMove" if step else "touchStart"
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    tab.page.wait_for_timeout(300)  # a finger that lifts in motion flings, and Chromium spends the next tap on that
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

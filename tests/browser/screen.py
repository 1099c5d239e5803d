"""The maps and photos that a page shows, read from its pixels."""

import base64
import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from vitviz.render.overlays import rgba_table

THUMBNAIL = (6, 6)
TILES = """(photos) => photos.map((photo) => {
    const map = photo.querySelector("img[alt]:not([alt=''])");
    const [outer, inner] = [photo, map ?? photo].map((one) => one.getBoundingClientRect());
    return map && {
        title: map.alt,
        map: map.src,
        photo: getComputedStyle(photo, "::before").backgroundImage.slice(5, -2),
        window: [outer.left, outer.top, outer.right, outer.bottom].map(
            (edge, at) => (at % 2 ? (edge - inner.top) / inner.height : (edge - inner.left) / inner.width)
        ),
    };
}).filter(Boolean)"""
STAGE = """async (stage) => {
    await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
    const photo = await createImageBitmap(stage.querySelector("img"), { resizeWidth: 240, resizeQuality: "high" });
    const copy = Object.assign(document.createElement("canvas"), { width: photo.width, height: photo.height });
    copy.getContext("2d").drawImage(photo, 0, 0);
    return [copy.toDataURL(), stage.querySelector(".map").toDataURL()];
}"""


class Expected(NamedTuple):
    """A map as the library gives it."""

    trace: object
    values: np.ndarray
    bar: str = "from zero"
    """Or "from the minimum", or "signed"."""


def assert_pane_shows(pane, expected, display, top=None):
    photo, overlay = map(_decoded, pane.locator(".stage").evaluate(STAGE))
    trace, size = expected.trace, expected.trace.image.size
    seen = np.array(trace.scene.seen)
    _assert_is_part(photo, seen / (size * 2), trace.image, seen)
    box = np.divide(trace.box, size * 2) * (overlay.size * 2)
    cells = overlay.transform(expected.values.shape[::-1], Image.Transform.EXTENT, tuple(box))  # each one's centre
    _assert_colours(cells, expected, display, top)


def assert_gallery_shows(page, maps, display):
    """The first tiles of the page, each in its place on its photo. Gives their titles."""
    tiles = page.locator(".sheet .photo").evaluate_all(TILES)[: len(maps)]
    for tile, expected in zip(tiles, maps, strict=True):
        left, top, right, bottom = expected.trace.box
        window = np.multiply(tile["window"], (right - left, bottom - top) * 2) + (left, top) * 2
        _assert_is_part(_decoded(tile["photo"]), np.array([0, 0, 1, 1]), expected.trace.image, window)
        _assert_colours(_decoded(tile["map"]), expected, display)
    return [tile["title"] for tile in tiles]


def _decoded(url):
    assert url.startswith("data:image/")
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGBA")


def _assert_is_part(photo, fractions, picture, box):
    ours, theirs = (
        np.array(image.convert("RGB").resize(THUMBNAIL, Image.Resampling.BOX, tuple(part.clip(0, image.size * 2))), int)
        for image, part in [(photo, fractions * (photo.size * 2)), (picture, box)]
    )
    assert abs(ours - theirs).mean() < 5, "the photo under the map is another, or another part"


def _assert_colours(cells, expected, display, top=None):
    values, is_signed = expected.values, expected.bar == "signed"
    if is_signed:
        shares = 0.5 + values / (2 * abs(values).max())
    elif display["log"]:
        shares = 1 + np.log10(values.clip(1e-30) / (top or values.max())) / 3
    else:
        above = values - (values.min() if expected.bar == "from the minimum" else 0)
        shares = above / (top or above.max())
    table, drawn = map(_as_seen, (rgba_table(display["cmap"], display["opacity"], signed=is_signed), np.array(cells)))
    near = (np.rint(255 * shares.clip(0, 1)).astype(int)[..., None] + np.arange(-2, 3)).clip(0, 255)
    misses = abs(table[near] - drawn[:, :, None]).max(-1).min(-1)
    assert misses.max() < 3, f"the colours are not the map's, at {np.argwhere(misses >= 3)[:5].tolist()}"


def _as_seen(rgba):
    """A canvas keeps no exact colour where it is nearly clear."""
    return np.concatenate([rgba[..., :3] * (rgba[..., 3:] / 255), rgba[..., 3:]], -1)

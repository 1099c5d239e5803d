"""A map as coloured pixels, and the photo under it. The page, the explorer and print all use these."""

import base64
import io
from collections.abc import Callable
from functools import lru_cache
from weakref import WeakKeyDictionary

import cv2
import matplotlib
import numpy as np
from cachetools import LRUCache
from matplotlib.colors import LinearSegmentedColormap
from PIL import Image
from PIL.PpmImagePlugin import PpmImageFile

from vitviz.core.grid import Grid, Scene
from vitviz.core.trace import Trace
from vitviz.images import Box, part_of

Colours = str | tuple[str, ...]
"""A Matplotlib colour map's name, or colours to blend."""

DIVERGING = "RdBu_r"
SIGNED = ("#8fe3ff", "#2f8fff", "#1f63e6", "#1f47c9", "#c21a1a", "#e32f1a", "#f8591c", "#ffc46b")
"""For a dimmed photo, on which the dark ends of the usual diverging maps would not show."""
DIMMED = 0.7
"""The brightness of the photo under a map."""
DIMMED_LEVELS = [round(level * DIMMED) for level in range(256)]
OPACITY_POWER = 0.7
HEAD_COLOURS = (
    "#ff3b30", "#1e90ff", "#ffd60a", "#2ee06b", "#e561ff", "#21e6e6",
    "#ff9500", "#ffffff", "#ffa3c7", "#8c7bff", "#b5e61d", "#c69c6d",
)  # fmt: skip
"""Bright on a dimmed photo; the first are the farthest apart."""
SMOOTH_SIDE = 320
JPEGS_KEPT = 16
SCREEN_SIDE = 1920
VEIL, VEIL_OPACITY = (128, 128, 128), 0.72  # grey, because a dark border would read as low attention

_screen_photos: WeakKeyDictionary[Scene, Image.Image] = WeakKeyDictionary()
_screen_jpegs: WeakKeyDictionary[Trace | Scene, LRUCache[Box, bytes]] = WeakKeyDictionary()


@lru_cache(64)
def colour_table(cmap: Colours) -> np.ndarray:
    """[256, (r, g, b)]"""
    colours = matplotlib.colormaps[cmap] if isinstance(cmap, str) else LinearSegmentedColormap.from_list("", cmap)
    return colours((np.arange(256) + 0.5) / 256, bytes=True)[:, :3]


def rgba_table(cmap: Colours | None, opacity: float, *, signed: bool = False) -> np.ndarray:
    """[256, (r, g, b, a)] for a map over a photo: clear where there is nothing, so that the photo shows."""
    size = abs(np.linspace(-1 if signed else 0, 1, 256))
    alpha = np.rint(255 * opacity * size**OPACITY_POWER).astype(np.uint8)
    return np.column_stack([colour_table(cmap or (SIGNED if signed else "inferno")), alpha])


def looked_up(table: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    return table.take(np.rint(255 * fractions).astype(np.uint8), axis=0)


def over_grey(rgba: np.ndarray) -> np.ndarray:
    """RGB: a colour bar as its colours look on a photo of middling brightness."""
    alpha = rgba[..., 3:] / 255
    return np.rint(alpha * rgba[..., :3] + (1 - alpha) * 128 * DIMMED).astype(np.uint8)


def resampled(cells: np.ndarray, side: int, *, smooth: bool) -> np.ndarray:
    """No finer than `side` pixels need. Smoothing is bicubic, held within the values around so that it invents none."""
    longest = max(cells.shape[:2])
    if longest > 2 * side:
        size = [max(1, round(length * 2 * side / longest)) for length in cells.shape[1::-1]]
        return cv2.resize(cells, size, interpolation=cv2.INTER_AREA)
    if not smooth or longest >= side:
        return cells
    factor = max(3, min(side, SMOOTH_SIDE) // longest) | 1  # odd, so that each cell's own value has a pixel
    steps, around = cells.repeat(factor, 0).repeat(factor, 1), np.ones((factor, factor), np.uint8)
    curved = cv2.resize(cells, steps.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return curved.clip(cv2.erode(steps, around), cv2.dilate(steps, around))


def shadow(fractions: np.ndarray) -> np.ndarray:
    """RGBA for the ViT paper's look: blurred by about a patch, the map is the photo's brightness over black.

    Blurring leaves its top where it was, which is below 1 in all but one of a clip's frames.
    """
    brightness = resampled(fractions, SMOOTH_SIDE, smooth=True)
    brightness = cv2.GaussianBlur(brightness, (0, 0), len(brightness) / len(fractions) / 2)
    pixels = np.zeros((*brightness.shape, 4), np.uint8)
    pixels[..., 3] = np.rint(255 * (1 - fractions.max() * brightness / (brightness.max() or 1)))
    return pixels


def circle() -> np.ndarray:
    """[segment, end, (x, y)], of radius 1."""
    turn = np.linspace(0, 2 * np.pi, 37)
    points = np.stack([np.cos(turn), np.sin(turn)], 1)
    return np.stack([points[:-1], points[1:]], 1)


def outline_of(mask: np.ndarray) -> np.ndarray:
    """[segment, end, (x, y)] in patches: the edges between a mask and the rest."""
    padded = np.pad(mask, 1)
    level = [[(x, y), (x + 1, y)] for y, x in np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1])]
    upright = [[(x, y), (x, y + 1)] for y, x in np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1])]
    return np.array(level + upright, float).reshape(-1, 2, 2)


def on_picture(segments: np.ndarray, grid: Grid, scene: Scene) -> np.ndarray:
    """From (x, y) in a grid's cells to fractions of the picture, and no further than its edge."""
    left, top, right, bottom = scene.fractions(scene.box_of(grid))
    return (segments * np.divide((right - left, bottom - top), grid.shape[::-1]) + (left, top)).clip(0, 1)


class ShelvedPhoto(PpmImageFile):
    """Pillow reads its pixels at their first use, and then holds them. So drawing opens another copy each time."""

    open_on_screen: Callable[[], Image.Image]


def screen_photo(scene: Scene) -> Image.Image:
    """Small, but sharp in the part that the model saw."""
    if isinstance(scene.image, ShelvedPhoto):
        return scene.image.open_on_screen()
    if scene not in _screen_photos:
        seen = max(scene.seen[2] - scene.seen[0], scene.seen[3] - scene.seen[1])
        _screen_photos[scene] = shrunk(scene.image, round(SCREEN_SIDE * max(scene.size) / seen))
    return _screen_photos[scene]


def scene_in(source: Trace | Scene) -> Scene:
    return source if isinstance(source, Scene) else source.scene


def seen_box(source: Trace | Scene) -> Box:
    """The part of the picture that reached a token."""
    if isinstance(source, Scene):
        return source.seen
    left, top = np.maximum(source.box[:2], source.scene.seen[:2]).tolist()
    right, bottom = np.minimum(source.box[2:], source.scene.seen[2:]).tolist()
    return left, top, right, bottom


def part_shown(source: Trace | Scene, window: Box, width: int) -> Image.Image:
    """A window on the picture, at most `width` pixels wide, with what the model never saw veiled."""
    scene = scene_in(source)
    corner, extent = np.array(window[:2] * 2), np.subtract(window[2:], window[:2])
    image = screen_photo(scene)
    image = image if image.width * extent[0] / scene.size[0] >= width else scene.image
    box = np.multiply(scene.fractions(window), image.size * 2).clip(0, image.size * 2)
    width = max(1, min(width, round(box[2] - box[0])))
    size = width, max(1, round(width * extent[1] / extent[0]))
    part = image.resize(size, Image.Resampling.LANCZOS, tuple(box), reducing_gap=2)
    return veiled(part, tuple((seen_box(source) - corner) * np.tile(size / extent, 2)), max(size))


def greyed(photo: Image.Image) -> Image.Image:
    return photo.convert("L").point(DIMMED_LEVELS).convert("RGB")


def photo_jpeg(source: Trace | Scene, window: Box | None = None) -> bytes:
    """For a screen. By default the whole picture."""
    window = window or (0, 0, *scene_in(source).size)
    across, down = window[2] - window[0], window[3] - window[1]
    kept = _screen_jpegs.setdefault(source, LRUCache(JPEGS_KEPT))
    if (jpeg := kept.get(window)) is None:
        photo = part_shown(source, window, int(SCREEN_SIDE * min(1, across / down)))
        jpeg = kept[window] = encoded(photo, "JPEG", quality=90, subsampling=0)
    return jpeg


def shrunk(image: Image.Image, side: int) -> Image.Image:
    if max(image.size) <= side:
        return image
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=2)


def veiled(picture: Image.Image, box: Box, side: int) -> Image.Image:
    image = shrunk(picture, side)
    left, top, right, bottom = (
        np.rint(np.divide(box, picture.size * 2) * (image.size * 2)).astype(int).clip(0, image.size * 2).tolist()
    )
    if (left, top, right, bottom) == (0, 0, *image.size):
        return image
    result = Image.blend(image, Image.new("RGB", image.size, VEIL), VEIL_OPACITY)
    result.paste(part_of(image, (left, top, right, bottom)), (left, top))
    return result


def encoded(image: Image.Image, kind: str, **options: int) -> bytes:
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def data_url(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"

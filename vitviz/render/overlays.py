"""A map as coloured pixels, and the photo under it. The page, the explorer and print all use these."""

import base64
import io
from dataclasses import dataclass, replace
from functools import lru_cache
from weakref import WeakKeyDictionary

import cv2
import matplotlib
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from PIL import Image

from vitviz.core.grid import Grid, Scene
from vitviz.core.trace import Trace
from vitviz.images import Box, part_of

Colours = str | tuple[str, ...]
"""A Matplotlib colour map's name, or colours to blend."""

DIVERGING = "RdBu_r"
SIGNED = ("#8fe3ff", "#2f8fff", "#1f47c9", "#303030", "#c21a1a", "#f8491c", "#ffc46b")
"""For a dimmed photo, on which the dark ends of the usual diverging maps would not show."""
DIMMED = 0.7
"""The brightness of the photo under a map."""
OPACITY_POWER = 0.6
LOG_DECADES = 3
SMOOTH_SIDE = 224
SCREEN_SIDE = 1920
VEIL, VEIL_OPACITY = (128, 128, 128), 0.72  # grey, because a dark border would read as low attention

_screen_photos: WeakKeyDictionary[Trace, Image.Image] = WeakKeyDictionary()
_screen_jpegs: WeakKeyDictionary[Trace, bytes] = WeakKeyDictionary()


@dataclass(frozen=True)
class Scale:
    top: float
    log: bool = False
    signed: bool = False
    clipped: bool = False
    floor: float = 0
    """Where a linear scale starts."""

    @property
    def bottom(self) -> float:
        return -self.top if self.signed else self.top / 10**LOG_DECADES if self.log else self.floor

    def fraction(self, values: np.ndarray) -> np.ndarray:
        """Where each value lies along the colour bar, from 0 to 1."""
        if self.log:
            share = 1 + np.log10((values / (self.top or 1)).clip(min=1e-30)) / LOG_DECADES
        else:
            share = (values - self.bottom) / (self.top - self.bottom or 1)
        return share.clip(0, 1).astype(np.float32)

    def ticks(self) -> list[tuple[float, str]]:
        """(fraction, label)"""
        values = (np.geomspace if self.log and self.top else np.linspace)(
            self.bottom, self.top, LOG_DECADES + 1 if self.log else 3
        )
        labels = [short_number(value) for value in values]
        labels[0] = f"≤ {labels[0]}" if self.log or (self.signed and self.clipped) else labels[0]
        labels[-1] = f"≥ {labels[-1]}" if self.clipped else labels[-1]
        return list(zip(np.linspace(0, 1, len(labels)).tolist(), labels, strict=True))


def short_number(value: float) -> str:
    return (f"{value:.2g}" if abs(value) < 10 else f"{value:.0f}").replace("e-0", "e-").replace("-", "−")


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


def heatmap(fractions: np.ndarray, cmap: str, opacity: float, *, smooth: bool, side: int = SMOOTH_SIDE) -> np.ndarray:
    """RGBA for the trace's box: a pixel for each patch, or smoothed between their centres."""
    table = np.column_stack([colour_table(cmap), np.full(256, round(255 * opacity), np.uint8)])
    return table.take(np.rint(255 * (_upsampled(fractions, side) if smooth else fractions)).astype(np.uint8), axis=0)


def shadow(fractions: np.ndarray) -> np.ndarray:
    """RGBA for the ViT paper's look: blurred by about a patch, the map is the photo's brightness over black."""
    brightness = _upsampled(fractions)
    brightness = cv2.GaussianBlur(brightness, (0, 0), len(brightness) / len(fractions) / 2)
    pixels = np.zeros((*brightness.shape, 4), np.uint8)
    pixels[..., 3] = np.rint(255 * (1 - brightness / (brightness.max() or 1)))
    return pixels


def _upsampled(fractions: np.ndarray, side: int = SMOOTH_SIDE) -> np.ndarray:
    factor = max(4, side // max(fractions.shape))
    return cv2.resize(fractions, None, fx=factor, fy=factor, interpolation=cv2.INTER_LINEAR)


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


def reduced(trace: Trace) -> Trace:
    """With only as much of the photo as a screen shows, already veiled: 64 photos of 48 megapixels would take 12 GB."""
    if max(trace.image.size) <= SCREEN_SIDE:
        return trace
    return replace(trace, scene=replace(trace.scene, image=veiled(trace.image, seen_box(trace), SCREEN_SIDE)))


def seen_box(trace: Trace) -> Box:
    """The part of the picture that reached a token."""
    left, top = np.maximum(trace.box[:2], trace.scene.seen[:2]).tolist()
    right, bottom = np.minimum(trace.box[2:], trace.scene.seen[2:]).tolist()
    return left, top, right, bottom


def photo(trace: Trace, side: int = SCREEN_SIDE) -> Image.Image:
    """The picture, at most `side` pixels long, with what the model never saw veiled."""
    if trace.image.size != trace.scene.size:
        return shrunk(trace.image, side)
    if side > SCREEN_SIDE:
        return veiled(trace.image, seen_box(trace), side)
    if trace not in _screen_photos:
        _screen_photos[trace] = veiled(trace.image, seen_box(trace), SCREEN_SIDE)
    return shrunk(_screen_photos[trace], side)


def photo_jpeg(trace: Trace) -> bytes:
    if trace not in _screen_jpegs:
        _screen_jpegs[trace] = encoded(photo(trace), "JPEG", quality=90, subsampling=0)
    return _screen_jpegs[trace]


def shrunk(image: Image.Image, side: int) -> Image.Image:
    if max(image.size) <= side:
        return image
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=2)


def veiled(picture: Image.Image, box: Box, side: int) -> Image.Image:
    image = shrunk(picture, side)
    left, top, right, bottom = np.rint(np.divide(box, picture.size * 2) * (image.size * 2)).astype(int).tolist()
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

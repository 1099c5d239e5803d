"""What lies over a panel's photo: its map as coloured pixels, and its lines. The page and print both draw these."""

import contourpy
import cv2
import numpy as np
from einops import einsum
from matplotlib.colors import hsv_to_rgb, to_rgb

from vitviz.analysis.masks import DINO_MASS, mass_mask
from vitviz.render import overlays
from vitviz.render.panels import WHITE, Lines, Panel
from vitviz.render.sheets import Sheet

MASS_COLOUR, REGION_COLOUR, FILL = "#ff2d2d", "#2dd4ff", 0.62
LEADS_BY = 4  # the power that lets the highest head's colour win where heads overlap
OUTLINE_BLUR, OUTLINE_STEPS = 0.8, 6  # in patches; to a patch
GOLDEN_TURN = 0.618  # of the circle of hues, which keeps neighbouring numbers far apart
RING = 0.4  # a sink's radius, in patches


def is_greyed(sheet: Sheet, panel: Panel) -> bool:
    return sheet.display.grey and panel.map is not None and panel.look in ("heatmap", "colors", "masks")


def overlay_of(sheet: Sheet, panel: Panel, side: int) -> np.ndarray:
    """RGBA for the box of the panel's map, made for about `side` pixels."""
    display, values = sheet.display, panel.values

    def fractions_of(part: Panel) -> np.ndarray:
        cells, sinks = sheet.scale(part).fraction(part.values), sheet.ringed(part)
        if display.smooth and len(sinks):
            return _with_sinks_as_dots(cells, sinks, side)
        return overlays.resampled(cells[:: part.block, :: part.block], side, smooth=display.smooth)

    match panel.look:
        case "brightness":
            return overlays.shadow(sheet.scale(panel).fraction(values))
        case "region" if values.dtype != bool:
            colours = _class_colours(values)
            return overlays.resampled(
                _rgba(colours, np.where(colours.any(-1), FILL * display.opacity, 0)), side, smooth=False
            )
        case "masks" | "region":
            colour = MASS_COLOUR if panel.look == "masks" else REGION_COLOUR
            mask = values if values.dtype == bool else mass_mask(values)
            cover = overlays.resampled(mask.astype(np.float32), side, smooth=False)
            return _rgba(np.broadcast_to(to_rgb(colour), (*cover.shape, 3)), FILL * display.opacity * cover)
        case "rgb":
            colours = overlays.resampled(values.astype(np.float32), side, smooth=False)
            return _rgba(colours, np.ones(colours.shape[:2]))
        case "colors":
            fractions = np.stack([fractions_of(part) for part in panel.parts])
            weights = fractions**LEADS_BY + 1e-12
            colours = np.array([to_rgb(colour) for colour in overlays.HEAD_COLOURS[: len(weights)]])
            mixed = einsum(weights / weights.sum(0), colours, "head y x, head rgb -> y x rgb")
            return _rgba(mixed, display.opacity * fractions.max(0))
    return overlays.looked_up(sheet.colours(panel.quantity, sheet.scale(panel)), fractions_of(panel))


def _with_sinks_as_dots(cells: np.ndarray, sinks: np.ndarray, side: int) -> np.ndarray:
    """Smoothed, a sink would glow over its neighbours. It keeps its colour within its ring, and they fill the rest."""
    others = np.ones_like(cells)
    others[*sinks.T] = 0
    around = cv2.GaussianBlur(cells * others, (0, 0), 1) / cv2.GaussianBlur(others, (0, 0), 1).clip(min=1e-6)
    smoothed = overlays.resampled(np.where(others, cells, around), max(side, *cells.shape), smooth=True)
    factor = len(smoothed) // len(cells)
    offsets = np.arange(factor) - factor // 2
    dot = (RING * factor - np.hypot(*np.meshgrid(offsets, offsets))).clip(0, 1)
    share = np.kron(1 - others, dot)
    return share * cells.repeat(factor, 0).repeat(factor, 1) + (1 - share) * smoothed


def _class_colours(classes: np.ndarray) -> np.ndarray:
    """[y, x, rgb]. A class has one colour in every figure; 0 and 255, which data sets leave unlabelled, have none."""
    numbers = np.arange(256)
    hues = numbers * GOLDEN_TURN % 1
    colours = hsv_to_rgb(np.stack([hues, np.where(numbers // 8 % 2, 0.6, 1), np.ones(256)], 1))
    colours[[0, 255]] = 0
    return colours.astype(np.float32)[classes]


def _rgba(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return np.rint(255 * np.dstack([colours, alpha])).astype(np.uint8)


def lines_of(sheet: Sheet, panel: Panel) -> list[Lines]:
    """The outline, a ring on each sink, and the panel's own marks."""
    if not panel.map:
        return panel.lines
    own = [_rings(sheet.ringed(panel))]
    if sheet.display.outline and panel.look == "heatmap":
        mass = panel.values.clip(min=0)
        own.append(mass_contour(mass) if sheet.display.smooth else overlays.outline_of(mass_mask(mass)))
    placed = (overlays.on_picture(segments, panel.map.grid, panel.map.scene) for segments in own if len(segments))
    return [*((segments, WHITE) for segments in placed), *panel.lines]


def _rings(cells: np.ndarray) -> np.ndarray:
    return (overlays.circle()[None] * RING + cells[:, None, None, ::-1] + 0.5).reshape(-1, 2, 2)


def mass_contour(values: np.ndarray) -> np.ndarray:
    """[segment, end, (x, y)] in cells: a smooth line around 60% of the map. Patches' edges would be scribble."""
    if not values.any():
        return np.empty((0, 2, 2))
    cell = max(1, max(values.shape) / 32)  # a map at the picture's resolution is as smooth as one of patches
    rows, cols = (max(1, round(OUTLINE_STEPS * side / cell)) for side in values.shape)
    mass = cv2.resize(values.astype(np.float32), (cols, rows), interpolation=cv2.INTER_AREA)
    blurred = cv2.GaussianBlur(mass, (0, 0), OUTLINE_BLUR * OUTLINE_STEPS)
    order = np.argsort(-blurred, axis=None)
    held = mass.flat[order].cumsum(dtype=float)
    level = blurred.flat[order[np.searchsorted(held, DINO_MASS * held[-1])]]
    lines = contourpy.contour_generator(z=np.pad(blurred, 1), line_type="Separate").lines(float(level))
    segments = [np.stack([line[:-1], line[1:]], 1) for line in map(np.asarray, lines)]
    return (np.concatenate(segments or [np.empty((0, 2, 2))]) - 0.5) * np.divide(values.shape[::-1], (cols, rows))

"""Pictures of a model's inner values, for the page that shows how a ViT works."""

import numpy as np
from PIL import Image, ImageColor

from vitviz.analysis.head_stats import patch_distance
from vitviz.core.grid import Grid, Scene
from vitviz.core.trace import Trace
from vitviz.models.preprocessing import Preprocessing
from vitviz.render import overlays
from vitviz.render.maps import query_marks
from vitviz.render.panels import QUERY_COLOUR, WHITE, Panel
from vitviz.render.scales import Scale, short_number
from vitviz.render.sheets import Sheet
from vitviz.vocabulary import Point

LARGEST_MATRIX = 1400
OUTLIERS = 0.01  # a few channels of a ViT are hundreds of times larger than the rest


def vector_picture(values: np.ndarray) -> tuple[np.ndarray, str]:
    """RGB with a pixel for each value, and its colour range in words."""
    scale = Scale(float(np.quantile(abs(values), 1 - OUTLIERS, method="higher")), signed=True)
    pixels = overlays.looked_up(overlays.colour_table(overlays.DIVERGING), scale.fraction(np.atleast_2d(values)))
    top, peak = (short_number(value) for value in (scale.top, abs(values).max()))
    return pixels, f"±{top}" if top == peak else f"±{top} (peak {peak})"


def matrix_picture(trace: Trace, layer: int, head: int, token: int) -> tuple[np.ndarray, Scale] | None:
    """One head's whole matrix on a log scale, with a token's row pointed out in the margin."""
    if trace.tokens.count > LARGEST_MATRIX:
        return None
    weights = trace.layers[layer].attention.weights(heads=slice(head, head + 1))[0].numpy()
    scale, margin = Scale(float(weights.max()), log=True, clipped_below=True), max(1, len(weights) // 25)
    colours = overlays.looked_up(overlays.colour_table("inferno"), scale.fraction(weights))
    pixels = np.pad(np.dstack([colours, np.full(weights.shape, 255, np.uint8)]), ((0, 0), (margin, margin), (0, 0)))
    row = slice(max(0, token - margin // 6), token + margin // 6 + 1)
    pixels[row, np.r_[:margin, -margin:0]] = ImageColor.getcolor(QUERY_COLOUR, "RGBA")
    return pixels, scale


def input_picture(scene: Scene, preprocessing: Preprocessing) -> np.ndarray:
    """The model's input as RGB. One that is not grey or colour is drawn as its picture is shown."""
    if preprocessing.takes_photos:
        light = scene.input.transpose(1, 2, 0)[..., :: -1 if preprocessing.bgr else 1]
        colours = np.broadcast_to(light * preprocessing.std + preprocessing.mean, (*light.shape[:2], 3))
        return np.rint(255 * colours.clip(0, 1)).astype(np.uint8)
    box = np.multiply(scene.fractions(scene.seen), scene.image.size * 2).clip(0, scene.image.size * 2)
    picture = Image.new("RGB", (scene.input.shape[2], scene.input.shape[1]))
    picture.paste(scene.image.resize((scene.filled[1], scene.filled[0]), box=tuple(box)))
    return np.asarray(picture)


def cells_of(picture: np.ndarray, grid: Grid) -> np.ndarray:
    """The part of an input's picture that a grid covers."""
    (top, left), (bottom, right) = np.array([grid.origin, grid.end]).round().clip(min=0).astype(int)
    return picture[top:bottom, left:right]


def field_sheet(trace: Trace, patch: tuple[int, int]) -> Sheet:
    """For each layer, the patch's attention and a ring at its mean distance: a circle on the model's input."""
    finest = trace.tokens.grid
    middle = overlays.on_picture(np.add(patch[::-1], 0.5), finest, trace.scene) * trace.scene.size
    place, panels = Point(*(middle - 1e-3)), []
    for layer, own in enumerate(trace.layers):
        distance, grid = patch_distance(trace, layer, place).mean(), own.queries.grid
        centre = np.add(trace.cell_of(place, grid)[::-1], 0.5)
        circle = overlays.on_picture(overlays.circle() * distance / grid.pitch[::-1] + centre, grid, trace.scene), WHITE
        map = trace.placed(trace.maps(layer, place).mean(0), own.keys.grid)
        panels.append(
            Panel(trace, f"Layer {layer}: {distance:.0f} px", map, marks=(circle, query_marks(trace, layer, place)[-1]))
        )
    return Sheet([panels])

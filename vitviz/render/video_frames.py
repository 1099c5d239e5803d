"""A video's frames under their maps, all on one colour scale."""

import tempfile
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from vitviz.files import LARGEST_IN_MEMORY
from vitviz.options import Display
from vitviz.render import overlays, painting
from vitviz.render.panels import Panel
from vitviz.render.sheets import Sheet

MAPS_IN_MEMORY = LARGEST_IN_MEMORY // 8
GROUND, INK = (20, 20, 20), (235, 235, 235)
EMS_ACROSS, SMALLEST_EM = 52, 11
SUBPIXEL_BITS = 4
WITHIN_SCALE = 95  # percent of the frames; a few odd ones would otherwise dim all the rest
EXTREMES: tuple[Callable[[Panel], float], ...] = (
    lambda panel: panel.top(clip=True),
    lambda panel: panel.top(clip=False),
    lambda panel: -panel.values.min(),
    lambda panel: panel.values.max(initial=0, where=False if panel.sinks is None else panel.sinks),
)


class Reel:
    """Each frame's map, put by until the last is known. They differ only in their values and sinks."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MAPS_IN_MEMORY)  # noqa: SIM115
        self.extremes: list[Panel] = []
        """The maps that the colour bar has to describe."""
        self._tops: list[float] = []

    def close(self) -> None:
        self._file.close()

    def put(self, place: int, panel: Panel) -> None:
        panel = replace(panel, source=panel.scene)
        record = _numbers(panel)
        self._file.seek(place * record.nbytes)
        self._file.write(record.tobytes())
        self.extremes = [max([*self.extremes, panel], key=measure) for measure in EXTREMES]
        self._tops.append(panel.top(clip=True))

    def on_one_scale(self, display: Display) -> Display:
        """With the ends that were left open fixed for the whole video."""
        sheet = Sheet([self.extremes], display=display.changed(scale="shared"))
        if not sheet.coloured:
            return display
        scale = sheet.scale(self.extremes[0])
        usual = float(np.percentile(self._tops, WITHIN_SCALE, method="higher"))
        top = usual if display.clip and display.vmax is None and usual > scale.bottom else scale.top
        return display.model_copy(update={"vmin": scale.floor, "vmax": top})  # unchecked: a flat map has no range

    def __getitem__(self, place: int) -> Panel:
        like = self.extremes[0]
        assert like.map
        form = _numbers(like)
        self._file.seek(place * form.nbytes)
        values, *sinks = np.frombuffer(self._file.read(form.nbytes), np.float32).reshape(form.shape)
        return replace(like, map=replace(like.map, values=values), sinks=sinks[0] > 0 if sinks else None)


def _numbers(panel: Panel) -> np.ndarray:
    return np.array([panel.values] if panel.sinks is None else [panel.values, panel.sinks], np.float32)


class FramePainter:
    def __init__(self, reel: Reel, display: Display, size: tuple[int, int], words: str | None) -> None:
        """`size` is that of the frames that it is given. Without `words` there is no strip under them."""
        self._reel, self._display, self._size = reel, reel.on_one_scale(display), size
        like = reel.extremes[0]
        assert like.map
        self._to_pixels = np.tile(np.divide(size, like.scene.size), 2)
        self._box = np.rint(like.map.box * self._to_pixels).astype(int).tolist()
        seen = np.r_[
            np.maximum(like.map.box[:2], like.scene.seen[:2]), np.minimum(like.map.box[2:], like.scene.seen[2:])
        ]
        self._seen = tuple(np.rint(seen * self._to_pixels).astype(int).tolist())
        # Components cover the picture, so it stands beside them.
        self._is_beside = like.look == "rgb" and words is not None
        width = size[0] * (1 + self._is_beside)
        self._strip = None if words is None else _strip(Sheet([reel.extremes], display=self._display), words, width)

    def paint(self, place: int, rgb: np.ndarray) -> np.ndarray:
        panel = self._reel[place]
        sheet = Sheet([[panel]], display=self._display)
        photo = overlays.veiled(Image.fromarray(rgb), self._seen, max(self._size))
        photo = overlays.greyed(photo) if painting.is_greyed(sheet, panel) else photo
        left, top, right, bottom = self._box
        cover = painting.overlay_of(sheet, panel, max(right - left, bottom - top))
        is_cells = panel.look == "rgb" or not self._display.smooth
        size = max(1, right - left), max(1, bottom - top)
        cover = cv2.resize(cover, size, interpolation=cv2.INTER_NEAREST_EXACT if is_cells else cv2.INTER_LINEAR)
        photo.paste(layer := Image.fromarray(cover), (left, top), layer)
        painted = np.array(photo)
        for segments, colour in painting.lines_of(sheet, panel):
            points = np.rint((segments * self._size - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)
            ink = [255 * part for part in to_rgb(colour)]
            cv2.polylines(painted, list(points), False, ink, 1 + max(self._size) // 1000, cv2.LINE_AA, SUBPIXEL_BITS)
        painted = np.hstack([rgb, painted]) if self._is_beside else painted
        return painted if self._strip is None else np.vstack([painted, self._strip])


def _strip(sheet: Sheet, words: str, width: int) -> np.ndarray:
    """The words at the left and the colour bar at the right, or under them where the video is narrow."""
    em = max(SMALLEST_EM, round(width / EMS_ACROSS))
    font, bar = ImageFont.truetype(findfont("DejaVu Sans"), em), next(iter(sheet.bars()), None)
    words += " Rings are sinks." if bar and sheet.has_rings else ""
    low, high = bar.ends if bar else ("", "")
    gap, length = em // 2, 6 * em
    taken = round(font.getlength(low) + font.getlength(high)) + length + 2 * gap if bar else 0
    lines = [""]
    for word in words.split():
        if lines[-1] and font.getlength(f"{lines[-1]} {word}") > width - 2 * em:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".strip()
    lines += [""] if bar and font.getlength(lines[-1]) + taken + 3 * em > width else []
    pitch = 2 * round(0.7 * em)  # even, as H.264 needs the height to be
    strip = Image.new("RGB", (width, pitch * len(lines) + 2 * gap), GROUND)
    pen = ImageDraw.Draw(strip)
    for row, line in enumerate(lines):
        pen.text((em, middle := gap + pitch * row + pitch // 2), line, INK, font, "lm")
    if bar:
        start = width - em - round(font.getlength(high)) - gap - length
        strip.paste(Image.fromarray(bar.colours[None]).resize((length, 2 * (em // 3))), (start, middle - em // 3))
        pen.text((start - gap, middle), low, INK, font, "rm")
        pen.text((width - em, middle), high, INK, font, "rm")
    return np.asarray(strip)

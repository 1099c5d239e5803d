"""Sets a sheet of maps for print. It is laid out in inches, so the width and the type size are exact."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from vitviz.errors import VitvizError
from vitviz.options import Page
from vitviz.render.arrangement import GAP, LONGEST_UNBROKEN, arranged
from vitviz.render.canvas import PrintFigure, print_style
from vitviz.render.captions import caption_of
from vitviz.render.cut_sheets import CutSheet, flattened
from vitviz.render.lettering import LINE
from vitviz.render.panels import Panel
from vitviz.render.print_panel import FREQUENCY, TIME, Painter, key_mark, letter, tick_spectrogram
from vitviz.render.sheets import Bar, Sheet
from vitviz.render.tiles import shape_of

# In ems.
ASCENT, SPACE, BETWEEN_KEYS = 0.92, 0.35, 1.6
TICKS_BESIDE, TICKS_BELOW = 2.2, 1.3
BAR_LENGTH, SHORTEST_BAR, BAR_HEIGHT = 9, 4, 0.7


def draw_sheet(sheet: Sheet, page: Page) -> PrintFigure:
    with print_style(page):
        return _Typesetter(flattened(sheet), page).figure


@dataclass(frozen=True)
class _Piece:
    """A part of the key under the sheet."""

    width: float
    draw_at: Callable[[float], None]


class _Typesetter:
    """Works down the page; `y` is in inches from the top, and the height is known only at the end."""

    def __init__(self, sheet: Sheet, page: Page) -> None:
        self.sheet, self.page, self.em, self.figure = sheet, page, page.em, PrintFigure(page)
        self.y = 0.0
        self._texts: list[tuple[float, float, str, dict[str, Any]]] = []
        self._boxes: list[tuple[Axes, float, float, float, float]] = []
        self._painter = Painter(sheet)
        self._has_axes = not page.bare and all(panel.scene.is_spectrogram for panel in sheet.panels)
        self._line([(page.inches / 2, self.figure.title(page.inches))], after=SPACE * self.em)
        self._table()
        self._key()
        self._line([(page.inches / 2, self.figure.wrapped(sheet.footnote(), page.inches, 12))], before=SPACE * self.em)
        self.figure.caption, self.figure.numbers = caption_of(sheet, self.figure.name), sheet.numbers()
        self._finish()

    def _table(self) -> None:
        sheet, figure, em, shape = self.sheet, self.figure, self.em, self.sheet.tiles.shape
        headings = [panel.heading(figure.name) for panel in sheet.rows[0]]
        widths = [figure.width_of(figure.say(heading, 30, 1)) / em for heading in headings]
        way = arranged(len(sheet.rows), len(headings), shape, self.page.inches / em, widths, sheet.transpose)
        labels = sheet.row_labels or [""] * len(sheet.rows)
        say_labels = partial(figure.say_apart, labels)
        say_headings = partial(figure.say_apart, headings, endings=[panel.title for panel in sheet.rows[0]])
        say_above, say_beside = (say_labels, say_headings) if way.transposed else (say_headings, say_labels)
        # Labels beside the rows take room from the tiles, and so from themselves; they are wrapped as if for two lines.
        room = max(1, way.tile(self.page.inches / em, 2.7) * shape - SPACE)
        are_level = way.transposed and isinstance(sheet, CutSheet) and room < min(max(widths), LONGEST_UNBROKEN)
        sides = say_beside((LONGEST_UNBROKEN if are_level else room) * em)
        thickest = max(map(figure.width_of, sides)) / em + GAP if are_level else max(map(figure.height_of, sides)) / em
        of_axes = TICKS_BESIDE + LINE if self._has_axes else 0
        margin = thickest + (GAP if any(sides) else 0) + of_axes
        if (tile := way.tile(self.page.inches / em, margin) * em) <= 0:
            raise VitvizError(f"{self.page.font_size:g} pt type leaves no room for the maps; widen the figure.")
        tops, lines = say_above(tile), list(way.lines())
        for number, line in enumerate(lines):
            lefts = [way.left_of(place, tile / em, margin) * em for place in range(len(line))]
            self.y += GAP * em if number else 0
            if line[0][0] == 0:
                texts = [(x + tile / 2, tops[column]) for x, (_, column) in zip(lefts, line, strict=True)]
                self._line(texts, before=SPACE * em if number else 0, after=GAP * em / 2, lowered=True)
            for x, (row, _) in list(zip(lefts, line, strict=True))[:: way.per_band]:
                (self._level if are_level else self._upright)(
                    x - (GAP + of_axes) * em, self.y + tile * shape / 2, sides[row]
                )
            panels = [sheet.rows[column][row] if way.transposed else sheet.rows[row][column] for row, column in line]
            self._panels(panels, lefts, tile, way.per_band, is_last=line is lines[-1])
        if self._has_axes:
            self._name_axes(margin * em)

    def _name_axes(self, left: float) -> None:
        figure, full = self.figure, self.page.inches
        (_, _, top, _, _), (_, _, last, _, height) = self._boxes[0], self._boxes[-1]
        up = figure.say(FREQUENCY, full, 1)
        self._upright(left - TICKS_BESIDE * self.em, max(top + last + height, figure.width_of(up)) / 2, up)
        self._line([((left + full) / 2, figure.say(TIME, full - left, 1))])

    def _panels(self, panels: list[Panel], lefts: list[float], tile: float, per_block: int, *, is_last: bool) -> None:
        figure, height = self.figure, tile * self.sheet.tiles.shape
        for place, (x, panel) in enumerate(zip(lefts, panels, strict=True)):
            shape = shape_of(self.sheet.tiles.windows[panel])
            own = min(tile, height / shape)  # only a whole photo is smaller than its tile
            axes = self._axes(x + (tile - own) / 2, self.y + (height - own * shape) / 2, own, own * shape)
            self._painter.paint(axes, panel, own * self.page.dpi)
            letter(axes, panel, figure, own)
            if self._has_axes:
                sides = ("x" if is_last else "") + ("" if place % per_block else "y")
                tick_spectrogram(axes, panel, figure, (own / self.em, own * shape / self.em), sides)
        self.y += height + (TICKS_BELOW * self.em if self._has_axes and is_last else 0)
        notes = [self.sheet.notes(panel) for panel in panels]
        if all(figure.width_of(", ".join(parts)) <= tile for parts in notes):
            notes = [[", ".join(parts)] for parts in notes]
        texts = ["\n".join(filter(None, (figure.say(part, tile, 2) for part in parts))) for parts in notes]
        self._line([(x + tile / 2, text) for x, text in zip(lefts, texts, strict=True)], color="0.3")

    def _key(self) -> None:
        """The colour bars and the keys, centred on as few lines as hold them."""
        full, between = self.page.inches, BETWEEN_KEYS * self.em
        pieces = [piece for bar in self.sheet.bars() for piece in self._bar(bar)]
        pieces += [piece for words, colour in self.sheet.keys().items() if (piece := self._swatch(words, colour))]
        lines: list[list[_Piece]] = []
        for piece in [] if self.page.bare else pieces:
            if not lines or sum(one.width + between for one in lines[-1]) + piece.width > full:
                lines.append([])
            lines[-1].append(piece)
        self.y += SPACE * self.em if lines else 0
        for line in lines:
            x = (full - sum(piece.width + between for piece in line) + between) / 2
            for piece in line:
                piece.draw_at(x)
                x += piece.width + between
            self.y += LINE * self.em

    def _bar(self, bar: Bar) -> list[_Piece]:
        """On one line with its label, if there is room."""
        figure, em, full = self.figure, self.em, self.page.inches
        label, (low, high) = figure.say(bar.label, full), (figure.say(end, full / 2.5, 1) for end in bar.ends)
        ends = figure.width_of(low) + figure.width_of(high) + 2 * SPACE * em
        lead = figure.width_of(label) + em if label else 0
        is_inline = "\n" not in label and lead + ends + SHORTEST_BAR * em <= full
        lead = lead if is_inline else 0
        length = max(min(BAR_LENGTH * em, full - lead - ends), em / 2)

        def draw_at(x: float) -> None:
            start = x + lead + figure.width_of(low) + SPACE * em
            self._words(label if is_inline else "", x)
            self._words(low, x + lead)
            self._words(high, start + length + SPACE * em)
            axes = self._axes(start, self.y + (ASCENT - BAR_HEIGHT) * em, length, BAR_HEIGHT * em)
            axes.imshow(bar.colours[None], aspect="auto", interpolation="none")

        above = [] if is_inline else label.splitlines()
        lines = [_Piece(full, partial(self._words, text, ha="center", shift=full / 2)) for text in above]
        return [*lines, _Piece(lead + ends + length, draw_at)]

    def _swatch(self, words: str, colour: str | None) -> _Piece | None:
        em, text = self.em, self.figure.say(words, self.page.inches - 1.1 * self.em, 1)

        def draw_at(x: float) -> None:
            axes = self._axes(x, self.y + (ASCENT - BAR_HEIGHT) * em, BAR_HEIGHT * em, BAR_HEIGHT * em)
            axes.plot(0, 0, ms=0.65 * self.page.font_size, clip_on=False, **key_mark(colour))
            self._words(text, x + 1.1 * em)

        return _Piece(self.figure.width_of(text) + 1.1 * em, draw_at) if text else None

    def _words(self, text: str, x: float, shift: float = 0, ha: str = "left") -> None:
        self._texts.append((x + shift, self.y + ASCENT * self.em, text, {"ha": ha}))

    def _line(
        self,
        texts: Sequence[tuple[float, str]],
        before: float = 0,
        after: float = 0,
        *,
        lowered: bool = False,
        **style: Any,
    ) -> None:
        """Each is centred on its x. `lowered`: one of fewer lines stands at the foot, next to its tile."""
        if height := max(self.figure.height_of(text) for _, text in texts):
            for x, text in texts:
                top = self.y + before + (height - self.figure.height_of(text) if lowered else 0)
                for number, line in enumerate(text.splitlines()):
                    self._texts.append((x, top + (ASCENT + LINE * number) * self.em, line, {"ha": "center", **style}))
            self.y += before + height + after

    def _level(self, right: float, middle: float, text: str) -> None:
        """Beside a strip that is too low for upright words."""
        top = middle - self.figure.height_of(text) / 2
        for number, line in enumerate(text.splitlines()):
            self._texts.append((right, top + (ASCENT + LINE * number) * self.em, line, {"ha": "right"}))

    def _upright(self, right: float, middle: float, text: str) -> None:
        style = {"ha": "center", "rotation": 90, "rotation_mode": "anchor"}
        for number, line in enumerate(reversed(text.splitlines())):
            self._texts.append((right - (LINE - ASCENT + LINE * number) * self.em, middle, line, style))

    def _axes(self, *box: float) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
        axes.set_axis_off()
        self._boxes.append((axes, box[0], box[1], box[2], box[3]))
        return axes

    def _finish(self) -> None:
        width, height = self.page.inches, self.y
        self.figure.set_size_inches(width, height)
        for axes, x, y, across, down in self._boxes:
            axes.set_position((x / width, 1 - (y + down) / height, across / width, down / height))
        for x, baseline, text, style in self._texts:
            if text:
                self.figure.text(x / width, 1 - baseline / height, text, va="baseline", **style)

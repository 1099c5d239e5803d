"""A sheet of clips or volumes as flat tiles: a strip of slices, or three cuts through one place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vitviz.core.cuts import Cut, cuts_of, is_clip
from vitviz.core.grid import Map, Scene
from vitviz.core.trace import checked_index
from vitviz.errors import VitvizError
from vitviz.options import Display
from vitviz.render.arrangement import even_steps
from vitviz.render.cut_panels import Plane, centre_of, edges, index_at
from vitviz.render.overlays import seen_box
from vitviz.render.panels import QUERY_COLOUR, Cells, Panel, Quantity
from vitviz.render.plot_words import in_a_list
from vitviz.render.scales import Scale
from vitviz.render.sheets import Sheet
from vitviz.render.tiles import Tiles, shape_of

MOST_SLICES, MOST_TILES = 8, 1024
MOST_STACKED = 3
"""Up to this many panels of a volume get a row each. More stand side by side, with their cuts under them."""
SMALLEST_CUT = 512  # pixels, so that a coarse volume keeps its true proportions
SIDE_PLACES = ((0, 0.5), (0.5, 0), (1, 0.5), (0.5, 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class CutSheet(Sheet):
    """A row for each cut. Its scales and its numbers are those of the `whole` maps."""

    whole: Sheet
    shows_all: bool
    """Of each picture, whether the model saw it or not."""

    @cached_property
    def tiles(self) -> Tiles:
        """Never trimmed, since a tile that slid to keep its peak would look like motion."""
        windows = {one: (0, 0, *one.scene.size) if self.shows_all else seen_box(one.source) for one in self.panels}
        shapes = list(map(shape_of, windows.values()))
        return Tiles(float(np.clip(1, min(shapes), max(shapes))), windows, slides=False)

    def scale(self, panel: Panel) -> Scale:
        return self.whole.scale(panel.cut_from or panel)

    def scales_by_quantity(self) -> dict[Quantity, list[Scale]]:
        return self.whole.scales_by_quantity()

    def label_of(self, quantity: Quantity) -> str:
        return self.whole.label_of(quantity)

    def notes(self, panel: Panel) -> list[str]:
        return self.whole.notes(panel.cut_from) if panel.cut_from and panel in self.rows[-1] else []

    def footnote(self) -> str:
        return self.whole.footnote()

    def numbers(self) -> dict[str, np.ndarray]:
        return self.whole.numbers()


class _Focus(NamedTuple):
    """Where one picture is cut."""

    finest: Map
    """The map with the most slices."""
    place: np.ndarray
    """(slice, y, x), in fractions."""
    words: str
    other_slice: float | None = None
    """Where `place` is a sink, which may be a lesion as well as a blank corner: that of the highest other cell."""


def flattened(sheet: Sheet) -> Sheet:
    """A sheet of pictures stays as it is."""
    display, scenes = sheet.display, [panel.scene for panel in sheet.panels]
    if not any(scene.stack for scene in scenes):
        if display.slices or display.through:
            raise VitvizError("slices and through are for models of clips and volumes; leave them out.")
        return sheet
    if len({(scene.stack is None, is_clip(scene)) for scene in scenes}) > 1:
        raise VitvizError("A figure shows pictures, clips or volumes, not a mix of them; make one for each.")
    if any(len({panel.scene.stack and panel.scene.stack.axes for panel in row}) > 1 for row in sheet.rows):
        raise VitvizError("These traces of one volume differ in orientation; make a figure for each.")
    focuses = [_focus(row, display) for row in sheet.rows]
    is_strip = bool(display.slices) or (is_clip(scenes[0]) and not display.through)
    chosen = [_slices(focus, display) if is_strip else [] for focus in focuses]
    if len(set(map(len, chosen))) > 1:
        raise VitvizError("These differ in their number of slices; choose some with slices.")
    if (count := len(sheet.panels) * (len(chosen[0]) or 3)) > MOST_TILES:
        raise VitvizError(f"That makes {count:,} tiles and the limit is {MOST_TILES:,}; choose fewer maps or slices.")
    columns: list[list[Panel]] = []
    labels: list[tuple[str, ...]] = []
    names = sheet.row_labels or [""] * len(sheet.rows)
    for row, name, focus, slices in zip(sheet.rows, names, focuses, chosen, strict=True):
        cut: dict[Scene, dict[Plane, tuple[Scene, str]]] = {}
        for panel in row:
            if panel.scene not in cut:
                planes = _strip(panel.scene, focus, slices) if is_strip else _three(panel.scene, focus)
                cut[panel.scene] = {plane: (plane.scene(panel), label) for plane, label in planes.items()}
            columns.append(_column(sheet, panel, cut[panel.scene], name, with_sides=panel is row[0]))
            labels.append(tuple(label for _, label in cut[panel.scene].values()))
    if differ := len(set(labels)) > 1:
        columns = _labelled(columns, labels)
    first, *rest = labels[0]
    if is_strip:
        first = f"{'Frame' if is_clip(scenes[0]) else 'Slice'}{'s' if '–' in first else ''} {first}"
    return CutSheet(
        list(map(list, zip(*columns, strict=True))),
        _strip_words(focuses, chosen) if is_strip else _cut_words(focuses),
        display.changed(outline=False),
        () if differ else (first, *rest),
        transpose=is_strip or len(columns) <= MOST_STACKED,
        whole=sheet,
        shows_all=display.frame == "whole" or not is_strip,
    )


def _column(
    sheet: Sheet, panel: Panel, planes: dict[Plane, tuple[Scene, str]], name: str, *, with_sides: bool
) -> list[Panel]:
    title = ", ".join(filter(None, [panel.title, name]))
    return [
        replace(
            plane.panel(panel, scene, outline=sheet.display.outline),
            title=title,
            letters=tuple(zip(plane.cut.sides, SIDE_PLACES, strict=False)) if with_sides else (),
        )
        for plane, (scene, _) in planes.items()
    ]


def _labelled(columns: list[list[Panel]], labels: list[tuple[str, ...]]) -> list[list[Panel]]:
    """No heading holds for all, so the tiles' corners say it wherever it changes."""
    return [
        [replace(one, letters=(*one.letters, (label, (0, 1)))) for one, label in zip(column, own, strict=True)]
        if own != before
        else column
        for column, own, before in zip(columns, labels, [(), *labels], strict=False)
    ]


def _focus(row: Sequence[Panel], display: Display) -> _Focus:
    maps = [panel.map for panel in row if panel.map]
    finest = max(maps, key=lambda one: one.grid.shape[0])

    def at(on: Map, cell: tuple[int, ...] | np.ndarray, words: str) -> _Focus:
        return _Focus(finest, centre_of(on, cell), f"{words}({', '.join(map(str, cell))})")

    if cell := display.through:
        trace = row[0].trace
        on = trace.placed(np.zeros(trace.grid)) if trace else finest
        if not all(0 <= index < count for index, count in zip(cell, on.grid.shape, strict=True)):
            raise VitvizError(f"Patch {cell} is not on the {on.grid} grid; give {on.grid.axes}, counting from 0.")
        return at(on, cell, "patch ")
    for mark in (mark for panel in row for mark in panel.marks):
        if isinstance(mark, Cells) and mark.colour == QUERY_COLOUR:
            return at(mark.map, np.argwhere(mark.map.values)[0], "the query ")
    for panel in (panel for panel in row if panel.is_scalar):
        peak = max(panel.maps, key=lambda part: part.top(clip=False)).peak_cell(clip=False)
        assert panel.map
        focus = at(panel.map, peak, f"the {'first ' if len(maps) > 1 else ''}map's peak ")
        other = max(panel.maps, key=lambda part: part.top(clip=display.clip)).peak_cell(clip=display.clip)
        if other == peak:
            return focus
        words = f"{focus.words}, a sink, and the peak outside the sinks {other}"
        return focus._replace(words=words, other_slice=centre_of(panel.map, other)[0])
    for panel in (panel for panel in row if panel.map and panel.look == "region" and panel.values.any()):
        cells = np.argwhere(panel.values)
        assert panel.map
        return at(panel.map, cells[np.square(cells - cells.mean(0)).sum(1).argmin()], "the mask's middle ")
    return at(finest, np.array(finest.grid.shape) // 2, "the middle ")


def _slices(focus: _Focus, display: Display) -> list[int]:
    """By default evenly spread, with the nearest moved onto the query or the peaks."""
    count = focus.finest.grid.shape[0]
    if isinstance(display.slices, tuple):
        return [checked_index(index, count, "Slice") for index in display.slices]
    others = even_steps(count, count if display.slices == "all" else MOST_SLICES)
    start, end = edges(focus.finest.grid, focus.finest.scene)[:, 0]
    places = focus.place[0], focus.other_slice or focus.place[0]
    kept = sorted({index_at((place - start) / (end - start), count) for place in places})
    for index in kept:
        others.remove(min(others, key=lambda other: abs(other - index)))
    return sorted(others + kept)


def _strip(scene: Scene, focus: _Focus, slices: Sequence[int]) -> dict[Plane, str]:
    assert scene.stack
    cut, numbers = next(cut for cut in cuts_of(scene) if cut.through == 0), scene.stack.numbers
    size = _sizes(scene, [cut])[0] if scene.stack.axes or scene.stack.spacing else scene.size
    ends = edges(focus.finest.grid, focus.finest.scene)[:, 0]
    bounds = np.linspace(ends[0], ends[1], focus.finest.grid.shape[0] + 1)
    planes = {}
    for start, end in (bounds[index : index + 2] for index in slices):
        first, last = numbers[int(start * len(numbers) + 1e-6)], numbers[index_at(end, len(numbers))]
        planes[Plane(scene, cut, (start + end) / 2, size, size)] = str(first) if first == last else f"{first}–{last}"
    return planes


def _three(scene: Scene, focus: _Focus) -> dict[Plane, str]:
    assert scene.stack
    cuts = cuts_of(scene)
    sizes = _sizes(scene, cuts)
    tile = max(width for width, _ in sizes), max(height for _, height in sizes)
    numbers = scene.stack.numbers, range(scene.size[1]), range(scene.size[0])
    planes = {}
    for cut, size in zip(cuts, sizes, strict=True):
        at, own = focus.place[cut.through], numbers[cut.through]
        at = at if cut.through else focus.other_slice or at
        name = "Frame" if is_clip(scene) and cut.through == 0 else cut.name
        planes[Plane(scene, cut, at, size, tile)] = name if cut.sides else f"{name} {own[index_at(at, len(own))]}"
    return planes


def _sizes(scene: Scene, cuts: Sequence[Cut]) -> list[tuple[int, int]]:
    """(width, height) of each in pixels, at one scale."""
    scale = max(SMALLEST_CUT, *scene.size) / max(max(cut.extent) for cut in cuts)
    return [(max(1, round(cut.extent[1] * scale)), max(1, round(cut.extent[0] * scale))) for cut in cuts]


def _strip_words(focuses: Sequence[_Focus], chosen: Sequence[Sequence[int]]) -> str:
    finest, shown = focuses[0].finest, len(set(chosen[0]))
    count, noun = finest.grid.shape[0], "frames" if is_clip(finest.scene) else "slices"
    which = "" if shown == count else f" Of the {count} steps, {shown} are shown."
    under = "; a map of several lies on the middle one" if count < finest.scene.filled[0] else ""
    return f"Columns are {noun}, numbered from 0{under}.{which}{_sides_words(focuses)}"


def _cut_words(focuses: Sequence[_Focus]) -> str:
    places = in_a_list(list(dict.fromkeys(focus.words for focus in focuses)))
    return f"The cuts pass through {places}.{_sides_words(focuses)}"


def _sides_words(focuses: Sequence[_Focus]) -> str:
    stacks = [stack for focus in focuses if (stack := focus.finest.scene.stack)]
    return " The orientation is radiological." if all(stack.axes for stack in stacks) else ""

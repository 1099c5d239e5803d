"""A sheet of maps as data: its panels, their colour scales and its numbers. Nothing is drawn here."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from vitviz.errors import VitvizError
from vitviz.options import Display
from vitviz.render import overlays
from vitviz.render.formulas import as_read
from vitviz.render.panels import Panel, Quantity
from vitviz.render.scales import LOG_DECADES, Scale, short_number
from vitviz.render.tiles import Tiles, tiles_of

SINK_KEY = "Sink, above the scale"
DARKENED_BY = 2


@dataclass(frozen=True, eq=False)
class Bar:
    label: str
    ends: tuple[str, str]
    colours: np.ndarray
    """[step, (r, g, b)]"""


@dataclass(frozen=True, eq=False)
class Sheet:
    rows: list[list[Panel]]
    """One for each picture."""
    description: str = ""
    display: Display = field(default_factory=Display)
    row_labels: tuple[str, ...] = ()
    transpose: bool | None = None
    """Pictures side by side, and a row for each column. None: whichever fills the page better."""
    shared_top: float | None = None
    """The top of a shared scale, where it is shared with maps that are not on the sheet."""
    of_averages: bool = False
    """Its rows are no pictures, so its caption does not count them."""

    def __post_init__(self) -> None:
        if self.display.log and self.coloured and all(self._is_signed(panel) for panel in self.coloured):
            raise VitvizError("A log scale cannot show negative values; leave log out.")

    @cached_property
    def panels(self) -> list[Panel]:
        return [panel for row in self.rows for panel in row]

    @cached_property
    def maps(self) -> list[Panel]:
        return [panel for panel in self.panels if panel.map]

    @cached_property
    def coloured(self) -> list[Panel]:
        """The maps whose values are shown on a scale."""
        return [part for panel in self.maps if panel.look in ("heatmap", "colors") for part in panel.maps]

    @cached_property
    def tiles(self) -> Tiles:
        return tiles_of(self.rows, whole=self.display.frame == "whole", clip=self.display.clip)

    def display_of(self, quantity: Quantity) -> Display:
        return self.display.changed(**dict(quantity.own_display)) if quantity.own_display else self.display

    def label_of(self, quantity: Quantity) -> str:
        """With its columns' headings, where another colour bar has the same name."""
        if len({panel.quantity for panel in self.coloured if panel.quantity.name == quantity.name}) == 1:
            return quantity.name
        headings = dict.fromkeys(panel.heading() for panel in self.coloured if panel.quantity == quantity)
        return f"{quantity.name} ({', '.join(headings)})"

    def _is_shared(self, quantity: Quantity) -> bool:
        return self.display_of(quantity).shares_a_scale

    def scale(self, panel: Panel) -> Scale:
        if panel.look != "brightness":
            return self._scales[panel]
        # The paper divides by the maximum, which does until sinks would leave the rest dark.
        highest, without_sinks = panel.top(clip=False), panel.top(clip=self.display.clip)
        return Scale(without_sinks if highest > DARKENED_BY * without_sinks else highest)

    @cached_property
    def _scales(self) -> dict[Panel, Scale]:
        groups: dict[Quantity | Panel, list[Panel]] = {}
        for panel in self.coloured:
            groups.setdefault(panel.quantity if self._is_shared(panel.quantity) else panel, []).append(panel)
        return {panel: scale for panels in groups.values() for scale in [self._scale_of(panels)] for panel in panels}

    def _scale_of(self, panels: list[Panel]) -> Scale:
        display, signed = self.display_of(panels[0].quantity), self._is_signed(panels[0])
        lowest, highest = min(panel.values.min() for panel in panels), max(panel.values.max() for panel in panels)
        log, floor = display.log and not signed, display.vmin
        top = max(self.shared_top or 0, floor or 0, *(panel.top(clip=display.clip) for panel in panels))
        top = top if display.vmax is None else display.vmax
        if floor is None and panels[0].quantity.from_minimum and not log and display.vmax is None:
            floor = float(lowest)
        scale = Scale(top, log, signed, bool(highest > top), floor)
        return replace(scale, clipped_below=bool(lowest < scale.bottom))

    def _is_signed(self, panel: Panel) -> bool:
        display = self.display_of(panel.quantity)
        vmin, vmax = display.vmin, display.vmax
        return panel.quantity.signed if vmin is None else vmin < 0 and (vmax is None or vmax > 0)

    def ringed(self, panel: Panel) -> np.ndarray:
        """[sink, (row, col)]: those that lie beyond the panel's scale."""
        on_a_scale = panel.look in ("heatmap", "colors", "brightness")
        if not (self.display.clip and on_a_scale):
            return np.empty((0, 2), int)
        beyond = [part.sinks & (part.sizes > self.scale(part).top) for part in panel.maps if part.sinks is not None]
        return np.argwhere(np.any(beyond, axis=0)) if beyond else np.empty((0, 2), int)

    @cached_property
    def has_rings(self) -> bool:
        return any(len(self.ringed(panel)) for panel in self.maps)

    def scales_by_quantity(self) -> dict[Quantity, list[Scale]]:
        """One for each map, or the one that they share."""
        scales: dict[Quantity, list[Scale]] = {}
        for panel in self.coloured:
            scales.setdefault(panel.quantity, []).append(self.scale(panel))
        return {quantity: own[:1] if self._is_shared(quantity) else own for quantity, own in scales.items()}

    def colours(self, quantity: Quantity, scale: Scale) -> np.ndarray:
        return overlays.rgba_table(self.display_of(quantity).cmap, self.display.opacity, signed=scale.signed)

    def bars(self) -> list[Bar]:
        shown = {panel.quantity for panel in self.maps if panel.look == "heatmap"}
        return [self._bar(quantity, own) for quantity, own in self.scales_by_quantity().items() if quantity in shown]

    def _bar(self, quantity: Quantity, scales: list[Scale]) -> Bar:
        scale, is_one = scales[0], len(scales) == 1
        table = self.colours(quantity, scale)
        if is_one and scale.signed:  # a fixed range may reach farther one way
            low, high = scale.fraction(np.array([scale.bottom, scale.top]))
            table = overlays.looked_up(table, np.linspace(low, high, len(table)))
        label = f"{self.label_of(quantity)}, log scale" if scale.log else self.label_of(quantity)
        return Bar(
            label, scale.ends() if is_one else (_own_bottom(scales), "each map's max"), overlays.over_grey(table)
        )

    def keys(self) -> dict[str, str | None]:
        """What stands beside the bars: each label's colour, or None for a sink's ring."""
        parts = next((panel.parts for panel in self.maps if panel.parts), ())
        keys: dict[str, str | None] = dict(zip((part.title for part in parts), overlays.HEAD_COLOURS, strict=False))
        return keys | ({SINK_KEY: None} if self.has_rings else {})

    def notes(self, panel: Panel) -> list[str]:
        """What stands under a panel, if the author asks for it."""
        if not (self.display.notes and panel.is_scalar) or panel.parts:
            return []
        notes = (
            [f"min {short_number(panel.values.min())}"] if panel.quantity.from_minimum or panel.values.min() < 0 else []
        )
        notes.append(f"max {short_number(panel.values.max())}")
        if len(self.ringed(panel)) and not self._is_shared(panel.quantity):
            notes.append(f"scale to {short_number(self.scale(panel).top)}")
        return notes + ([f"extra {panel.extra_share:.0%}"] if panel.extra_share is not None else [])

    def footnote(self) -> str:
        """What even a bare figure must say."""
        off = sorted({head for panel in self.panels if panel.trace for head in panel.trace.heads_off})
        return f"Heads switched off (layer.head): {', '.join(f'{a}.{b}' for a, b in off)}." if off else ""

    def numbers(self) -> dict[str, np.ndarray]:
        """The maps themselves, each with the box where it lies and the names of its row and column."""
        rows = [[part for panel in row for part in panel.maps] for row in self.rows]
        numbers = {
            "pictures": np.array([row[0].scene.name for row in self.rows]),
            "columns": np.array([panel.saved_as or as_read(panel.heading()) for panel in rows[0]]),
        }
        for down, row in enumerate(rows):
            for across, panel in enumerate(row):
                numbers[f"map_{down}_{across}"] = panel.values
                numbers[f"box_{down}_{across}"] = np.array(panel.map and panel.map.box)
        return numbers


def _own_bottom(scales: list[Scale]) -> str:
    scale, at_most = scales[0], "≤ " if any(scale.clipped_below for scale in scales) else ""
    if scale.signed:
        return "−max"
    if scale.log:
        return f"{at_most}max ÷ {10**LOG_DECADES}"
    return f"{at_most}0" if scale.floor is None else "min"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"

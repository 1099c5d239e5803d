"""A sheet of maps as data: its panels, their colour scales, its words and its numbers. Nothing is drawn here."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from vitviz.analysis.masks import mass_mask
from vitviz.core.grid import Map
from vitviz.core.trace import Trace
from vitviz.options import Display
from vitviz.render import overlays
from vitviz.render.overlays import Scale, short_number

FLATTENED_BY = 2  # a sink this many times above all other patches leaves them half of the colours
WHITE, QUERY_COLOUR = "#ffffff", "#00e5ff"

Lines = tuple[np.ndarray, str]
"""[segment, end, (x, y)] in fractions of the picture, and their colour."""


@dataclass(frozen=True, eq=False)
class Panel:
    trace: Trace
    title: str = ""
    map: Map | None = None
    """None for the picture alone."""
    sinks: np.ndarray | None = None
    extra_share: float | None = None
    marks: tuple[Lines, ...] = ()

    @property
    def values(self) -> np.ndarray | None:
        return self.map.values if self.map else None

    def top(self, *, clip: bool) -> float:
        if self.values is None:
            return 0
        return float(abs(self.values[~self.sinks] if clip and self.sinks is not None else self.values).max())


@dataclass(frozen=True, eq=False)
class Sheet:
    rows: list[list[Panel]]
    quantity: str
    description: str
    display: Display = field(default_factory=Display)
    signed: bool = False
    brightness: bool = False
    from_minimum: bool = False
    """Rollout gives every patch a large share; a scale from zero would spend half its colours on that."""
    quiet: bool = False
    """No notes under the panels."""
    shared_top: float | None = None
    """The top of a shared scale, where it is shared with maps that are not on the sheet."""

    @cached_property
    def maps(self) -> list[Panel]:
        return [panel for row in self.rows for panel in row if panel.values is not None]

    @property
    def cmap(self) -> str:
        return overlays.DIVERGING if self.signed else self.display.cmap or "inferno"  # type: ignore[return-value]

    @property
    def one_scale(self) -> bool:
        return self.display.scale == "shared" or len(self.maps) == 1

    @property
    def flattened(self) -> bool:
        """Whether a few sink patches take most of some map's colours."""
        return any(panel.top(clip=False) > FLATTENED_BY * panel.top(clip=True) for panel in self.maps)

    @cached_property
    def _top_of_all(self) -> float:
        return self.shared_top or max(panel.top(clip=self.display.clip) for panel in self.maps)

    def scale(self, panel: Panel) -> Scale:
        shared = self.display.scale == "shared" and not self.brightness
        top = self._top_of_all if shared else panel.top(clip=self.display.clip)
        log = self.display.log and not self.signed and not self.brightness
        lowest = (float(np.min(one.values)) for one in (self.maps if shared else [panel]) if one.values is not None)
        return Scale(top, log, self.signed, panel.top(clip=False) > top, min(lowest) if self._ranged else 0)

    @property
    def _ranged(self) -> bool:
        return self.from_minimum and not self.brightness and not self.display.log

    def bar(self) -> tuple[Scale, str] | None:
        """The colour bar's scale and label."""
        if self.brightness or not self.maps:
            return None
        scales = [self.scale(panel) for panel in self.maps]
        clipped = any(scale.clipped for scale in scales)
        each = ", within each map's range" if self._ranged else f" ÷ each map's {self._peak}"
        label = self.quantity if self.one_scale else self.quantity + each
        if scales[0].log:
            label += ", log scale"
        if clipped:
            label += ", sink patches clipped"
        scale = scales[0] if self.one_scale else replace(scales[0], top=1, floor=0)
        return replace(scale, clipped=clipped), label

    @cached_property
    def _peak(self) -> str:
        return "top" if any(self.scale(panel).clipped for panel in self.maps) else "max"

    def notes(self, panel: Panel) -> list[str]:
        """What stands under a panel."""
        if self.quiet:
            return []
        own_top = panel.values is not None and not self.one_scale and not self.brightness
        notes = [f"min {short_number(self.scale(panel).floor)}"] if own_top and self._ranged else []
        notes += [f"{self._peak} {short_number(self.scale(panel).top)}"] if own_top else []
        return notes + ([f"extra {panel.extra_share:.0%}"] if panel.extra_share is not None else [])

    def footnote(self) -> str:
        """What a reader must know to read the maps rightly."""
        off = sorted({head for row in self.rows for panel in row for head in panel.trace.heads_off})
        parts = [f"Heads switched off (layer.head): {', '.join(f'{a}.{b}' for a, b in off)}."] if off else []
        if self.brightness and any(self.scale(panel).clipped for panel in self.maps):
            parts.append("Sink patches are clipped.")
        return " ".join(parts)

    def overlay(self, panel: Panel, side: int = overlays.SMOOTH_SIDE) -> np.ndarray | None:
        if panel.values is None:
            return None
        fractions = self.scale(panel).fraction(panel.values)
        if self.brightness:
            return overlays.shadow(fractions)
        return overlays.heatmap(fractions, self.cmap, self.display.opacity, smooth=self.display.smooth, side=side)

    def lines(self, panel: Panel) -> list[Lines]:
        """The mass outline, and the panel's own marks."""
        if not (self.display.outline and panel.map):
            return list(panel.marks)
        outline = overlays.outline_of(mass_mask(panel.map.values.clip(min=0)))
        return [(overlays.on_picture(outline, panel.map.grid, panel.map.scene), WHITE), *panel.marks]

    def numbers(self) -> dict[str, np.ndarray]:
        """The maps themselves, each with the box where it lies and the names of its row and column."""
        numbers = {
            "pictures": np.array([row[0].trace.name for row in self.rows]),
            "columns": np.array([panel.title for panel in self.rows[0] if panel.values is not None]),
        }
        for down, row in enumerate(self.rows):
            for across, panel in enumerate(panel for panel in row if panel.values is not None):
                numbers[f"map_{down}_{across}"] = np.asarray(panel.values)
                numbers[f"box_{down}_{across}"] = np.array(panel.map and panel.map.box)
        return numbers

    def caption(self) -> str:
        traces = [panel.trace for row in self.rows for panel in row]
        sizes: dict[str, set[str]] = {}
        for trace in traces:
            sizes.setdefault(trace.model_name, set()).add("{}×{}".format(*trace.input.shape[1:]))
        models = " and ".join(f"{name} at {', '.join(sorted(size))} px" for name, size in sizes.items())
        parts = [f"{self.description} {models}; {counted(len(self.rows), 'picture')}."]
        if bar := self.bar():
            parts.append(f"Colour: {bar[1][0].lower()}{bar[1][1:]}.")
        if self.brightness:
            parts.append("Brightness is the map, blurred by one patch and divided by its maximum.")
        if any(panel.extra_share is not None for panel in self.maps):
            parts.append("Extra: the share of attention on tokens that are not patches.")
        if self.display.outline:
            parts.append("Outlines hold 60% of each map.")
        if any(
            not np.allclose(trace.scene.fractions(overlays.seen_box(trace)), (0, 0, 1, 1), atol=5e-3)
            for trace in traces
        ):
            parts.append("The model did not see the greyed border.")
        return " ".join([*parts, self.footnote()]).strip()


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"

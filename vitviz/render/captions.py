"""A sheet's caption. It holds the conventions and sizes, so that the figure itself needs few words."""

from collections.abc import Sequence

from vitviz.analysis.masks import DINO_MASS
from vitviz.core.grid import Scene
from vitviz.render.cut_sheets import CutSheet
from vitviz.render.file_words import how_read
from vitviz.render.panels import WHITE, Cells, Naming, Panel, Quantity
from vitviz.render.plot_words import in_a_list, noun_of, size_of
from vitviz.render.scales import LOG_DECADES, Scale, short_number
from vitviz.render.sheets import Sheet, counted

LOOKS = {
    "brightness": "Brightness is the map, blurred by half a patch and divided by its maximum.",
    "masks": f"Masks are the fewest patches that hold {DINO_MASS:.0%} of the attention to patches "
    "(Caron et al., 2021).",
    "colors": "Each head has its own colour, and each place takes that of the heads that are highest there.",
}


def caption_of(drawn: Sheet, name: Naming) -> str:
    sheet = drawn.whole if isinstance(drawn, CutSheet) else drawn
    looks = {panel.look for panel in sheet.maps if not panel.quantity.is_opacity}
    parts = [
        sheet.description,
        *_columns(sheet, name),
        "" if sheet.of_averages else _models(sheet, name),
        "" if drawn is sheet else drawn.description,
        how_read(panel.scene for panel in sheet.panels),
        *(words for look, words in LOOKS.items() if look in looks),
        *(_scale(sheet, quantity, scales) for quantity, scales in sheet.scales_by_quantity().items()),
        _rings(drawn),
        _windows(sheet),
        _extra_tokens(sheet),
        f"Outlines hold {DINO_MASS:.0%} of each map." if sheet.display.outline and "heatmap" in looks else "",
        _framing(drawn, noun_of(sheet.panels[0].scene)),
        sheet.footnote(),
    ]
    return " ".join(filter(None, parts))


def _columns(sheet: Sheet, name: Naming) -> list[str]:
    """Columns that show the same are described once."""
    several = len({model for panel in sheet.maps for model in panel.models}) > 1
    described: dict[str, list[str]] = {}
    for column in zip(*sheet.rows, strict=True):
        first = column[0]
        about = "; or ".join(dict.fromkeys(panel.about for panel in column if panel.about))
        if about and several and not first.names_models:
            about += f" ({' minus '.join(map(name, first.models))})"
        if about:
            described.setdefault(about, []).append(name(first.heading(name)))
    if [len(headings) for headings in described.values()] == [sum(bool(panel.map) for panel in sheet.rows[0])]:
        return [f"{about}." for about in described]
    return [f"{' and '.join(headings)}: {about[0].lower()}{about[1:]}." for about, headings in described.items()]


def _models(sheet: Sheet, name: Naming) -> str:
    scenes: dict[str, list[Scene]] = {}
    for trace in (panel.trace for panel in sheet.panels if panel.trace):
        scenes.setdefault(trace.model_name, []).append(trace.scene)
    alike: dict[str, list[str]] = {}
    for model, own in scenes.items():
        alike.setdefault(size_of(own), []).append(name(model))
    models = (f"{in_a_list(names)} at {size}" for size, names in alike.items())
    return "; ".join([*models, counted(len(sheet.rows), noun_of(sheet.panels[0].scene))]) + "."


def _scale(sheet: Sheet, quantity: Quantity, scales: list[Scale]) -> str:
    scale = scales[0]
    subject = sheet.label_of(quantity) if len(sheet.scales_by_quantity()) > 1 else "Colour"
    subject = "Opacity" if quantity.is_opacity else subject
    kind = "log scale" if scale.log else "linear scale"
    if (scene := sheet.panels[0].scene).stack:
        kind += f" for the whole {noun_of(scene)}" if len(scales) > 1 or len(sheet.rows) == 1 else ""
    if len(scales) == 1:
        low, high = scale.ends()
        shared = ", shared with all heads of the model" if sheet.shared_top and sheet.display.vmax is None else ""
        return f"{subject}: {'one' if len(sheet.coloured) > 1 else 'a'} {kind} from {low} to {high}{shared}."
    tops = f"({_span([short_number(own.top) for own in sorted(scales, key=lambda own: own.top)])})"
    if scale.signed:
        extent = "symmetric about 0 up to its largest magnitude"
    elif scale.log:
        extent = f"over the {LOG_DECADES} decades below its maximum"
    else:
        extent = f"from {'0' if scale.floor is None else 'its minimum'} to its maximum"
    hidden = not (scale.signed or scale.log) and any(own.clipped_below for own in scales)
    return f"{subject}: each map has its own {kind}, {extent} {tops}" + (
        "; negative values are not shown." if hidden else "."
    )


def _rings(sheet: Sheet) -> str:
    if not sheet.has_rings:
        return ""
    highest = max(part.top(clip=False) for panel in sheet.maps if len(sheet.ringed(panel)) for part in panel.maps)
    return f"Rings mark attention sinks, which do not set the scale; they reach {short_number(highest)}."


def _windows(sheet: Sheet) -> str:
    has_window = any(isinstance(mark, Cells) and mark.colour == WHITE for panel in sheet.maps for mark in panel.marks)
    return "A white outline is the query's window, outside which it cannot look." if has_window else ""


def _extra_tokens(sheet: Sheet) -> str:
    maps: list[Panel] = [part for panel in sheet.maps for part in panel.maps]
    if not (shares := sorted(panel.extra_share for panel in maps if panel.extra_share is not None)):
        return ""
    percents = [f"{share:.0%}" if share >= 0.005 else "under 1%" for share in shares]
    extent = "1% at most" if percents[-1] == "1%" != percents[0] else _span(percents)
    called = ", marked extra," if sheet.display.notes else ""
    return f"Attention to tokens that are not patches{called} is not drawn ({extent})."


def _framing(sheet: Sheet, noun: str) -> str:
    tiles = sheet.tiles
    facts = {
        "cropped to what the model saw": tiles.hides_unseen,
        "trimmed to equal tiles": tiles.trims,
    }
    parts = {
        f"{noun.capitalize()}s are {' and '.join(fact for fact in facts if facts[fact])}.": any(facts.values()),
        "Some tiles are shifted to keep their map's peak.": tiles.slides,
        "Some sinks lie outside the tiles.": tiles.hides_a_sink,
        "The model did not see the greyed border.": tiles.shows_unseen,
    }
    return " ".join(words for words, holds in parts.items() if holds)


def _span(ordered: Sequence[str]) -> str:
    return " to ".join(dict.fromkeys([ordered[0], ordered[-1]]))

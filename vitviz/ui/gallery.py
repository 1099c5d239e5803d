"""A sheet of maps on the page. The browser lays each map over the photo, so both stay sharp and a rerun is quick."""

import math
from collections.abc import Sequence
from html import escape
from types import SimpleNamespace

import cv2
import numpy as np
import streamlit as st

from vitviz.images import Box
from vitviz.render import overlays, painting
from vitviz.render.arrangement import PANORAMA
from vitviz.render.cut_sheets import CutSheet, flattened
from vitviz.render.formulas import as_read
from vitviz.render.panels import WHITE, Lines, Panel
from vitviz.render.sheets import Bar, Sheet
from vitviz.render.tiles import shape_of

PATH_STEPS = 4000  # across a picture
LETTERS_BESIDE = 18  # on one line beside a tile
TALLEST_CUT, CUTS_ABREAST = 23, 8  # percent of the window's height; tiles


def png_url(pixels: np.ndarray) -> str:
    channels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGRA if pixels.shape[-1] == 4 else cv2.COLOR_RGB2BGR)
    return overlays.data_url(cv2.imencode(".png", channels)[1].tobytes(), "png")


def show_picture(pixels: np.ndarray, alt: str) -> None:
    st.html(f'<img class="whole cells" alt="{escape(alt)}" src="{png_url(pixels)}">')


def colour_bar(bar: Bar) -> str:
    (low, high), colours = bar.ends, png_url(bar.colours[None])
    return f'<div class="bar"><b>{_text(bar.label)}</b><span>{low}<img alt="" src="{colours}">{high}</span></div>'


def show_sheet(sheet: Sheet, *, flow: int | None = None, tallest: int = 52) -> None:
    """As a table, or wrapped at `flow` pixels a panel. `tallest` is in percent of the window's height."""
    if is_cut := isinstance(sheet := flattened(sheet), CutSheet):
        flow, tallest = None, min(tallest, TALLEST_CUT)
    jpegs = {panel: overlays.photo_jpeg(panel.source, window) for panel, window in sheet.tiles.windows.items()}
    # On its own, so that the browser is not sent the photos again when only the maps change.
    photos = (
        f".{_photo_class(jpeg)}::before{{background-image:url({overlays.data_url(jpeg, 'jpeg')})}}"
        for jpeg in dict.fromkeys(jpegs.values())
    )
    greyed = f".photo.greyed::before{{filter:grayscale(1) brightness({overlays.DIMMED})}}"
    _show_long(f"<style>{greyed}{''.join(photos)}</style>")
    tiles = {panel: _tile(sheet, panel, jpegs[panel], 3 * tallest) for panel in sheet.panels}
    widest = f"{tallest / sheet.tiles.shape:.4g}vh"
    if flow:
        narrowest = f"min({flow}px,45%)" if sheet.tiles.shape > PANORAMA else f"min({3 * flow}px,100%)"
        cells = [
            f"<figure><figcaption>{_text(one.heading())}</figcaption>{tile}</figure>" for one, tile in tiles.items()
        ]
        columns = f"repeat(auto-fit,minmax({narrowest},1fr))"
        style = f"grid-template-columns:{columns};max-width:calc({len(cells)}*{widest})"
    else:
        cells, style = _table(sheet, tiles, widest, CUTS_ABREAST if is_cut else len(tiles))
    keys = [colour_bar(bar) for bar in sheet.bars()]
    keys += [_key(words, colour) for words, colour in sheet.keys().items()]
    keys += [f"<div>{escape(footnote)}</div>"] if (footnote := sheet.footnote()) else []
    keys += [f"<div>{escape(sheet.description)}</div>"] if is_cut else []
    _show_long(f'<div class="sheet" style="{style}">{"".join(cells)}</div><div class="keys">{"".join(keys)}</div>')


def _show_long(html: str) -> None:
    """Given a plain string, Streamlit would first search all of its pictures' letters for indentation."""
    st.html(SimpleNamespace(_repr_html_=lambda: html))


def _table(sheet: Sheet, tiles: dict[Panel, str], widest: str, most: int) -> tuple[list[str], str]:
    """The cells of a CSS grid, with labels at its edges, and its style. More than `most` columns wrap into bands."""
    above, beside = [panel.heading() for panel in sheet.rows[0]], list(sheet.row_labels) or [""] * len(sheet.rows)
    rows: list[Sequence[Panel]] = list(sheet.rows)
    if sheet.transpose:
        above, beside, rows = beside, above, list(zip(*rows, strict=True))
    is_strip = isinstance(sheet, CutSheet) and not sheet.shows_all  # too low for upright words
    cells, across = [], math.ceil(len(above) / math.ceil(len(above) / most))
    for band in (slice(first, first + across) for first in range(0, len(above), across)):
        cells += ['<span class="side"></span>', *(f"<figcaption>{_text(label)}</figcaption>" for label in above[band])]
        for label, row in zip(beside, rows, strict=True):
            cells.append(f'<span class="side{" level" if is_strip else ""}">{_text(label)}</span>')
            cells += [f"<figure>{tiles[panel]}</figure>" for panel in row[band]]
    # A fixed width, since one found from the labels would depend on the tiles' height, and that on it.
    margin = 4.5 if is_strip else 1.4 * min(2, math.ceil(max(map(len, beside)) / LETTERS_BESIDE))
    return cells, f"grid-template-columns:{margin:g}rem repeat({across},minmax(0,{widest}))"


def _text(words: str) -> str:
    return escape(as_read(words))


def _key(words: str, colour: str | None) -> str:
    return f'<div><i style="{f"background:{colour}" if colour else "border-radius:50%"}"></i>{_text(words)}</div>'


def _photo_class(jpeg: bytes) -> str:
    return f"photo{hash(jpeg) % 2**48}"


def _tile(sheet: Sheet, panel: Panel, jpeg: bytes, side: int) -> str:
    window, layers = sheet.tiles.windows[panel], []
    if panel.map:
        pixels = painting.overlay_of(sheet, panel, side)  # the browser smooths the rest of the way
        look = "cells" if pixels.shape[:2] == panel.map.grid.shape else "smooth"
        place, about = _place(panel.map.box, window), _text(panel.heading())
        layers.append(f'<img class="{look}" alt="{about}" style="{place}" src="{png_url(pixels)}">')
    if lines := painting.lines_of(sheet, panel):
        layers.append(f'<img alt="" style="{_place((0, 0, *panel.scene.size), window)}" src="{_svg_url(lines)}">')
    for words, (x, y) in panel.letters:
        layers.append(f'<b style="left:{x:.0%};top:{y:.0%};translate:{-x:.0%} {-y:.0%}">{escape(words)}</b>')
    shape, own = sheet.tiles.shape, shape_of(window)
    classes = f"photo {_photo_class(jpeg)}" + (" greyed" if painting.is_greyed(sheet, panel) else "")
    notes = escape(" · ".join(sheet.notes(panel)))
    return (
        f'<div class="tile" style="aspect-ratio:{1 / shape:.5f}">'
        f'<div class="{classes}" style="width:{min(1, shape / own):.3%};height:{min(1, own / shape):.3%}">'
        f"{''.join(layers)}</div></div><small>{notes}</small>"
    )


def _place(box: Box, window: Box) -> str:
    left, top, right, bottom = np.subtract(box, window[:2] * 2) / np.tile(np.subtract(window[2:], window[:2]), 2)
    return f"left:{left:.4%};top:{top:.4%};width:{right - left:.4%};height:{bottom - top:.4%}"


def _path(segments: np.ndarray) -> str:
    """In whole steps, and with the pen kept down where it can be, since the page is sent this on every change."""
    points = np.rint(segments * PATH_STEPS).astype(int)
    lifts = np.r_[True, (points[1:, 0] != points[:-1, 1]).any(1)]
    return "".join(
        f"M{x} {y} {to_x} {to_y}" if lift else f" {to_x} {to_y}"
        for lift, ((x, y), (to_x, to_y)) in zip(lifts, points.tolist(), strict=True)
    )


def _svg_url(lines: list[Lines]) -> str:
    paths = "".join(
        f'<path d="{_path(segments)}" '
        f'stroke="{colour}" stroke-width="{1.2 if colour == WHITE else 2}" stroke-linecap="round" '
        'vector-effect="non-scaling-stroke"/>'
        for segments, colour in lines
        if len(segments)
    )
    frame = f'viewBox="0 0 {PATH_STEPS} {PATH_STEPS}" preserveAspectRatio="none" fill="none"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>{paths}</svg>'
    return overlays.data_url(svg.encode(), "svg+xml")

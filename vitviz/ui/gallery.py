"""A sheet of maps on the page. The browser lays each map over the photo, so both stay sharp and a rerun is quick."""

from collections.abc import Sequence
from html import escape

import cv2
import numpy as np
import streamlit as st

from vitviz.core.trace import Trace
from vitviz.render import overlays
from vitviz.render.overlays import Scale
from vitviz.render.sheets import WHITE, Panel, Sheet


def png_url(pixels: np.ndarray) -> str:
    channels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGRA if pixels.shape[-1] == 4 else cv2.COLOR_RGB2BGR)
    return overlays.data_url(cv2.imencode(".png", channels)[1].tobytes(), "png")


def show_picture(pixels: np.ndarray, alt: str) -> None:
    st.html(f'<img class="whole cells" alt="{escape(alt)}" src="{png_url(pixels)}">')


def colour_bar(scale: Scale, cmap: str, label: str) -> str:
    ticks = "".join(f"<span>{text}</span>" for _, text in scale.ticks())
    return (
        f'<div class="bar"><img alt="" src="{png_url(overlays.colour_table(cmap)[None])}"><div>{ticks}</div>'
        f"{escape(label)}</div>"
    )


def show_sheet(
    sheet: Sheet, *, flow: int | None = None, tallest: int = 52, more: Sequence[tuple[Sheet, Panel]] = ()
) -> None:
    """Rows as they are, or wrapped at `flow` pixels a panel. `tallest` is in percent of the window's height."""
    panels = [(sheet, panel) for row in sheet.rows for panel in row] + list(more)
    traces = {_photo_class(panel.trace): panel.trace for _, panel in panels}
    # On its own, so that the browser is not sent the photos again when only the maps change.
    photos = (
        f".{name}{{background-image:url({overlays.data_url(overlays.photo_jpeg(t), 'jpeg')})}}"
        for name, t in traces.items()
    )
    st.html(f"<style>{''.join(photos)}</style>")
    widest = tallest * max(1, *(trace.image.width / trace.image.height for trace in traces.values()))
    columns = f"auto-fit,minmax(min({flow}px,45%),1fr)" if flow else f"{len(sheet.rows[0])},minmax(0,{widest:.4g}vh)"
    figures = "".join(_figure(owner, panel, tallest) for owner, panel in panels)
    bar = sheet.bar()
    below = colour_bar(bar[0], sheet.cmap, bar[1]) if bar else ""
    if footnote := sheet.footnote():
        below += f'<div class="bar">{escape(footnote)}</div>'
    st.html(f'<div class="sheet" style="grid-template-columns:repeat({columns})">{figures}</div>{below}')


def _photo_class(trace: Trace) -> str:
    return f"photo{hash(overlays.photo_jpeg(trace)) % 2**48}"


def _figure(sheet: Sheet, panel: Panel, tallest: int) -> str:
    trace = panel.trace
    layers = []
    # The browser smooths the rest of the way, so small panels need few pixels.
    if panel.map and (pixels := sheet.overlay(panel, side=3 * tallest)) is not None:
        left, top, right, bottom = trace.scene.fractions(panel.map.box)
        place = f"left:{left:.4%};top:{top:.4%};width:{right - left:.4%};height:{bottom - top:.4%}"
        look = "cells" if pixels.shape[:2] == panel.map.grid.shape else "smooth"
        layers.append(f'<img class="{look}" alt="{escape(panel.title)}" style="{place}" src="{png_url(pixels)}">')
    if lines := sheet.lines(panel):
        paths = "".join(
            f'<path d="{"".join("M{:.4f} {:.4f}L{:.4f} {:.4f}".format(*ends.flat) for ends in segments)}" '
            f'stroke="{colour}" '
            f'stroke-width="{1.2 if colour == WHITE else 2}" stroke-linecap="square" '
            'vector-effect="non-scaling-stroke"/>'
            for segments, colour in lines
        )
        frame = 'viewBox="0 0 1 1" preserveAspectRatio="none"'
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>{paths}</svg>'
        layers.append(
            f'<img alt="" style="inset:0;width:100%;height:100%" src="{overlays.data_url(svg.encode(), "svg+xml")}">'
        )
    shape = trace.image.width / trace.image.height
    return (
        f"<figure><figcaption>{escape(panel.title)}</figcaption>"
        f'<div class="photo {_photo_class(trace)}" '
        f'style="aspect-ratio:{shape};width:{tallest * shape:.4g}vh">{"".join(layers)}</div>'
        f"<small>{escape(' · '.join(sheet.notes(panel)))}</small></figure>"
    )

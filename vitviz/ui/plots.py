"""A plot that has nothing to point at: Matplotlib's, as wide as the window allows and in the page's colours."""

import re
from html import escape

import streamlit as st

from vitviz.options import Page
from vitviz.render.canvas import PrintFigure
from vitviz.render.overlays import data_url
from vitviz.ui import session

PIXELS_PER_INCH = 150
PHONE_PAGE = Page(width=3.2, font_size=7)
NO_SEAMS = "[id^=QuadMesh] { shape-rendering: crispEdges }"  # or dark paper shows between a heatmap's cells
GREY = re.compile(r"(fill|stroke): #(..)\2\2")


def fitting(page: Page) -> Page:
    """A wide plot, shrunk to a phone, would have lettering too small to read."""
    return PHONE_PAGE if session.is_on_a_phone() else page


def show(figure: PrintFigure) -> None:
    st.html(html_of(figure))


def html_of(figure: PrintFigure) -> str:
    url = data_url(_in_theme(figure.to_bytes("svg").decode()).encode(), "svg+xml")
    width = round(PIXELS_PER_INCH * figure.page.inches)
    return f'<img class="plot" style="max-width:{width}px" alt="{escape(figure.caption)}" src="{url}">'


def _in_theme(svg: str) -> str:
    """Black becomes the page's ink, white its paper, and each grey a mix. Colours stand for values, and so stay."""

    def mixed(grey: re.Match[str]) -> str:
        return f"{grey[1]}: color-mix(in srgb, var(--paper) {int(grey[2], 16) / 255:.0%}, var(--ink))"

    def colours(theme: str) -> str:
        ink, paper = (st.get_option(f"theme.{theme}.{name}") for name in ("textColor", "backgroundColor"))
        return f"svg {{ --ink: {ink}; --paper: {paper}; fill: var(--ink) }}"

    style = f"{colours('light')} @media (prefers-color-scheme: dark) {{ {colours('dark')} }} {NO_SEAMS}"
    return GREY.sub(mixed, svg).replace("</svg>", f"<style>{style}</style></svg>")

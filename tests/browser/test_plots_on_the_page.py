"""Matplotlib's plots follow the page's theme and a phone's width. Their exports do neither."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from browser.driving import COLD_START

DARK_PAPER, WHITE = (0x12, 0x16, 0x1C), (255, 255, 255)


def pixels(element):
    element.evaluate("image => image.decode()")
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB")).reshape(-1, 3)


def test_a_plot_is_light_on_dark_on_a_dark_phone_and_its_export_is_on_white(small_app, visit):
    link = small_app.url + 'features?options={"part":"readings"}'
    tab = visit(link, wait=False, color_scheme="dark", viewport={"width": 390, "height": 900})
    expect(plot := tab.page.locator(".plot")).to_be_visible(timeout=COLD_START)
    tab.settle()
    assert plot.evaluate("image => image.naturalWidth") < 390
    shown = pixels(plot)
    assert tuple(np.median(shown, 0)) == DARK_PAPER and (shown.min(1) > 160).mean() > 0.002
    tab.page.emulate_media(color_scheme="light")
    tab.settle()
    assert tuple(np.median(pixels(plot), 0)) == WHITE
    tab.page.emulate_media(color_scheme="dark")
    tab.click("Export")
    tab.click("SVG")
    assert tuple(np.median(pixels(tab.dialog.get_by_alt_text("The figure")), 0)) == WHITE

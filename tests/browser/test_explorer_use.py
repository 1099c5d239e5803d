"""Sorting the heads, fingers, small screens, and the page around the explorer."""

import numpy as np
import pytest
from playwright.sync_api import expect
from support import ASSETS, noise_picture, random_trace

import vitviz
from browser.exploring import assert_shows_map, drag_finger, link, on_stage, ranked, ranking

PHONE = {"has_touch": True, "is_mobile": True, "viewport": {"width": 390, "height": 780}}


def share_inside(maps):
    """Of the left 1.5 columns of the lower two rows."""
    return (maps[..., 2:, 0].sum(-1) + maps[..., 2:, 1].sum(-1) / 2) / maps.sum((-1, -2))


def assert_ranks(tab, shares):
    """A drag ends on a whole pixel, so the percentages are near, and not the same."""
    expect(ranked(tab)).to_have_count(5)
    found = [text.removesuffix("%").split(": ") for text in ranked(tab).all_inner_texts()]
    best = [text.split(": ") for text in ranking(shares, str)]
    assert [head for head, _ in found] == [head for head, _ in best]
    np.testing.assert_allclose([float(one[1]) for one in found], [100 * float(one[1]) for one in best], atol=1)


def test_it_opens_in_colour_on_the_centre_and_follows_the_pointer(opened, trace):
    tab = opened(trace, head=1)
    photo, layer = tab.page.locator(".stage img"), int(tab.page.locator(".title").inner_text()[6])
    expect(photo).to_have_css("filter", "saturate(0.5) brightness(0.7)")
    assert_shows_map(tab, trace, trace.maps(layer, (2, 2))[1])
    tab.page.mouse.move(*tab.place(trace, 0, 3))
    assert_shows_map(tab, trace, trace.maps(layer, (0, 3))[1])
    expect(photo).to_have_css("filter", "grayscale(1) brightness(0.7)")
    tab.page.get_by_text("Show CLS").click()
    assert_shows_map(tab, trace, trace.maps(layer)[1])


def test_a_double_click_pins_and_a_later_click_lets_go(opened, trace):
    tab = opened(trace, layer=0)
    for _ in range(2):
        tab.page.mouse.dblclick(*tab.place(trace, 1, 2))
        expect(tab.page.get_by_role("status")).to_contain_text("Pinned")
    tab.page.mouse.click(*tab.place(trace, 1, 2))
    expect(tab.page.get_by_role("status")).to_contain_text("Click to pin")


def test_heads_are_sorted_within_each_layer_and_ranked_over_all(opened, trace):
    tab, stats = opened(trace, layer=1), vitviz.head_stats(trace)
    for order, written in (("distance", "{:.0f} px"), ("entropy", "{:.2f}")):
        values = stats[order].to_numpy().reshape(3, 3)
        tab.page.get_by_label("Sort heads").select_option(order)
        expect(ranked(tab)).to_have_text(ranking(values, written.format))
    tab.page.locator("h1").click()
    for head in np.argsort(-values[1]):
        tab.page.keyboard.press("ArrowDown")
        expect(tab.page.locator(".title")).to_have_text(f"Layer 1, head {head}")
    thumbs = tab.page.locator(".thumbs canvas")
    for layer, across in enumerate((0.2, 0.5, 0.9)):
        thumbs.click(position={"x": thumbs.bounding_box()["width"] * across, "y": thumbs.bounding_box()["height"] - 9})
        expect(tab.page.locator(".title")).to_have_text(f"Layer {layer}, head {values[layer].argmin()}")


def test_a_brushed_region_ranks_the_heads_for_the_pin(opened, model):
    trace = model.trace(noise_picture(90, 60), size=64)
    tab = opened(trace, layer=0, query=(0, 3), weighted=True)
    tab.page.mouse.move(*on_stage(tab, 3 / 8, 0.5))
    tab.page.mouse.down()
    tab.page.mouse.move(*on_stage(tab, -0.01, 1.05), steps=3)  # past the photo's corner
    tab.page.mouse.up()
    maps = np.stack([trace.maps(layer, (0, 3), weighted=True) for layer in range(3)])
    assert_ranks(tab, share_inside(maps))
    layer, head = np.unravel_index(share_inside(maps).argmax(), (3, 3))
    ranked(tab).first.click()
    assert_shows_map(tab, trace, maps[layer, head])


def test_a_finger_taps_drags_and_brushes(opened):
    trace = random_trace(24, 16, (4, 4))
    tab = opened(trace, PHONE | {"color_scheme": "dark"}, layer=23, head=15)
    tab.page.touchscreen.tap(*tab.place(trace, 2, 1))
    expect(tab.page.get_by_role("status")).to_contain_text("Pinned")
    assert_shows_map(tab, trace, trace.maps(23, (2, 1))[15])
    drag_finger(tab, tab.place(trace, 3, 3), tab.place(trace, 0, 2))
    assert_shows_map(tab, trace, trace.maps(23, (0, 2))[15])
    tab.page.get_by_text("Back to CLS").tap()
    assert_shows_map(tab, trace, trace.maps(23)[15])
    thumbs = tab.page.locator(".thumbs canvas")
    thumbs.tap(position={"x": 44, "y": 22})
    expect(tab.page.locator(".title")).to_have_text("Layer 0, mean of heads")
    tab.page.get_by_label("Sort heads").select_option("region")
    drag_finger(tab, on_stage(tab, 3 / 8, 0.5), on_stage(tab, -0.01, 1.02))
    assert_ranks(tab, share_inside(np.stack([trace.maps(layer) for layer in range(24)])))
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("screen", [{"viewport": {"width": 1024, "height": 640}}, PHONE])
def test_the_photo_and_all_thumbnails_are_on_a_small_screen(visit, app, screen):
    tab = visit(f"{app.url}?model=ViT-Ti/16", **screen)
    tab.settle()
    for part, least in ((".stage", 200), (".thumbs canvas", 80)):
        expect(tab.page.locator(part)).to_be_in_viewport(ratio=0.99)
        assert tab.page.locator(part).bounding_box()["height"] > least
    expect(tab.page.get_by_role("button", name="Export").last).to_be_in_viewport(ratio=0.99)


def test_keys_behind_a_dialog_are_the_dialogs(visit, app, tiny):
    tab = visit(link(app, "picture=cat.jpg&model=ViT-Ti/16", layer=3, head=1, query={"x": 170, "y": 115}))
    tab.click("Export")
    expect(tab.dialog.get_by_alt_text("The figure")).to_be_visible()
    tab.download("ZIP with numbers")
    tab.settle()
    tab.page.keyboard.press("ArrowRight")
    tab.page.keyboard.press("Escape")
    expect(tab.dialog).to_have_count(0)
    tab.settle()
    tab.page.keyboard.press("ArrowDown")
    expect(tab.page.locator(".title")).to_have_text("Layer 3, head 2")
    trace = tiny.trace(ASSETS / "cat.jpg")
    assert_shows_map(tab, trace, trace.maps(3, vitviz.Point(170, 115))[2])

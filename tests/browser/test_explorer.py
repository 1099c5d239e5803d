import json
from urllib.parse import quote

import matplotlib
import numpy as np
import pytest
from playwright.sync_api import expect
from support import ASSETS, made_trace, noise_picture, random_trace

import vitviz
from vitviz.analysis.masks import mass_mask
from vitviz.figures.overlays import outline_of

EXACT = {"smooth": False, "opacity": 1, "cmap": "viridis"}


def assert_shows(tab, trace, fractions):
    table = matplotlib.colormaps["viridis"](np.arange(256), bytes=True)[:, :3].astype(int)
    found = abs(tab.colours(trace)[:, :, None] - table).sum(-1).argmin(-1)
    np.testing.assert_allclose(found, 255 * np.clip(fractions, 0, 1), atol=2.5)


def assert_shows_map(tab, trace, values):
    assert_shows(tab, trace, values / values.max())


@pytest.fixture
def opened(visit, tmp_path):
    def open_file(trace, browser=None, **start):
        vitviz.view(trace, **{"display": EXACT} | start).save(tmp_path / "heads.html")
        return visit((tmp_path / "heads.html").as_uri(), offline=True, **browser or {})

    return open_file


def test_the_file_shows_the_right_values_with_the_network_off(opened, model):
    trace = model.trace(noise_picture(200, 120), size=(48, 80), crop=(30, 10, 190, 110))
    tab = opened(trace, {"device_scale_factor": 2}, layer=1, head=2)
    page = tab.page
    assert_shows_map(tab, trace, trace.maps(1)[2])
    assert page.locator(".map").evaluate("canvas => canvas.width / canvas.clientWidth") == 2
    page.mouse.move(*tab.place(trace, 1, 3))
    assert_shows_map(tab, trace, trace.maps(1, (1, 3))[2])
    page.mouse.click(*tab.place(trace, 2, 0))
    page.mouse.move(*tab.place(trace, 0, 4))
    assert_shows_map(tab, trace, trace.maps(1, (2, 0))[2])
    assert float(page.locator(".tip").inner_text().split()[-1]) == pytest.approx(
        trace.maps(1, (2, 0))[2, 0, 4], rel=0.01
    )
    page.get_by_label("Direction").select_option("to")
    assert_shows_map(tab, trace, trace.maps(1, (2, 0), direction="to")[2])
    page.get_by_label("Direction").select_option("from")
    page.locator("h1").click()
    for key in ("ArrowRight", "ArrowUp", "ArrowUp", "ArrowUp", "Escape"):
        page.keyboard.press(key)
    expect(page.locator(".title")).to_have_text("Layer 2, mean of heads")
    assert_shows_map(tab, trace, trace.maps(2).mean(0))
    page.locator("circle").nth(1).click()
    expect(page.locator(".stats")).to_contain_text(f"Distance {vitviz.head_stats(trace)['distance'][1]:.1f} px")
    page.get_by_text("Display").click()
    page.locator("[name=scale]").select_option("shared")
    assert_shows(tab, trace, trace.maps(0)[1] / max(trace.maps(layer).max() for layer in range(3)))


def test_thumbnails_follow_the_pointer_and_select(opened, trace):
    tab = opened(trace, layer=0)
    thumbs = tab.page.locator(".thumbs canvas")
    before = thumbs.screenshot()
    tab.page.mouse.move(*tab.place(trace, 1, 1))
    tab.colours(trace)
    assert thumbs.screenshot() != before
    thumbs.click(position={"x": thumbs.bounding_box()["width"] * 0.9, "y": thumbs.bounding_box()["height"] * 0.65})
    expect(tab.page.locator(".title")).to_have_text("Layer 2, head 1")
    expect(tab.page.locator("circle.selected")).to_contain_text("Layer 2, head 1")


def test_small_weights_survive_beside_a_sink(opened):
    weights = np.tile(np.geomspace(2e-4, 4e-3, 36), (1, 36, 1))
    weights[..., 9] += 1 - weights.sum(-1)
    trace = made_trace([weights], (5, 7))
    values = trace.maps(0)[0]
    tab = opened(trace, head=0, display=EXACT | {"log": True})
    assert_shows(tab, trace, 1 + np.log10(values / values.max()) / 3)
    ticks = [f"{values.max() / 10**decade:.2g}" for decade in (3, 2, 1, 0)]
    expect(tab.page.locator(".ticks span")).to_have_text([f"≤ {ticks[0]}", *ticks[1:]])
    expect(tab.page.get_by_text("A few sink patches flatten this map.")).to_be_visible()
    tab.page.get_by_text("Clip them").click()
    assert_shows(tab, trace, 1 + np.log10(values / 4e-3) / 3)
    expect(tab.page.locator(".ticks")).to_contain_text("≥ 0.004")


def test_the_outline_is_the_librarys(opened, trace):
    tab = opened(trace, layer=0, head=1, display={"opacity": 0, "outline": True})
    left, top, right, bottom = np.divide(trace.box, trace.image.size * 2)
    edges = [(x + 0.5, y) for x in range(4) for y in range(1, 4)] + [
        (x, y + 0.5) for x in range(1, 4) for y in range(4)
    ]
    points = [(left + x / 4 * (right - left), top + y / 4 * (bottom - top)) for x, y in edges]
    read = (
        "(c, points) => points.map(([x, y]) => c.getContext('2d').getImageData(x * c.width, y * c.height, 1, "
        "1).data[3] > 0)"
    )
    expected = set(map(tuple, outline_of(mass_mask(trace.maps(0)[1])).mean(1)))
    assert tab.page.locator(".map").evaluate(read, points) == [edge in expected for edge in edges]


def test_touch_on_a_narrow_screen_with_vit_ls_heads(opened):
    trace = random_trace(24, 16, (4, 4))
    tab = opened(
        trace, {"has_touch": True, "viewport": {"width": 400, "height": 800}, "color_scheme": "dark"}, layer=23, head=15
    )
    tab.page.touchscreen.tap(*tab.place(trace, 2, 1))
    assert_shows_map(tab, trace, trace.maps(23, (2, 1))[15])
    tab.page.get_by_text("Back to CLS").tap()
    assert_shows_map(tab, trace, trace.maps(23)[15])
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 400


def test_in_a_notebook_names_stay_text(visit, module, tmp_path):
    name = "</title></script><img src=x onerror='throw 1'>\""
    view = vitviz.view(vitviz.load(module, name=name).trace(noise_picture(9, 9)))
    (tmp_path / "notebook.html").write_text(f"<meta charset='utf-8'>{view._repr_html_()}")
    frame = visit((tmp_path / "notebook.html").as_uri(), wait=False).page.frame_locator("iframe")
    expect(frame.locator("h1")).to_contain_text(name)
    expect(frame.locator(".scale-name")).to_have_text("Attention from CLS")


def test_hovering_is_silent_and_the_export_is_the_selection(visit, app, tiny):
    trace = tiny.trace(ASSETS / "cat.jpg")
    tab = visit(
        f"{app.url}?picture=cat.jpg&model=ViT-Ti/16&view={quote(json.dumps({'layer': 4, 'head': 1, 'display': EXACT}))}"
    )
    page = tab.page
    tab.settle()
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollHeight <= main.clientHeight")
    traffic = len(tab.sent), len(tab.requests)
    for col in range(14):
        page.mouse.move(*tab.place(trace, 6, col))
    assert_shows_map(tab, trace, trace.maps(4, (6, 13))[1])
    page.wait_for_timeout(400)
    assert (len(tab.sent), len(tab.requests)) == traffic and tab.sent

    page.mouse.click(*tab.place(trace, 5, 4))
    page.get_by_text("☆ Star").click()
    page.keyboard.press("ArrowRight")
    page.get_by_text("☆ Star").click()
    export = tab.export()
    np.testing.assert_allclose(export.numbers["map_0_0"], trace.maps(5, (5, 4))[1], atol=1e-5)
    assert export.recipe["figure"]["display"].items() >= EXACT.items()
    assert tab.export("Export starred (2)").recipe["figure"]["heads"] == [[4, 1], [5, 1]]
    assert b"cat.jpg \xc2\xb7 ViT-Ti/16" in tab.download("Save as HTML")

    tab.go("Rollout")
    tab.go("Explore")
    for again in (tab, visit(page.url)):
        expect(again.page.locator(".title")).to_have_text("Layer 5, head 1")
        assert_shows_map(again, trace, trace.maps(5, (5, 4))[1])


def test_a_large_model_is_fetched_head_by_head(visit, app, tiny):
    trace = tiny.trace(ASSETS / "cat.jpg", size="long:672")
    view = quote(json.dumps({"layer": 2, "head": 0, "display": EXACT}))
    tab = visit(f"{app.url}?picture=cat.jpg&model=ViT-Ti/16&size=long:672&view={view}")
    tab.page.mouse.move(*tab.place(trace, 9, 30))
    assert_shows_map(tab, trace, trace.maps(2, (9, 30))[0])
    tab.page.keyboard.press("ArrowDown")
    tab.settle()
    assert_shows_map(tab, trace, trace.maps(2, (9, 30))[1])
    tab.page.mouse.click(*tab.place(trace, 20, 3))
    tab.settle()
    tab.page.keyboard.press("ArrowRight")
    assert_shows_map(tab, trace, trace.maps(3, (20, 3))[1])

from dataclasses import replace

import matplotlib
import numpy as np
import pytest
import transformers as hf
from playwright.sync_api import expect
from staged import STAGED
from support import ASSETS, made_trace, noise_picture, random_trace, small_vit

import vitviz
from browser.driving import centres
from browser.exploring import EXACT, assert_shows, assert_shows_map, is_drawn_at, link, pixels, point_at
from vitviz.analysis.masks import mass_mask
from vitviz.render.overlays import OPACITY_POWER, outline_of
from vitviz.viewer import side


def assert_outlines(tab, trace, mask, grid, apart_from=()):
    """Each edge between two cells is drawn if, and only if, it bounds the mask."""
    (rows, cols), (left, top, right, bottom) = grid.shape, trace.scene.fractions(trace.scene.box_of(grid))
    edges = [(x + 0.5, y) for x in range(cols) for y in range(1, rows)]
    edges += [(x, y + 0.5) for x in range(1, cols) for y in range(rows)]
    edges = [edge for edge in edges if edge not in apart_from]
    points = [(left + x / cols * (right - left), top + y / rows * (bottom - top)) for x, y in edges]
    expected = set(map(tuple, outline_of(mask).mean(1)))
    assert is_drawn_at(tab, points) == [edge in expected for edge in edges]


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
    pixels(tab, (0, 0))
    assert thumbs.screenshot() != before
    thumbs.click(position={"x": thumbs.bounding_box()["width"] * 0.9, "y": thumbs.bounding_box()["height"] * 0.65})
    expect(tab.page.locator(".title")).to_have_text("Layer 2, head 1")
    expect(tab.page.locator("circle.selected")).to_contain_text("Layer 2, head 1")


def test_small_weights_survive_beside_a_sink(opened):
    weights = np.tile(np.geomspace(2e-4, 4e-3, 36), (1, 36, 1))
    weights[..., 9] += 1 - weights.sum(-1)
    trace = made_trace([weights], (5, 7))
    values = trace.maps(0)[0]
    tab = opened(trace, layer=0, head=0, display=EXACT | {"log": True})
    assert_shows(tab, trace, 1 + np.log10(values / values.max()) / 3)
    ticks = [f"{values.max() / 10**decade:.2g}" for decade in (3, 2, 1, 0)]
    expect(tab.page.locator(".ticks span")).to_have_text([f"≤ {ticks[0]}", *ticks[1:]])
    ring = centres(trace)[1, 1] + (0.4 / 7, 0)
    assert pixels(tab, ring)[:3].min() < 100
    tab.page.get_by_text("Display").click()
    tab.page.get_by_label("Sinks do not set the range").check()
    assert_shows(tab, trace, 1 + np.log10(values / 4e-3) / 3)
    expect(tab.page.locator(".ticks")).to_contain_text("≥ 0.004")
    expect(tab.page.locator(".scale-name")).to_contain_text(f"Sink, above the scale ({values.max():.2g})")
    assert pixels(tab, ring)[:3].min() > 150


def test_smoothing_keeps_each_patchs_value_and_a_sink_within_its_ring(opened):
    weights = np.tile(np.random.default_rng(0).uniform(1e-3, 4e-3, 36), (1, 36, 1))
    weights[..., 9] += 1 - weights.sum(-1)
    trace = made_trace([weights], (5, 7))
    tab = opened(trace, layer=0, display={"opacity": 1})
    shares = (trace.maps(0)[0] / np.sort(weights[0, 0, 1:])[-2]).clip(max=1)
    np.testing.assert_allclose(pixels(tab, centres(trace))[..., 3] / 255, shares**OPACITY_POWER, atol=0.02)
    assert pixels(tab, centres(trace, share=0.1)[1, 1])[3] / 255 < 0.95


def test_the_outline_is_the_librarys(opened, trace):
    tab = opened(trace, layer=0, head=1, display={"opacity": 0, "outline": True})
    assert_outlines(tab, trace, mass_mask(trace.maps(0)[1]), trace.tokens.grid)


@pytest.mark.parametrize("name", ["plain", "timm swin, padded", "timm pvt"])
def test_weighted_by_value_under_the_pointer(opened, model, name):
    trace = model.trace(noise_picture(90, 70), heads_off=[(1, 0)]) if name == "plain" else staged_trace(name)
    tab, place = opened(trace, layer=1), point_at(trace, 1, 3)
    tab.page.get_by_text("weighted by value").click()
    for direction in ("from", "to"):
        tab.page.get_by_label("Direction").select_option(direction)
        for query in (None, place):
            maps = trace.maps(1, query, direction=direction, weighted=True)
            assert_shows_map(tab, trace, trace.mean_of_heads(1, maps), trace.ends(1, direction)[1].grid)
            expect(tab.page.locator(".scale-name")).to_contain_text(f"Attention weighted by value, {direction}")
            tab.page.mouse.move(*tab.place(trace, 1, 3))
        top = trace.placed(trace.mean_of_heads(1, maps), trace.ends(1, direction)[1].grid).values.max()
        assert float(tab.page.locator(".ticks span").last.inner_text()) == pytest.approx(top, rel=0.05)
        tab.page.mouse.move(0, 0)


def test_without_values_the_choice_is_left_out(opened):
    expect(opened(random_trace(1, 2, (3, 3))).page.get_by_text("weighted by value")).to_be_hidden()


def test_a_fixed_range_and_colours_of_ones_own(opened, trace):
    colours = matplotlib.colormaps["viridis"](np.arange(256)).tolist()
    tab = opened(trace, layer=0, head=1, display=EXACT | {"vmin": 0.02, "vmax": 0.1, "cmap": colours})
    assert_shows(tab, trace, (trace.maps(0)[1] - 0.02) / 0.08)


def test_in_a_notebook_names_stay_text(visit, module, tmp_path):
    name = "</title></script><img src=x onerror='throw 1'>\""
    view = vitviz.view(vitviz.load(module, name=name).trace(noise_picture(9, 9)))
    (tmp_path / "notebook.html").write_text(f"<meta charset='utf-8'>{view._repr_html_()}")
    frame = visit((tmp_path / "notebook.html").as_uri(), wait=False).page.frame_locator("iframe")
    expect(frame.locator("h1")).to_contain_text(name)
    expect(frame.locator(".scale-name")).to_have_text("Attention from patch (2, 2)")


def test_hovering_is_silent_and_the_export_is_the_selection(visit, app, tiny):
    trace = tiny.trace(ASSETS / "cat.jpg")
    tab = visit(link(app, "picture=cat.jpg&model=ViT-Ti/16", layer=4, head=1))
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

    tab.go("Rollout")
    tab.go("Explore")
    for again in (tab, visit(page.url)):
        expect(again.page.locator(".title")).to_have_text("Layer 5, head 1")
        assert_shows_map(again, trace, trace.maps(5, (5, 4))[1])


def test_a_large_model_is_fetched_head_by_head_and_saved_as_it_is_shown(visit, app, tiny, tmp_path):
    trace = tiny.trace(ASSETS / "cat.jpg", size="long:672")
    tab = visit(link(app, "picture=cat.jpg&model=ViT-Ti/16&size=long:672", layer=2, head=0))
    tab.page.mouse.move(*tab.place(trace, 9, 30))
    assert_shows_map(tab, trace, trace.maps(2, (9, 30))[0])
    tab.page.keyboard.press("ArrowDown")
    tab.settle()
    assert_shows_map(tab, trace, trace.maps(2, (9, 30))[1])
    tab.page.mouse.click(*tab.place(trace, 20, 3))
    tab.settle()
    tab.page.keyboard.press("ArrowRight")
    assert_shows_map(tab, trace, trace.maps(3, (20, 3))[1])
    with tab.page.expect_download() as download:  # in one go, so that the weights cannot arrive in between
        clicks = """(viewer) => ["circle", ".weighted input", ".save"]
            .map((part) => viewer.querySelector(part).dispatchEvent(new MouseEvent("click")))"""
        tab.page.locator(".viewer").evaluate(clicks)
    download.value.save_as(tmp_path / "saved.html")
    saved = visit((tmp_path / "saved.html").as_uri(), offline=True)
    expect(saved.page).to_have_title("cat.jpg · ViT-Ti/16")
    assert_shows_map(saved, trace, trace.maps(0, (20, 3), weighted=True)[0])
    saved.page.keyboard.press("Escape")
    saved.page.mouse.move(*saved.place(trace, 9, 30))
    assert_shows_map(saved, trace, trace.maps(0, (9, 30), weighted=True)[0])


def staged_trace(name):
    return vitviz.load(STAGED[name].module(), **STAGED[name].options).trace(noise_picture(90, 70))


@pytest.mark.parametrize("name", ["timm swin, padded", "timm pvt", "timm hiera"])
@pytest.mark.parametrize("direction", ["from", "to"])
def test_each_layer_finds_the_pointer_and_the_pin_on_its_own_grid(opened, name, direction):
    trace = staged_trace(name)
    tab = opened(trace, layer=0, head=0, direction=direction)
    tab.page.mouse.move(*tab.place(trace, 1, 12))
    for query in (point_at(trace, 1, 12), point_at(trace, 11, 2)):
        for layer in range(trace.depth):
            shown = trace.ends(layer, direction)[1].grid
            assert_shows_map(tab, trace, trace.maps(layer, query, direction=direction)[0], shown)
            tab.page.keyboard.press("ArrowRight")
        for _ in range(trace.depth):
            tab.page.keyboard.press("ArrowLeft")
        tab.page.mouse.click(*tab.place(trace, 11, 2))
        tab.page.mouse.move(*tab.place(trace, 6, 6))


def test_a_shifted_window_is_outlined_as_far_as_its_query_sees(opened):
    trace = staged_trace("timm swin")
    tab = opened(trace, layer=1, query=(0, 7), display={"opacity": 0})
    sees = np.zeros((16, 16), bool)
    sees[:2, 6:10] = True  # the window's other half is the grid's last two rows, behind the mask
    own_cell = [(7.5, 1), (7, 0.5), (8, 0.5)]
    assert_outlines(tab, trace, sees, trace.tokens.grid, apart_from=own_cell)
    expect(tab.page.locator(".grids")).to_have_text("16×16, in windows")
    uniform = tab.page.locator("line.uniform").evaluate_all("lines => lines.map((line) => line.y1.baseVal.value)")
    assert len(uniform) == 4 and uniform[1] > uniform[0] > uniform[2]  # lower on the screen is nearer


def test_blank_cells_set_no_colours(opened, tmp_path):
    STAGED["hf sam"].module().save_pretrained(tmp_path)
    hf.SamImageProcessorPil(size={"longest_edge": 64}, pad_size={"height": 64, "width": 64}).save_pretrained(tmp_path)
    trace = vitviz.load(tmp_path).trace(noise_picture(128, 70))
    maps = {(row, col): trace.maps(1, (row, col))[0] for row in range(5) for col in range(8)}
    query = next(query for query, values in maps.items() if values[5:].max() > 1.2 * values[:5].max())
    tab = opened(trace, layer=1, head=0, query=query)
    assert_shows_map(tab, trace, maps[query])
    tab.page.keyboard.press("ArrowLeft")
    assert_shows_map(tab, trace, trace.maps(0, query)[0])
    with pytest.raises(vitviz.VitvizError, match="blank part"):
        vitviz.view(trace, query=(7, 0))


def test_a_token_that_only_some_layers_have(opened):
    trace = random_trace(2, 2, (4, 4))
    first, last = trace.layers
    tokens = replace(first.keys, extras={"prompt": 0})
    first = replace(first, placement=replace(first.placement, queries=tokens, keys=tokens))
    trace = replace(trace, layers=(first, last))
    tab = opened(trace, layer=0, head=1)
    expect(tab.page.get_by_role("status")).to_contain_text("This layer has no token for CLS")
    tab.page.get_by_label("Query").select_option(label="prompt")
    assert_shows_map(tab, trace, trace.maps(0, "prompt")[1])
    tab.page.keyboard.press("ArrowRight")
    expect(tab.page.get_by_role("status")).to_contain_text("This layer has no token for prompt")


def test_the_second_lane_of_a_layer_with_many_heads_selects(opened):
    tab = opened(random_trace(2, 24, (4, 4)), layer=0)
    thumbs = tab.page.locator(".thumbs canvas")
    thumbs.click(position={"x": thumbs.bounding_box()["width"] * 0.9, "y": thumbs.bounding_box()["height"] - 8})
    expect(tab.page.locator(".title")).to_have_text("Layer 1, head 23")


def test_each_head_of_a_pooling_head(opened):
    trace = vitviz.load(small_vit("vit_base_patch16_siglip_224")).trace(noise_picture(90, 70))
    tab = opened(trace, layer=-1, head=2)
    tab.page.keyboard.press("ArrowRight")
    expect(tab.page.locator(".title")).to_have_text("Pooling, head 2")
    assert_shows_map(tab, trace, trace.cross()[2, 0])
    tab.page.get_by_text("weighted by value").click()
    expected = trace.cross(weighted=True)[2, 0]
    assert_shows_map(tab, trace, expected)
    assert float(tab.page.locator(".ticks span").last.inner_text()) == pytest.approx(expected.max(), rel=0.05)


def test_a_click_on_an_object_chooses_its_query(opened, listed):
    trace = vitviz.load(listed["Detector"]).trace(noise_picture(100, 80))
    large, small, unsure = (
        found._replace(score=score, box=box)
        for found, score, box in zip(
            trace.detections, (0.9, 0.8, 0.1), ((10, 8, 90, 72), (20, 16, 50, 40), (25, 20, 45, 35)), strict=False
        )
    )
    trace = replace(trace, detections=(large, small, unsure))
    tab = opened(trace, display={"opacity": 0})
    left_edges = [(0.1, 0.35), (0.2, 0.35)]
    assert is_drawn_at(tab, left_edges) == [True, False]
    stage = tab.page.locator(".stage").bounding_box()
    tab.page.mouse.click(stage["x"] + 0.35 * stage["width"], stage["y"] + 0.35 * stage["height"])
    assert is_drawn_at(tab, left_edges) == [False, True]
    expect(tab.page.locator(".scale-name")).to_have_text(f"Attention from {small.label} 0.80, query {small.query}")
    expect(tab.page.locator("optgroup[label='Objects found'] option")).to_have_count(2)


def test_a_query_past_the_budget_is_sent_when_chosen(opened, listed, monkeypatch):
    monkeypatch.setattr(side, "CROSS_BYTES", 0)
    trace = vitviz.load(listed["Detector"]).trace(noise_picture(100, 80))
    last = trace.detections[-1].query
    tab = opened(trace, cross=True, layer=0, head=3, cross_query=last)
    assert_shows_map(tab, trace, trace.cross(0)[3, last])
    tab.page.get_by_label("Query").select_option(index=1)
    expect(tab.page.get_by_role("status")).to_contain_text("This file holds only")


def test_the_app_exports_a_detectors_query_and_a_place_across_stages(visit, small_app, listed):
    trace = vitviz.load(listed["Detector"]).trace(ASSETS / "cat.jpg")
    tab = visit(link(small_app, "picture=cat.jpg&model=Detector"))
    expect(tab.page.locator(".title")).to_have_text("Decoder layer 1, mean of heads")
    query, label, score, _ = trace.detections[3]
    tab.page.get_by_label("Query").select_option(label=f"{label} {score:.2f}, query {query}")
    tab.page.locator(".title").click()
    for key in ("ArrowLeft", "ArrowDown"):
        tab.page.keyboard.press(key)
    expect(tab.page.locator(".title")).to_have_text("Decoder layer 0, head 0")
    np.testing.assert_allclose(tab.export().numbers["map_0_0"], trace.cross(0)[0, query], atol=1e-5)

    trace = vitviz.load(listed["Stages"]).trace(ASSETS / "cat.jpg")
    tab = visit(link(small_app, "picture=cat.jpg&model=Stages"))
    tab.page.locator(".depth circle").first.click()
    tab.page.mouse.click(*tab.place(trace, 3, 13))
    tab.page.get_by_text("☆ Star").click()
    tab.page.locator(".depth circle").last.click()
    tab.page.get_by_text("☆ Star").click()
    tab.settle()
    numbers = tab.export("Export starred (2)").numbers
    np.testing.assert_allclose(numbers["map_0_0"], trace.maps(0, (3, 13))[0], atol=1e-5)
    np.testing.assert_allclose(numbers["map_0_1"], trace.maps(3, (1, 6))[3], atol=1e-5)
    assert_shows_map(visit(tab.page.url), trace, trace.maps(3, (1, 6))[3], trace.layers[3].keys.grid)

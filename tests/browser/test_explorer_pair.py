"""Two models under one pointer."""

import numpy as np
from playwright.sync_api import expect
from staged import STAGED
from support import ASSETS, noise_picture, small_vit

import vitviz
from browser.exploring import assert_shows, assert_shows_map, link, on_stage, point_at, ranked, ranking


def assert_shows_difference(tab, trace, values):
    assert_shows(tab, trace, 0.5 + values / abs(values).max() / 2, pane=2, signed=True)


def point(tab, trace, place, pane=0):
    return on_stage(tab, *np.divide((place.x, place.y), trace.image.size), pane)


def test_a_fine_tune_beside_its_baseline(opened, trace):
    tuned = vitviz.load(small_vit(seed=1), name="Tuned").trace(trace.image)
    tab = opened([trace, tuned], layer=1, head=2, weighted=True)
    tab.page.mouse.move(*point(tab, trace, point_at(trace, 1, 3), pane=1))
    first, second = (one.maps(1, (1, 3), weighted=True)[2] for one in (trace, tuned))
    top = max(first.max(), second.max())
    assert min(first.max(), second.max()) < 0.95 * top
    assert_shows_map(tab, trace, first, top=top)
    assert_shows_map(tab, tuned, second, pane=1, top=top)
    assert_shows_difference(tab, trace, first - second)
    expect(tab.page.locator(".model").last).to_have_text("Small − Tuned")

    changes = vitviz.head_changes(trace, tuned)["change"].to_numpy().reshape(3, 3)
    expect(ranked(tab, 2)).to_have_text(ranking(changes, "{:.0%}".format))
    ranked(tab, 2).first.click()
    layer, head = np.unravel_index(changes.argmax(), (3, 3))
    expect(tab.page.locator(".title")).to_have_text([f"Layer {layer}, head {head}"] * 3)

    tab.page.get_by_text("same head in both").click()
    tab.page.locator(".thumbs canvas").nth(1).click(position={"x": 60, "y": 30})
    assert_shows_difference(tab, trace, trace.maps(layer, weighted=True)[head] - tuned.maps(0, weighted=True).mean(0))


def test_an_order_by_region_waits_for_a_box(opened, trace):
    tab = opened([trace, trace], layer=1, order="region")
    expect(tab.page.get_by_text("Drag a box on the photo").first).to_be_visible()
    assert_shows_map(tab, trace, trace.maps(1).mean(0))
    thumbnails = "(all) => all.map((canvas) => canvas.toDataURL())"
    waiting = tab.page.locator(".thumbs canvas").evaluate_all(thumbnails)
    tab.page.get_by_label("Sort heads").select_option("number")
    assert_shows_map(tab, trace, trace.maps(1).mean(0))
    assert tab.page.locator(".thumbs canvas").evaluate_all(thumbnails) == waiting


def test_a_phone_stacks_what_the_models_saw_at_full_width(opened, model):
    trace = model.trace(noise_picture(80, 200))
    tab = opened([trace, trace], browser={"viewport": {"width": 390, "height": 844}})
    for window in tab.page.locator(".window").all():
        box = window.bounding_box()
        assert box["width"] > 360 and abs(box["height"] - box["width"]) < 2
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 390


def test_each_model_finds_the_place_on_its_own_grid(opened, model):
    picture = noise_picture(120, 80)
    vit, swin = model.trace(picture), vitviz.load(STAGED["timm swin"].module()).trace(picture, size=64)
    tab = opened([vit, swin], layer=2, head=0, beside={"layer": 2, "head": 3})
    expect(tab.page.locator(".pane")).to_have_count(2)
    grid, inside, outside = swin.layers[2].keys.grid, vitviz.Point(51, 23), vitviz.Point(7, 63)
    tab.page.mouse.move(*point(tab, vit, inside))
    assert_shows_map(tab, vit, vit.maps(2, inside)[0])
    assert_shows_map(tab, swin, swin.maps(2, inside)[3], grid, pane=1)
    tab.page.mouse.click(*point(tab, vit, outside))
    assert_shows_map(tab, swin, swin.maps(2, outside)[3], grid, pane=1)
    expect(tab.page.get_by_role("status").first).to_have_text("This model did not see that place.")


def test_grids_of_one_shape_at_other_places_have_no_difference(opened, model, trace):
    tab = opened([trace, model.trace(trace.image, size=64)])
    expect(tab.page.locator(".model")).to_have_text(["Small (1)", "Small (2)"])
    expect(tab.page.get_by_text("No difference").first).to_be_visible()


def test_only_layers_whose_grids_agree_have_a_difference(opened):
    picture, family = noise_picture(90, 70), STAGED["timm swin"]
    vit = vitviz.load(small_vit(patch_size=8)).trace(picture, size=64)
    swin = vitviz.load(family.module()).trace(picture, size=64)
    tab = opened([vit, swin], layer=0, query=(2, 5), beside={"layer": 2})
    assert_shows_difference(tab, vit, vit.maps(0, (2, 5)).mean(0) - swin.maps(2, (2, 5)).mean(0))
    tab.page.locator(".thumbs canvas").nth(1).click(position={"x": 60, "y": 50})
    expect(tab.page.get_by_role("status").last).to_contain_text("lie at different places")


def test_the_app_keeps_exports_and_saves_both(visit, small_app, listed, tmp_path):
    three, two = (vitviz.load(listed[name]).trace(ASSETS / "cat.jpg") for name in ("Three", "Two"))
    tab = visit(link(small_app, "picture=cat.jpg&model=Three", layer=2, head=1))
    tab.pick("Second model", "Beside Two")
    expect(tab.page.locator(".model")).to_have_text(["Three", "Two"])
    tab.page.locator(".thumbs canvas").nth(1).click(position={"x": 100, "y": 30})
    tab.page.keyboard.press("ArrowDown")
    tab.page.get_by_text("☆ Star").last.click()
    tab.page.mouse.move(0, 0)
    tab.settle()
    traffic, place = len(tab.sent), point_at(two, 2, 5)
    tab.page.mouse.move(*point(tab, two, place), steps=5)
    assert_shows_map(tab, two, two.maps(0, place)[0], pane=1)
    tab.settle()
    assert len(tab.sent) == traffic
    tab.page.mouse.click(*point(tab, two, place))
    numbers = [values for name, values in tab.export().numbers.items() if name.startswith("map")]
    np.testing.assert_allclose(numbers[0], three.maps(2, place)[1], atol=1e-5)
    np.testing.assert_allclose(numbers[1], two.maps(0, place)[0], atol=1e-5)
    (starred,) = tab.export("Export starred (1)").recipe["figure"]["columns"]
    assert (starred["model"], starred["layer"], starred["head"]) == (1, 0, 0)
    (tmp_path / "saved.html").write_bytes(tab.download("Save as HTML"))
    for again in (visit(tab.page.url), visit((tmp_path / "saved.html").as_uri(), offline=True)):
        assert_shows_map(again, three, three.maps(2, place)[1])
        assert_shows_map(again, two, two.maps(0, place)[0], pane=1)

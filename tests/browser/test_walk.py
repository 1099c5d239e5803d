"""Random walks through the app. After each move the screen, the walker's record, the library and Export agree.

WALK_SEEDS="1 2 3" takes other walks. A failure prints the steps that led to it.
"""

import io
import json
import os
import random
import re
import time
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import Error, expect

import vitviz
from browser.screen import Expected, assert_gallery_shows, assert_pane_shows
from browser.small_models import VITS
from browser.walker import METHODS, SIZES, Chosen, Walker
from vitviz.models.model import same_view

DISPLAY = {"smooth": False, "clip": False, "log": False, "cmap": "viridis", "opacity": 1}  # a colour tells its value
ANYWHERE = [
    *(Walker.pick_picture, Walker.pick_model, Walker.pick_size, Walker.reload) * 2,
    *(Walker.upload_wide, Walker.upload_tall, Walker.crop, Walker.abandon_a_dialog, Walker.change_the_font_size),
]
OF_HEADS = [Walker.turn_the_direction, Walker.switch_weighting, Walker.switch_log_scale]
# Each stay on a page, with the moves of which it makes one. The last two pages only have to leave the choices alone.
STAYS = [
    ("Explore", [Walker.pin]),
    ("Explore", [Walker.pin, Walker.show_the_readout, Walker.star]),
    ("Explore", [Walker.pick_head]),
    ("Explore", [Walker.pick_beside]),
    ("Explore", OF_HEADS),
    ("Heads", [Walker.slide_the_layer]),
    ("Heads", OF_HEADS),
    ("Rollout", [Walker.slide_the_layer, Walker.pick_fusion, Walker.switch_log_scale]),
    ("Distance", [Walker.pick_statistic]),
    ("Compare", [Walker.add_a_column]),
    ("Explain", [Walker.pick_class, Walker.pick_method]),
    ("Features", []),
    ("How it works", []),
]
PATIENCE = 60  # seconds


@pytest.mark.parametrize("seed", [int(seed) for seed in os.environ.get("WALK_SEEDS", "0").split()])
def test_export_is_what_the_screen_shows_and_no_choice_is_rewritten(visit, small_app, listed, seed):
    dice, chosen = random.Random(seed), Chosen("cat.jpg", "Three", dict(DISPLAY))
    link = urlencode({"picture": chosen.picture, "model": chosen.model, "view": json.dumps({"display": DISPLAY})})
    loaded = {name: vitviz.load(listed[name], device="cpu") for name in VITS}
    walker = Walker(visit(f"{small_app.url}?{link}"), loaded, chosen, dice)
    check(walker)
    stays = [STAYS[0], *dice.sample(STAYS[1:], len(STAYS) - 1)]
    anywhere = dice.sample(ANYWHERE, len(ANYWHERE))
    for at, (page, own) in enumerate(stays):
        if page != chosen.page:
            print("go to", page)
            walker.go(page)
            once_true(walker, lambda: check_screen(walker))  # its export is checked after each move
        for move in [*dice.sample(own, min(1, len(own))), *anywhere[at :: len(stays)]]:
            print(" ", move.__name__)
            move(walker)
            check(walker)


def check(walker):
    shown = once_true(walker, lambda: check_screen(walker))
    if shown:
        check_export(walker, *shown)


def check_export(walker, figure, models, pictures, maps):
    export, chosen = walker.tab.export(), walker.chosen
    recipe = export.recipe
    assert {name: recipe["figure"][name] for name in figure} == figure
    assert [model["name"] for model in recipe["models"]] == models
    assert [(one["name"], one["crop"]) for one in recipe["pictures"]] == [
        (name, chosen.crops.get(name)) for name in pictures
    ]
    assert all(export.archive.read(one["path"]) == walker.files[one["name"]] for one in recipe["pictures"])
    assert (recipe["size"], recipe["page"]["font_size"]) == (chosen.size, chosen.font_size)
    if isinstance(maps, pd.DataFrame):
        np.testing.assert_allclose(pd.read_csv(io.BytesIO(export.files["csv"]))[maps.columns], maps, rtol=1e-4)
        return
    assert recipe["figure"]["display"].items() >= chosen.display.items()
    names = [name for name in export.numbers if name.startswith("map_")]
    for name, (trace, values, _) in zip(names, maps, strict=True):
        np.testing.assert_allclose(export.numbers[name], values, atol=1e-4 * abs(values).max())
        np.testing.assert_allclose(export.numbers[name.replace("map", "box")], trace.box, atol=1e-3)


def once_true(walker, checks):
    """Nothing tells when the last rerun that a click leads to has been drawn, but for the page being right."""
    walker.page.mouse.move(0, 0)
    deadline = time.monotonic() + PATIENCE
    while True:
        walker.tab.settle()
        try:
            return checks()
        except (AssertionError, ValueError, Error):
            if time.monotonic() > deadline:
                print(walker.chosen)
                raise


def check_screen(walker):
    """Gives what the page shows: options of the figure, the models, the pictures, and the numbers, if any."""
    chosen, trace, sidebar = walker.chosen, walker.trace(), walker.tab.sidebar
    menus = [menu(sidebar, label) for label in ("Picture", "Model", "Input")]
    assert menus == [chosen.picture, chosen.model, SIZES[chosen.size]]
    predictions = [text for _, name, share in trace.top_classes() for text in (name, f"{share:.1%}")]
    assert sidebar.locator(".classes span").all_text_contents() == predictions
    assert walker.page.get_by_test_id("stAlert").all_text_contents() == []
    return PAGES[chosen.page](walker, trace) if chosen.page in PAGES else None


def menu(within, label):
    return within.get_by_role("combobox", name=label, exact=True).input_value()


def seen_pin(chosen, *traces):
    """The pin, if any of the models saw that place."""
    pin = chosen.pins.get(chosen.picture)
    boxes = [trace.scene.seen for trace in traces if pin]
    return pin if any(left <= pin.x < right and top <= pin.y < bottom for left, top, right, bottom in boxes) else None


def cell_at(trace, place):
    left, top, right, bottom = trace.box
    rows, cols = trace.grid
    return int(rows * (place.y - top) / (bottom - top)), int(cols * (place.x - left) / (right - left))


def stored(place):
    return place and {"x": place.x, "y": place.y}


def head_map(chosen, trace, layer, head, query):
    maps = trace.maps(layer, query, direction=chosen.direction, weighted=chosen.weighted)
    return Expected(trace, maps.mean(0) if head is None else maps[head])


def explore(walker, trace):
    chosen, page = walker.chosen, walker.page
    names = list(dict.fromkeys([chosen.model, chosen.beside or chosen.model]))
    traces = [trace, *map(walker.trace, names[1:])]
    pin, heads, maps = seen_pin(chosen, *traces), [], []
    assert menu(page, "Second model") == (f"Beside {chosen.beside}" if names[1:] else "One model")
    stars = sum(len(chosen.stars.get(name, ())) for name in names)
    assert page.get_by_text(f"Export starred ({stars})").count()
    for at, (name, own) in enumerate(zip(names, traces, strict=True)):
        pane = page.locator(".pane").nth(at)
        layer, head = walker.shown_head(pane)
        assert (layer, head) == (chosen.layers.get(name, layer), chosen.heads.get(name))
        assert ("★" in pane.locator(".star").text_content()) == ((layer, head) in chosen.stars.get(name, ()))
        if pin and not seen_pin(chosen, own):
            assert pane.locator(".notice").text_content() == "This model did not see that place."
            walker.tab.click("Export")
            expect(walker.tab.dialog.get_by_test_id("stAlert")).to_contain_text("did not see")
            walker.tab.dialog.get_by_role("button", name="Close").click()
            return None
        legend = pane.locator(".scale-name").text_content()
        said = re.match(r"Attention( weighted by value,)? (from|to) (?:CLS|patch \((\d+), (\d+)\))", legend)
        assert said and (bool(said[1]), said[2]) == (chosen.weighted, chosen.direction)
        cell = said[3] and (int(said[3]), int(said[4]))
        assert cell == cell_at(own, pin) if pin else (cell is None) == chosen.wants_readout
        heads.append([layer, head])
        maps.append(head_map(chosen, own, layer, head, cell))
    has_difference = page.locator(".pane").count() > len(names)
    top = max(one.values.max() for one in maps) if has_difference else None
    for at, one in enumerate(maps):
        assert_pane_shows(page.locator(".pane").nth(at), one, chosen.display, top)
    if has_difference:
        maps.append(Expected(trace, maps[0].values - maps[1].values, "signed"))
        assert_pane_shows(page.locator(".pane").last, maps[-1], chosen.display)
    if names[1:]:
        return {"queries": [stored(pin)]} if pin else {}, names, [chosen.picture], maps
    figure = {"heads": heads, "direction": chosen.direction, "weighted": chosen.weighted}
    return figure | ({"query": stored(pin)} if pin else {}), names, [chosen.picture], maps


def shown_layer_and_pin(walker, trace):
    chosen, main = walker.chosen, walker.page.get_by_test_id("stMain")
    layer, pin = int(main.get_by_role("slider").last.input_value()), seen_pin(chosen, trace)
    assert layer == chosen.layers.get(chosen.model, layer if chosen.page == "Heads" else trace.depth - 1)
    pressed = main.get_by_role("radio", checked=True).all_inner_texts()
    assert pressed == ([f"Pin at ({pin.x:.0f}, {pin.y:.0f})"] if pin else [])
    return layer, pin


def heads(walker, trace):
    chosen, (layer, pin) = walker.chosen, shown_layer_and_pin(walker, trace)
    caption = walker.page.get_by_text("in each head").text_content()
    assert ("weighted" in caption, "Which patches" in caption) == (chosen.weighted, chosen.direction == "to")
    every = range(trace.heads[layer])
    maps = [head_map(chosen, trace, layer, head, pin and cell_at(trace, pin)) for head in (None, *every)]
    assert assert_gallery_shows(walker.page, maps, chosen.display) == ["Mean", *(f"Head {head}" for head in every)]
    figure = {"layer": layer, "query": stored(pin), "direction": chosen.direction, "weighted": chosen.weighted}
    return figure, [chosen.model], [chosen.picture], maps


def rollout(walker, trace):
    chosen, (layer, pin) = walker.chosen, shown_layer_and_pin(walker, trace)
    values = vitviz.rollout(trace, query=pin and cell_at(trace, pin), layers=(0, layer), fusion=chosen.fusion)
    assert_gallery_shows(walker.page, maps := [Expected(trace, values, "from the minimum")], chosen.display)
    figure = {"layers": [0, layer], "query": stored(pin), "fusion": chosen.fusion}
    return figure, [chosen.model], [chosen.picture], maps


def distance(walker, trace):
    chosen, table = walker.chosen, vitviz.head_stats(trace)
    read = (
        "plots => plots.flatMap((plot) => plot._fullData).filter((one) => one.customdata).flatMap((one) => [...one.y])"
    )
    dots = walker.page.locator(".js-plotly-plot").evaluate_all(read)
    np.testing.assert_allclose(dots, table[chosen.statistic], rtol=1e-4)
    return {"kind": "depth"}, [chosen.model], [chosen.picture], table


def compare(walker, _):
    chosen, page = walker.chosen, walker.page
    pictures = page.get_by_test_id("stMultiSelect").locator("[data-tag]").all_inner_texts()
    columns = chosen.columns or [chosen.model]
    assert pictures[:1] == [chosen.picture]
    assert [menu(page, f"Model {at + 1}") for at in range(len(columns))] == columns
    names = list(dict.fromkeys(columns))
    sizes = same_view([walker.models[name] for name in names], chosen.size, same_part=True)
    maps = []
    for picture in pictures:
        for at, name in enumerate(columns):
            trace = walker.trace(name, picture, size=sizes[names.index(name)])
            if menu(page, f"Map {at + 1}") == "Rollout":
                maps.append(Expected(trace, vitviz.rollout(trace), "from the minimum"))
            else:
                maps.append(Expected(trace, trace.maps(int(menu(page, f"Layer {at + 1}").split()[1])).mean(0)))
    is_turned = page.get_by_label("Pictures side by side").is_checked()
    by_column = [one for at in range(len(columns)) for one in maps[at :: len(columns)]]
    assert_gallery_shows(page, by_column if is_turned else maps, chosen.display)
    return {"transpose": is_turned}, names, pictures, maps


def explain(walker, trace):
    chosen, model = walker.chosen, walker.models[walker.chosen.model]
    names = [menu(walker.page, label).partition(" · ")[0] for label in ("Class", "Beside")]
    targets = list(map(model.labels.index, names))
    assert targets[0] == chosen.classes.get((chosen.model, chosen.picture), trace.logits.argmax())
    assert menu(walker.page, "Method") == METHODS[chosen.method]
    options = {"method": chosen.method, "size": chosen.size, "crop": chosen.crops.get(chosen.picture)}
    maps = [Expected(trace, vitviz.explain(model, walker.files[chosen.picture], one, **options)) for one in targets]
    assert assert_gallery_shows(walker.page, maps, chosen.display) == names
    return {"targets": targets, "method": chosen.method}, [chosen.model], [chosen.picture], maps


PAGES = {page.__name__.capitalize(): page for page in (explore, heads, rollout, distance, compare, explain)}

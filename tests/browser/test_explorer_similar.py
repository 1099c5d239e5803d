"""The explorer's "is similar to"."""

import numpy as np
from playwright.sync_api import expect
from support import ASSETS, noise_picture

import vitviz
from browser.driving import centres
from browser.exploring import assert_shows, link, on_stage
from vitviz.viewer import similar


def assert_shows_cosines(tab, trace, values, pane=0):
    assert_shows(tab, trace, (values - values.min()) / np.ptp(values), pane=pane)


def test_a_patch_of_either_picture_finds_its_match_in_the_other(opened, model, trace):
    other = model.trace(noise_picture(60, 90, 1), size=(80, 48))
    tab = opened([trace, other], similar=True, after=1)
    tab.page.mouse.move(*on_stage(tab, *centres(trace)[1, 3]))
    across = vitviz.similarity(trace, (1, 3), other, 1)
    assert_shows_cosines(tab, trace, vitviz.similarity(trace, (1, 3), layer=1))
    assert_shows_cosines(tab, other, across, pane=1)
    best = "Best match: ({}, {})".format(*np.unravel_index(across.argmax(), across.shape))
    expect(tab.page.locator(".scale-name").last).to_contain_text(best)
    tab.page.get_by_role("button", name="norm").last.click()
    tab.page.mouse.move(*on_stage(tab, *centres(other)[4, 0], pane=1))
    assert_shows_cosines(tab, trace, vitviz.similarity(other, (4, 0), trace))


def test_reduced_features_are_announced(opened, trace, monkeypatch):
    monkeypatch.setattr(similar, "ALL_MATRICES_BYTES", 2 * 4 * 16 * 20)  # 16 patches span no more than 20 channels
    tab = opened(trace, similar=True, query=(2, 1))
    assert_shows_cosines(tab, trace, vitviz.similarity(trace, (2, 1)))
    expect(tab.page.locator(".hint")).to_contain_text("reduced to 20 channels")


def test_in_the_app_pointing_sends_nothing_and_export_has_the_pin(visit, small_app, listed):
    model = vitviz.load(listed["Three"])
    cat, bee = (model.trace(ASSETS / name) for name in ("cat.jpg", "bee.jpg"))
    tab = visit(link(small_app, "picture=cat.jpg"))
    tab.page.get_by_label("Direction").select_option("is similar to")
    tab.pick("Second picture", "bee.jpg")
    expect(tab.page.locator(".stage")).to_have_count(2)
    tab.settle()
    sent = len(tab.sent)
    tab.page.mouse.move(*on_stage(tab, *centres(cat)[1, 2]))
    assert_shows_cosines(tab, bee, vitviz.similarity(cat, (1, 2), bee), pane=1)
    assert len(tab.sent) == sent
    tab.page.mouse.click(*on_stage(tab, *centres(cat)[1, 2]))
    tab.page.locator(".layers button").nth(1).click()
    tab.settle()
    np.testing.assert_allclose(tab.export().numbers["map_1_0"], vitviz.similarity(cat, (1, 2), bee, 1), atol=1e-5)
    tab.page.get_by_label("Direction").select_option("is looked at by")
    expect(tab.page.locator(".scale-name").first).to_contain_text("Attention to patch (1, 2)")

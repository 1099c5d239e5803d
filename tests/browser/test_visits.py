"""What only a browser shows: its keys, its history, a lost connection, a finger, and a dialog that is closed."""

import re

import pytest
from playwright.sync_api import expect
from support import as_bytes, noise_picture

from browser.driving import Tab, served

TINY = "?model=ViT-Ti/16"
SOCKETS = "window.sockets = []; window.WebSocket = class extends WebSocket { _ = sockets.push(this) }"


@pytest.fixture(scope="module")
def forgetful(browser, tmp_path_factory, saved_model):
    """Streamlit forgets a session at once here, as it otherwise does after two minutes."""
    folder = tmp_path_factory.mktemp("forgetful")
    (folder / "set").mkdir()
    for number in range(3000):
        (folder / "set" / f"{number}.png").write_bytes(as_bytes(noise_picture(8, 8, number)))
    arguments = ["vitviz.cli", "app", f"--model=Small={saved_model}", "--images=set", "--no-browser", "--port"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMLIT_SERVER_DISCONNECTED_SESSION_TTL", "0")
        with served(arguments, folder) as server:
            yield server


def test_a_reload_and_a_lost_connection_keep_an_upload_and_its_stars(visit, forgetful):
    tab = visit(forgetful.url)
    page, picture = tab.page, tab.page.get_by_role("combobox", name="Picture")
    tab.upload("mine.png", as_bytes(noise_picture(900, 700)))
    expect(picture).to_have_value("mine.png")
    tab.settle()
    page.get_by_text("☆ Star").click()
    expect(page.get_by_text("Export starred (1)")).to_be_visible()
    page.add_init_script(SOCKETS)
    page.reload()
    expect(page.get_by_text("Export starred (1)")).to_be_visible()
    tab.go("Heads")
    page.evaluate("sockets[0].close()")
    page.wait_for_function("sockets.at(-1) !== sockets[0] && sockets.at(-1).readyState === 1")
    tab.settle()
    assert tab.export().recipe["pictures"][0]["name"] == "mine.png"  # at the first click

    second = Tab(page.context.new_page())
    second.page.goto(forgetful.url)
    expect(second.page.get_by_text("Export starred (1)")).to_be_visible()
    stranger = visit(page.url, wait=False)
    expect(stranger.page.get_by_role("combobox", name="Picture")).to_have_value("bee.jpg")


def test_a_running_survey_is_found_again_after_its_tab_is_closed(visit, forgetful):
    tab = visit(f"{forgetful.url}distance?size=long:448", wait=False)
    tab.click("Many pictures")
    tab.page.get_by_role("spinbutton", name="At most").fill("3000")
    tab.page.get_by_role("button", name="Run the survey").click()
    expect(tab.page.get_by_text("of 3,000 pictures, about")).to_be_visible()
    tab.page.goto("about:blank")
    again = tab.page.context.new_page()
    again.goto(f"{forgetful.url}distance")
    again.get_by_role("button", name="Stop, and keep").click()
    expect(again.get_by_text(re.compile(r"stopped after [\d,]+ of 3,000"))).to_be_visible()


def test_back_goes_to_the_page_before_whatever_was_changed(visit, app):
    tab = visit(f"{app.url}rollout{TINY}", wait=False)
    tab.click("Method")
    entries = tab.page.evaluate("history.length")
    tab.click("Max")
    tab.page.keyboard.press("Escape")
    tab.go("Explore")
    tab.explorer.wait_for()
    tab.page.keyboard.press("ArrowRight")
    expect(tab.page).to_have_url(re.compile("layer"))
    assert tab.page.evaluate("history.length") == entries + 1
    tab.page.go_back()
    expect(tab.page).to_have_url(re.compile("rollout.*fusion"))
    tab.settle()
    tab.page.go_forward()
    tab.explorer.wait_for()


def test_an_abandoned_checkpoint_form_leaves_nothing_behind(visit, app):
    tab = visit(app.url + TINY)
    for is_first in (True, False):
        tab.click("Your checkpoint")
        tab.dialog.get_by_text("Labels and preprocessing").click()
        if is_first:
            tab.dialog.get_by_role("textbox", name="Mean").fill("0.1")
            tab.upload("names.txt", b"one\ntwo", tab.dialog.get_by_test_id("stExpander"))
            expect(tab.dialog).to_contain_text("names.txt")
            tab.dialog.get_by_role("button", name="Close").click()
            tab.settle()
    tab.click("Add its published weights instead")
    expect(tab.sidebar.get_by_role("combobox", name="Model")).to_have_value(re.compile("^vit_tiny_patch16_224"))
    tab.settle()
    assert not any(tab.export().recipe["models"][0]["options"].values())


def test_a_tap_or_a_click_anywhere_in_a_cell_switches_that_head(visit, app):
    link = f'{app.url}explain{TINY}&options={{"kind":"effects"}}'
    for settings in ({}, {"has_touch": True, "viewport": {"width": 390, "height": 800}}):
        tab = visit(link, wait=False, **settings)
        off = []
        tab.page.locator(".nsewdrag").wait_for()
        for layer, head in [(2, 0), (7, 2)]:
            tab.settle()  # until then the last plot stands beside the new one
            tab.page.locator(".nsewdrag").scroll_into_view_if_needed()
            tab.settle()
            box = tab.page.locator(".nsewdrag").bounding_box()
            place = box["x"] + (layer + 0.8) * box["width"] / 12, box["y"] + (head + 0.1) * box["height"] / 3
            (tab.page.touchscreen.tap if settings else tab.page.mouse.click)(*place)
            off.append(f"{layer}.{head}")
            expect(tab.page.get_by_text(f"(layer.head): {', '.join(off)}.").first).to_be_visible()


def test_a_click_on_the_grid_of_patches_follows_that_patch(visit, app):
    tab = visit(f"{app.url}how-it-works{TINY}", wait=False)
    grid = tab.page.get_by_role("img", name="The patches")
    side = grid.bounding_box()["width"] / 14
    grid.click(position={"x": 11.5 * side, "y": 2.5 * side})
    expect(tab.page.get_by_role("slider", name="Patch row")).to_have_value("2")
    expect(tab.page.get_by_role("slider", name="Patch column")).to_have_value("11")

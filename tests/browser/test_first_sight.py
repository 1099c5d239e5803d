"""A later start shows the explorer while the model loads."""

import json
from urllib.parse import parse_qs, urlparse

from playwright.sync_api import expect
from support import ROOT

from browser.driving import served


def test_a_later_start_shows_the_same_explorer_sooner_and_keeps_what_was_chosen(app, visit, tmp_path, monkeypatch):
    first = visit(app.url)
    first.settle()
    monkeypatch.setenv("HF_ASSETS_CACHE", str(app.folder / "assets"))
    with served(["streamlit", "run", ROOT / "app.py", "--server.headless=true", "--server.port"], tmp_path) as server:
        later = visit(server.url)
        expect(later.page.locator(".viewer")).to_have_text(first.page.locator(".viewer").text_content())
        assert later.page.get_by_test_id("stProgress").count() == 1
        later.page.keyboard.press("ArrowRight")
        later.page.wait_for_url("**view=*layer*", timeout=120_000)
        assert json.loads(parse_qs(urlparse(later.page.url).query)["view"][0])["layer"] == 5
        expect(later.page.locator(".viewer")).to_have_count(1)

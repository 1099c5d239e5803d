"""A later start shows the explorer while the model loads."""

import json
from urllib.parse import parse_qs, urlparse

from playwright.sync_api import expect
from support import ROOT

from browser.driving import served


def test_a_later_start_shows_the_same_explorer_sooner_and_keeps_what_was_chosen(visit, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    shown = []
    for start in ("first", "later"):
        (tmp_path / start).mkdir()
        arguments = ["streamlit", "run", ROOT / "app.py", "--server.headless=true", "--server.port"]
        with served(arguments, tmp_path / start) as server:
            tab = visit(server.url, wait=False)
            tab.page.set_default_timeout(120_000)
            tab.explorer.wait_for()
            shown.append(tab.page.locator(".viewer").inner_text())
            assert tab.page.get_by_test_id("stProgress").count() == (start == "later")
            tab.page.keyboard.press("ArrowUp")
            tab.page.wait_for_url("**view=*layer*")
            assert json.loads(parse_qs(urlparse(tab.page.url).query)["view"][0])["layer"] == 4
            expect(tab.page.locator(".viewer")).to_have_count(1)
    assert shown[0] == shown[1]

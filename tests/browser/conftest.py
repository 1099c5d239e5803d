import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from support import ROOT

import vitviz
from browser import small_models
from browser.driving import COLD_START, QUIET, Tab, chromium_path, served
from browser.exploring import EXACT

LOCAL = ("http://localhost:", "blob:", "data:", "file:")
# A spinner that turns while the server works takes a processor from it.
STILL = """{
    const sheet = new CSSStyleSheet();
    sheet.replaceSync("*, ::before, ::after { animation: none !important; transition: none !important }");
    document.adoptedStyleSheets.push(sheet);
}"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="package")
def chromium(playwright):
    path = chromium_path(playwright)
    if not Path(path).exists():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("needs a browser: apt-get install chromium-headless-shell, or .venv/bin/playwright install chromium")
    return path


@pytest.fixture(scope="package")
def browser(playwright, chromium):
    return playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="package")
def app(browser, tmp_path_factory):
    """As the README starts it, from another folder."""
    with served(
        ["streamlit", "run", ROOT / "app.py", "--server.headless=true", "--server.port"], tmp_path_factory.mktemp("app")
    ) as server:
        yield server


@pytest.fixture(scope="package")
def listed(tmp_path_factory):
    return small_models.saved_in(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="package")
def small_app(browser, listed, tmp_path_factory):
    """Started by the command. It opens on "Three"."""
    named = [f"--model={name}={folder}" for name, folder in listed.items()]
    with served(["vitviz.cli", "app", *named, "--no-browser", "--port"], tmp_path_factory.mktemp("small")) as server:
        yield server


@pytest.fixture
def visit(browser):
    tabs = []

    def open_tab(url, *, wait=True, **options):
        page = browser.new_context(**{"viewport": {"width": 1440, "height": 900}} | options).new_page()
        page.context.add_init_script(STILL)
        tabs.append(tab := Tab(page))
        page.goto(url)
        if wait:
            tab.explorer.wait_for(timeout=COLD_START)
        return tab

    yield open_tab
    for tab in tabs:
        assert tab.errors == [] and tab.page.get_by_test_id("stException").count() == 0
        assert [url for url in tab.requests if not url.startswith(LOCAL)] == []
        tab.page.context.close()


@pytest.fixture
def opened(visit, tmp_path):
    """The explorer as a file, with the network off."""

    def open_file(traces, browser=None, **start):
        vitviz.view(traces, **{"display": EXACT} | start).save(tmp_path / "heads.html")
        return visit((tmp_path / "heads.html").as_uri(), offline=True, **browser or {})

    return open_file

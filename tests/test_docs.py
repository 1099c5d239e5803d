"""Each page's `python` and `console` blocks run, in order, as in a fresh clone."""

import re
import shlex
from pathlib import Path

import pytest
from support import ROOT

import vitviz
from vitviz.models.catalog import CATALOG, DEFAULT_MODEL

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"```(python|console)\n(.*?)```", re.S)


@pytest.fixture(scope="module")
def published_models_load_once():
    """The pages name the same few again and again, and so does each recipe that they save."""
    load, models = vitviz.load, {}

    def load_once(model=DEFAULT_MODEL, *, name=None, device=None, progress=None, **options):
        if model not in CATALOG or name not in (None, CATALOG[model].name) or any(options.values()):
            return load(model, name=name, device=device, progress=progress, **options)
        if model not in models:
            models[model] = load(model, device=device, progress=progress)
        return models[model]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vitviz.load", load_once)
        patch.setattr("vitviz.models.loading.load", load_once)
        yield


@pytest.mark.usefixtures("published_models_load_once")
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(page, command):
    Path("assets").symlink_to(ROOT / "assets")
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            status, error = command(*shlex.split(line)[1:])
            assert status == 0, (line, error)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]

"""Phrases in the sidebar."""

import pytest
from image_text import PHRASES, Saved
from simulated import Site
from support import ASSETS

import vitviz
from vitviz.models.choice import ModelChoice
from vitviz.ui import server

TYPED = "\n".join(PHRASES)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return Saved("open clip", tmp_path_factory.mktemp("clip"))


@pytest.fixture
def site(monkeypatch, saved, folders):
    return Site(monkeypatch, {"Clip": saved.folder} | folders)


def classes(page):
    return "".join(one.proto.body for one in page.app.sidebar.get("html") if 'class="classes"' in one.proto.body)


def test_typed_phrases_are_scored_without_loading_again(site, saved, monkeypatch):
    page = site.open("heads", picture="cat.jpg")
    monkeypatch.setattr(ModelChoice, "load", None)
    for phrases in (PHRASES, [*PHRASES[1:], "a cow"]):
        page.set("Phrases", "\n\n".join(phrases))
        pixels = saved.model.trace(page.visit.file.source).input
        for phrase, score in zip(phrases, saved.logits(pixels, phrases).softmax(0).tolist(), strict=True):
            assert f"{phrase}</span><span>{score:.1%}" in classes(page)


def test_phrases_stay_with_their_model_and_travel_in_a_link(site):
    page = site.open("heads").set("Phrases", TYPED)
    assert not page.set("Model", "Three").app.text_area and "phrases" not in page.address
    assert page.set("Model", "Clip")["Phrases"].value == TYPED
    assert classes(site.open("heads", browser="another", **page.address)) == classes(page) != ""


def test_a_refused_phrase_stays_in_the_box_and_stays_text(site):
    page = site.open("heads").set("Phrases", typed := "<b>a</b>\n<b>a</b>")
    assert "'<b>a</b>' is given twice" in page.words and page["Phrases"].value == typed and not classes(page)
    assert "no probability" in page.set("Phrases", "<b>a</b>").words and "&lt;b&gt;a&lt;/b&gt;" in classes(page)
    assert "takes 32 phrases" in page.set("Phrases", "\n".join(map(str, range(33)))).words


def test_the_commands_phrases_come_first(site):
    server.settings.models[0] = server.settings.models[0].given(prompts=PHRASES)
    page = site.open("heads")
    assert page["Phrases"].value == TYPED and PHRASES[0] in classes(page)
    assert not classes(page.set("Phrases", ""))


def test_a_chosen_phrase_stays_chosen_when_the_list_changes(site):
    page = site.open("explain").set("Phrases", TYPED).set("Class", "a cat")
    page.go("compare").set("Map 1", "Evidence").set("Class 1", "a cat")
    page.set("Phrases", "a cow\na fox\na dog, asleep\na cat")
    assert page["Class 1"].value == "a cat"
    export = page.go("explain").export()
    assert export.view.targets[0] == "a cat" and export.sources.model.prompts[3] == "a cat"
    assert "against the other phrases" in page.words
    assert page.set("View", "Which heads").export().view.target == "a cat"
    assert page.set("Phrases", "a cow\na fox").go("compare")["Class 1"].value == "Predicted class"
    assert page.go("explain").set("View", "Which patches")["And not"].type == "selectbox"
    pair = export.sources.model.with_prompts(["a cow", "a fox"])
    assert "for “a fox” against “a cow” by" in vitviz.figures.evidence(pair, ASSETS / "cat.jpg", targets=1).caption
    assert "against “a photo of a”" in page.set("Phrases", "a cow").words

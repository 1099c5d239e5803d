"""The Explore page with two models, without a browser."""

import json

import numpy as np
import pytest
import timm
from simulated import Site
from support import ASSETS, SMALL, small_vit

import vitviz
from vitviz.viewer.selection import Selection

EYE = {"x": 170, "y": 115}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp("pair") / name for name in ("Base", "Tuned")}
    for seed, folder in enumerate(folders.values()):
        timm.models._hub.save_for_hf(small_vit(seed=seed), folder, model_args=SMALL, safe_serialization=True)
    return folders


@pytest.mark.parametrize(("linked", "second"), [(True, (2, 1)), (False, (0, 2))])
def test_the_export_is_both_heads_and_their_difference(monkeypatch, pair, linked, second):
    view = {"layer": 2, "head": 1, "query": EYE, "weighted": True, "linked": linked, "beside": {"layer": 0, "head": 2}}
    page = Site(monkeypatch, pair).open(picture="cat.jpg", beside="Tuned", view=view)
    assert (page.explored(1)["layer"], page.explored(1)["head"]) == second
    assert json.loads(page.address["view"]) == {name: one for name, one in view.items() if name != "linked" or not one}
    base, tuned = (
        vitviz.load(folder).trace(ASSETS / "cat.jpg").maps(layer, vitviz.Point(**EYE), weighted=True)[head]
        for folder, (layer, head) in zip(pair.values(), [(2, 1), second], strict=True)
    )
    figure = page.export().figure
    shown = [values for name, values in figure.numbers.items() if name.startswith("map")]
    np.testing.assert_allclose(shown, [base, tuned, base - tuned], atol=1e-5)
    words = " ".join(text.get_text() for text in figure.texts)
    assert "Base − Tuned" in words and "Layer 2, head 1" in words and "each map's max" not in words


def test_a_pin_that_is_not_seen_is_spoken_of(monkeypatch, pair):
    page = Site(monkeypatch, pair).open(picture="cat.jpg", view={"query": {"x": 1, "y": 115}})
    assert "This model does not see your pin" in page.words
    assert "Neither model sees your pin" in page.set("Second model", "Beside Tuned").words
    page.set("Input", "Whole picture, 224 px")
    assert "your pin" not in page.words


def test_a_second_model_that_fails_leaves_the_first(monkeypatch, pair, tmp_path):
    page = Site(monkeypatch, pair | {"Gone": tmp_path}).open()
    page.visit.choose(Selection, layer=1)
    page.set("Second model", "Beside Gone")
    assert page.app.error and page.explored()["layer"] == 1
    assert not page.set("Second model", "One model").app.error

"""The Explore page with two models, without a browser."""

import json

import numpy as np
import pytest
import timm
import transformers
from filming import film
from media import timesformer, vivit
from simulated import Site
from support import ASSETS, SMALL, lively, small_vit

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


@pytest.mark.filterwarnings("ignore::vitviz.errors.VitvizWarning")
def test_a_clips_pin_is_exported_and_a_model_of_other_patches_is_refused(monkeypatch, tmp_path):
    for name, build in (("Joint", vivit), ("Divided", timesformer)):
        lively(build()).save_pretrained(tmp_path / name)
        transformers.VideoMAEImageProcessor(size={"shortest_edge": 48}, crop_size=48).save_pretrained(tmp_path / name)
    clip = film(tmp_path / "clip.mp4", np.random.default_rng(0).integers(0, 256, (8, 48, 64, 3), np.uint8))
    page = Site(monkeypatch, {name: tmp_path / name for name in ("Joint", "Divided")}).open()
    page.upload("Upload", {clip.name: clip.read_bytes()})
    page.visit.choose(Selection, layer=1, head=2, query=[3, 0, 1], slice=2)
    assert (page.explored()["query"], page.explored()["slice"]) == ([3, 0, 1], 2)
    expected = vitviz.load(tmp_path / "Joint").trace(clip).maps(1, (3, 0, 1))[2]
    np.testing.assert_allclose(page.export().figure.numbers["map_0_0"], expected, atol=1e-6)
    assert "different patches" in page.set("Second model", "Beside Divided").words
    assert page.explored()["query"] == [3, 0, 1]

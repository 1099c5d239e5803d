"""Clips through the command, recipes and the app's pages."""

import json

import numpy as np
import pytest
from filming import film
from media import videomae
from numpy.testing import assert_allclose
from simulated import Site
from support import as_bytes, lively, noise_picture

import vitviz

pytestmark = pytest.mark.filterwarnings("ignore::vitviz.errors.VitvizWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    lively(videomae()).save_pretrained(folder / "model")
    film(folder / "clip.mp4", np.random.default_rng(0).integers(0, 256, (16, 48, 64, 3), np.uint8))
    return folder


@pytest.fixture(scope="module")
def clip(folder):
    return vitviz.load(folder / "model").trace(folder / "clip.mp4")


@pytest.fixture
def page(monkeypatch, folder):
    site = Site(monkeypatch, {"Clips": folder / "model"})
    return site.open("heads").upload("Upload pictures", {"clip.mp4": (folder / "clip.mp4").read_bytes()})


def test_the_command_takes_a_query_and_slices_and_its_recipe_keeps_them(command, folder, clip, tmp_path):
    chosen = ("--query", "2,0,1", "--slices", "3,1", "--head", "2")
    assert command("heads", folder / "clip.mp4", "--model", folder / "model", *chosen)[0] == 0
    assert_allclose(np.load("heads.npz")["map_0_0"], clip.maps(-1, (2, 0, 1))[2], atol=1e-6)
    assert json.loads((tmp_path / "heads.json").read_text())["figure"]["display"]["slices"] == [3, 1]
    assert command("redo", "heads.json", "-o", "again.pdf")[0] == 0
    assert (tmp_path / "again.pdf").read_bytes() == (tmp_path / "heads.pdf").read_bytes()


def test_a_saved_figure_of_a_clip_has_a_recipe(command, clip, tmp_path):
    vitviz.save(vitviz.figures.similarity(clip, (1, 2, 0), through=(3, 0, 0)), tmp_path / "cuts.pdf")
    assert command("redo", "cuts.json", "-o", "again.pdf")[0] == 0
    assert (tmp_path / "again.pdf").read_bytes() == (tmp_path / "cuts.pdf").read_bytes()


def test_slices_and_a_pin_reach_every_pages_export(page, clip):
    page.set("Slices", ["1", "3"]).go("features").set("Part", "Similarity").set("Patch slice", 3).set("Patch row", 0)
    assert_allclose(page.export().figure.numbers["map_0_0"], vitviz.similarity(clip, (3, 0, 1)), atol=1e-5)
    figure = page.go("rollout").export().figure
    assert_allclose(figure.numbers["map_0_0"], vitviz.rollout(clip, query=(3, 0, 1)), atol=1e-6)
    assert "Of the 4 steps, 2 are shown." in figure.caption
    page.go("compare").set("Cut through", "0, 1, 2").type("Query 1", "1, 1, 0")
    assert_allclose(page.export().figure.numbers["map_0_0"], vitviz.rollout(clip, query=(1, 1, 0)), atol=1e-6)
    assert "through patch (0, 1, 2)" in page.go("explain").export().figure.caption
    assert "third axis" in page.go("distance").set("Statistic", "Mean distance across").export().figure.caption


def test_what_is_for_pictures_says_so(page):
    assert "choose a model of pictures" in page.go("how-it-works").words
    assert "models of pictures" in page.go("features").set("Part", "Embeddings").words


def test_photos_get_no_control_for_slices(site):
    assert "Slices" not in [one.label for one in site.open("heads").app.multiselect]


def test_features_leave_out_an_earlier_upload_that_the_model_cannot_take(page, folder):
    page.upload("Upload pictures", {"photo.png": as_bytes(noise_picture(32, 32))})
    film(folder / "other.mp4", np.zeros((16, 48, 64, 3), np.uint8))
    page.upload("Upload pictures", {"other.mp4": (folder / "other.mp4").read_bytes()})
    assert page.go("features").export().figure.numbers["pictures"].tolist() == ["other.mp4", "clip.mp4"]


def test_a_link_to_a_model_of_clips_asks_for_one_and_then_opens_on_its_options(monkeypatch, folder):
    page = Site(monkeypatch, {"Clips": folder / "model"}).open("heads", options={"layer": 0, "look": "masks"})
    assert "Clips takes a clip" in page.app.info[0].value and not page.app.error
    view = page.upload("Upload pictures", {"clip.mp4": (folder / "clip.mp4").read_bytes()}).export().view
    assert (view.layer, view.look) == (0, "masks")

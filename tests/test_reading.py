"""How a file is read, through the library, the command, its recipe and the page."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
import timm
from scans import PATIENT, axial_series, nifti
from simulated import Site
from support import SMALL, small_vit

import vitviz

DICE = np.random.default_rng(0)
BANDS = DICE.integers(0, 10000, (5, 64, 64)).astype(np.uint16)
RAS = DICE.integers(-1000, 500, (64, 64, 6)).astype(np.int16)
MEAN, STD = np.arange(4000, 4500, 100), np.arange(2000, 2500, 100)


def eight_bit(values, black, white):
    return np.rint(255 * ((values - float(black)) / (white - black)).clip(0, 1)).astype(np.uint8)


def first_map(figure):
    return next(values for name, values in figure.numbers.items() if name.startswith("map"))


@pytest.fixture(scope="module")
def loaded(saved_model):
    return vitviz.load(saved_model)


def test_the_command_records_bands_and_window(command, saved_model, loaded):
    tifffile.imwrite("field.tif", BANDS, photometric="minisblack", planarconfig="separate")
    assert command("rollout", "field.tif", "--model", saved_model, "--bands", "4,3,2", "--window", "-100,3000")[0] == 0
    assert json.loads(Path("rollout.json").read_text())["reading"]["bands"] == [4, 3, 2]
    caption = " ".join(Path("rollout.tex").read_text().split())
    assert "Of its 5 bands, 4, 3 and 2 are shown" in caption and "100 to 3000 are shown as black to white" in caption
    expected = vitviz.rollout(loaded.trace(eight_bit(BANDS[3:0:-1], -100, 3000)))
    np.testing.assert_allclose(first_map(vitviz.redo("rollout.json")), expected, atol=1e-6)


def test_a_model_of_five_bands_gets_them_all_with_a_mean_for_each(command, tmp_path):
    module, folder = small_vit(in_chans=5), tmp_path / "five"
    timm.models._hub.save_for_hf(module, folder, model_args=SMALL | {"in_chans": 5}, safe_serialization=True)
    tifffile.imwrite("field.tif", BANDS, photometric="minisblack", planarconfig="separate")
    given = ["--model", folder, "--mean", ",".join(map(str, MEAN)), "--std", ",".join(map(str, STD)), "--size", 64]
    assert command("rollout", "field.tif", *given)[0] == command("distance", "field.tif", *given)[0] == 0
    trace = vitviz.load(folder, mean=0, std=1).trace(
        (BANDS - MEAN[:, None, None]) / STD[:, None, None], normalized=True
    )
    np.testing.assert_allclose(first_map(vitviz.redo("rollout.json")), vitviz.rollout(trace), atol=1e-5)
    distances = vitviz.read_table("distance.csv")["distance"]
    np.testing.assert_allclose(distances, vitviz.head_stats(trace)["distance"], atol=1e-2)


def test_a_series_is_saved_and_found_again_with_nothing_of_its_header(loaded, tmp_path):
    axial_series(tmp_path / "scan", RAS)
    figure = vitviz.figures.rollout(loaded.trace(tmp_path / "scan", frames=1, window=(-500, 100)))
    written = vitviz.save(figure, tmp_path / "out/figure.svg")
    assert not any(PATIENT.encode() in path.read_bytes() for path in written)
    expected = vitviz.rollout(loaded.trace(eight_bit(RAS[::-1, ::-1, 1].T, -500, 100)))
    np.testing.assert_allclose(first_map(vitviz.redo(tmp_path / "out/figure.json")), expected, atol=1e-6)
    moved = (tmp_path / "scan").rename(tmp_path / "moved")
    np.testing.assert_allclose(first_map(vitviz.redo(tmp_path / "out/figure.json", images=moved)), expected, atol=1e-6)


def test_the_page_offers_what_a_file_needs_and_its_zip_has_no_scan(monkeypatch, saved_model, loaded, tmp_path):
    page = Site(monkeypatch, {"Small": saved_model}).open("rollout")
    controls = len(page.app.sidebar.text_input) + len(page.app.sidebar.slider)
    series = {path.name: path.read_bytes() for path in axial_series(tmp_path / "scan", RAS).iterdir()}
    page.upload("Upload pictures", series)
    assert len(page.visit.own.uploads) == 1 and page["Slice"].value == 3
    page.set("Slice", 1).set("Window", "-500, 100")
    export = page.export()
    expected = vitviz.rollout(loaded.trace(eight_bit(RAS[::-1, ::-1, 1].T, -500, 100)))
    np.testing.assert_allclose(first_map(export.figure), expected, atol=1e-6)
    (path := tmp_path / "figure.zip").write_bytes(export.zipped("figure"))
    with zipfile.ZipFile(path) as archive:
        assert not any(PATIENT.encode() in archive.read(name) for name in archive.namelist())
        assert "leaves out IM" in archive.read("README.txt").decode()
    with pytest.raises(vitviz.VitvizError, match=r"and 5 more is not in figure\.zip.*--images"):
        vitviz.redo(path)
    again = vitviz.redo(path, images=tmp_path / "scan", weights=saved_model)
    np.testing.assert_allclose(first_map(again), expected, atol=1e-6)
    page.upload("Upload pictures", {"other.nii": nifti(RAS)})
    assert (page["Slice"].value, page["Window"].value) == (3, "")
    page.set("Picture", "cat.jpg")
    assert len(page.app.sidebar.text_input) + len(page.app.sidebar.slider) == controls


def test_the_page_asks_what_floats_are(monkeypatch, saved_model, loaded):
    np.save(stream := io.BytesIO(), values := DICE.normal(size=(3, 64, 64)).astype(np.float32))
    page = Site(monkeypatch, {"Small": saved_model}).open("rollout")
    assert "say what its values are" in page.upload("Upload pictures", {"input.npy": stream.getvalue()}).words
    figure = page.set("Its values are", "The model's input, as it is").export().figure
    np.testing.assert_allclose(first_map(figure), vitviz.rollout(loaded.trace(values, normalized=True)), atol=1e-6)

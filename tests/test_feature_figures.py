"""The figures of features, from the library, the command and the page."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image
from support import as_bytes

import vitviz
from vitviz import figures
from vitviz.files import InputFile
from vitviz.models.choice import ModelChoice
from vitviz.views.rollout import Rollout
from vitviz.views.sources import ChosenPicture, Sources


@pytest.fixture(scope="module")
def saved(saved_model):
    return vitviz.load(str(saved_model), device="cpu")


def test_the_library_draws_the_numbers_and_saves_a_recipe(saved, photos, tmp_path):
    files = sorted(photos.rglob("*.png"))
    one, other = traces = [saved.trace(file) for file in files[:2]]
    table, read = vitviz.cka(saved, saved, photos), vitviz.patch_readings(saved, files[0], 1)
    drawn = {
        "pca": figures.pca(traces, layer=1, foreground=True),
        "similarity": figures.similarity(traces, (1, 2), by_depth=True),
        "norms": figures.norms(traces, layer=0),
        "spread": figures.norms_by_layer(traces),
        "cka": figures.cka(table),
        "readings": figures.readings(saved, files[0]),
        "classes": figures.patch_classes(saved, files[0], layer=1),
    }
    numbers = {name: figure.numbers for name, figure in drawn.items()}
    np.testing.assert_array_equal(numbers["pca"]["map_1_0"], vitviz.pca(traces, 1, True)[1])
    np.testing.assert_array_equal(numbers["similarity"]["map_1_1"], vitviz.similarity(one, (1, 2), other, 1))
    np.testing.assert_array_equal(numbers["norms"]["map_1_0"], vitviz.token_norms(other, 0))
    np.testing.assert_array_equal(numbers["spread"]["norms_0_2"][16:], vitviz.token_norms(other, 2).flatten())
    leading = np.bincount(read.argmax(-1).flatten(), read.max(-1).flatten()).argmax()
    np.testing.assert_allclose(numbers["classes"]["map_0_0"], read[..., leading] * (read.argmax(-1) == leading))
    assert numbers["classes"]["columns"][0] == f"Layer 1, {saved.labels[leading]}"
    assert "readings" in drawn["classes"].caption and "Each head" not in drawn["classes"].caption
    for name in ("pca", "spread", "cka", "readings", "classes"):
        assert tmp_path / f"{name}.json" in vitviz.save(drawn[name], tmp_path / f"{name}.pdf")
    assert vitviz.redo(tmp_path / "cka.json").to_bytes("pdf") == (tmp_path / "cka.pdf").read_bytes()


def test_cka_has_the_first_model_across():
    about = {"model_a": "A", "model_b": "B", "images": 9, "batch": 4}
    table = pd.DataFrame({"layer_a": [0, 1, 2] * 2, "layer_b": [0] * 3 + [1] * 3, "cka": np.arange(6) / 6} | about)
    axes = figures.cka(table, ax=Figure().subplots())
    np.testing.assert_array_equal(axes.collections[0].get_array(), np.arange(6).reshape(2, 3) / 6)
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Layer of A", "Layer of B")


@pytest.mark.parametrize(
    "line", ["pca photos --foreground", "similarity photos/a --query 1,2 --layer 1", "cka photos --batch 4"]
)
def test_a_command_is_made_again_from_its_recipe(command, photos, saved_model, line):
    kind = line.split()[0]
    assert command(*line.split(), "--model", saved_model) == (0, "")
    assert vitviz.redo(f"{kind}.json").to_bytes("pdf") == Path(f"{kind}.pdf").read_bytes()


def test_many_pictures_keep_either_attention_or_features(saved, photos):
    pictures = [ChosenPicture(InputFile.of(file)) for file in photos.rglob("*.png")]
    sources = Sources([(ModelChoice("small"), saved)], pictures)
    assert not any(trace.outputs for (trace,) in sources.traces)
    assert all(trace.outputs and not trace.layers[0].attention.nbytes for (trace,) in sources.feature_traces)
    assert not any(panel.trace.layers[0].attention.nbytes for panel in Rollout().sheet(sources).panels)


def test_the_page(site):
    page = site.open("features", picture="cat.jpg").set("After", "Layer 1").set("Remove the background", True)
    view = page.export().view
    assert (view.kind, view.layer, view.foreground) == ("pca", 1, True)
    assert page.set("Part", "Similarity").export().view.layer == 1
    assert len(page.set("Part", "Norms").set("Models", ["Three", "Two"]).export().sources.models) == 2
    assert page.set("Part", "Each layer").export().view.kind == "readings" and "not predictions" in page.words
    table = page.set("Part", "CKA").set("Against", "Two").click("Run on 6 pictures").export().figure.numbers
    assert len(table) == 6 and set(table["model_b"]) == {"Two"}
    assert site.open("embeddings", tab="other").export().view.kind == "embeddings"


def test_cka_is_not_shown_for_another_window(site):
    deep = Image.fromarray(np.random.default_rng(0).integers(0, 4000, (40, 40), np.uint16))
    page = site.open("features").upload("Upload pictures", {"deep.png": as_bytes(deep)}).set("Part", "CKA")
    assert "Over 7 pictures" in page.click("Run on 7 pictures").words
    assert "Over 7 pictures" not in page.set("Window", "0, 100").words

"""A choice stays what it was, and the page, its URL and Export agree on it."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from support import ASSETS, SMALL, as_bytes, noise_picture, random_trace, small_vit

import vitviz
from vitviz.core.layer import CrossLayer
from vitviz.files import InputFile
from vitviz.models.choice import ModelChoice
from vitviz.ui.cached_sources import CachedSources
from vitviz.viewer.selection import Selection
from vitviz.vocabulary import Point

EYE = Point(170, 115)


@pytest.fixture(scope="module")
def models(folders):
    return {name: vitviz.load(folder) for name, folder in folders.items()}


def test_a_pin_is_the_same_place_for_every_model_and_input(site, models):
    page = site.open(picture="cat.jpg")
    page.visit.choose(Selection, query=EYE)
    page.go("heads")
    for model, size, words in [("Three", None, "As"), ("Two", None, "As"), ("Two", "long:224", "Whole picture, 224")]:
        numbers = page.set("Model", model).set("Input", words).set("Layer", 1).export().figure.numbers
        expected = models[model].trace(ASSETS / "cat.jpg", size=size).maps(1, EYE)
        np.testing.assert_allclose(numbers["map_0_2"], expected[1], atol=1e-5)
        assert page.explored()["query"] == {"x": 170, "y": 115}
        page.go("heads")


def test_a_pin_that_cannot_be_shown_comes_back(site):
    page = site.open("heads", picture="cat.jpg", size="long:224")
    page.visit.choose(Selection, query=Point(5, 100))  # outside the centre crop
    assert page.set("Input", "As").export().view.query is None and "does not see your pin" in page.words
    assert page.set("Picture", "coffee").set("Input", "Whole picture, 224").export().view.query is None
    assert page.set("Picture", "cat").export().view.query == Point(5, 100)


def test_each_model_keeps_its_stars_layer_and_head(site):
    page = site.open()
    page.visit.choose(Selection, layer=2, head=2)
    page.visit.own.restar("Three", [], [(0, 0), (2, 1), (2, 2)])
    other = page.set("Model", "Two").explored()
    assert (other["starred"], other["head"]) != ([[0, 0]], 2) and other["starred"] == []
    page.go("heads").set("Layer", 0)
    again = page.set("Model", "Three").explored()
    assert (again["layer"], again["head"], again["starred"]) == (2, 2, [[0, 0], [2, 1], [2, 2]])
    assert "starred" not in page.address["view"]
    assert page.set("Model", "Two").explored()["layer"] == 0


def test_heads_and_rollout_follow_the_explorer_and_it_follows_them(site, models):
    page = site.open(picture="cat.jpg")
    page.visit.choose(Selection, layer=1, query=EYE, display={"cmap": "magma"})
    heads, rollout = page.go("heads").export().view, page.go("rollout").export().view
    assert (heads.layer, heads.query, heads.display.cmap) == (1, EYE, "magma")
    assert (rollout.layers, rollout.display.cmap) == ((0, 1), "magma")
    expected = vitviz.rollout(models["Three"].trace(ASSETS / "cat.jpg"), query=EYE, layers=(0, 1))
    np.testing.assert_allclose(page.exported.figure.numbers["map_0_0"], expected, atol=1e-6)
    page.set("Layers", (0, 0)).set("Opacity", 0.3)
    shown = page.explored()
    assert (shown["layer"], shown["display"]["opacity"]) == (0, 0.3)


@pytest.mark.parametrize(
    ("path", "changes"),
    [
        (
            "heads",
            {"Layer": 1, "Log scale": True, "Colour map": "Cividis", "Weighted by value": True, "Highest value": 0.2},
        ),
        ("rollout", {"Layers": (1, 1), "Join heads by": "Max", "Opacity": 0.4}),
        ("distance", {"Statistic": "Entropy", "Depth as a fraction": True}),
        ("explain", {"Class": "eel", "Method": "Gradient"}),
    ],
)
def test_a_copied_url_opens_that_view(site, path, changes):
    page = site.open(path, model="Two", picture="cat.jpg", size="long:224")
    usual = page.export().view
    for label, value in changes.items():
        page.set(label, value)
    copy = site.open(path, "another browser", **page.address).export()
    assert usual != copy.view == page.export().view
    assert (copy.sources.model.name, copy.sources.picture.file.name, copy.sources.settings.size) == (
        "Two",
        "cat.jpg",
        "long:224",
    )


@pytest.mark.parametrize(
    ("path", "options", "expected"),
    [
        ("heads", {"kind": "heads", "layer": 99}, {"layer": 2}),
        ("heads", {"kind": "heads", "look": "<b>"}, {"look": "heatmap"}),
        ("heads", {"kind": "heads", "query": [99, 0]}, {"query": None}),
        ("heads", {"kind": "heads", "query": [[1], "x"]}, {"query": None}),
        ("rollout", {"kind": "rollout", "layers": [1, -2]}, {"layers": [1, 1]}),
        ("explain", {"kind": "evidence", "targets": [5, 3], "method": "gradient_rollout"}, {}),
        ("explain", {"kind": "effects", "target": 5}, {}),
    ],
)
def test_a_page_opens_on_what_it_can_show_of_its_link(site, path, options, expected):
    shown = site.open(path, options=options).export().view.model_dump(mode="json")
    assert {name: shown[name] for name in options} == options | expected


def test_a_cell_in_a_link_becomes_a_place(site, models):
    page = site.open(picture="cat.jpg", view={"layer": 1, "query": [1, 2]})
    trace = models["Three"].trace(ASSETS / "cat.jpg")
    assert trace.cell_of(Point(**page.explored()["query"]), trace.tokens.grid) == (1, 2)
    assert set(json.loads(page.address["view"])["query"]) == {"x", "y"}


def test_a_class_is_its_index_at_any_input(site, models):
    page = site.open("explain")
    cranes = [words for words in page["Class"].options if words.startswith("crane")]
    page.set("Class", cranes[0]).set("Beside", cranes[1])
    targets = page.export().view.targets
    assert sorted(targets) == [0, 3]
    assert page.set("Input", "Whole picture, 224").export().view.targets == targets
    chances = models["Three"].trace(page.visit.file, size="long:224").probabilities()
    assert [page[box].value for box in ("Class", "Beside")] == [f"crane · {chances[one]:.1%}" for one in targets]


def test_heads_that_are_off_belong_to_their_model(site):
    label = "Heads switched off (layer.head)"
    page = site.open("explain").set("View", "Which heads").set(label, ["2.2"])
    assert page.set("Model", "Two")[label].value == []
    assert page.set("Model", "Three").reloaded()[label].value == ["2.2"]


def test_a_title_belongs_to_its_picture_and_the_width_to_all_figures(site):
    page = site.open("heads")
    page.export()
    page.set("Width", "CVPR, both").set("Title", "A bee")
    assert page.exported.page.title == "A bee"
    second = page.set("Picture", "cat").export().page
    assert (second.title, second.width) == ("", "cvpr-full")
    assert page.go("rollout").export().page.width == "cvpr-full" and page["Width"].value.startswith("CVPR, both")
    assert page.go("heads").set("Picture", "bee").export().page.title == "A bee"


def test_a_value_that_an_option_refuses_is_explained_and_changes_nothing(site):
    page = site.open("heads").set("Highest value", 0.1).set("Lowest value", 0.5)
    assert "must be below" in page.words and page["Lowest value"].value is None
    assert page.export().view.display.vmax == 0.1


def test_a_colour_range_belongs_to_its_page_and_its_scale(site):
    page = site.open("heads").set("Lowest value", 0.0)
    assert page.go("rollout").set("Log scale", True).export().view.display.vmin is None
    assert page.go("heads").export().view.display.vmin is None
    assert page.set("Log scale", False).export().view.display.vmin == 0


def test_a_decoder_has_one_name_and_a_link_opens_on_it(site, monkeypatch):
    trace = random_trace(2, 2, (3, 3))
    cross = CrossLayer(trace.layers[0].keys, trace.layers[0].attention)
    monkeypatch.setattr(CachedSources, "traces", [[replace(trace, cross_layers=(cross, cross))]])
    page = site.open("heads", options={"kind": "cross", "layer": 0})
    assert (page["Part"].value, page.export().view.kind, page.exported.view.layer) == ("Decoder", "cross", 0)


def test_the_rows_of_starred_heads_are_this_pictures(site):
    page = site.open()
    page.visit.own.restar("Three", [], [(1, 1)])
    page.run().export("Export starred (1)")
    page.set("A row for each picture", ["bee.jpg", "coffee.jpg"])
    assert len(page.exported.sources.pictures) == 2
    assert page.set("Picture", "cat").export("Export starred (1)").sources.picture.file.name == "cat.jpg"


def test_starred_heads_of_a_wide_and_a_tall_picture_show_the_same_part_of_each(site, models, folders, tmp_path):
    tall = as_bytes(noise_picture(100, 300))
    page = site.open(size="long:224").upload("Upload pictures", {"tall.png": tall}).set("Picture", "cat")
    page.visit.choose(Selection, query=Point(0.9 * 451, 0.25 * 300))
    page.visit.own.restar("Three", [], [(1, 1)])
    page.run().export("Export starred (1)")
    numbers = page.set("A row for each picture", ["cat.jpg", "tall.png"]).exported.figure.numbers
    expected = models["Three"].trace(tall, size="long:224").maps(1, Point(90, 75))[1]
    np.testing.assert_allclose(numbers["map_1_0"], expected, atol=1e-5)
    (tmp_path / "heads.zip").write_bytes(page.exported.zipped("heads"))
    redone = vitviz.redo(tmp_path / "heads.zip", weights=folders["Three"])
    np.testing.assert_allclose(redone.numbers["map_1_0"], expected, atol=1e-5)


def test_rollouts_range_is_its_models_own_and_not_the_layers_of_a_plot(site):
    page = site.open("rollout").set("Layers", (1, 2))
    assert not page.go("distance").export().view.layers
    page.set("Layout", "Sorted heads").set("Layers", "0, 1, 2")
    assert page.go("rollout")["Layers"].value == (1, 2)
    assert page.set("Model", "Two")["Layers"].value == (0, 1)


def test_heads_opens_on_the_explorers_layer_and_rollout_on_all(site, monkeypatch):
    monkeypatch.setattr(Selection, "_opened", lambda self, trace: self.changed(layer=1))
    page = site.open("heads")
    assert page["Layer"].value == 1 and page.go("rollout")["Layers"].value == (0, 2)


def test_the_steps_of_a_backbone_name_its_layer_scale_and_no_head(site, tmp_path):
    shape = SMALL | {"num_classes": 0, "init_values": 1}
    timm.models._hub.save_for_hf(small_vit(**shape), tmp_path, model_args=shape, safe_serialization=True)
    page = site.open("how-it-works")
    page.visit.study(page.visit.own.add_model(ModelChoice(str(tmp_path)), "Backbone"))
    page.run()
    assert "Projected, after LayerScale" in " ".join(one.value for one in page.set("Step", "3").app.get("html"))
    assert "no classifier. It ends in one vector, from CLS" in page.set("Step", "5").words
    assert "The head reads" not in page.words


def test_a_cleared_list_of_models_stays_empty(site):
    page = site.open("distance").set("Models", [])
    assert page["Models"].value == [] and "Choose at least one model" in page.words
    assert page.set("Model", "Two")["Models"].value == []


def test_an_upload_is_not_the_sample_of_its_name(site):
    data = as_bytes(noise_picture(70, 50))
    page = site.open("heads").upload("Upload pictures", {"cat.jpg": data})
    assert page.export().sources.picture.file.read() == data and page.address == {}
    assert page.set("Picture", "cat.jpg").export().sources.picture.file.read() == (ASSETS / "cat.jpg").read_bytes()


def test_the_class_to_contrast_and_the_model_to_compare_are_two_choices(site):
    page = site.open("explain", picture="cat.jpg").set("Class", "cat").set("Beside", "dog").set("And not", "dog")
    page.go("features").set("Part", "CKA").set("Against", "Two")
    assert list(page.go("explain").export().figure.numbers["columns"]) == ["cat, not dog"]


def test_a_forgotten_mean_is_given_without_a_second_upload(site, folders):
    torch.save(small_vit(in_chans=13).state_dict(), weights := io.BytesIO())
    np.save(scene := io.BytesIO(), bands := np.random.default_rng(0).integers(0, 4000, (13, 64, 64), np.uint16))
    page = site.open("heads").upload("Upload pictures", {"scene.npy": scene.getvalue()})
    choice = ModelChoice(str(folders["Three"]), None, InputFile("bands.pt", weights.getvalue()), {"task": "labels"})
    page.visit.study(page.visit.own.add_model(choice, "Bands"))
    assert "with Edit below the model" in page.run().words

    def edit(mean, std):
        page.click("Edit")["Mean"].set_value(mean)
        page["Std"].set_value(std)
        next(button for button in page.app.button if button.label == "Edit").click()  # or the dialog would close
        return page.click("Apply")

    assert "13" in edit("1, 2", "3").app.error[0].value and page.visit.choice.options == {"task": "labels"}
    trace = edit("2000", "1000").export().sources.traces[0][0]
    own = vitviz.load(folders["Three"], weights=choice.weights, mean=2000, std=1000).trace(bands)
    assert np.array_equal(trace.input, own.input) and trace.task == "labels"

"""The Compare page builds a grid, and exports what it shows."""

import numpy as np
from support import ASSETS

import vitviz


def pressed(page, key):
    page.app.button(key=key).click()
    return page.run()


def test_columns_are_added_named_moved_and_removed(site):
    page = site.open("compare", picture="cat.jpg").set("Pictures", ["cat.jpg", "coffee.jpg"]).click("Add a column")
    page.set("Model 2", "Two").set("Layer 2", "Layer 0").set("Head 2", "Head 1").set("Name 2", "Ours")
    page.click("Add a column").set("Map 3", "Evidence").set("Class 3", "dog")
    pressed(pressed(page, "arrow_upward_2"), "close_0")
    export = page.export()
    model = export.sources.model
    assert model.name == "Two" and export.figure.numbers["columns"].tolist() == ["dog", "Ours"]
    np.testing.assert_allclose(export.figure.numbers["map_1_1"], model.trace(ASSETS / "coffee.jpg").maps(0)[1])
    np.testing.assert_allclose(export.figure.numbers["map_0_0"], vitviz.explain(model, ASSETS / "cat.jpg", target=2))


def test_a_columns_head_outlives_a_model_that_lacks_it(site):
    page = site.open("compare").set("Map 1", "Head").set("Head 1", "Head 2").set("Model 1", "Two")
    assert page["Head 1"].value == "Mean" and page.export().view.columns[0].head is None
    assert page.go("compare").set("Model 1", "Three")["Head 1"].value == "Head 2"


def test_a_sheet_that_is_begun_keeps_its_pictures(site):
    page = site.open("compare").click("Add a column")
    before = page["Pictures"].value
    assert page.set("Picture", "astronaut.jpg")["Pictures"].value == before


def test_a_label_and_a_query_stay_with_their_picture(site):
    page = site.open("heads", picture="coffee.jpg", options={"kind": "heads", "query": {"x": 300, "y": 200}})
    page.go("compare").set("Pictures", ["cat.jpg", "coffee.jpg"]).set("Map 1", "Head")
    export = (
        page.set("2\\. coffee\\.jpg", "Cup")
        .set("Query 2", "300, 200")
        .set("Pictures", ["coffee.jpg", "rocket.jpg"])
        .export()
    )
    assert export.view.row_labels == ["Cup", ""] and export.view.queries == [vitviz.Point(300, 200), None]
    expected = export.sources.model.trace(ASSETS / "coffee.jpg").maps(-1, vitviz.Point(300, 200)).mean(0)
    np.testing.assert_allclose(export.figure.numbers["map_0_0"], expected, atol=1e-7)


def test_a_link_carries_the_sheet_but_nothing_of_an_upload(site):
    page = site.open("compare").set("Pictures", ["rocket.jpg"]).set("Model 1", "Two").set("Name 1", "Mine")
    other = site.open("compare", "another browser", **page.address).export()
    assert other.view == page.export().view and other.sources.picture.file.name == "rocket.jpg"
    page.go("compare").upload("Upload pictures", {"secret.jpg": (ASSETS / "cat.jpg").read_bytes() + b" "})
    page.set("Picture", "cat.jpg").set("Pictures", ["secret.jpg"])
    assert "pictures" not in page.address["options"]

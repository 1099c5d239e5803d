"""The Explain page and command, each against the library's numbers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ASSETS

import vitviz

CAT = ASSETS / "cat.jpg"


@pytest.fixture(scope="module")
def three(folders):
    return vitviz.load(folders["Three"])


def test_one_class_against_another_and_evidence_against(site, three):
    page = site.open("explain", picture="cat.jpg").set("Class", "cat").set("Beside", "dog").set("And not", "dog")
    figure = page.set("Log scale", True).set("Evidence against, too", True).export().figure
    assert list(figure.numbers["columns"]) == ["cat, not dog"] and "Evidence against and for" in figure.words
    cat, dog = (vitviz.explain(three, CAT, one, against=other) for one, other in (("cat", "dog"), ("dog", "cat")))
    np.testing.assert_allclose(figure.numbers["map_0_0"], cat.clip(min=0) - dog.clip(min=0), atol=1e-4)
    view = page.set("Method", "LeGrad").set("Class", "dog").export().view
    assert (view.signed, view.against, view.display.log) == (False, None, True)


def test_the_deletion_curves_follow_the_class(site, three):
    page = site.open("explain", picture="cat.jpg").set("Class", "eel").set("View", "Can the map")
    table = page.click("Measure on this picture").export().figure.numbers
    expected = vitviz.faithfulness(three, CAT, "eel", methods=["combined"])
    np.testing.assert_allclose(table.query("method == 'combined'")["probability"], expected["probability"], atol=1e-6)
    assert "Measure on this picture" in [button.label for button in page.set("Class", "fox").app.button]


def test_exact_effects_on_request_and_an_ablations_before_and_after(site, three):
    page = site.open("explain", picture="cat.jpg").set("View", "Which heads").set("Class", "gnu")
    table = page.click("Measure each head exactly (9 passes)").export().figure.numbers
    np.testing.assert_allclose(table["effect"], vitviz.head_effects(three, CAT, "gnu", exact=True)["effect"], atol=1e-5)
    page.set("Heads switched off (layer.head)", ["1.2"]).export()
    figure = page.set("Figure", "Before and after").exported.figure
    for column, (words, off) in enumerate([("All heads on", []), ("Switched off", [(1, 2)])]):
        expected = vitviz.explain(three, CAT, "gnu", heads_off=off)
        np.testing.assert_allclose(figure.numbers[f"map_0_{column}"], expected, atol=1e-5)
        assert f"{words}: {three.trace(CAT, heads_off=off).probabilities()[6]:.1%}" in figure.words


@pytest.mark.parametrize(
    "options",
    [
        ["--target", "cat", "--against", "dog", "--method", "libra_fullgrad", "--layers", "1,2", "--signed"],
        ["--show", "ablation", "--off", "0.1", "--method", "legrad"],
        ["--show", "exact-heads", "--target", "fox"],
    ],
)
def test_the_commands_options_are_in_its_recipe(command, folders, options):
    assert command("explain", CAT, "--model", folders["Three"], *options, "-o", "first.svg") == (0, "")
    assert command("redo", "first.json", "-o", "again.svg") == (0, "")
    assert Path("again.svg").read_bytes() == Path("first.svg").read_bytes()


def test_the_commands_curves_are_of_its_target_and_include_its_method(command, folders):
    arguments = ["explain", CAT, "--model", folders["Three"], "--show", "faithfulness", "--target", "fox"]
    assert command(*arguments, "--method", "gradcam")[0] == 0
    table = pd.read_csv("why.csv")
    assert set(table["target"]) == {"fox"} and {"combined", "gradcam"} <= set(table["method"])
    assert "no --against" in command(*arguments, "--against", "cat")[1]

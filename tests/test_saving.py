"""A library figure's side files, and a ZIP's way back to its figure."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import noise_picture, small_vit

import vitviz
from vitviz import figures
from vitviz.figures import Column
from vitviz.recipes.redo import rebuilt


@pytest.fixture
def loaded(command, photos, saved_model):
    return vitviz.load(saved_model, name="Mine")


def suffixes(paths):
    return {path.suffix for path in paths}


def test_a_figure_of_files_gets_a_recipe_that_makes_it_again(loaded, saved_model):
    torch.save(small_vit(seed=3).state_dict(), "best.pt")
    tuned = vitviz.load(saved_model, weights="best.pt", mean=(0.4, 0.5, 0.4), std=0.2, labels=list("abcdefg"))
    options = {"size": (48, 80), "crop": (5, 5, 55, 60), "heads_off": [(0, 1)]}
    rows = [[model.trace(f"photos/a/{n}.png", **options) for model in (loaded, tuned)] for n in (0, 2)]
    columns = {r"$\alpha$ 100%": Column(layer=1, head=0), "Change": Column(show="rollout", model=1, minus=0)}
    np.save("ours.npy", np.arange(15.0).reshape(3, 5))
    Image.fromarray(np.eye(48, 80, dtype=bool)).save("mask.png")
    columns |= {"Truth": ["mask.png"] * 2, "Ours": [Path("ours.npy")] * 2}
    figure = figures.grid(
        rows,
        columns,
        colors={"Ours": {"vmax": 20}},
        queries=[vitviz.Point(20, 30), "cls"],
        row_labels=["x", "y"],
        font="serif",
    )
    assert suffixes(vitviz.save(figure, "out/grid.pdf")) == {".pdf", ".npz", ".tex", ".json"}
    assert vitviz.redo("out/grid.json").to_bytes("pdf") == Path("out/grid.pdf").read_bytes()
    np.testing.assert_array_equal(np.load("out/grid.npz")["map_1_0"], rows[1][0].maps(1, "cls")[0])
    assert r"$\alpha$ 100\%: attention" in Path("out/grid.tex").read_text()


def test_a_table_is_its_own_figures_input(loaded, command):
    table = vitviz.survey(loaded, "photos")
    for title in ("One", "Two"):
        assert suffixes(vitviz.save(figures.distance(table, title=title), "d.pdf")) == {".pdf", ".csv", ".tex", ".json"}
    shutil.rmtree("photos")
    assert vitviz.read_table("d.csv").equals(table)
    assert command("redo", "d.json") == (0, "")


def edited(model):
    model.module.pos_embed.data.zero_()
    return figures.rollout(model.trace("photos/a/0.png"))


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda model: figures.rollout(model.trace(noise_picture(30, 30))), "is not a file"),
        (lambda model: figures.rollout(vitviz.load(small_vit()).trace("photos/a/0.png")), "module in memory"),
        (lambda model: figures.overlay(model.trace("photos/a/0.png"), np.eye(4)), "your own code"),
        (edited, "no longer give its numbers"),
    ],
)
def test_no_recipe_is_left_that_would_make_another_figure(loaded, draw, cause):
    vitviz.save(figures.heads(loaded.trace("photos/a/2.png")), "f.pdf")
    with pytest.warns(UserWarning, match=f"gets no recipe.*{cause}"):
        assert suffixes(vitviz.save(draw(loaded), "f.pdf")) == {".pdf", ".npz", ".tex"}
    assert not Path("f.json").exists()


@pytest.mark.parametrize("edit", [lambda text: text.replace("Value", "Mine"), lambda text: text + "% a note\n"])
def test_without_a_recipe_its_own_files_are_replaced_until_one_is_edited(command, trace, edit):
    for slope in (1, 2):
        vitviz.save(figures.overlay(trace, slope * np.eye(4)), "f.png")
    Path("f.tex").write_text(mine := edit(Path("f.tex").read_text()))
    with pytest.raises(vitviz.VitvizError, match=r"f\.tex is in the way"):
        vitviz.save(figures.overlay(trace, 3 * np.eye(4)), "f.png")
    assert np.load("f.npz")["map_0_0"][0, 0] == 2 and Path("f.tex").read_text() == mine


@pytest.fixture
def packed(command, photos, monkeypatch):
    command("rollout", "photos/a", "--model", "vit_tiny_patch16_224", "-o", "made/first.pdf")
    Path("figure.zip").write_bytes(rebuilt(Path("made/first.json"), None, [], [], [], None).zipped("figure"))
    shutil.rmtree("photos")
    return Path("made/first.pdf").read_bytes()


def test_a_zip_is_redone_as_it_is_and_says_so(command, packed):
    assert "vitviz redo figure.zip" in zipfile.ZipFile("figure.zip").read("README.txt").decode()
    assert command("redo", "figure.zip") == (0, "") and Path("figure.pdf").read_bytes() == packed
    assert vitviz.redo("figure.json").to_bytes("pdf") == packed

    zipfile.ZipFile("figure.zip").extractall("unpacked/figure")
    Path("unpacked/figure/._figure.json").touch()
    assert vitviz.redo(shutil.make_archive("again", "zip", "unpacked")).to_bytes("pdf") == packed

    Path("cut.zip").write_bytes(Path("figure.zip").read_bytes()[:-200])
    status, error = command("redo", "cut.zip")
    assert status == 1 and "cannot be read as a ZIP" in error


def test_a_label_that_the_figure_lacks_is_an_error(command, photos, saved_model):
    status, error = command("rollout", "photos/a/0.png", "--model", saved_model, "--text", "input=Photo")
    assert status == 1 and "Did you mean Input" in error and not Path("rollout.pdf").exists()


def test_the_reason_for_no_recipe_is_the_true_one(loaded):
    def pair(**options):
        return figures.rollout([loaded.trace("photos/a/0.png"), loaded.trace("photos/a/2.png", **options)])

    reasons = {
        "differ in size": pair(size=96),
        "differ in heads_off": pair(heads_off=[(0, 1)]),
        "--show heads": figures.head_effects(vitviz.head_effects(loaded, "photos/a/0.png")),
        "--show faithfulness": figures.deletion_curves(
            vitviz.faithfulness(loaded, "photos/a/0.png", methods=["random"])
        ),
    }
    for number, (reason, figure) in enumerate(reasons.items()):
        with pytest.warns(UserWarning, match=f"gets no recipe.*{reason}"):
            vitviz.save(figure, f"{number}.svg")

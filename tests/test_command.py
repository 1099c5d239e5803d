import errno
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, noise_picture, small_vit
from test_images import FILES

import vitviz
from vitviz.cli import main
from vitviz.cli.shared import parse_model

COMMANDS = {
    "heads": ["heads", "photos/a/0.png", "--query", "1,2", "--cells", "--size", "48x80"],
    "chosen": ["heads", "photos/a", "--head", "0", "--head", "2", "--layer", "1", "--scale", "shared", "--off", "0.1"],
    "rollout": ["rollout", "photos", "--limit", "3", "--look", "brightness", "--fusion", "max", "--discard", "0.5"],
    "buildup": ["rollout", "photos/b/1.png", "--by-depth", "--layers", "1,2", "--bare"],
    "distance": ["distance", "photos", "--layout", "heatmap", "--width", "83mm", "--text", "Layer=Depth"],
    "embeddings": ["embeddings"],
    "evidence": ["explain", "photos/a/0.png", "--target", "class 3", "--target", "1"],
    "deletion": ["explain", "photos/a/0.png", "--show", "faithfulness"],
    "effects": ["explain", "photos/a/0.png", "--show", "heads"],
}


@pytest.fixture
def run(command, photos, saved_model):
    def with_model(*arguments):
        return command(
            *arguments, *([] if arguments[0] == "redo" or "--model" in arguments else ["--model", saved_model])
        )

    return with_model


@pytest.mark.parametrize(("name", "suffix"), list(zip(COMMANDS, ["pdf", "svg", "png"] * 3, strict=True)))
def test_every_figure_is_rebuilt_byte_for_byte(run, name, suffix):
    assert run(*COMMANDS[name], "-o", f"out/first.{suffix}") == (0, "")
    assert {path.suffix for path in Path("out").iterdir()} - {".csv", ".npz"} == {f".{suffix}", ".json", ".tex"}
    assert run("redo", "out/first.json", "-o", f"again.{suffix}") == (0, "")
    assert Path(f"again.{suffix}").read_bytes() == Path(f"out/first.{suffix}").read_bytes()
    assert str(Path.cwd()) not in Path("out/first.json").read_text()


def test_side_files_hold_the_librarys_numbers(run, saved_model):
    model = vitviz.load(saved_model)
    run("rollout", "photos/a/0.png")
    np.testing.assert_array_equal(np.load("rollout.npz")["map_0_0"], vitviz.rollout(model.trace("photos/a/0.png")))
    Path("photos/empty.jpg").touch()
    assert run("distance", "photos") == (0, "note: Skipped: empty.jpg is empty; copy or save it again.\n")
    assert vitviz.read_table("distance.csv").equals(vitviz.survey(model, "photos"))
    assert all(words in Path("distance.tex").read_text() for words in ("small; 6 images", "without renormalising"))
    assert vitviz.redo("distance.json").to_bytes("pdf") == Path("distance.pdf").read_bytes()


def test_the_command_reads_every_kind_of_picture(run, saved_model):
    Path("kinds").mkdir()
    # The deep pictures of a set share one range, so those of another depth are left out.
    kinds = {name: data for name, (data, _, _) in FILES.items() if "12" not in name and "to 255" not in name}
    for name, data in kinds.items():
        Path("kinds", f"{name} é猫.JPG").write_bytes(data)
    assert run("distance", "kinds")[0] == 0
    model, table = vitviz.load(saved_model), vitviz.read_table("distance.csv")
    for name, data in kinds.items():
        found = table[table["image"] == f"{name} é猫.JPG"]["distance"]
        np.testing.assert_allclose(found, vitviz.head_stats(model.trace(data))["distance"], atol=1e-3)


def test_a_saved_table_is_plotted_without_the_model(run, command):
    run("distance", "photos")
    shutil.rmtree("photos")
    assert command("distance", "distance.csv", "-o", "replot.pdf")[0] == 0
    assert Path("replot.pdf").read_bytes() == Path("distance.pdf").read_bytes()
    status, error = command("distance", "distance.csv")
    assert status == 1 and "is an input" in error


def test_paper_writes_figures_that_redo(run, saved_model, folders):
    models = ["--model", f"Small={saved_model}", "--model", folders["Two"]]
    assert run("paper", "photos", *models, "--limit", "2", "-o", "figures")[0] == 0
    recipes = sorted(Path("figures").glob("*.json"))
    assert [path.stem for path in recipes] == [
        "fig11-distance",
        "fig6-attention",
        "fig7-distance",
        "fig7-filters",
        "fig7-positions",
        "fig7",
    ]
    for recipe in recipes:
        assert vitviz.redo(recipe).to_bytes("pdf") == recipe.with_suffix(".pdf").read_bytes(), recipe


def test_moved_and_changed_inputs(run, saved_model):
    torch.save({"student": small_vit(seed=4).state_dict(), "teacher": small_vit().state_dict()}, "epoch=1.pt")
    Path("labels.txt").write_text("\n".join("abcdefg"))
    assert (
        run(
            "explain",
            "photos/a",
            "--model",
            f"Ours={saved_model}@epoch=1.pt#student",
            "--labels",
            "labels.txt",
            "--target",
            "c",
        )[0]
        == 0
    )
    Path("photos").rename("moved")
    Path("moved/a/0.png").rename("moved/renamed.png")
    Path("epoch=1.pt").rename("best.pt")
    assert "--images" in run("redo", "why.json", "-o", "b.pdf")[1]
    assert "--weights" in run("redo", "why.json", "-o", "b.pdf", "--images", "moved")[1]
    again = ["redo", "why.json", "-o", "b.pdf", "--images", "moved", "--weights", "best.pt"]
    assert run(*again)[0] == 0 and Path("b.pdf").read_bytes() == Path("why.pdf").read_bytes()
    torch.save(small_vit().state_dict(), "best.pt")
    assert "epoch=1.pt differs" in run(*again)[1]
    noise_picture(9, 9).save("moved/a/2.png")
    assert "2.png differs" in run(*again)[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda recipe: recipe.update(vitviz_recipe=3), "newer vitviz"),
        (lambda recipe: recipe.clear(), "not a vitviz recipe"),
        (lambda recipe: recipe["models"][0].update(sha256="0" * 64), "weights of small differ"),
        (lambda recipe: recipe["models"][0].update(origin="code", source="own.py:build"), "never runs"),
        (lambda recipe: recipe["models"][0].update(origin="name", source="own.py:build"), "not a timm model"),
        (lambda recipe: recipe["models"][0]["setup"].update(heads=[6, 6, 6]), "no longer has the same heads"),
        (lambda recipe: recipe.update(format="../x"), "Cannot use format"),
        (lambda recipe: recipe["figure"].update(layers=[0, 99]), "Layer 99"),
    ],
)
def test_a_bad_recipe_is_refused_and_runs_nothing(run, change, message):
    run("rollout", "photos/a/0.png")
    Path("own.py").write_text("open('ran', 'w')")
    recipe = json.loads(Path("rollout.json").read_text())
    change(recipe)
    Path("bad.json").write_text(json.dumps(recipe))
    before = set(Path().iterdir())
    status, error = run("redo", "bad.json", "-o", "b.pdf")
    assert status == 1 and message in error and error.count("\n") == 1 and set(Path().iterdir()) == before


def test_own_code_is_named_on_the_command_line(run):
    code = f"{ROOT}/examples/minimal_vit.py:build_mean"
    assert run("rollout", "photos/a/0.png", "--model", code)[0] == 0
    assert "mean of patches" in Path("rollout.tex").read_text()
    assert run("redo", "rollout.json", "--model", code, "-o", "b.pdf")[0] == 0
    assert Path("b.pdf").read_bytes() == Path("rollout.pdf").read_bytes()


def test_a_recipe_and_a_table_of_format_1_still_open(command):
    """These two files stand for what users have stored. Never edit them."""
    shutil.copytree(ROOT / "tests/stored", "stored")
    assert command("redo", "stored/table.json", "-o", "table.svg")[0] == 0
    assert ">ViT-Ti/16, 2 images</text>" in Path("table.svg").read_text()
    assert command("redo", "stored/heads.json", "--images", ROOT / "assets", "-o", "heads.svg")[0] == 0
    assert np.load("heads.npz")["map_0_0"].shape == (9, 14)


@pytest.mark.parametrize("name", ["rollout.json", "rollout.tex", "rollout.npz"])
def test_a_file_that_vitviz_did_not_write_is_kept(run, name):
    Path(name).write_text("mine")
    status, error = run("rollout", "photos/a/0.png")
    assert status == 1 and name in error and Path(name).read_text() == "mine" and not Path("rollout.pdf").exists()


@pytest.mark.parametrize(
    ("arguments", "name"), [(["paper", "photos", "-o", "."], "fig7.pdf"), (["rollout", "photos/a"], "rollout.pdf")]
)
def test_a_name_that_vitviz_chose_replaces_no_figure_of_the_users(run, arguments, name):
    Path(name).write_text("mine")
    status, error = run(*arguments)
    assert status == 1 and f"{name} is in the way" in error and Path(name).read_text() == "mine"
    Path(name).unlink()
    assert [run(*arguments, "--title", title)[0] for title in ("One", "Two")] == [0, 0]


def test_an_output_stays_a_link_and_stays_private(run):
    (real := Path("thesis/figures/real.pdf")).parent.mkdir(parents=True)
    real.touch(0o600)
    Path("link.pdf").symlink_to(real)
    assert run("rollout", "photos/a/0.png", "-o", "link.pdf")[0] == 0
    assert Path("link.pdf").is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert vitviz.redo("link.json").to_bytes("pdf") == real.read_bytes()


def test_a_console_that_lacks_a_names_letters(run, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown := io.BytesIO(), "cp1252", write_through=True))
    assert run("rollout", "photos/a/0.png", "-o", "图.pdf")[0] == 0
    assert Path("图.pdf").exists() and rb"\u56fe.pdf" in shown.getvalue()


def test_a_sheet_of_many_large_photos_is_as_the_librarys(run, saved_model):
    Path("large").mkdir()
    for number in range(5):
        noise_picture(8, 6, number).resize((2500, 1001)).save(f"large/{number}.jpg")
    assert run("rollout", "large")[0] == 0
    model = vitviz.load(saved_model)
    whole = vitviz.figures.rollout([model.trace(f"large/{number}.jpg") for number in range(5)])
    assert whole.to_bytes("pdf") == Path("rollout.pdf").read_bytes()
    np.testing.assert_array_equal(np.load("rollout.npz")["box_4_0"], whole.numbers["box_4_0"])


def test_its_own_files_are_replaced_until_the_user_edits_one(run):
    assert [run("rollout", f"photos/a/{number}.png")[0] for number in (0, 2)] == [0, 0]
    figure = Path("rollout.pdf").read_bytes()
    Path("rollout.pdf").unlink()
    assert run("redo", "rollout.json")[0] == 0 and Path("rollout.pdf").read_bytes() == figure
    Path("rollout.tex").write_text("my caption")
    assert run("rollout", "photos/a/0.png")[0] == 1 and Path("rollout.tex").read_text() == "my caption"
    assert "is an input" in run("rollout", "photos/a/0.png", "-o", "photos/a/0.png")[1]


def test_another_figure_of_the_same_name_does_not_take_the_recipe(run):
    assert [run("rollout", "photos/a/0.png", "-o", name)[0] for name in ("f.pdf", "f.png")] == [0, 0]
    assert "recipe of f.png" in run("heads", "photos/a/0.png", "-o", "f.svg")[1]


def test_a_figure_that_is_rebuilt_differently_says_so_and_replaces_nothing(run):
    run("rollout", "photos/a/0.png")
    Path("rollout.json").write_text(Path("rollout.json").read_text().replace("0.9", "0.5"))
    status, error = run("redo", "rollout.json")
    assert status == 1 and "not the same byte for byte" in error and "with -o" in error


def test_a_full_disk_spoils_nothing(run, monkeypatch):
    run("rollout", "photos/a/0.png", "-o", "out/r.pdf")
    before, write, count = {path: path.read_bytes() for path in Path("out").iterdir()}, Path.write_bytes, iter(range(9))

    def filling(path, data):
        write(path, data[:9])
        if next(count) == 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", filling)
    status, error = run("rollout", "photos/a/2.png", "-o", "out/r.pdf")
    assert (
        status == 1
        and "No space left" in error
        and {path: path.read_bytes() for path in Path("out").iterdir()} == before
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["heads", "nowhere.jpg"], "no file or folder"),
        (["heads", "photos/a/0.png", "--layer", "9"], "Layer 9 is out of range"),
        (["heads", "photos/a/0.png", "-o", "a.jpg"], ".pdf, .svg or .png"),
        (["heads", "photos/a/0.png", "--device", "abacus"], "choose cpu"),
        (["heads", "photos/a/0.png", "--size", "9000"], "16,384"),
        (["heads", "photos/a/0.png", "--mean", "a"], "list of numbers"),
        (["distance", "photos", "--width", "0"], "1 to 30 inches"),
        (["explain", "photos/a/0.png", "--target", "unicorn"], "No class is named"),
    ],
)
def test_errors_are_one_line(run, arguments, message):
    status, error = run(*arguments)
    assert status == 1 and error.startswith("error: ") and message in error and error.count("\n") == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("vit", (None, "vit", None)),
        ("Ours=org/vit@runs/epoch=3.ckpt", ("Ours", "org/vit", "epoch=3.ckpt")),
        ("vit@epoch=3.ckpt#ema", (None, "vit", "epoch=3.ckpt")),
        ("lr 0.1=my.py:build", ("lr 0.1", "my.py:build", None)),
        ("lr=0.1=vit@a.pt", ("lr=0.1", "vit", "a.pt")),
        ("ViT@384=vit@a.pt", ("ViT@384", "vit", "a.pt")),
    ],
)
def test_the_model_option(text, expected):
    choice = parse_model(text)
    assert (choice.name, choice.source, choice.weights and choice.weights.name) == expected


def test_quotation_marks_are_latexs_own_in_the_snippet(run, saved_model):
    assert run("rollout", "photos/a/0.png", "--model", f"“Ours” ‘B’={saved_model}", "-o", "a.pdf")[0] == 0
    assert "``Ours'' `B'" in Path("a.tex").read_text()


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit) as ended:
        main(["--version"])
    assert (ended.value.code, capsys.readouterr().out) == (0, f"vitviz {vitviz.__version__}\n")


def test_the_snippet_compiles(run, saved_model):
    if not shutil.which("pdflatex") and not os.environ.get("CI"):
        pytest.skip("needs pdflatex: apt-get install texlive-latex-base")
    assert (
        run("distance", "photos", "--model", f"50% & $x_1^ {{é}} \\bad 猫~={saved_model}", "-o", "my #1 100%_.pdf")[0]
        == 0
    )
    snippet = Path("my #1 100%_.tex").read_text()
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{graphicx}}\begin{{document}}{snippet}\end{{document}}"
    )
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, text=True, errors="replace"
    )
    assert result.returncode == 0, result.stdout[-1500:]

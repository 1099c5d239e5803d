"""A survey is checked before it starts, and loses nothing when it is stopped."""

import hashlib
import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from support import noise_picture, python, small_vit

import vitviz
from vitviz.experiments import batched
from vitviz.experiments import survey as surveying
from vitviz.models.model import Model

PICTURES = 12
COMMANDS = {
    "distance": (["distance", "many", "-o", "out/d.pdf"], "out/d.csv"),
    "paper": (["paper", "many", "-o", "out"], "out/fig7-distance.csv"),
}
DISTANCE = COMMANDS["distance"][0]


class Batches:
    """Counts the batches of a survey, which hold two pictures, and lets something happen before one of them."""

    def __init__(self):
        self.count, self.events = 0, {}

    def before(self, number, event):
        self.count, self.events = 0, {number: event}

    def passing(self, pixels):
        if len(pixels) == 2:
            self.count += 1
            self.events.pop(self.count, lambda: None)()


@pytest.fixture
def batches(monkeypatch):
    batches, run = Batches(), Model.run
    monkeypatch.setattr(batched, "TOKENS_PER_BATCH", {"cpu": 200})
    monkeypatch.setattr(batched, "GPU_TOKENS_PER_BATCH", 200)
    monkeypatch.setattr(Model, "run", lambda self, pixels, *more: batches.passing(pixels) or run(self, pixels, *more))
    return batches


@pytest.fixture
def run(command, saved_model):
    Path("many").mkdir()
    for number in range(PICTURES):
        noise_picture(40, 30, number).save(f"many/{number:02}.png")
    return lambda *arguments, model=saved_model: command(*arguments, "--model", model, "--size", 144)


def interrupt():
    raise KeyboardInterrupt


def partial():
    (path,) = Path("out").glob("*.partial-*.csv")
    return path


def unbroken(run, *options, **model):
    assert run("distance", "many", "-o", "whole/d.pdf", *options, **model)[0] == 0
    return Path("whole/d.csv").read_bytes()


@pytest.mark.parametrize("name", COMMANDS)
def test_after_ctrl_c_the_same_command_goes_on(run, batches, saved_model, name):
    arguments, table = COMMANDS[name]
    batches.before(5, interrupt)
    status, error = run(*arguments)
    assert status == 130 and f"8 of 12 pictures are kept in {partial()}" in error
    model, kept = vitviz.load(saved_model), vitviz.read_table(partial())
    expected = [vitviz.head_stats(model.trace(f"many/{n:02}.png", size=144))["distance"] for n in range(8)]
    np.testing.assert_allclose(kept["distance"], np.concatenate(expected), atol=1e-3)
    batches.count = 0
    status, error = run(*arguments)
    assert status == 0 and "8 of 12 pictures are done" in error and batches.count == 3  # one is a check
    assert not list(Path("out").glob("*partial*")) and Path(table).read_bytes() == unbroken(run)


def test_bfloat16_goes_on_to_the_same_table(run, batches, monkeypatch):
    monkeypatch.setattr(surveying, "has_bfloat16", lambda _: True)
    batches.before(4, interrupt)
    run(*DISTANCE, "--precision", "bfloat16")
    assert "Going on" in run(*DISTANCE, "--precision", "bfloat16")[1]
    assert Path("out/d.csv").read_bytes() == unbroken(run, "--precision", "bfloat16")


STOPPED = """
import os, sys
from vitviz.cli import main
from vitviz.experiments import batched
from vitviz.models.model import Model
batched.TOKENS_PER_BATCH["cpu"] = batched.GPU_TOKENS_PER_BATCH = 200
run, batches = Model.run, []
def stopping(self, pixels, *more):
    batches.extend([None] * (len(pixels) == 2))
    if len(batches) == 4:
        os.kill(os.getpid(), int(sys.argv[1]))
    return run(self, pixels, *more)
Model.run = stopping
main(sys.argv[2:])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize(("name", "least"), [("SIGTERM", 6), ("SIGKILL", 2)])
def test_after_a_kill_the_same_command_goes_on(run, batches, saved_model, name, least):
    arguments = [int(getattr(signal, name)), *DISTANCE, "--model", saved_model, "--size", 144]
    stopped = python(STOPPED, *arguments)
    done = vitviz.read_table(partial())["image"].nunique()
    assert stopped.returncode != 0 and least <= done <= 6
    for path in (partial().with_suffix(".log"), partial()):  # as if the kill had come in mid-write
        path.write_bytes(path.read_bytes() + b"\n" + path.read_bytes().splitlines()[-1][:-9])
    assert f"{done} of 12 pictures are done" in run(*DISTANCE)[1]
    assert Path("out/d.csv").read_bytes() == unbroken(run)


@pytest.mark.parametrize("spare", [-3000, 0], ids=["in the survey", "at the figure"])
def test_after_a_full_disk_the_same_command_goes_on(run, batches, spare):
    resource = pytest.importorskip("resource")
    whole, usual = unbroken(run), resource.getrlimit(resource.RLIMIT_FSIZE)
    room = len(whole) + spare  # for each file; the PDF is larger than the table
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        status, error = run(*DISTANCE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert status == 1 and "Cannot write" in error and "are kept in" in error
    assert whole.startswith(partial().read_bytes()) and len(vitviz.read_table(partial())) % 9 == 0
    assert "Going on" in run(*DISTANCE)[1] and Path("out/d.csv").read_bytes() == whole


def test_changed_pictures_are_measured_again(run, batches):
    batches.before(5, interrupt)
    run(*DISTANCE)
    noise_picture(40, 30, 99).save("many/05.png")
    Path("many/06.png").unlink()
    assert "6 of 11 pictures are done" in run(*DISTANCE)[1]
    found = vitviz.read_table("out/d.csv")
    unbroken(run)
    expected = vitviz.read_table("whole/d.csv")
    assert found["image"].tolist() == expected["image"].tolist()
    np.testing.assert_allclose(found["distance"], expected["distance"], atol=1e-3)


@pytest.mark.parametrize(("last_top", "reused"), [(9000, True), (20000, False)])
def test_deep_pictures_are_reused_only_in_the_same_range(run, batches, last_top, reused):
    def save(number, top):
        tifffile.imwrite(f"many/{number:02}.png", np.random.default_rng(number).integers(0, top, (30, 40), np.uint16))

    for number in range(PICTURES):
        save(number, 17000 if number == 5 else 4000)
    batches.before(5, interrupt)
    run(*DISTANCE)
    save(11, last_top)
    assert ("Going on" in run(*DISTANCE)[1]) == reused
    assert Path("out/d.csv").read_bytes() == unbroken(run)


def test_other_weights_reuse_nothing_and_spoil_nothing(run, batches, saved_model):
    model = f"{saved_model}@best.pt"
    torch.save(small_vit(seed=1).state_dict(), "best.pt")
    batches.before(5, interrupt)
    run(*DISTANCE, model=model)
    kept = partial().read_bytes()
    torch.save(small_vit(seed=2).state_dict(), "best.pt")
    assert "from other weights or settings" in run(*DISTANCE, model=model)[1]
    assert Path("out/d.csv").read_bytes() == unbroken(run, model=model) and partial().read_bytes() == kept


def test_other_code_with_the_same_weights_reuses_nothing(run, batches):
    code = "import support, torch\ndef build():\n    return support.small_vit(act_layer=torch.nn.{})\n"
    Path("own.py").write_text(code.format("GELU"))
    batches.before(5, interrupt)
    run(*DISTANCE, model="own.py:build")
    Path("own.py").write_text(code.format("Sigmoid"))
    assert "starts anew" in run(*DISTANCE, model="own.py:build")[1]
    assert Path("out/d.csv").read_bytes() == unbroken(run, model="own.py:build")


@pytest.mark.parametrize(("name", "held"), [("distance", 2**26), ("distance", 1), ("paper", 2**26)])
def test_pictures_deleted_or_overwritten_meanwhile_keep_their_digests(run, batches, monkeypatch, name, held):
    monkeypatch.setattr("vitviz.files.LARGEST_IN_MEMORY", held)
    arguments, table = COMMANDS[name]
    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(Path("many").iterdir())]

    def tidy_up():
        for number in range(5):
            Path(f"many/{number:02}.png").unlink()
        noise_picture(9, 9).save("many/05.png")

    batches.before(6, tidy_up)
    assert run(*arguments) == (0, "")
    assert [one["sha256"] for one in json.loads(Path(table).with_suffix(".json").read_text())["pictures"]] == digests


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["distance", "many", "-o", "many/00.png/out/d.pdf"], "Not a directory"),
        (["paper", "many", "-o", "many/00.png/out"], "Not a directory"),
        (["distance", "many", "-o", f"{'long' * 62}.pdf"], "too long"),
        (["distance", "many", "--width", "2in", "--font-size", "20"], "no room"),
        (["paper", "many", "--width", "2in", "--font-size", "20"], "no room"),
        (["distance", "many", "--width", "30in", "--font-size", "24", "--dpi", "1200"], "lower the DPI"),
        (["distance", "many", "-o", "other.svg"], "recipe of other.pdf"),
    ],
)
def test_mistakes_are_found_before_the_survey(run, batches, arguments, message):
    if "other.svg" in arguments:
        run("rollout", "many/00.png", "-o", "other.pdf")
    before = set(Path().rglob("*"))
    status, error = run(*arguments)
    assert status == 1 and message in error and batches.count == 0 and set(Path().rglob("*")) == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("name", COMMANDS)
def test_names_that_are_not_utf8(run, saved_model, name):
    arguments, table = COMMANDS[name]
    cafe = os.fsdecode(b"caf\xe9")
    Path("many/00.png").rename(f"many/{cafe}.png")
    torch.save(small_vit().state_dict(), f"{cafe}.pt")
    assert run(*arguments, model=f"{saved_model}@{cafe}.pt") == (0, "")
    assert vitviz.read_table(table)["image"].iloc[-1] == r"caf\xe9.png"
    figure = Path(table).with_suffix(".pdf")
    assert vitviz.redo(figure.with_suffix(".json")).to_bytes("pdf") == figure.read_bytes()


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_the_library_hands_over_what_is_done(model, batches, error, tmp_path, monkeypatch):
    def fail():
        raise error

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    pictures = [noise_picture(40, 30, number) for number in range(PICTURES)]
    batches.before(3, fail)
    with pytest.raises(error) as raised:
        vitviz.survey(model, pictures, size=144)
    (path,) = tmp_path.glob("*.csv")
    assert str(path) in raised.value.__notes__[-1]
    expected = [vitviz.head_stats(model.trace(picture, size=144))["distance"] for picture in pictures[:4]]
    for table in (raised.value.table, vitviz.read_table(path)):
        np.testing.assert_allclose(table["distance"], np.concatenate(expected), atol=1e-3)

"""Other commands to the same output leave an interrupted survey whole."""
# ruff: noqa: F811 - the imported fixtures are arguments too

from pathlib import Path

import numpy as np
import pytest
from test_long_runs import DISTANCE, batches, interrupt, partial, run, unbroken  # noqa: F401 - fixtures

import vitviz

pytestmark = pytest.mark.usefixtures("interrupted")


@pytest.fixture
def interrupted(run, batches):
    batches.before(5, interrupt)
    assert "8 of 12 pictures are kept" in run(*DISTANCE)[1]


@pytest.mark.parametrize("pictures", [["many", "--limit", 3], ["many/01.png"], ["many/11.png"]])
def test_a_small_run_keeps_it(run, pictures):
    before = partial().read_bytes()
    status, error = run("distance", *pictures, "-o", "out/d.pdf")
    assert status == 0 and "is kept" in error and partial().read_bytes() == before
    assert "Going on" in run(*DISTANCE)[1] and not list(Path("out").glob("*partial*"))
    found = vitviz.read_table("out/d.csv")
    unbroken(run)
    np.testing.assert_allclose(found["distance"], vitviz.read_table("whole/d.csv")["distance"], atol=1e-3)


def test_it_goes_on_under_another_name(run, saved_model):
    renamed = f"Ours={saved_model}"
    assert "8 of 12 pictures are done" in run(*DISTANCE, model=renamed)[1]
    assert Path("out/d.csv").read_bytes() == unbroken(run, model=renamed)


def test_it_is_not_used_for_files_that_are_read_another_way(run):
    error = run(*DISTANCE, "--frames", 0)[1]
    assert "from other weights or settings" in error and "Going on" not in error

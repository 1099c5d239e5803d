"""The scores and their summary, against closed forms, scikit-learn and SciPy."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.metrics import average_precision_score, jaccard_score

import vitviz
from vitviz import figures
from vitviz.analysis.mask_scores import Region, centred_gaussian
from vitviz.analysis.tables import to_csv
from vitviz.core.grid import Grid

GRID = Grid((4, 6), (8, 8), (0, 0))


def region(inside):
    return Region(inside, np.ones_like(inside))


@pytest.mark.parametrize("with_ties", [False, True])
def test_scores_equal_scikit_learns(with_ties):
    dice = np.random.default_rng(3)
    values, inside, known = dice.normal(size=(4, 6)), dice.random((32, 48)) < 0.3, dice.random((32, 48)) < 0.9
    values, inside = values.clip(min=0) if with_ties else values, inside & known
    # Sixteenths of whole numbers are exact, so both ways to interpolate give the same ties.
    values = np.round(1000 * values)
    pixels = torch.nn.functional.interpolate(torch.tensor(values)[None, None], (32, 48), mode="bilinear")[0, 0].numpy()
    scores = Region(inside, known).scores(values, GRID)
    assert scores.average_precision == pytest.approx(average_precision_score(inside[known], pixels[known]))
    assert scores.mask_share == pytest.approx(pixels.clip(min=0)[inside].sum() / pixels.clip(min=0)[known].sum())
    assert scores.pointing == pytest.approx(inside[known & (pixels == pixels[known].max())].mean())
    ranked = np.sort(values.clip(min=0), axis=None)[::-1]
    top = values >= ranked[np.searchsorted(ranked.cumsum(), 0.6 * ranked.sum())]
    assert scores.jaccard == pytest.approx(jaccard_score(inside[known], np.kron(top, np.ones((8, 8), bool))[known]))


def test_one_bright_patch_has_closed_forms():
    values, inside = np.zeros((4, 6)), np.zeros((32, 48), bool)
    values[1, 2], inside[8:16, 16:32] = 5, True
    # A tent has 3/4 of its mass over its own patch, and 1/8 over each neighbour.
    scores = region(inside).scores(values, GRID)
    assert (scores.mask_share, scores.pointing, scores.jaccard) == pytest.approx((3 / 4 * 7 / 8, 1, 1 / 2))
    assert region(inside[::-1]).scores(values, GRID).pointing == 0


@pytest.mark.parametrize("level", [0, 2, -1])
def test_an_even_map_scores_chance(level):
    inside = np.arange(32 * 48).reshape(32, 48) < 384
    assert region(inside).scores(np.full((4, 6), level), GRID) == pytest.approx((0.25, 0.25, 0.25, 0.15 / 0.7))


def test_the_gaussian_is_centred_with_a_quarter_of_each_side():
    down, across = (stats.norm.pdf(np.arange(4, side, 8), side / 2, side / 4) for side in (32, 48))
    ratio = centred_gaussian(GRID, (32, 48)) / np.outer(down, across)
    assert ratio == pytest.approx(np.full((4, 6), ratio[0, 0]))


@pytest.fixture
def table():
    index = pd.MultiIndex.from_product(
        [["A", "B & C"], [f"{n:03}" for n in range(9)], ["=mine_1", "centre"]], names=["model", "image", "method"]
    )
    table = index.to_frame(index=False)
    number = table["image"].astype(int)
    table = table.assign(label=np.where(number < 6, "NA", "7"), correct=pd.array(number % 3 > 0, "boolean"))
    table = table.assign(
        mask_share=np.random.default_rng(0).random(36), pointing=(number % 2).astype(float), problem=""
    )
    table.loc[0, ["mask_share", "pointing"]] = np.nan
    return table


@pytest.mark.parametrize(("against", "other"), [(None, ("B & C", "centre")), ("A", ("A", "=mine_1"))])
def test_the_summary_is_students_over_the_pictures_that_all_have(table, against, other):
    summary = vitviz.score_summary(table.sample(frac=1, random_state=0), against=against)
    row = summary.set_index(["model", "method", "score"]).loc["B & C", "=mine_1", "mask_share"]
    wide = table.pivot(index="image", columns=["model", "method"], values="mask_share").dropna()
    own, paired = stats.ttest_1samp(wide["B & C", "=mine_1"], 0), stats.ttest_rel(wide["B & C", "=mine_1"], wide[other])
    assert row["images"] == 8
    assert row["value"] + row["margin"] * np.array([-1, 1]) == pytest.approx(own.confidence_interval())
    assert row["difference"] + row["difference_margin"] * np.array([-1, 1]) == pytest.approx(
        paired.confidence_interval()
    )
    latex = figures.score_table(table, against=against)
    assert rf"{{=mine\_1}} & ${row['difference']:+.2f} \pm {row['difference_margin']:.2f}$" in latex
    assert r"B \& C (6 of 9 answers right)" in latex and "8 images of 9" in latex


def test_the_plot_draws_the_summary(table):
    summary = vitviz.score_summary(table).query("score == 'mask_share'")
    means, _, differences, _ = figures.scores(table).axes
    for axes, column in ((means, "value"), (differences, "difference")):
        dots = [line.get_xdata()[0] for line in axes.lines if line.get_marker() != "None"]
        assert dots == pytest.approx(summary[column].dropna().tolist())


def test_the_plots_numbers_stand_apart(table):
    scores = ["mask_share", "pointing", "average_precision", "jaccard", "deletion_gap"]
    noise = np.random.default_rng(0).normal(0, 0.002, (len(scores), len(table)))
    figure = figures.scores(table.assign(**dict(zip(scores, 0.5 + noise, strict=True))))
    figure.draw_without_rendering()
    for axes in figure.axes[len(scores) :]:
        low, high = axes.get_xlim()
        labels = [one for one in axes.get_xticklabels() if one.get_text() and low <= one.get_position()[0] <= high]
        ends = np.array([label.get_window_extent().intervalx for label in labels]) / figure.dpi / figure.page.em
        assert len(labels) > 1 and (ends[1:, 0] - ends[:-1, 1]).min() > 0.3


def test_right_answers_from_the_wrong_place_come_first(table):
    own = table.query("model == 'B & C' and method == '=mine_1'").set_index("image")["mask_share"]
    found = vitviz.cases(table, model="B & C")
    assert found["image"][:3].tolist() == own[["002", "004", "008"]].sort_values().index.tolist()
    assert found["verdict"].unique().tolist() == [
        "right answer, wrong place",
        "wrong answer, wrong place",
        "wrong answer, right place",
        "right answer, right place",
    ]
    chosen = vitviz.cases(table, model="B & C", label="NA", answer="right", by="mask_share", highest_first=True)
    assert chosen["image"].tolist() == own[["001", "002", "004", "005"]].sort_values(ascending=False).index.tolist()
    with pytest.raises(vitviz.VitvizError, match="no label 'cat'"):
        vitviz.cases(table, label="cat")


def test_a_table_is_read_back_as_saved_or_as_a_spreadsheet_saves_it(table, tmp_path):
    (tmp_path / "ours.csv").write_bytes(to_csv(table))
    table.to_csv(tmp_path / "theirs.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    for name in ("ours.csv", "theirs.csv"):
        pd.testing.assert_frame_equal(vitviz.read_table(tmp_path / name), table)

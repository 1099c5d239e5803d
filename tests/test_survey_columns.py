import numpy as np
import pandas as pd
import pytest
import torch
from handmade import Handmade
from support import lively

import vitviz
from vitviz.views.depth import Depth


def test_own_statistics_are_columns(model, photos):
    other = vitviz.load(lively(Handmade()), size=(32, 48), mean=0.5, std=0.5)
    statistics = {
        "peak": lambda trace: [trace.attention(layer).max(-1).mean(-1) for layer in range(trace.depth)],
        "place": lambda trace: 10 * torch.arange(trace.depth)[:, None] + torch.arange(trace.heads[0]),
    }
    table = vitviz.survey([model, other], photos, statistics=statistics)
    assert (table["place"] == 10 * table["layer"] + table["head"]).all()
    pd.testing.assert_frame_equal(table.drop(columns=[*statistics]), vitviz.survey([model, other], photos))
    trace = model.trace(photos / "b/3.png", size=64)  # the two models share the whole picture
    own = table.query("model == 'Small' and image == 'b/3.png'")["peak"]
    np.testing.assert_allclose(own, np.concatenate(statistics["peak"](trace)), rtol=1e-6)


@pytest.mark.parametrize(
    ("statistics", "words"),
    [
        ({"entropy": len}, "another name"),
        ([len], "name and its function"),
        ({"mine": lambda trace: 3.0}, r"rows of \[3, 3, 3\]"),
        ({"mine": lambda trace: np.zeros((3, 4))}, r"shapes \[\(4,\)"),
    ],
)
def test_a_statistic_that_does_not_fit(model, photos, statistics, words):
    with pytest.raises(vitviz.VitvizError, match=words):
        vitviz.survey(model, photos, statistics=statistics)


def test_split_by_label(model, photos):
    table = vitviz.survey(model, photos)
    table.loc[table["image"] == "b/5.png", "label"] = None
    series = Depth(by_label=True).plot_of(table).models
    assert [(one.series.label, one.pictures) for one in series] == [("a", 3), ("b", 2), ("no label", 1)]
    means = table.query("label == 'b'").groupby(["layer", "head"])["distance"].mean()
    np.testing.assert_allclose(series[1].heads["value"], means)
    figure = vitviz.figures.distance(table, by_label=True)
    assert [text.get_text() for text in figure.legends[0].texts][:3] == ["a", "b", "no label"]
    assert "2 images (b)" in figure.caption and len(Depth().plot_of(table).models) == 1
    over_training = pd.concat([table.assign(step=step) for step in (0, 5)])
    assert vitviz.figures.distance(over_training, by_label=True, layout="steps").axes[1].get_title() == "Small, b"
    with pytest.raises(vitviz.VitvizError, match="at most 12"):
        vitviz.figures.distance(table.assign(label=range(len(table))), by_label=True)


def test_the_command_splits_class_folders_and_its_recipe_does_too(command, saved_model, photos, tmp_path):
    assert command("distance", photos, "--model", saved_model, "--by-label", "-o", "d.pdf")[0] == 0
    assert "3 images (a)" in (tmp_path / "d.tex").read_text()
    assert command("redo", "d.json") == (0, "")
    status, message = command("distance", photos / "a", "--model", saved_model, "--by-label", "-o", "e.pdf")
    assert status == 1 and "no labels" in message and not list(tmp_path.glob("e.*"))


def test_the_page_offers_a_split_only_with_labels(site, model, photos):
    table, page = vitviz.survey(model, photos), site.open("distance")
    assert "Split by label" not in [toggle.label for toggle in page.app.toggle]
    page.set("Over", "A saved table").upload("CSV", {"t.csv": table.to_csv(index=False).encode()})
    assert "3 images (b)" in page.set("Split by label", True).export().figure.caption
    assert not page.go("distance").set("Over", "This picture").export().view.by_label

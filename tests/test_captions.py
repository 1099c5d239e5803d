"""Figures of evidence and features say what they show, and take what the functions behind them take."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from staged import STAGED
from support import noise_picture, small_vit

import vitviz
from vitviz import figures
from vitviz.render.evidence_maps import evidence_panel, quantity_of
from vitviz.render.painting import overlay_of
from vitviz.render.sheets import Sheet

PICTURE, OTHER = noise_picture(64, 64), noise_picture(64, 64, 1)


@pytest.fixture(scope="module")
def swin():
    return vitviz.load(STAGED["timm swin"].module())


def test_evidence_against_is_the_evidence_for_the_negated_score(model):
    def odds(logits):
        return logits[0, 0] - logits[0, 1:].logsumexp(0)

    raising, lowering = (vitviz.explain(model, PICTURE, target) for target in (0, lambda logits: -odds(logits)))
    drawn = figures.evidence(model, PICTURE, targets=[3, 0], signed=True)
    np.testing.assert_allclose(drawn.numbers["map_0_1"], raising.clip(min=0) - lowering.clip(min=0), atol=1e-4)
    assert "negated score" in drawn.caption


def test_the_caption_gives_each_class_its_probability_in_each_picture(model):
    first, second = (model.trace(picture).probabilities() for picture in (PICTURE, OTHER))
    caption = figures.evidence(model, [PICTURE, OTHER], targets="class 5", against=2, method="gradcam").caption
    assert caption.startswith("Evidence for class 5 against class 2 by")
    assert all(f"class {index}, {first[index]:.1%} / {second[index]:.1%}" in caption for index in (5, 2))


def test_a_regression_has_a_value_and_no_class():
    model = vitviz.load(small_vit(num_classes=1), task="regression", labels=["age"])
    caption = figures.evidence(model, PICTURE, method="gradcam").caption
    assert f"Predicted value: age, {model.trace(PICTURE).logits[0]:.5g}." in caption and "class" not in caption


def test_a_tensor_is_a_class(model):
    expected = vitviz.explain(model, PICTURE, 4, against=1)
    np.testing.assert_array_equal(vitviz.explain(model, PICTURE, torch.tensor(4), against=torch.tensor(1)), expected)
    for targets in (torch.tensor(4), torch.tensor([4])):
        drawn = figures.evidence(model, PICTURE, targets=targets, against=torch.tensor(1))
        np.testing.assert_array_equal(drawn.numbers["map_0_0"], expected)
    with pytest.raises(vitviz.VitvizError, match="A target is"):
        vitviz.explain(model, PICTURE, torch.tensor(0.7))


def test_a_function_is_drawn_on_a_crop_and_gets_no_recipe(tmp_path):
    def length(embedding):
        return embedding.norm()

    model, crop = vitviz.load(small_vit(num_classes=0)), (8, 0, 48, 40)
    for call in (vitviz.explain, figures.evidence):
        with pytest.raises(vitviz.VitvizError, match="function of the model's output"):
            call(model, PICTURE)
    drawn = figures.evidence(model, PICTURE, targets=length, crop=crop)
    np.testing.assert_array_equal(drawn.numbers["map_0_0"], vitviz.explain(model, PICTURE, length, crop=crop))
    assert drawn.numbers["box_0_0"][2] <= 48 and drawn.caption.startswith("Evidence for length by")
    with pytest.warns(UserWarning, match="no recipe. A function"):
        vitviz.save(drawn, tmp_path / "f.png")


def test_a_late_stages_map_is_smoothed_between_its_own_tokens(swin):
    trace, values = swin.trace(PICTURE), vitviz.explain(swin, PICTURE, method="legrad")
    panel = evidence_panel(trace, range(2, 4), values, "", 0, quantity_of("legrad", signed=False))
    coarse = replace(panel, map=trace.placed(values[::2, ::2], trace.layers[-1].queries.grid), sinks=None, block=1)
    np.testing.assert_array_equal(*(overlay_of(Sheet([[one]]), one, 320) for one in (panel, coarse)))
    np.testing.assert_array_equal(panel.values, values)


def test_two_classes_of_one_picture_are_not_two_images(model):
    tables = [vitviz.faithfulness(model, PICTURE, target, methods=["random"]) for target in (1, 2)]
    caption = figures.deletion_curves(pd.concat(tables)).caption
    assert "2 pairs of image and class" in caption and "predicted" not in caption and "images" not in caption


def test_low_deletion_curves_fill_their_axis(model):
    table = vitviz.faithfulness(model, PICTURE, methods=["random"])
    low = table.assign(probability=np.where(table["order"] == "lowest first", 0.004, 0.001))
    drawn = figures.deletion_curves(low)
    assert 0.004 < drawn.axes[0].get_ylim()[1] < 0.005 and any("gap 0.0030" in words for words in drawn.words)
    assert figures.deletion_curves(table.assign(probability=0.6)).axes[0].get_ylim()[1] > 1


def test_captions_of_features(model):
    assert "Opacity: one linear scale" in figures.patch_classes(model, PICTURE).caption
    assert "1 image at 96×64 px" in figures.readings(model, PICTURE, size=(96, 64)).caption
    pictures = [noise_picture(64, 64, seed) for seed in range(8)]
    for count, words in ((7, "of one batch; 7 images"), (8, "batches of 4; 8 images")):
        assert words in figures.cka(vitviz.cka(model, model, pictures[:count], batch=4)).caption


def test_a_patch_is_no_one_place_where_grids_shrink(swin):
    trace = swin.trace(PICTURE)
    with pytest.raises(vitviz.VitvizError, match="no one place"):
        figures.similarity(trace, (1, 1), by_depth=True)
    assert len(figures.similarity(trace, vitviz.Point(20, 20), by_depth=True).numbers["columns"]) == trace.depth


def test_a_plain_list_of_models_is_one_pictures_norms(model):
    second = vitviz.load(small_vit(seed=1), name="Second")
    traces = [one.trace(PICTURE) for one in (model, second)]
    drawn = figures.norms(traces)
    assert list(drawn.numbers["columns"]) == ["Small", "Second"] and "1 image." in drawn.caption
    assert list(figures.norms_by_layer(traces).numbers["models"]) == ["Small", "Second"]
    with pytest.raises(vitviz.VitvizError, match="both model and picture"):
        figures.norms([traces[0], second.trace(OTHER)])

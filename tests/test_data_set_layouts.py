"""Data sets as people lay them out and name them: each picture keeps its own label and mask."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import noise_picture
from torch.utils.data import DataLoader

import vitviz
from vitviz.datasets import examples_of
from vitviz.errors import VitvizWarning

SHARES = {"cat/0": 0.125, "cat/1": 0.25, "dog/0": 0.5, "dog/1": 0.75}
OPTIONS = {"methods": ["rollout"], "classes": "groups", "size": 64}


def mask_of(share):
    mask = np.zeros((64, 64), bool)
    mask[int(64 * (1 - share)) :] = True
    return mask if share > 0.2 else mask[::-1].copy()


@pytest.fixture
def data(tmp_path):
    for number, (name, share) in enumerate(SHARES.items()):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        noise_picture(64, 64, number).save(tmp_path / "data" / f"{name}.png")
        Image.fromarray(mask_of(share)).save(tmp_path / "data" / f"{name}_mask.png")
    return tmp_path / "data"


def chance(table):
    return table[table["method"] == "chance"]


@pytest.mark.parametrize("pattern", ["*", "*/*.png"])
def test_class_folders_named_one_by_one_keep_their_labels_and_masks(model, data, pattern):
    rows = chance(vitviz.evaluate(model, sorted(data.glob(pattern)), **OPTIONS))
    assert dict(zip(rows["image"], rows["mask_share"], strict=True)) == {f"{n}.png": s for n, s in SHARES.items()}
    assert list(rows["label"]) == ["cat", "cat", "dog", "dog"]


def test_a_survey_takes_no_mask_for_a_picture(model, data):
    with pytest.warns(VitvizWarning, match="Left out as masks: cat/0_mask.png"):
        assert list(vitviz.survey(model, data)["image"].unique()) == [f"{name}.png" for name in SHARES]


@pytest.mark.parametrize("given", [list, lambda items: DataLoader(items, 3, shuffle=True)])
@pytest.mark.parametrize(
    "item",
    [
        lambda image, mask: {"image": image, "mask": mask[None]},
        lambda image, mask: (image, mask[None].float()),
        lambda image, mask: (image, 3, torch.rand(2, 4), mask.long()),
    ],
)
def test_items_bring_their_own_masks(model, given, item):
    items = given([item(torch.randn(3, 64, 64), torch.tensor(mask_of(one))) for one in SHARES.values()])
    run = vitviz.Evaluation(model, normalized=True, **OPTIONS).run(items)
    assert list(chance(run.table())["mask_share"]) == list(SHARES.values())
    assert (run.case("item 0", source=next(iter(examples_of(items)))).mask == mask_of(0.125)).all()


@pytest.mark.parametrize("beside", [[torch.rand(64, 64)], [torch.ones(3, 64, 64)], [torch.eye(64)] * 2])
def test_a_depth_map_or_a_second_view_is_no_mask(model, beside):
    with pytest.warns(VitvizWarning, match="give each item as {'image': ..., 'mask': ...}"):
        table = vitviz.evaluate(model, DataLoader([(torch.randn(3, 64, 64), *beside)]), normalized=True, **OPTIONS)
    assert table["pointing"].isna().all()


def test_without_masks_the_command_still_writes_each_answer(command, saved_model, data):
    arguments = ["evaluate", data / "cat", data / "dog", "--model", saved_model, "--method", "rollout"]
    assert command(*arguments, "--classes", "groups")[0] == 0
    assert r"\begin{table*}" in Path("evaluation/scores.tex").read_text()
    for mask in data.glob("*/*_mask.png"):
        mask.unlink()
    status, error = command(*arguments, "--classes", "cat=0", "--classes", "dog=1")
    assert status == 0 and "scores.pdf and its side files are from an earlier run" in error
    answers, model = pd.read_csv("evaluation/cases.csv"), vitviz.load(saved_model)
    predicted = [model.trace(data / f"{name}.png").predicted for name in SHARES]
    assert list(answers["label"]) == ["cat", "cat", "dog", "dog"]
    assert list(answers["correct"]) == [own == truth for own, truth in zip(predicted, (0, 0, 1, 1), strict=True)]


def test_a_map_for_each_of_three_heads_is_not_just_called_coloured(model, data):
    with pytest.raises(vitviz.VitvizError, match="colours or heads"):
        vitviz.evaluate(model, data, **OPTIONS | {"methods": {"Heads": lambda model, trace: trace.maps(0)}})

"""How much each head differs between two models."""

import numpy as np
import pytest
from staged import STAGED
from support import lively, made_trace, noise_picture, small_vit, timm_attention

import vitviz
from vitviz.analysis import changes

PICTURE = noise_picture(120, 80)


def test_the_share_of_attention_that_moved():
    stays, moves = np.eye(5), np.eye(5)
    moves[1] = [0.5, 0.25, 0.25, 0, 0]  # one patch of four moves three quarters of its attention
    moves[0] = [0, 1, 0, 0, 0]  # CLS is no query here
    found = vitviz.head_changes(made_trace([[stays, stays]], (2, 2)), made_trace([[stays, moves]], (2, 2)))
    assert found.to_dict("list") == {"layer": [0, 0], "head": [0, 1], "change": [0, 0.75 / 4]}


def test_against_eager_weights_with_other_extra_tokens(module, trace, monkeypatch):
    monkeypatch.setattr(changes, "WEIGHTS_AT_A_TIME", 3 * 17 * 5)
    other = small_vit(seed=1, reg_tokens=2)
    second = vitviz.load(other).trace(PICTURE)
    expected = []
    for ours, theirs in zip(timm_attention(module, trace.input)[0], timm_attention(other, trace.input)[0], strict=True):
        on_patches = (ours[0, :, 1:, 1:] - theirs[0, :, 3:, 3:]).abs().sum(-1)
        elsewhere = (ours[0, :, 1:, 0] - theirs[0, :, 3:, :3].sum(-1)).abs()
        expected += ((on_patches + elsewhere) / 2).mean(-1).tolist()
    np.testing.assert_allclose(vitviz.head_changes(trace, second)["change"], expected, atol=1e-5)


def test_windows():
    family = STAGED["timm swin, padded"]
    first, second = (vitviz.load(lively(family.build(), seed)).trace(PICTURE) for seed in (0, 1))
    difference = first.attention(1) - second.attention(1)
    expected = (abs(difference).sum(-1) + abs(difference.sum(-1))).mean(-1) / 2
    np.testing.assert_allclose(vitviz.head_changes(first, second).query("layer == 1")["change"], expected, atol=1e-5)


def test_the_same_shape_at_another_place_is_refused(model, trace):
    whole = model.trace(PICTURE, size=64)
    assert whole.grids == trace.grids
    with pytest.raises(vitviz.VitvizError, match="where their patches lie"):
        vitviz.head_changes(trace, whole)

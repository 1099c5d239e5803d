import copy
from typing import get_args

import numpy as np
import pytest
import torch
from families import FAMILIES
from hidden_states import check_family
from PIL import Image
from support import noise_picture

import vitviz
from vitviz.capture import interventions
from vitviz.capture.observers import EachCall
from vitviz.experiments.evidence.gradients import GradientPass
from vitviz.experiments.evidence.libra import scores
from vitviz.experiments.evidence.libra_rules import LibraRules
from vitviz.fast import kernels
from vitviz.fast.fast_linear import FastLinear
from vitviz.vocabulary import Method


@pytest.fixture(scope="module", params=FAMILIES)
def loaded(request):
    family = FAMILIES[request.param]
    module = family.module()
    return family, module, vitviz.load(module, **family.options)


def test_attention_and_output_equal_the_models_own(loaded):
    family, module, model = loaded
    trace = model.trace(noise_picture(90, 70))
    with torch.no_grad():
        expected, output = family.own_attention(copy.deepcopy(module), torch.tensor(trace.input)[None])
    assert trace.depth == len(expected) > 1
    for layer, weights in enumerate(expected):
        assert weights.max() > 3 / weights.shape[-1]
        np.testing.assert_allclose(trace.attention(layer), weights[0], atol=1e-4)
    if family.classifies:
        np.testing.assert_allclose(trace.logits, output[0], atol=1e-4)
    else:
        assert trace.logits is None and trace.labels is None


def test_the_output_is_that_of_a_plain_call(loaded):
    """Whatever the model returns, and every token of each layer's output on the way there."""
    family, module, _ = loaded
    module, seen = copy.deepcopy(module), []
    for part in module.modules():
        if isinstance(part, torch.nn.LayerNorm):
            part.register_forward_hook(lambda _, __, output: seen.append(output.detach().clone()))
    model = vitviz.load(module, **family.options)
    pixels = torch.tensor(model.trace(noise_picture(90, 70)).input)[None]
    seen.clear()
    model.trace(noise_picture(90, 70))
    ours, seen[:] = seen[:], []
    with torch.no_grad():
        family.own_attention(module, pixels)
    assert len(ours) == len(seen) > 1
    for found, plain in zip(ours, seen, strict=True):
        torch.testing.assert_close(found, plain, atol=2e-4, rtol=1e-4)


def test_features_equal_the_models_hidden_states(loaded):
    family, module, model = loaded
    check_family(family, module, trace := model.trace(noise_picture(90, 70)))
    if family.classifies:
        last = vitviz.layer_readings(model, trace.image).query(f"layer == {trace.depth - 1}")
        np.testing.assert_allclose(last["probability"], trace.probabilities(), atol=1e-5)


def test_tokens_and_readout(loaded):
    family, _, model = loaded
    tokens = model.trace(noise_picture(90, 70)).tokens
    assert (tokens.grid.shape, list(tokens.extras), tokens.readout_name) == (family.grid, family.extras, family.readout)
    assert tokens.readout.sum() == pytest.approx(1)
    on_patches = {"CLS": 0, "mean of CLS and distillation": 0, "CLS + mean of patches": 0.5, "mean of tokens": 24 / 25}
    assert tokens.readout[tokens.patches].sum() == pytest.approx(on_patches.get(family.readout, 1))


def first_values(model, pixels):
    """The trace, and [token, channel] of its first attention's values."""
    trace, calls = model.trace(Image.fromarray(pixels), size=pixels.shape[:2]), []
    model.run(torch.tensor(trace.input)[None], EachCall(calls.append))
    return trace, calls[0].values.movedim(-2, 0).flatten(1)


@pytest.mark.parametrize("grid", [None, (3, 5), (2, 8)])
def test_changing_a_patch_changes_its_token(loaded, grid):
    family, module, model = loaded
    patch = [round(side) for side in model.structure.layout.finest.grid.pitch]
    if grid and getattr(module, "order", "") == "columns":
        with pytest.raises(vitviz.VitvizError, match="its own size"):
            model.trace(noise_picture(9, 9), size=(grid[0] * patch[0], grid[1] * patch[1]))
        return
    if grid and type(module).__name__ == "Beit" and not hasattr(module, "set_input_size"):
        pytest.skip("timm resizes BEiT from 1.0.31")
    rows, cols = grid or family.grid
    size = (rows * patch[0], cols * patch[1])
    plain = np.array(noise_picture(*size[::-1], seed=1))
    trace, before = first_values(model, plain)
    for row, col in [(0, cols - 1), (rows - 1, 1)]:
        marked = plain.copy()
        marked[row * patch[0] : (row + 1) * patch[0], col * patch[1] : (col + 1) * patch[1]] = 255
        change = trace.tokens.on_grid((first_values(model, marked)[1] - before).norm(dim=1).numpy())
        assert trace.grid == (rows, cols)
        # A ResNet's token is centred on a corner of its cell, so a neighbour may change most.
        slack = int(hasattr(getattr(getattr(module, "patch_embed", None), "backbone", None), "stages"))
        assert np.unravel_index(change.argmax(), change.shape) == pytest.approx((row, col), abs=slack)


def test_a_survey_equals_single_traces(loaded):
    model, pictures = loaded[2], [noise_picture(70, 70, seed) for seed in range(3)]
    columns = ["layer", "head", "distance", "distance_renormalized", "entropy", "extra_share"]
    singly = np.concatenate([vitviz.head_stats(model.trace(picture))[columns] for picture in pictures])
    np.testing.assert_allclose(vitviz.survey(model, pictures)[columns], singly, atol=2e-3)


def test_packed_weights_and_fused_gradients_change_nothing(loaded, use_kernel, monkeypatch):
    model, picture = loaded[2], noise_picture(90, 70)

    def results():
        methods = ("libra", "gradient_rollout") if model.labels else ()
        return [model.trace(picture).attention(-1), *(vitviz.explain(model, picture, 1, method=m) for m in methods)]

    expected = results()
    monkeypatch.setattr(interventions, "MOST_UNFUSED_WEIGHTS", 0)
    monkeypatch.setattr(model.network, "linear", FastLinear(model.network.module.parameters()))
    use_kernel(next(iter(kernels.packers()), "stock"))
    for found, plain in zip(results(), expected, strict=True):
        np.testing.assert_allclose(found, plain, atol=1e-3 * abs(plain).max())


def test_libra_adds_up_to_the_logit(loaded):
    family, module, model = loaded
    picture = noise_picture(90, 70)
    if not family.classifies:
        with pytest.raises(vitviz.VitvizError, match="no classifier"):
            vitviz.explain(model, picture)
        return
    unbiased = copy.deepcopy(module)
    for name, weight in unbiased.named_parameters():
        if "bias" in name:
            weight.data.zero_()
    unbiased = vitviz.load(unbiased, **family.options)
    trace = unbiased.trace(picture)
    run = GradientPass(unbiased, torch.tensor(trace.input)[None], LibraRules())
    totals = [one.sum() for one in scores(run, run.output[1], range(trace.depth))]
    np.testing.assert_allclose(totals, trace.logits[1], atol=2e-4)
    for method in get_args(Method):
        assert vitviz.explain(model, picture, 1, method=method).shape == family.grid
    assert len(vitviz.head_effects(model, picture)) == sum(trace.heads)
    assert all(weight.grad is None for weight in [*module.parameters(), *model.network.module.parameters()])

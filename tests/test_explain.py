import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from families import FAMILIES
from handmade import Handmade
from PIL import Image
from support import ASSETS, lively, noise_picture, small_vit

import vitviz
from vitviz.errors import UnsupportedModelError


def test_on_a_model_that_fails_the_sum_rule_the_default_does_without_libra_and_says_so():
    model, picture = vitviz.load(small_vit(act_layer=torch.nn.Softplus)), noise_picture(64, 64)
    for method in ("libra", "libra_fullgrad"):
        with pytest.raises(UnsupportedModelError, match="do not add up"):
            vitviz.explain(model, picture, method=method)
    assert "without LibraGrad" in vitviz.figures.evidence(model, picture).caption
    with pytest.warns(UserWarning, match="do not add up"):
        assert set(vitviz.faithfulness(model, picture, methods=["combined", "libra"])["method"]) == {"combined"}


def test_the_figure_credits_both_sources_and_holds_the_librarys_numbers(model):
    pictures, options = [noise_picture(64, 64, seed) for seed in range(2)], {"against": 0, "layers": (0, 1), "size": 96}
    figure = vitviz.figures.evidence(model, pictures, targets=[5, "class 3"], **options)
    np.testing.assert_allclose(figure.numbers["map_1_1"], vitviz.explain(model, pictures[1], 3, **options), atol=1e-5)
    assert list(figure.numbers["columns"]) == ["class 5, not class 0", "class 3, not class 0"]
    assert all(words in figure.caption for words in ("vitviz's own", "Bousselham", "Mehri", "layers 0 to 1"))
    with pytest.raises(vitviz.VitvizError, match="no evidence against"):
        vitviz.figures.evidence(model, pictures, method="legrad", signed=True)


@pytest.mark.parametrize("family", ["timm vit", "handmade plain", "handmade loop", "handmade bmm", "torchvision"])
def test_a_head_off_equals_its_output_weights_zeroed(family):
    module, options = FAMILIES[family].module(), FAMILIES[family].options
    zeroed = copy.deepcopy(module)
    projections = [
        part for name, part in zeroed.named_modules() if name.endswith("proj") and isinstance(part, torch.nn.Linear)
    ]
    projections[0].weight.data[:, 16:32] = projections[-1].weight.data[:, :16] = 0
    picture, model, reference = noise_picture(64, 64), vitviz.load(module, **options), vitviz.load(zeroed, **options)
    off = [(0, 1), (-1, 0)]
    found, expected = model.trace(picture, heads_off=off), reference.trace(picture)
    np.testing.assert_allclose(found.logits, expected.logits, atol=1e-5)
    np.testing.assert_allclose(found.attention(-1), expected.attention(-1), atol=1e-5)
    np.testing.assert_allclose(
        vitviz.explain(model, picture, 0, heads_off=off), vitviz.explain(reference, picture, 0), atol=1e-4
    )
    assert abs(found.logits - model.trace(picture).logits).max() > 0.01


def test_rollout_leaves_out_a_head_that_is_off_and_a_figure_says_so(model, trace):
    ablated = model.trace(trace.image, heads_off=[(2, 0), (2, 1)])
    np.testing.assert_allclose(vitviz.rollout(ablated, layers=(2, 2)), trace.maps(2)[2] / 2, atol=1e-6)
    figure = vitviz.figures.rollout(ablated, bare=True)
    assert "2.0, 2.1" in figure.caption and any("switched off" in text.get_text() for text in figure.texts)


def test_head_effects_are_the_slope_of_scaling_a_head(module, model, trace):
    table = vitviz.head_effects(model, trace.image, 4)
    for row in table.itertuples():
        logits = []
        for factor in (1.001, 0.999):
            scaled = copy.deepcopy(module).double()
            scaled.blocks[row.layer].attn.proj.weight.data[:, 16 * row.head : 16 * row.head + 16] *= factor
            logits.append(scaled(torch.tensor(trace.input)[None].double())[0, 4].item())
        assert row.effect == pytest.approx((logits[0] - logits[1]) / 0.002, abs=1e-4)


def test_exact_head_effects_are_the_fall_with_a_heads_weights_zeroed(module, model, trace):
    shown = []
    table = vitviz.head_effects(model, trace.image, 4, exact=True, progress=lambda heads: shown.extend(heads) or heads)
    for row in table.itertuples():
        zeroed = copy.deepcopy(module)
        zeroed.blocks[row.layer].attn.proj.weight.data[:, 16 * row.head : 16 * row.head + 16] = 0
        fall = trace.logits[4] - zeroed(torch.tensor(trace.input)[None])[0, 4].item()
        assert row.effect == pytest.approx(fall, abs=1e-4)
    assert len(shown) == len(table) == 9 and "stimate" not in vitviz.figures.head_effects(table).caption


@pytest.mark.parametrize("method", ["rollout", "gradient_rollout"])
def test_deletion_curves_equal_a_plain_loop(method):
    module = lively(Handmade())
    model = vitviz.load(module, size=(32, 48), mean=0.5, std=0.5)
    trace = model.trace(noise_picture(48, 32))
    target = int(trace.logits.argmin())
    rows = vitviz.faithfulness(model, trace.image, target, methods=[method])
    values = vitviz.rollout(trace) if method == "rollout" else vitviz.explain(model, trace.image, target, method=method)
    ranked = np.argsort(-values, axis=None)
    for row in rows.itertuples():
        pixels = torch.tensor(trace.input)
        for patch in (ranked if row.order == "highest first" else ranked[::-1])[: round(24 * row.fraction)]:
            pixels[:, 8 * (patch // 6) : 8 * (patch // 6) + 8, 8 * (patch % 6) : 8 * (patch % 6) + 8] = 0
        assert row.probability == pytest.approx(F.softmax(module(pixels[None])[0], 0)[target].item(), abs=1e-5)
    assert len(rows) == 10 and rows["gap"].iloc[0] == pytest.approx(
        rows["probability"][5:].mean() - rows["probability"][:5].mean()
    )


@pytest.mark.parametrize("method", ["combined", "libra", "gradient_rollout"])
def test_each_class_finds_its_own_half(default_model, method):
    pair = Image.new("RGB", (600, 300))
    pair.paste(Image.open(ASSETS / "cat.jpg").crop((75, 0, 375, 300)))
    pair.paste(Image.open(ASSETS / "coffee.jpg").crop((100, 0, 500, 400)).resize((300, 300)), (300, 0))
    cat, coffee = (
        vitviz.explain(default_model, pair, target, method=method).clip(min=0) for target in ("tabby", "espresso")
    )
    assert cat[:, :7].sum() > cat[:, 7:].sum() and coffee[:, 7:].sum() > coffee[:, :7].sum()
    strongest = [np.argsort(-values, axis=None)[:10] % 14 for values in (cat, coffee)]
    assert (strongest[0] < 7).sum() >= 8 and (strongest[1] >= 7).sum() >= 8

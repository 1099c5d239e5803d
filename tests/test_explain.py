import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from families import FAMILIES
from handmade import Handmade
from PIL import Image
from support import ASSETS, lively, noise_picture, small_vit, timm_attention

import vitviz
from vitviz.errors import UnsupportedModelError


@pytest.mark.parametrize("pool", ["token", "avg"])
@pytest.mark.parametrize("fused", [True, False])
def test_gradient_rollout_equals_the_dense_method(pool, fused):
    module = small_vit(global_pool=pool)
    for block in module.blocks:
        block.attn.fused_attn = fused
    model = vitviz.load(module)
    trace = model.trace(noise_picture(80, 64))
    weights, logits = timm_attention(module, trace.input)
    relevance = torch.eye(17)
    for attention, gradient in zip(weights, torch.autograd.grad(logits[0, 3], weights), strict=True):
        relevance = relevance + (attention * gradient).clamp(min=0).mean(1)[0].detach() @ relevance
    rows = (relevance - torch.eye(17))[:1] if pool == "token" else (relevance - torch.eye(17))[1:]
    np.testing.assert_allclose(
        vitviz.explain(model, trace.image, 3, method="gradient_rollout").ravel(), rows.mean(0)[1:], atol=1e-6
    )


def test_libra_equals_a_block_written_out_by_hand(module, model, trace):
    def norm(layer, x):
        return (x - x.mean(-1, keepdim=True)) / (
            x.var(-1, keepdim=True, correction=0) + layer.eps
        ).sqrt().detach() * layer.weight + layer.bias

    x, inputs = module._pos_embed(module.patch_embed(torch.tensor(trace.input)[None]))[0], []
    for block in module.blocks:
        inputs.append(x)
        query, key, value = block.attn.qkv(norm(block.norm1, x)).view(17, 3, 3, 16).permute(1, 2, 0, 3)
        x = x + block.attn.proj(((query @ key.mT / 4).softmax(-1).detach() @ value).transpose(0, 1).flatten(1))
        hidden = block.mlp.fc1(norm(block.norm2, x))
        x = x + block.mlp.fc2(hidden * torch.special.ndtr(hidden).detach())
    logit = module.head(norm(module.norm, x)[0])[2]
    expected = sum(
        (x * gradient).sum(1) for x, gradient in zip(inputs, torch.autograd.grad(logit, inputs), strict=True)
    )
    np.testing.assert_allclose(vitviz.explain(model, trace.image, "class 2").ravel(), expected[1:].detach(), atol=1e-5)


def test_a_model_that_fails_the_sum_rule_is_refused_for_libra_alone():
    model, picture = vitviz.load(small_vit(act_layer=torch.nn.Softplus)), noise_picture(64, 64)
    with pytest.raises(UnsupportedModelError, match="gradient-weighted rollout"):
        vitviz.explain(model, picture)
    assert set(vitviz.faithfulness(model, picture)["method"]) == {"gradient_rollout", "rollout", "attention", "random"}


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


def test_deletion_curves_equal_a_plain_loop():
    module = lively(Handmade())
    model = vitviz.load(module, size=(32, 48), mean=0.5, std=0.5)
    trace = model.trace(noise_picture(48, 32))
    rows = vitviz.faithfulness(model, trace.image).query("method == 'rollout'")
    ranked = np.argsort(-vitviz.rollout(trace), axis=None)
    for row in rows.itertuples():
        pixels = torch.tensor(trace.input)
        for patch in (ranked if row.order == "highest first" else ranked[::-1])[: round(24 * row.fraction)]:
            pixels[:, 8 * (patch // 6) : 8 * (patch // 6) + 8, 8 * (patch % 6) : 8 * (patch % 6) + 8] = 0
        assert row.probability == pytest.approx(
            F.softmax(module(pixels[None])[0], 0)[trace.logits.argmax()].item(), abs=1e-5
        )
    assert len(rows) == 10 and rows["gap"].iloc[0] == pytest.approx(
        rows["probability"][5:].mean() - rows["probability"][:5].mean()
    )


@pytest.mark.parametrize("method", ["libra", "gradient_rollout"])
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

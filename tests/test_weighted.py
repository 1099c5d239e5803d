"""Attention weighted by value, against each library's own weights and values."""

import copy

import numpy as np
import pytest
import torch
from families import FAMILIES
from handmade import Handmade
from staged import STAGED, eager, on_grid
from support import lively, noise_picture, random_trace, small_vit

import vitviz
from vitviz.capture.calls import Call, Einsum

PICTURE = noise_picture(90, 70)


def by_value(weights, values):
    carried = weights * values.square().sum(-1).sqrt()[..., None, :]
    return (carried / carried.sum(-1, keepdim=True)).detach()


class Products(torch.overrides.TorchFunctionMode):
    """Weights by value each product whose left side has rows that sum to 1."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func.__name__ in ("matmul", "__matmul__") and (args[0].sum(-1) - 1).abs().max() < 1e-4:
            self.found.append(by_value(*args))
        return func(*args, **kwargs or {})


def eager_by_value(module, trace):
    with Products() as products:
        eager(copy.deepcopy(module), trace.input)
    return products.found


@pytest.mark.parametrize("name", ["timm vit", "timm beit", "timm dinov3", "hf dinov2 registers"])
def test_both_directions_and_the_readout(name):
    module = FAMILIES[name].module()
    trace = vitviz.load(module).trace(PICTURE)
    token, readout = trace.tokens.index((1, 2)), trace.tokens.readout
    for layer, expected in enumerate(one[0].numpy() for one in eager_by_value(module, trace)):
        assert abs(expected - trace.attention(layer)).max() > 0.01
        np.testing.assert_allclose(trace.attention(layer, weighted=True), expected, atol=1e-5)
        np.testing.assert_allclose(trace.weights(layer, weighted=True), readout @ expected, atol=1e-5)
        looked_at_by = trace.maps(layer, (1, 2), direction="to", weighted=True)
        np.testing.assert_allclose(looked_at_by, trace.tokens.on_grid(expected[..., token]), atol=1e-5)
    assert layer == trace.depth - 1


@pytest.mark.parametrize("name", ["timm swin, padded", "timm swinv2", "hf sam", "timm pvt", "timm hiera"])
def test_windows_and_pooled_keys(name):
    family = STAGED[name]
    module = family.module()
    trace = vitviz.load(module, **family.options).trace(PICTURE)
    for layer, (found, slots) in enumerate(zip(eager_by_value(module, trace), family.slots, strict=True)):
        found = found[0].transpose(0, 1) if found.ndim == 5 else found
        expected = on_grid(found, *(slots if isinstance(slots, tuple) else (slots, slots)))
        queries, keys = (tokens.grid.shape[1] for tokens in trace.ends(layer, "from"))
        looks_at, looked_at_by = (trace.maps(layer, (2, 3), direction=way, weighted=True) for way in ("from", "to"))
        np.testing.assert_allclose(looks_at.reshape(len(expected), -1), expected[:, 2 * queries + 3], atol=1e-5)
        np.testing.assert_allclose(looked_at_by.reshape(len(expected), -1), expected[..., 2 * keys + 3], atol=1e-5)


@pytest.mark.parametrize("style", ["fused", "einsum", "bmm", "loop"])
def test_however_the_product_is_written(style):
    plain, other = lively(Handmade()), lively(Handmade(style=style))
    trace = vitviz.load(other, size=(32, 48), mean=0.5, std=0.5).trace(PICTURE)
    expected = eager_by_value(plain, trace)[-1][0]
    np.testing.assert_allclose(trace.attention(-1, weighted=True), expected, atol=1e-5)


def test_an_einsum_may_order_or_share_its_values():
    weights, values = torch.rand(2, 3, 5, 5), torch.randn(5, 4, 3, 2)

    def norms(axes, values):
        return Call(0, values, weights=weights, einsum=Einsum("bhij", axes, values)).value_norms()

    torch.testing.assert_close(norms("jdhb", values), values.norm(dim=1).permute(2, 1, 0).reshape(6, 5))
    torch.testing.assert_close(norms("jd", values[..., 0, 0]), values[..., 0, 0].norm(dim=1).expand(6, 5))
    assert norms("ijd", torch.randn(5, 5, 4)) is None


def test_after_a_head_that_is_off(module, model):
    trace, without = model.trace(PICTURE, heads_off=[(0, 1)]), copy.deepcopy(module)
    without.blocks[0].attn.proj.weight.data[:, 16:32] = 0
    np.testing.assert_allclose(trace.attention(1, weighted=True), eager_by_value(without, trace)[1][0], atol=1e-5)


def test_a_pooling_head():
    module = small_vit("vit_base_patch16_siglip_224")
    trace = vitviz.load(module).trace(PICTURE)
    expected = eager_by_value(module, trace)[-1][0].reshape(3, 1, 4, 4)
    np.testing.assert_allclose(trace.cross(weighted=True), expected, atol=1e-5)


def test_a_head_whose_values_are_zero_carries_nothing():
    module = small_vit()
    module.blocks[1].attn.qkv.weight.data[96:112] = module.blocks[1].attn.qkv.bias.data[96:112] = 0
    totals = vitviz.load(module).trace(PICTURE).weights(1, weighted=True).sum(-1)
    np.testing.assert_allclose(totals, [0, 1, 1], atol=1e-5)


def test_without_values_it_is_refused():
    with pytest.raises(vitviz.VitvizError, match="cannot weight its attention by value"):
        random_trace(1, 2, (3, 3)).maps(0, weighted=True)

"""Windowed, shifted, padded and pooled attention, against each library's eager weights placed by hand."""

import copy

import numpy as np
import pytest
import timm
import torch
import transformers
from hidden_states import check_stages
from PIL import Image
from staged import PAD, STAGED, SWIN, Softmaxes, eager, on_grid, windows
from support import ASSETS, lively, noise_picture

import vitviz
from vitviz.capture import outer_sums

PICTURE = noise_picture(90, 70)
STATISTICS = ["distance", "distance_renormalized", "entropy", "extra_share"]


def both(slots):
    return slots if isinstance(slots, tuple) else (slots, slots)


def windows_first(weights):
    """Hiera has [picture, head, window, ...]."""
    return weights[0].transpose(0, 1) if weights.ndim == 5 else weights


@pytest.fixture(scope="module", params=STAGED)
def case(request):
    """(family, module, model, trace, each layer's eager weights as [window, head, slot, slot], the output)"""
    family = STAGED[request.param]
    module = family.module()
    model = vitviz.load(module, **family.options)
    trace = model.trace(PICTURE)
    found, output = eager(copy.deepcopy(module), trace.input)
    found = [windows_first(weights) for weights in found]
    found = [
        one.reshape(len(both(slots)[0]), -1, *one.shape[-2:]) for one, slots in zip(found, family.slots, strict=True)
    ]
    return family, module, model, trace, found, output


def dense(case):
    return [on_grid(weights, *both(slots)) for weights, slots in zip(case[4], case[0].slots, strict=True)]


def centres(trace, layer, end):
    """Every grid here starts at the corner, and each stage halves the last."""
    rows, cols = getattr(trace.layers[layer], end).grid.shape
    pitch = 2 ** round(np.log2(trace.input.shape[1] / rows))
    return (np.indices((rows, cols)).reshape(2, -1).T + 0.5) * pitch


def test_features_equal_the_models_hidden_states(case):
    check_stages(case[1], case[3])


def test_each_query_looks_where_the_model_does(case):
    family, _, _, trace, _, output = case
    assert list(trace.grids) == family.grids
    for layer, expected in enumerate(dense(case)):
        assert trace.heads[layer] == len(expected) and expected.max() > 2 / case[4][layer].shape[-1]
        rows, cols = trace.layers[layer].queries.grid.shape
        found = [trace.maps(layer, (row, col)).reshape(len(expected), -1) for row in range(rows) for col in range(cols)]
        np.testing.assert_allclose(np.stack(found, 1), expected, atol=1e-4)
        np.testing.assert_allclose(
            trace.maps(layer, (1, 2), direction="to").reshape(len(expected), -1),
            expected[:, :, trace.grids[layer][1] + 2],
            atol=1e-4,
        )
        own = trace.layers[layer]
        np.testing.assert_allclose(
            trace.attention(layer)[:, own.queries.patches][..., own.keys.patches], expected, atol=1e-4
        )
    if trace.labels:
        np.testing.assert_allclose(trace.logits, getattr(output, "logits", output)[0], atol=1e-4)


def by_hand(trace, layer, weights, queries, keys):
    """[head, statistic], a query at a time."""
    rows = []
    for own, own_queries, own_keys in zip(weights.double().numpy(), queries, keys, strict=True):
        is_patch = own_keys != PAD
        for slot in np.flatnonzero(own_queries != PAD):
            far = np.linalg.norm(
                centres(trace, layer, "keys")[own_keys] - centres(trace, layer, "queries")[own_queries[slot]], axis=1
            )
            row, kept = own[:, slot], own[:, slot, is_patch].sum(1)
            distance = row[:, is_patch] @ far[is_patch]
            rows.append([distance, distance / kept, -(row * np.log(row + 1e-300)).sum(1), 1 - kept])
    return np.mean(rows, 0).T


def test_statistics_are_in_input_pixels_with_each_layers_own_uniform_line(case, tmp_path):
    family, _, model, trace, found, _ = case
    layers = [(layer, weights, *both(family.slots[layer])) for layer, weights in enumerate(found)]
    expected = np.concatenate([by_hand(trace, *layer) for layer in layers])
    table = vitviz.survey(model, [PICTURE])
    for measured in (vitviz.head_stats(trace), table):
        np.testing.assert_allclose(measured[STATISTICS], expected, atol=2e-3)
    for layer, weights, queries, keys in layers:
        may_see = (weights.amax(1, keepdim=True) > 1e-30).double()
        uniform = by_hand(trace, layer, may_see / may_see.sum(-1, keepdim=True), queries, keys)[0]
        own = table[table["layer"] == layer].iloc[0]
        np.testing.assert_allclose([own[f"uniform_{name}"] for name in STATISTICS], uniform, atol=2e-3)
    table.to_csv(tmp_path / "table.csv", index=False)
    line = next(
        line
        for line in vitviz.figures.distance(vitviz.read_table(tmp_path / "table.csv")).axes[0].lines
        if line.get_zorder() == 0
    )
    np.testing.assert_allclose(line.get_ydata()[::2], table.groupby("layer")["uniform_distance"].first())


def test_a_survey_gives_pictures_that_share_a_pass_their_own_statistics(case):
    family, module, _, trace, found, _ = case
    layers = [(layer, weights, *both(family.slots[layer])) for layer, weights in enumerate(found)]
    expected = np.concatenate([by_hand(trace, *layer) for layer in layers])
    module, batches = copy.deepcopy(module), []
    module.register_forward_pre_hook(
        lambda _, args, named: batches.append(len(args[0] if args else named["pixel_values"])), with_kwargs=True
    )
    table = vitviz.survey(
        vitviz.load(module, **family.options), [noise_picture(50, 70, 1), PICTURE, noise_picture(80, 60, 2)]
    )
    before, own, after = table[STATISTICS].to_numpy().reshape(3, *expected.shape)
    np.testing.assert_allclose(own, expected, atol=2e-3)
    assert batches[-1] == 3 and min(abs(before - own).max(), abs(after - own).max()) > 0.01


class Halves(torch.nn.Module):
    """Attention within the upper and the lower half of a 4×4 grid."""

    def __init__(self, fold):
        super().__init__()
        self.fold, self.patches = fold, torch.nn.Conv2d(3, 8, 4, 4)

    def forward(self, pixels):
        halves = self.fold(self.patches(pixels).flatten(2).mT)
        return torch.nn.functional.scaled_dot_product_attention(halves, halves, halves).mean((0, 1))[None]


@pytest.mark.parametrize(
    "fold",
    [lambda tokens: torch.cat(tokens.chunk(2, 1)), lambda tokens: tokens.reshape(2, 8, 8)],
    ids=["windows before pictures", "written for one picture"],
)
def test_pictures_that_cannot_be_told_apart_in_a_batch_run_one_by_one(fold):
    module, pixels = Halves(fold), 4 * torch.randn(3, 3, 16, 16)
    table = vitviz.survey(vitviz.load(module, size=16, mean=0.5, std=0.5), pixels, normalized=True)
    halves = module.patches(pixels).flatten(2).mT.reshape(3, 2, 8, 8).detach()
    weights = (halves @ halves.mT / 8**0.5).softmax(-1)
    np.testing.assert_allclose(table["entropy"], torch.special.entr(weights).sum(-1).mean((1, 2)), atol=1e-4)


def spread(values, shape):
    """[row, col] onto a grid that is as fine or finer. The last cell of a padded merge covers less."""
    for axis, count in enumerate(shape):
        parent = np.arange(count) // 2 ** round(np.log2(count / values.shape[axis]))
        values = values.take(parent, axis) / np.expand_dims(np.bincount(parent)[parent], 1 - axis)
    return values


@pytest.mark.parametrize("fusion", ["mean", "max"])
def test_rollout_crosses_the_stages(case, fusion):
    trace, matrices = case[3], dense(case)
    shapes = [layer.queries.grid.shape for layer in trace.layers]
    vector = np.full(shapes[-1], 1 / np.prod(shapes[-1]))
    for layer in reversed(range(trace.depth)):
        fused = matrices[layer].mean(0)
        if fusion == "max":
            totals = on_grid(
                case[4][layer].amax(1).sum(-1, keepdim=True).expand_as(case[4][layer][:, 0]),
                *both(case[0].slots[layer]),
            )
            fused = matrices[layer].max(0) / totals[0].max(1, keepdims=True)
        moved, into = (vector.ravel() @ fused).reshape(trace.grids[layer]), shapes[max(layer - 1, 0)]
        vector = (spread(moved, into) + spread(vector, into)) / 2
    np.testing.assert_allclose(vitviz.rollout(trace, fusion=fusion), vector, atol=1e-6)


class WithoutAHead(torch.overrides.TorchFunctionMode):
    def __init__(self, layer, head, windows):
        super().__init__()
        self.left, self.head, self.windows = layer, head, windows

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        self.left -= func.__name__ == "softmax"
        if func.__name__ == "softmax" and self.left == -1:
            windows_first(result).view(self.windows, -1, *result.shape[-2:])[:, self.head] = 0
        return result


def test_a_head_is_off_in_every_window(case):
    _, module, model, whole, found, _ = case
    trace, pixels = model.trace(PICTURE, heads_off=[(1, 1)]), torch.tensor(whole.input)[None]
    layout = model.layout_at(pixels.shape[2:])
    seen = [model.output(pixels, layout.switched_off(off)) for off in ([(1, 1)], [])]
    with WithoutAHead(1, 1, len(found[1])):
        later, output = eager(copy.deepcopy(module), trace.input)
    plain = output if torch.is_tensor(output) else output[0]
    np.testing.assert_allclose(trace.attention(0), whole.attention(0), atol=1e-6)
    np.testing.assert_allclose(seen[0], plain, atol=2e-4)
    assert len(later) == trace.depth and abs(seen[0] - seen[1]).max() > 1e-3


def test_another_size_where_the_model_takes_it(case):
    family, _, model, trace, _, _ = case
    if family.other_size:
        other = model.trace(PICTURE, size=family.other_size)
        assert (other.grid, other.heads, other.box) == ((24, 32), trace.heads, (0, 0, 90, 70))
        assert other.maps(0, (23, 31))[:, -1, -1].min() > 0


def test_explanations_follow_the_windows(case):
    family, module, model, trace, found, _ = case
    if not trace.labels:
        return
    module = copy.deepcopy(module)
    eager(module, trace.input)
    with Softmaxes() as softmaxes:
        output = module(torch.tensor(trace.input)[None].requires_grad_())
    gradients = torch.autograd.grad(getattr(output, "logits", output)[0, 1], softmaxes.found)
    products = [weights.detach() * gradient for weights, gradient in zip(softmaxes.found, gradients, strict=True)]
    products = [windows_first(one).view_as(like) for one, like in zip(products, found, strict=True)]
    effects = torch.cat([one.sum((0, 2, 3)) for one in products])
    np.testing.assert_allclose(vitviz.head_effects(model, PICTURE, 1)["effect"], effects, atol=1e-4)
    shapes = [layer.queries.grid.shape for layer in trace.layers]
    vector = start = np.full(shapes[-1], 1 / np.prod(shapes[-1]))
    for layer in reversed(range(trace.depth)):
        relevance, into = (
            on_grid(products[layer].clamp(min=0), *both(family.slots[layer])).mean(0),
            shapes[max(layer - 1, 0)],
        )
        vector, start = (
            spread(vector, into) + spread((vector.ravel() @ relevance).reshape(trace.grids[layer]), into),
            spread(start, into),
        )
    found = vitviz.explain(model, PICTURE, 1, method="gradient_rollout")
    np.testing.assert_allclose(found, vector - start, atol=1e-3 * found.max())


def test_libra_puts_each_blocks_scores_on_its_own_grid():
    """Without biases and attention's output, a patch of zeros adds nothing until it is merged with others."""
    module = STAGED["timm swin"].module()
    for name, weight in module.named_parameters():
        weight.data *= "bias" not in name and "attn.proj" not in name
    model, picture = vitviz.load(module, mean=0, std=1), np.zeros((64, 64, 3), np.uint8)
    picture[32:40, 8:16] = noise_picture(8, 8)
    evidence = vitviz.explain(model, picture, 1, method="libra", size=64)
    logit = model.trace(picture, size=64).logits[1]
    assert evidence.sum() == pytest.approx(4 * logit, rel=1e-3)
    assert not evidence[:4].any() and not evidence[:, 8:].any() and evidence[8:10, 2:4].all()


def test_a_point_is_one_place_in_every_layer_and_its_window_is_outlined():
    model = vitviz.load(STAGED["timm swin"].module())
    trace = model.trace(noise_picture(200, 100), size=64, crop=(40, 0, 200, 100))
    point = vitviz.Point(40 + 160 * 22 / 64, 100 * 61 / 64)
    for layer, cell in ((1, (15, 5)), (3, (7, 2))):
        np.testing.assert_array_equal(trace.maps(layer, point), trace.maps(layer, cell))
    figure = vitviz.figures.chosen_heads(trace, [(1, 0), (3, 0)], query=point)
    window = np.concatenate(figure.axes[0].collections[0].get_segments()) / trace.image.size
    # Shifted by two, the window holds rows 14 and 15, and the mask parts them from rows 0 and 1.
    np.testing.assert_allclose([window.min(0), window.max(0)], [[0.2 + 0.8 * 2 / 16, 14 / 16], [0.2 + 0.8 * 6 / 16, 1]])
    assert "query's window" in figure.caption and "outline" not in vitviz.figures.chosen_heads(trace, [(1, 0)]).caption
    with pytest.raises(vitviz.VitvizError, match=rf"did not see \(39, 50\) of {trace.name};"):
        trace.maps(0, vitviz.Point(39, 50))
    with pytest.raises(vitviz.VitvizError, match=r"give a vitviz\.Point"):
        vitviz.figures.chosen_heads(trace, [(1, 0), (3, 0)], query=(1, 1))


@pytest.mark.parametrize("name", ["hf sam", "timm sam"])
def test_sams_bias_is_never_built(name, monkeypatch):
    monkeypatch.setattr(outer_sums, "SMALLEST", 0)
    module = STAGED[name].module()
    trace = vitviz.load(module).trace(PICTURE)
    assert trace.layers[1].attention.bias is None and trace.layers[0].attention.within.bias is None
    for layer, weights in enumerate(eager(module, trace.input)[0]):
        np.testing.assert_allclose(
            trace.attention(layer), on_grid(weights, *both(STAGED[name].slots[layer])), atol=1e-4
        )


def test_real_swin_equals_its_eager_attention_and_sees_the_cat():
    module, photo = (
        timm.create_model("swin_tiny_patch4_window7_224", pretrained=True).eval(),
        Image.open(ASSETS / "cat.jpg"),
    )
    trace = vitviz.load("swin_tiny_patch4_window7_224", device="cpu").trace(photo)
    found = eager(module, trace.input)[0]
    for layer, side, shift in ((1, 56, 3), (2, 28, 0), (9, 14, 3), (11, 7, 0)):
        slots = windows(side, side, 7, shift)
        np.testing.assert_allclose(trace.attention(layer), on_grid(found[layer], slots, slots), atol=1e-4)
    assert "cat" in trace.top_classes()[0][1]


def test_a_module_that_remembers_one_size_starts_afresh_at_another():
    """At 32 px the last stage is one window, and transformers then drops that layer's shift for good."""
    module = lively(
        transformers.SwinForImageClassification(transformers.SwinConfig(image_size=32, window_size=4, **SWIN))
    )
    model = vitviz.load(module)
    own = model.trace(PICTURE).logits
    trace = model.trace(PICTURE, size=64)
    np.testing.assert_allclose(trace.logits, module(torch.tensor(trace.input)[None]).logits[0].detach(), atol=1e-4)
    with pytest.raises(vitviz.VitvizError, match="fails at 24×24"):
        model.trace(PICTURE, size=24)
    np.testing.assert_array_equal(model.trace(PICTURE).logits, own)


@pytest.mark.skipif(not hasattr(timm.models.MaxxVit, "set_input_size"), reason="timm does so from 1.0.31")
def test_maxvits_windows_grow_with_the_input_as_timm_builds_them():
    arch = {"embed_dim": (32, 32), "depths": (1, 1), "block_type": ("M", "M")}
    module, larger = (timm.create_model("maxvit_rmlp_pico_rw_256", img_size=size, **arch) for size in (64, (96, 128)))
    larger.eval().load_state_dict(lively(module).state_dict())
    trace = vitviz.load(module, size=64).trace(PICTURE, size=(96, 128))
    np.testing.assert_allclose(trace.logits, larger(torch.tensor(trace.input)[None])[0].detach(), atol=1e-4)


@pytest.mark.parametrize("name", ["swin_tiny_patch4_window7_224", "swinv2_tiny_window8_256"])
def test_timms_swin_keeps_its_windows_at_another_size_and_opens_its_checkpoints(name, opened):
    arch = SWIN | {"window_size": 4}
    module, larger = (timm.create_model(name, img_size=size, **arch).eval() for size in (64, (96, 128)))
    larger.load_state_dict(lively(module).state_dict())
    for model in (vitviz.load(module), opened(module.state_dict(), name, arch=arch)):
        trace = model.trace(PICTURE, size=(96, 128))
        np.testing.assert_allclose(trace.logits, larger(torch.tensor(trace.input)[None])[0].detach(), atol=1e-4)

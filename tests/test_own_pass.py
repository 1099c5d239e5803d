"""What vitviz shows is what a plain call of the model computes, whatever goes on around it."""

import copy
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
import vit_pytorch
from families import HF, LUCID
from handmade import Attention, Handmade
from support import lively, noise_picture, small_vit, timm_attention
from torch import nn

import vitviz

PICTURE = noise_picture(90, 70)
HANDMADE = {"size": (32, 48), "mean": 0.5, "std": 0.5}
WRAPPED = {"size": 64, "mean": 0.5, "std": 0.5}


def plain_call(module, trace):
    with torch.no_grad():
        return copy.deepcopy(module).float().eval()(torch.tensor(trace.input)[None])[0]


class ReadsAnEarlierLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.vit, self.side, self.head = small_vit(num_classes=0), nn.Linear(48, 48), nn.Linear(48, 5)

    def forward(self, pixels):
        last, (earlier,) = self.vit.forward_intermediates(pixels, [0], output_fmt="NLC", return_prefix_tokens=True)
        return self.head(last[:, 0] + self.side(torch.cat(earlier[::-1], 1)).mean(1))


def test_a_head_that_also_reads_an_earlier_layer():
    module = lively(ReadsAnEarlierLayer())
    trace = vitviz.load(module, **WRAPPED).trace(PICTURE)
    np.testing.assert_allclose(trace.logits, plain_call(module, trace), atol=1e-4)


def test_an_edit_through_the_module_shows_at_every_size_and_in_the_digest():
    model, edited = vitviz.load(small_vit()), small_vit(img_size=160)
    module = model.module
    before, digest = model.trace(PICTURE, size=160), model.digest
    module.pos_embed.data.zero_()
    edited.load_state_dict(small_vit().state_dict() | {"pos_embed": torch.zeros(1, 101, 48)})
    after = model.trace(PICTURE, size=160)
    np.testing.assert_allclose(after.logits, plain_call(edited, after), atol=1e-4)
    assert abs(after.logits - before.logits).max() > 0.01 and model.digest != digest


def patch_forward(attention):
    original = attention.forward
    attention.forward = lambda tokens, **options: original(tokens, **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_model_is_a_whole_snapshot_while_its_module_trains_and_says_so(dtype):
    module = small_vit()
    module.head = nn.Sequential(nn.BatchNorm1d(48), nn.Linear(48, 7))
    module.to(dtype)
    patch_forward(module.blocks[1].attn)
    model, sizes = vitviz.load(module), (None, 96, 128)
    before = [model.trace(PICTURE, size=size) for size in sizes[:2]] + [vitviz.load(module).trace(PICTURE, size=128)]
    assert "Snapshot" in repr(model) and not before[0].notes
    module.train()(torch.randn(4, 3, 64, 64, dtype=dtype)).square().sum().backward()
    torch.optim.SGD(module.parameters(), 0.01).step()
    for size, earlier in zip(sizes, before, strict=True):
        with pytest.warns(UserWarning, match="has changed since it was loaded"):
            np.testing.assert_array_equal(model.trace(PICTURE, size=size).logits, earlier.logits)
    assert abs(vitviz.load(module).trace(PICTURE).logits - before[0].logits).max() > 0.01


class Interpolates(nn.Module):
    """It keeps a table for a larger picture, and fits it to each input in a way of its own."""

    def __init__(self):
        super().__init__()
        self.embed, self.cls_token = nn.Conv2d(3, 32, 8, 8), nn.Parameter(torch.zeros(1, 1, 32))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + 36, 32))
        self.attentions, self.head = nn.ModuleList(Attention("fused") for _ in range(2)), nn.Linear(32, 5)

    def forward(self, pixels):
        patches = self.embed(pixels)
        table = self.pos_embed[:, 1:].unflatten(1, (6, 6)).movedim(-1, 1)
        patches = (patches + F.interpolate(table, patches.shape[2:], mode="nearest")).flatten(2).mT
        tokens = torch.cat([(self.cls_token + self.pos_embed[:, :1]).expand(len(pixels), -1, -1), patches], 1)
        for attention in self.attentions:
            tokens = tokens + attention(tokens)
        return self.head(tokens[:, 0])


@pytest.mark.parametrize("own", [48, 32])
@pytest.mark.parametrize("size", [(64, 64), (24, 96), (40, 16)])
def test_a_class_that_interpolates_its_own_positions_is_left_to(own, size):
    module = lively(Interpolates())
    model = vitviz.load(module, size=own, mean=0.5, std=0.5)
    trace = model.trace(PICTURE, size=size)
    np.testing.assert_allclose(trace.logits, module(torch.tensor(trace.input)[None])[0].detach(), atol=1e-4)
    np.testing.assert_allclose(trace.attention(1), module.attentions[1].kept[0], atol=1e-4)
    assert model.notes == ()


@pytest.mark.parametrize("grid", [(2, 8), (3, 3)])
def test_a_table_that_would_merely_fit_is_still_interpolated(grid):
    module = lively(vit_pytorch.ViT(**LUCID))
    trace = vitviz.load(module, **WRAPPED).trace(PICTURE, size=(16 * grid[0], 16 * grid[1]))
    table = module.pos_embedding.data.reshape(17, 48)
    patches = F.interpolate(table[1:].T.reshape(1, 48, 4, 4), grid, mode="bicubic", antialias=True)
    module.pos_embedding.data = torch.cat([table[:1], patches.flatten(2)[0].T]).view(-1, 48)[
        (None,) * (module.pos_embedding.ndim - 2)
    ]
    np.testing.assert_allclose(trace.logits, plain_call(module, trace), atol=1e-4)


def every_result(module):
    model = vitviz.load(module)
    trace = model.trace(PICTURE, size=96)
    return [
        *(trace.logits, trace.attention(1), trace.maps(2), vitviz.rollout(trace), vitviz.rollout(trace, fusion="max")),
        *(vitviz.explain(model, PICTURE, method=method) for method in ("libra", "gradient_rollout")),
        *(vitviz.head_stats(trace)["distance"], vitviz.survey(model, [PICTURE])["distance"]),
        *(vitviz.head_effects(model, PICTURE)["effect"], vitviz.faithfulness(model, PICTURE)["probability"]),
        *(vitviz.position_similarity(model), vitviz.walk_through(model, PICTURE).blocks[1].query),
        np.frombuffer(vitviz.view(trace).html.encode(), np.uint8),
    ]


def test_autocast_around_vitviz_changes_nothing(module):
    with torch.autocast("cpu"):
        inside = every_result(module)
        assert torch.is_autocast_enabled("cpu")
    for found, expected in zip(inside, every_result(module), strict=True):
        np.testing.assert_array_equal(found, expected)


def to_tf32(tensor):
    return (tensor.contiguous().view(torch.int32) & -(2**13)).view(torch.float32)


class LikeCudnn(nn.Conv2d):
    def forward(self, pixels):
        rounded = to_tf32 if torch.backends.cudnn.allow_tf32 else torch.clone
        return self._conv_forward(
            pixels + (rounded(pixels.detach()) - pixels.detach()), rounded(self.weight), self.bias
        )


def test_tf32_is_off_during_a_pass_and_on_again_after_it():
    module, settings = small_vit(), []
    exact = copy.deepcopy(module)
    module.patch_embed.proj.__class__ = LikeCudnn
    module.head.register_full_backward_hook(lambda *_: settings.append(torch.get_float32_matmul_precision()))
    torch.set_float32_matmul_precision("high")
    try:
        model = vitviz.load(module)
        trace = model.trace(PICTURE)
        vitviz.explain(model, PICTURE, method="gradient_rollout")
        assert set(settings) == {"highest"}
        assert torch.get_float32_matmul_precision() == "high" and torch.backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")
    with torch.no_grad():
        np.testing.assert_allclose(trace.attention(2), timm_attention(exact, trace.input)[0][2][0], atol=1e-5)


def test_a_device_that_bears_one_thread_gets_one(monkeypatch):
    from vitviz.models import devices

    monkeypatch.setitem(devices.ONE_THREAD_AT_A_TIME, "cpu", threading.RLock())
    inside, most = [], []

    def dwell(*_):
        inside.append(1)
        time.sleep(0.005)
        most.append(len(inside))
        inside.pop()

    module = small_vit()
    module.blocks[1].register_forward_hook(dwell)
    module.head.register_full_backward_hook(dwell)
    first, second = vitviz.load(module), vitviz.load(module)
    jobs = [
        lambda: vitviz.survey(first, [PICTURE] * 3, size=288),
        lambda: vitviz.explain(second, PICTURE, method="gradient_rollout"),
        lambda: vitviz.head_effects(first, PICTURE),
        lambda: vitviz.load(module),
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: job(), jobs * 3))
    assert len(most) > 20 and max(most) == 1


def regressor(outputs=1, **config):
    module = lively(transformers.ViTForImageClassification(transformers.ViTConfig(**HF, num_labels=outputs, **config)))
    module.classifier.bias.data += 43
    return module


@pytest.mark.parametrize(
    ("module", "options", "label"),
    [
        (regressor, {}, "output"),
        (regressor, {"task": "regression"}, "value"),
        (lambda: regressor(3, problem_type="regression"), {}, "value 0"),
    ],
)
def test_a_regression_shows_its_value(module, options, label):
    module = module()
    model = vitviz.load(module, **options)
    trace = model.trace(PICTURE)
    value = module(torch.tensor(trace.input)[None]).logits[0, 0].item()
    assert trace.top_classes() == [] and trace.predictions()[0] == (0, label, pytest.approx(value, abs=1e-4))
    with pytest.raises(vitviz.VitvizError, match=r"trace\.logits"):
        trace.probabilities()
    curves = vitviz.faithfulness(model, PICTURE)
    assert abs(curves["value"] - 43).max() < 10 and curves["gap"].abs().max() > 0.1
    figure = vitviz.figures.deletion_curves(curves, target=label)
    assert "robability" not in figure.caption and figure.axes[0].get_ylim()[0] > 30


def test_the_task_says_what_an_output_is():
    with pytest.warns(UserWarning, match="shown raw"):
        logit = vitviz.load(small_vit(num_classes=1)).trace(PICTURE).logits[0]
    as_label = vitviz.load(small_vit(num_classes=1), task="labels").trace(PICTURE)
    assert as_label.top_classes() == [(0, "class 0", pytest.approx(1 / (1 + np.exp(-logit))))]
    several = vitviz.load(small_vit(), task="labels").trace(PICTURE)
    np.testing.assert_allclose(several.probabilities(), 1 / (1 + np.exp(-several.logits)), rtol=1e-5)
    assert vitviz.load(small_vit(), task="features").trace(PICTURE).logits is None
    bounded = nn.Sequential(small_vit(num_classes=1), nn.Sigmoid())
    value = vitviz.load(bounded, task="regression", **WRAPPED).trace(PICTURE)
    np.testing.assert_allclose(value.logits, plain_call(bounded, value), atol=1e-5)
    with pytest.raises(vitviz.VitvizError, match="one of classes, labels"):
        vitviz.load(small_vit(), task="banana")


@torch.library.custom_op("vitviz_tests::attention", mutates_args=())
def custom_attention(qkv: torch.Tensor) -> torch.Tensor:
    return F.scaled_dot_product_attention(*qkv).contiguous()


custom_attention.register_autograd(lambda _, gradient: torch.stack([gradient] * 3))


class InACustomKernel(nn.Module):
    def __init__(self, attention):
        super().__init__()
        self.qkv, self.proj = attention.qkv, attention.proj

    def forward(self, tokens, **_):
        qkv = self.qkv(tokens).unflatten(-1, (3, 3, 16)).permute(2, 0, 3, 1, 4)
        return self.proj(custom_attention(qkv).transpose(1, 2).flatten(2))


@pytest.mark.parametrize("hidden", [(1, 3), (3, 4), (0, 1), (4,)])
@pytest.mark.parametrize("pool", ["token", "avg"])
def test_layers_in_a_custom_kernel_are_refused(hidden, pool):
    module = small_vit(depth=5, global_pool=pool)
    for layer in hidden:
        module.blocks[layer].attn = InACustomKernel(module.blocks[layer].attn)
    with pytest.raises(vitviz.VitvizError, match="custom kernel"):
        vitviz.load(module)


@pytest.mark.parametrize("size", [None, 96])
def test_an_error_in_the_users_own_hook_is_passed_on(size):
    module, kept = lively(Handmade()), [0]
    module.head.register_forward_hook(lambda *_: kept[0] or None)
    model = vitviz.load(module, **HANDMADE)
    kept.clear()
    for use in (lambda: model.trace(PICTURE, size=size), lambda: vitviz.load(module, **HANDMADE)):
        with pytest.raises(IndexError, match="list index out of range"):
            use()


def test_loading_leaves_the_random_state_alone(saved_model):
    state = torch.get_rng_state()
    for name in (saved_model, "vit_tiny_patch16_224", "facebook/dinov2-small"):
        vitviz.load(name)
    assert torch.equal(torch.get_rng_state(), state)

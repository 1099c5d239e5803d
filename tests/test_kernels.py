"""Each faster path gives what the plain one gives, whichever of them this machine would choose."""

import numpy as np
import pytest
import torch
from support import ASSETS, noise_picture, small_vit, timm_attention

import vitviz
from vitviz.analysis.rollout import rollout_by_depth
from vitviz.fast import fastest, kernels
from vitviz.fast.fast_linear import FastLinear

CAT = ASSETS / "cat.jpg"


def results(model):
    """Two sizes in turn, since a weight is packed for one."""
    logits = [model.trace(CAT, size=size).logits for size in (None, (160, 256), None)]
    maps = [vitviz.explain(model, CAT, method=method) for method in ("libra", "gradient_rollout")]
    return [*logits, *maps, vitviz.survey(model, [CAT, ASSETS / "coffee.jpg"])["distance"]]


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_this_torch_has_every_private_kernel():
    assert len(kernels.packers()) == 2 and kernels.has_log_totals() and kernels.has_head_product()


@pytest.mark.parametrize("name", ["convolution", *kernels.packers()])
@pytest.mark.parametrize("biased", [True, False])
@pytest.mark.parametrize("width", [61, 3072, 4096, 3073])  # long rows are cut in two, in four, or not at all
def test_a_kernel_gives_the_product(name, biased, width):
    tokens, weight = torch.randn(2, 25, width).transpose(0, 1), torch.randn(width, 37).T / width**0.5
    bias = torch.randn(37) if biased else None
    if name == "convolution":
        found = fastest.as_convolution(tokens, weight, bias)
    else:
        found = kernels.packers()[name](weight, 50)(tokens, bias)
    torch.testing.assert_close(found, tokens @ weight.T + (bias if biased else 0), atol=1e-5, rtol=0)
    assert found.is_contiguous()


def test_each_kernel_gives_the_stock_results(use_kernel):
    use_kernel("stock")
    expected = results(vitviz.load("vit_tiny_patch16_224", device="cpu"))
    for name in ("convolution", *kernels.packers()):
        use_kernel(name)
        model = vitviz.load("vit_tiny_patch16_224", device="cpu")
        for found, stock in zip(results(model), expected, strict=True):
            np.testing.assert_allclose(found, stock, atol=1e-3 * abs(stock).max(), err_msg=name)
        assert bool(model.network.linear._packed) == (name in kernels.packers())


@pytest.mark.parametrize("name", kernels.packers())
def test_an_edit_to_a_users_module_is_never_half_seen(name, use_kernel):
    use_kernel(name)
    module, picture = small_vit(), noise_picture(64, 64)
    model = vitviz.load(module)
    before = model.trace(picture)
    module.blocks[0].attn.proj.weight.data[:, :16] = 0
    np.testing.assert_array_equal(model.trace(picture).logits, before.logits)
    after = vitviz.load(module).trace(picture).logits
    np.testing.assert_allclose(after, module(torch.tensor(before.input)[None])[0].detach(), atol=1e-4)
    assert abs(after - before.logits).max() > 0.01


@pytest.mark.parametrize("name", kernels.packers())
def test_an_edit_to_packed_weights_is_followed(name, use_kernel, saved_model):
    use_kernel(name)
    with torch.inference_mode():
        model = vitviz.load(saved_model, device="cpu")
    picture, twin = noise_picture(64, 64), small_vit()
    pixels = torch.tensor(model.trace(picture).input)[None]
    for edit, module in (
        (lambda module: module.blocks[0].attn.proj.weight.detach().zero_(), lambda: model.network.module),
        (lambda module: module.blocks[1].attn.proj.weight.data.zero_(), lambda: model.module),
    ):
        model.trace(picture)  # a packed weight is kept from its second use
        edit(module())
        edit(twin)
        np.testing.assert_allclose(model.trace(picture).logits, twin(pixels)[0].detach(), atol=1e-4)


@pytest.mark.parametrize("name", kernels.packers())
def test_a_weight_is_packed_twice_and_then_kept(name, use_kernel, monkeypatch):
    use_kernel(name)
    weight, tokens, packed, pack = torch.randn(48, 32), torch.randn(20, 32), [], kernels.packers()[name]
    monkeypatch.setitem(kernels.packers(), name, lambda *given: packed.append(given) or pack(*given))
    linear = FastLinear([weight])
    first, *later = (linear(tokens, weight) for _ in range(4))
    torch.testing.assert_close(first, tokens @ weight.T, atol=1e-4, rtol=0)
    assert len(packed) == 2 and all(torch.equal(first, one) for one in later)


def test_a_kernel_that_is_wrong_or_gone_is_left_out(monkeypatch):
    monkeypatch.setattr(kernels, "packed_convolution", lambda weight, _: lambda input, _: input @ weight.T)
    monkeypatch.setattr(kernels, "packed_product", lambda *_: torch.ops.mkldnn.gone)
    assert kernels.packers.__wrapped__() == {}


def test_the_ranking_is_timed_once_for_a_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    for winner in ("convolution", "stock"):
        monkeypatch.setattr(fastest, "best_seconds", lambda work, won=winner: dict.fromkeys(work, 2.0) | {won: 1.0})
        assert fastest.ranking.__wrapped__()[:2] == ["convolution", "stock"]


@pytest.mark.parametrize("left", [b"", b"sto", b"stock", b"\xff"])
def test_a_damaged_record_of_the_timing_is_made_again(monkeypatch, tmp_path, left):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(fastest, "best_seconds", lambda work: dict.fromkeys(work, 2.0) | {"convolution": 1.0})
    fastest.ranking.__wrapped__()
    (record,) = (tmp_path / "vitviz").iterdir()
    record.write_bytes(left)
    assert fastest.ranking.__wrapped__()[:2] == ["convolution", "stock"] == record.read_text().splitlines()[:2]


def test_everything_works_with_the_private_kernels_switched_off(monkeypatch):
    module, picture = small_vit(img_size=(160, 172), patch_size=4), noise_picture(99, 99)
    monkeypatch.setenv("VITVIZ_STOCK_KERNELS", "1")
    for name in ("packers", "has_head_product", "has_log_totals", "on_pixels"):
        monkeypatch.delattr(kernels, name)
    trace = vitviz.load(module).trace(picture)
    with torch.no_grad():
        weights, logits = timm_attention(module, trace.input)
    np.testing.assert_allclose(trace.logits, logits[0], atol=1e-4)
    np.testing.assert_allclose(
        vitviz.rollout(trace, layers=(2, 2)).ravel(), weights[2][0, :, 0, 1:].mean(0) / 2, atol=1e-6
    )


def test_the_cpu_is_timed_whatever_the_default_device():
    with torch.device("meta"):
        work = [*fastest._linear_work().values(), *fastest._head_work().values()]
    assert all(products[0].args[0].is_cpu for products in work)


@pytest.fixture(params=[False, True], ids=["stock", "head by head"])
def head_by_head(request, monkeypatch):
    if request.param and not kernels.has_head_product():
        pytest.skip("needs oneDNN")
    monkeypatch.setattr(fastest, "head_by_head", lambda: request.param)
    return request.param


def test_large_heads_equal_the_models_own(head_by_head, monkeypatch):
    module, picture = small_vit(img_size=(120, 140), patch_size=4), noise_picture(200, 200)
    model, product, products = vitviz.load(module), kernels.head_product, []
    monkeypatch.setattr(kernels, "head_product", lambda *pair: products.append(pair) or product(*pair))
    trace = model.trace(picture)
    assert bool(products) == head_by_head
    with torch.no_grad():
        weights, logits = timm_attention(module, trace.input)
    np.testing.assert_allclose(trace.logits, logits[0], atol=1e-4)
    np.testing.assert_allclose(trace.layers[0].attention.mean, weights[0][0].mean(0), atol=1e-5)
    entropy = torch.cat([torch.special.entr(layer[0, :, 1:]).sum(-1).mean(-1) for layer in weights])
    for table in (vitviz.head_stats(trace), vitviz.survey(model, [picture])):
        np.testing.assert_allclose(table["entropy"], entropy, atol=1e-4)


@pytest.mark.parametrize("sharpness", [1, 6])
def test_rollout_of_many_tokens_equals_the_matrix_product(sharpness, head_by_head):
    module = small_vit(img_size=(160, 172), patch_size=4)
    for block in module.blocks:
        block.attn.qkv.weight.data[:96] *= sharpness  # at 6, scores pass what exp can hold
    trace = vitviz.load(module).trace(noise_picture(200, 200))
    assert (trace.layers[0].attention.log_totals is None) == head_by_head
    with torch.no_grad():
        weights, logits = timm_attention(module, trace.input)
    product, stages = torch.eye(1721), []
    for layer in weights:
        product = (layer[0].mean(0) @ product + product) / 2
        stages.append(product[0, 1:].view(40, 43))
    np.testing.assert_allclose(trace.logits, logits[0], atol=1e-4 * sharpness**2)
    np.testing.assert_allclose(rollout_by_depth(trace), stages, rtol=2e-4 * sharpness**2, atol=1e-7)


def test_rollout_adds_up_when_training_has_diverged(head_by_head):
    module = small_vit(img_size=(160, 172), patch_size=4, class_token=False, global_pool="avg")
    model = vitviz.load(module)
    module.blocks[0].attn.qkv.weight.data[:96] *= 3000
    assert vitviz.rollout(model.trace(noise_picture(200, 200))).sum() == pytest.approx(1, abs=1e-4)

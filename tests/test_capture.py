import copy
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from families import FAMILIES
from handmade import Handmade
from PIL import Image
from support import ASSETS, lively, noise_picture, printed_by, small_vit, timm_attention
from torch.multiprocessing.reductions import StorageWeakRef

import vitviz
from vitviz.errors import UnsupportedModelError

HANDMADE = {"size": (32, 48), "mean": 0.5, "std": 0.5}


@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "facebook/dinov2-small"])
def test_pretrained_transformers_models_match_their_own_pipeline(name, default_model):
    picture = Image.open(ASSETS / "cat.jpg")
    trace = (default_model if "google" in name else vitviz.load(name, device="cpu")).trace(picture)
    own = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")(picture, return_tensors="pt")
    np.testing.assert_allclose(trace.input, own.pixel_values[0], atol=1e-5)
    kind = transformers.AutoModelForImageClassification if trace.labels else transformers.AutoModel
    with torch.no_grad():
        result = kind.from_pretrained(name, attn_implementation="eager")(**own, output_attentions=True)
    for layer, weights in enumerate(result.attentions):
        np.testing.assert_allclose(trace.attention(layer), weights[0], atol=1e-4)
    if trace.labels:
        np.testing.assert_allclose(trace.logits, result.logits[0], atol=1e-4)
        assert "cat" in trace.top_classes()[0][1]


@pytest.mark.parametrize("shape", [(451, 300), (299, 640), (50, 37)])
def test_pretrained_timm_model_matches_its_own_pipeline(tiny, shape):
    module = timm.create_model("vit_tiny_patch16_224", pretrained=True).eval()
    picture = Image.open(ASSETS / "cat.jpg").resize(shape)
    trace = tiny.trace(picture)
    pixels = timm.data.create_transform(**timm.data.resolve_model_data_config(module))(picture)[None]
    np.testing.assert_allclose(trace.input, pixels[0], atol=1e-6)
    with torch.no_grad():
        weights, logits = timm_attention(module, pixels)
    np.testing.assert_allclose([trace.attention(layer) for layer in range(12)], torch.cat(weights), atol=1e-4)
    np.testing.assert_allclose(trace.logits, logits[0], atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_module_is_left_as_it_was_found(dtype):
    module = small_vit(drop_rate=0.5, drop_path_rate=0.5).to(dtype).train()
    module.set_grad_checkpointing()
    module.blocks[0].eval()
    before, modes = copy.deepcopy(module.state_dict()), [part.training for part in module.modules()]
    model, picture = vitviz.load(module), noise_picture(64, 64)
    trace = model.trace(picture)
    model.trace(picture, size=(32, 128))
    vitviz.explain(model, picture)
    assert [part.training for part in module.modules()] == modes and module.grad_checkpointing
    assert all(
        torch.equal(weight, before[name]) and weight.dtype == dtype for name, weight in module.state_dict().items()
    )
    assert all(weight.requires_grad and weight.grad is None for weight in module.parameters())
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())
    np.testing.assert_array_equal(model.trace(picture).logits, trace.logits)
    with torch.no_grad():
        np.testing.assert_allclose(
            trace.attention(1), timm_attention(module.float().eval(), trace.input)[0][1][0], atol=1e-5
        )


@pytest.mark.parametrize("wrap", [torch.nn.DataParallel, torch.compile])
def test_wrappers_are_seen_through(module, trace, wrap):
    wrapped = wrap(copy.deepcopy(module))  # DataParallel moves its module to a GPU
    np.testing.assert_array_equal(vitviz.load(wrapped, device="cpu").trace(trace.image).logits, trace.logits)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_works_where_gradients_are_off(module, model, trace, mode):
    with mode():
        np.testing.assert_allclose(vitviz.explain(vitviz.load(module), trace.image), vitviz.explain(model, trace.image))


def test_attention_pooling_is_the_readout():
    module = FAMILIES["timm siglip"].module()
    trace, seen = vitviz.load(module).trace(noise_picture(64, 64)), {}
    pool = module.attn_pool
    pool.kv.register_forward_hook(lambda _, __, output: seen.update(key=output[0, :, :48]))
    with torch.no_grad():
        module(torch.tensor(trace.input)[None])
        scores = torch.einsum("hd,khd->hk", pool.q(pool.latent).view(3, 16), seen["key"].view(-1, 3, 16)) / 4
    readout = scores.softmax(1).mean(0).numpy()
    np.testing.assert_allclose(trace.maps(0), (readout @ trace.attention(0)).reshape(3, 4, 4), atol=1e-5)


def test_a_models_own_scale_is_kept():
    module = lively(Handmade(style="scaled"))
    trace = vitviz.load(module, **HANDMADE).trace(noise_picture(48, 32))
    np.testing.assert_allclose(trace.logits, module(torch.tensor(trace.input)[None])[0].detach(), atol=1e-5)
    last = [part.kept for part in module.modules() if hasattr(part, "kept")][-1]
    np.testing.assert_allclose(trace.attention(-1), last[0], atol=1e-5)


def test_a_final_softmax_is_not_applied_twice():
    module = lively(Handmade(pool="softmax"))
    trace = vitviz.load(module, **HANDMADE).trace(noise_picture(48, 32))
    np.testing.assert_allclose(trace.probabilities(), module(torch.tensor(trace.input)[None])[0].detach(), atol=1e-5)


def test_a_head_that_is_no_mean_says_so():
    with pytest.warns(UserWarning, match="not a plain mean"):
        vitviz.load(lively(Handmade(pool="max")), **HANDMADE)


def test_an_untrained_head_of_zeros_still_shows_the_readout():
    assert vitviz.load(torchvision.models.VisionTransformer(64, 16, 2, 3, 48, 64)).structure.readout.name == "CLS"


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: timm.create_model("resnet10t"), "CNN"),
        (lambda: timm.create_model("cait_xxs24_224", depth=1), "talking heads"),
        (lambda: timm.create_model("xcit_nano_12_p16_224", depth=1), "across channels"),
        (lambda: small_vit(attn_layer="diff", embed_dim=96), "differential"),
        (lambda: small_vit("vit_small_patch16_18x2_224"), "parallel"),
        (lambda: lively(Handmade("talking")), "talking heads"),
        (lambda: lively(Handmade("rescaled")), "after the softmax"),
        (lambda: lively(Handmade(order="random")), "shuffles"),
        (lambda: torch.jit.trace(Handmade().eval(), torch.zeros(1, 3, 32, 48)), "TorchScript"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_shown_is_refused(build, reason):
    module = build()
    with pytest.raises(UnsupportedModelError, match=reason):
        vitviz.load(module, **{} if hasattr(module, "pretrained_cfg") else HANDMADE)


def test_an_unknown_module_asks_for_exactly_what_is_missing():
    with pytest.raises(vitviz.VitvizError, match=r"as in std=0\.5\.$"):
        vitviz.load(Handmade(), size=(32, 48), mean=0.5)
    with pytest.raises(vitviz.VitvizError, match=r"shape \(1, 3, 64, 64\).*give the size"):
        vitviz.load(Handmade(), size=64, mean=0.5, std=0.5)


def test_weights_that_give_nan_are_an_error():
    module = small_vit()
    model = vitviz.load(module)
    for one in (module, model.module):
        one.blocks[1].mlp.fc1.weight.data[0, 0] = torch.nan
    for use in (
        lambda: vitviz.load(module),
        lambda: model.trace(noise_picture(9, 9)),
        lambda: vitviz.survey(model, noise_picture(9, 9)),
    ):
        with pytest.raises(vitviz.VitvizError, match="NaN"):
            use()


def test_threads_get_their_own_results(model):
    def work(seed):
        picture = noise_picture(64, 64, seed)
        size = (32 + 16 * (seed % 6), 64)
        return vitviz.rollout(model.trace(picture, size=size, heads_off=[(0, seed % 3)])), vitviz.explain(
            model, picture
        )

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(work, range(24)))
    for seed, results in enumerate(together):
        for found, expected in zip(results, work(seed), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("family", ["timm vit", "hf vit", "handmade plain"])
def test_a_trace_outlives_its_model_whose_memory_is_freed(family):
    model = vitviz.load(FAMILIES[family].module(), **FAMILIES[family].options)
    storages = [StorageWeakRef(weight.untyped_storage()) for weight in model.network.module.parameters()]
    trace = model.trace(noise_picture(64, 64), size=96)
    vitviz.explain(model, trace.image)
    del model
    gc.collect()
    assert all(storage.expired() for storage in storages) and vitviz.rollout(trace).any()


def test_a_trace_is_read_only(trace):
    before = trace.attention(0).copy()
    trace.attention(0)[:] = 0
    np.testing.assert_array_equal(trace.attention(0), before)
    with pytest.raises(ValueError, match="read-only"):
        trace.input[0] = 0


def test_importing_and_help_load_no_heavy_library():
    code = (
        "import sys, vitviz, vitviz.cli\ntry: vitviz.cli.main(['heads', '--help'])\nfinally: "
        "print({'torch', 'streamlit'} & set(sys.modules))"
    )
    assert printed_by(code)[-1] == "set()"


def test_a_model_that_keeps_whole_matrices_has_a_limit_of_its_own():
    module = small_vit(depth=6, patch_size=4)
    for block in module.blocks:
        block.attn.fused_attn = False
    with pytest.raises(vitviz.VitvizError, match="more than 8 GB"):
        vitviz.load(module).trace(noise_picture(9, 9), size=500)

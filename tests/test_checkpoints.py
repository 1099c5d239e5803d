import argparse
import collections
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import transformers
from families import FAMILIES, HF
from handmade import Handmade
from support import lively, noise_picture, small_vit
from trained import ARCH, NAME, OTHER, OURS, A, B, assert_same, under, without

import vitviz


def training_state():
    optimizer = torch.optim.AdamW(small_vit().parameters())
    for weight in optimizer.param_groups[0]["params"]:
        weight.grad = torch.zeros_like(weight)
    optimizer.step()
    return {
        "args": argparse.Namespace(out=Path("runs"), lr=np.float64(0.1), device=torch.device("cpu")),
        "optimizer": optimizer.state_dict(),
        "best": np.float32(0.9),
        "rng": np.random.get_state(),
        "milestones": collections.Counter([3, 4]),
        "history": collections.defaultdict(list, loss=[1.0]),
        "recent": collections.deque([1, 2]),
    }


@pytest.mark.parametrize(
    ("content", "taken"),
    [
        (lambda: A, "top level"),
        (lambda: {"state_dict": under("module.", A), **training_state()}, "state_dict/module"),
        (lambda: {"model": under("_orig_mod.", A)}, "model"),
        (
            lambda: {"model": {key.replace("blocks.0.", "blocks.0._orig_mod."): value for key, value in A.items()}},
            "model",
        ),
        (lambda: {"model": B, "model_ema": A}, "model_ema"),
        (lambda: {"student": under("module.backbone.", B), "teacher": under("backbone.", A)}, "teacher/backbone"),
        (lambda: under("module.momentum_encoder.", B) | under("module.base_encoder.", A), "module.base_encoder"),
        (lambda: {"state_dict": under("net.", A) | {"criterion.weight": torch.ones(7)}}, "state_dict/net"),
        (lambda: {"a": {"b": A}}, "a/b"),
    ],
)
def test_checkpoints_as_scripts_save_them(opened, content, taken):
    model = opened(content())
    assert (
        model.weight_set == taken and model.labels == tuple(f"class {n}" for n in range(7)) and model.size == (64, 64)
    )
    assert_same(model, OURS)


def test_the_old_file_format(opened):
    content = {"model": A, "args": argparse.Namespace(lr=1), "best": np.float64(1), "out": Path("x")}
    assert_same(opened(content, saving={"_use_new_zipfile_serialization": False}), OURS)


def test_safetensors_with_labels_and_half_precision(tmp_path):
    halved = {key: value.half() for key, value in A.items()}
    safetensors.torch.save_file(halved, tmp_path / "w.bin", {"labels": json.dumps(list("abcdefg"))})
    model, expected = vitviz.load(NAME, weights=tmp_path / "w.bin", arch=ARCH), small_vit(seed=1).half().float()
    assert model.labels == tuple("abcdefg")
    assert_same(model, expected)


def test_another_set_can_be_chosen(opened):
    content = {"student": under("backbone.", B), "teacher": under("backbone.", A)}
    with pytest.warns(UserWarning, match="under teacher/backbone; the checkpoint also holds student"):
        opened(content)
    assert_same(opened(content, weight_set="student"), OTHER)
    with pytest.raises(vitviz.VitvizError, match="choose teacher/backbone or student/backbone"):
        opened(content, weight_set="ema")
    assert_same(opened({"model_ema": A, "model": under("module.", B)}, weight_set="model"), OTHER)


@pytest.mark.parametrize(
    ("built", "given"),
    [
        ({"img_size": 96}, {}),
        ({"img_size": (48, 80)}, {"size": (48, 80)}),
        ({"img_size": (32, 128)}, {"size": (32, 128)}),
        ({"global_pool": "avg"}, {}),
        ({"in_chans": 1, "num_classes": 2}, {}),
        ({"num_heads": 6}, {"arch": ARCH | {"num_heads": 6}}),
    ],
)
def test_what_the_checkpoint_was_trained_as(opened, built, given):
    module = small_vit(**built)
    assert_same(opened(module.state_dict(), **given), module)


@pytest.mark.parametrize(
    ("name", "size"),
    [("beit_base_patch16_224", 96), ("eva02_tiny_patch14_224", 70), ("deit_tiny_distilled_patch16_224", 48)],
)
def test_other_architectures_at_another_resolution(opened, name, size):
    module = small_vit(name, img_size=size)
    assert_same(opened(module.state_dict(), name, arch=ARCH), module)


def test_dinov2s_own_names_for_its_weights(opened):
    module = small_vit("vit_small_patch14_reg4_dinov2", img_size=56, num_classes=0)
    weights = module.state_dict()
    weights |= {"register_tokens": weights.pop("reg_token"), "mask_token": torch.zeros(1, 48)}
    weights["pos_embed"] = torch.cat([torch.zeros(1, 1, 48), weights["pos_embed"]], 1)
    picture = noise_picture(60, 60)
    model = opened({"teacher": under("backbone.", weights)}, "vit_small_patch14_reg4_dinov2", arch=ARCH)
    found, expected = (one.trace(picture, size=56).attention(-1) for one in (model, vitviz.load(module)))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"head.mlp.0.weight": torch.ones(3, 48)},
        {"decoder_embed.weight": torch.ones(3), "mask_token": torch.ones(3)},
    ],
)
def test_without_a_head_nothing_is_predicted(opened, more):
    for model in (NAME, small_vit()):
        trace = opened(without(A, "head") | more, model).trace(noise_picture(64, 64))
        assert trace.logits is None and trace.top_classes() == []
        np.testing.assert_array_equal(trace.attention(2), vitviz.load(OURS).trace(trace.image).attention(2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: without(A, "blocks.1.mlp.fc2.bias"), "lacks blocks.1.mlp.fc2.bias"),
        (lambda: without(A, "pos_embed"), "lacks pos_embed"),
        (lambda: small_vit(init_values=1.0).state_dict(), "unused (blocks.0.ls1.gamma"),
        (lambda: A | {"reg_token": torch.ones(1, 4, 48)}, "unused (reg_token"),
        (lambda: A | {"blocks.0.attn.qkv.lora_A.weight": torch.ones(2)}, "lora_A"),
        (lambda: under("vit.", A) | {"prompt_embeddings": torch.ones(2)}, "prompt_embeddings"),
        (lambda: small_vit(depth=4).state_dict(), "unused (blocks.3"),
        (lambda: small_vit(patch_size=8, img_size=32).state_dict(), "patch_embed.proj.weight of shape (48, 3, 8, 8)"),
        (lambda: small_vit(img_size=(48, 80)).state_dict(), "give the size"),
        (lambda: timm.create_model("resnet10t").state_dict(), "no weights of this architecture"),
        (lambda: OURS, "save model.state_dict()"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_named(opened, content, message):
    with pytest.raises(vitviz.VitvizError, match=re.escape(message)):
        opened(content())


@pytest.mark.parametrize("keep", [0, 5, 2000])
@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
def test_a_checkpoint_cut_short(tmp_path, save, keep):
    save(A, path := tmp_path / "w")
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(vitviz.VitvizError, match="not a whole"):
        vitviz.load(NAME, weights=path)


@pytest.mark.parametrize("zipped", [True, False])
def test_no_code_in_a_checkpoint_is_run(opened, tmp_path, zipped):
    class Makes:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(vitviz.VitvizError):
        opened({"model": A, "extra": Makes()}, saving={"_use_new_zipfile_serialization": zipped})
    assert not (tmp_path / "made").exists()


def test_no_code_in_a_repository_is_run(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(vitviz.VitvizError, match="never runs"):
        vitviz.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_for_the_users_own_class(opened):
    given, trained = lively(Handmade()), lively(Handmade(), seed=3)
    trained.head = torch.nn.Linear(32, 9)
    before = given.embed.weight.clone()
    assert_same(opened({"model": trained.state_dict()}, given, size=(32, 48), mean=0.5, std=0.5), trained)
    assert torch.equal(given.embed.weight, before) and given.head.out_features == 5


@pytest.mark.parametrize("family", [name for name in FAMILIES if name.startswith("hf")])
def test_a_transformers_folder(tmp_path, family):
    module = FAMILIES[family].module()
    module.save_pretrained(tmp_path)
    picture = noise_picture(64, 64)
    np.testing.assert_allclose(
        vitviz.load(tmp_path).trace(picture).attention(-1), vitviz.load(module).trace(picture).attention(-1), atol=1e-5
    )


@pytest.mark.parametrize("names", ["as in memory", "as on disk"])
def test_a_checkpoint_for_a_transformers_model(opened, tmp_path, names):
    base = transformers.ViTForImageClassification(transformers.ViTConfig(**HF, id2label=dict(enumerate("abc"))))
    base.save_pretrained(tmp_path / "base")
    trained = lively(
        transformers.ViTForImageClassification(transformers.ViTConfig(**HF | {"image_size": 96}, num_labels=3))
    )
    trained.save_pretrained(tmp_path / "trained")
    weights = (
        trained.state_dict()
        if names == "as in memory"
        else safetensors.torch.load_file(tmp_path / "trained/model.safetensors")
    )
    for source in (tmp_path / "base", base):
        model = opened({"model": under("module.", weights)}, source)
        assert model.labels == ("class 0", "class 1", "class 2") and model.size == (96, 96)
        assert_same(model, trained)
    assert opened(without(weights, "classifier"), base).labels is None
    with pytest.raises(vitviz.VitvizError, match=r"lacks .*layernorm\.bias"):
        opened(without(weights, "vit.layernorm.bias"), base)
    with pytest.raises(vitviz.VitvizError, match=r"unused \(.*lora"):
        opened(weights | {"vit.layers.0.lora_A": torch.ones(2)}, base)


def test_imagenet_names_only_on_imagenets_head(opened, tiny):
    published = timm.create_model(NAME, pretrained=True)
    assert tiny.labels[281].startswith("tabby") and vitviz.load(published).labels == tiny.labels
    published.reset_classifier(1000)
    assert vitviz.load(published).labels[281] == opened(published.state_dict(), arch={}).labels[281] == "class 281"
    assert opened(published.state_dict(), arch={}, labels="imagenet").labels == tiny.labels


def test_overrides(opened):
    model = opened(A, mean=[0, 0.5, 1], std=0.25, name="Ours", labels=list("abcdefg"))
    trace = model.trace(np.full((9, 9, 3), 255, np.uint8))
    assert (model.name, trace.input[:, 0, 0].tolist()) == ("Ours", [4, 2, 0])
    for options, message in [
        ({"labels": ["a"]}, "1 labels for 7"),
        ({"std": 0}, "above 0"),
        ({"arch": {"checkpoint_path": "x"}}, "not an arch"),
    ]:
        with pytest.raises(vitviz.VitvizError, match=message):
            opened(A, **options)


def test_a_typo_gets_suggestions():
    with pytest.raises(vitviz.VitvizError, match="Did you mean vit_tiny_patch16_224"):
        vitviz.load("vit_tiny_pach16_224")


@pytest.mark.parametrize("how", ["fused", "data"])
def test_training_that_torch_does_not_track_is_noticed(how):
    module, picture = small_vit(), noise_picture(64, 64)
    module.register_buffer("unset", torch.tensor(float("nan")))
    model = vitviz.load(module)
    module(torch.randn(1, 3, 64, 64)).sum().backward()
    assert not model.trace(picture).notes
    if how == "fused":
        torch.optim.AdamW(module.parameters(), fused=True).step()
    else:
        module.blocks[1].mlp.fc1.weight.data.mul_(0.99)
    with pytest.warns(UserWarning, match="has changed since it was loaded"):
        model.trace(picture)

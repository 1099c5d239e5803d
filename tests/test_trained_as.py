"""A checkpoint is fed and read as it was trained: by its own record, or by the script that its layout shows."""

import json
from argparse import Namespace
from pathlib import Path

import numpy as np
import open_clip
import peft
import pytest
import safetensors.torch
import timm
import torch
import torchvision
import transformers
from families import HF, TEXT, from_multihead, from_open_clip
from support import lively, noise_picture, small_vit, timm_attention
from torchvision import transforms
from torchvision.transforms import v2
from trained import ARCH, NAME, OTHER, OURS, A, B, assert_same, under, without

import vitviz

SMALL, PICTURE = "vit_small_patch16_224", noise_picture(130, 90)
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BACKBONE = without(A, "head")


def linear(name, inputs, outputs):
    return under(f"{name}.", torch.nn.Linear(inputs, outputs).state_dict())


def assert_fed(model, resize, normalization=IMAGENET, interpolation="BICUBIC"):
    steps = [
        transforms.Resize(resize, transforms.InterpolationMode[interpolation]),
        transforms.CenterCrop(64),
        transforms.ToTensor(),
        transforms.Normalize(*normalization),
    ]
    np.testing.assert_allclose(model.trace(PICTURE).input, transforms.Compose(steps)(PICTURE), atol=1e-5)


def assert_same_attention(model, module, own_attention=timm_attention):
    trace = model.trace(PICTURE)
    with torch.no_grad():
        expected = own_attention(module, torch.tensor(trace.input)[None])[0]
    np.testing.assert_allclose(trace.attention(-1), expected[-1][0], atol=1e-4)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (lambda: under("backbone.", A) | linear("classifier", 48, 2), "classifier"),
        (lambda: under("model.encoder.", A) | linear("model.fc", 1000, 2), "fc"),
        (lambda: under("encoder.vit.", A) | linear("out", 7, 2), "out"),
        (lambda: {"backbone": A, "classifier": linear("", 48, 2)}, "classifier"),
        (lambda: under("net.", BACKBONE) | linear("neck", 48, 48) | linear("head", 48, 2), "neck"),
        (lambda: under("net.", BACKBONE) | {"bn.running_mean": torch.ones(48)} | linear("fc", 48, 2), "bn"),
        (lambda: under("net.", BACKBONE) | linear("head.2", 48, 2), "head.2"),
        (lambda: BACKBONE | linear("head.2", 48, 2), "head.2"),
        (lambda: A | linear("projector", 48, 48), "projector"),
        (lambda: A | linear("pre_logits.fc", 48, 48), "pre_logits"),
        (lambda: BACKBONE | linear("head", 96, 7), "head"),
    ],
)
@pytest.mark.parametrize("as_module", [False, True])
def test_a_head_whose_path_is_not_certain_predicts_nothing_and_says_why(opened, content, named, as_module):
    with pytest.warns(UserWarning, match=f"does not show how its head reads the backbone .*{named}"):
        model = opened(content(), small_vit() if as_module else NAME)
    assert model.trace(PICTURE).logits is None
    assert_same_attention(model, OURS)


def test_a_lone_head_beside_a_backbone_is_used(opened):
    head = {"weight": A["head.weight"], "bias": A["head.bias"]}
    assert_same(opened(under("backbone.", BACKBONE) | under("classifier.1.", head)), OURS)
    assert_same(opened({"backbone": BACKBONE, "classifier": head, "epoch": 3}), OURS)


def test_a_lone_heads_readout_is_said_to_be_assumed(opened):
    wrapped = under("backbone.", BACKBONE) | linear("fc", 48, 2)
    assert opened(wrapped).network.origins["readout"].startswith("assumed")
    assert opened({"model": wrapped, "args": {"pool": "cls"}}).network.origins["readout"].startswith("recorded")
    assert opened(A).network.origins["readout"] == "traced"


@pytest.mark.parametrize("record", [{"pool": "mean"}, {"pooling": "avg"}, {"model": {"head": {"pooling": "Mean"}}}])
def test_a_wrappers_recorded_pooling(opened, record):
    head = torch.nn.Linear(48, 2)
    weights = under("backbone.", BACKBONE) | under("head.", head.state_dict())
    model = opened({"state_dict": weights, "hyper_parameters": record})
    assert_same(model, lambda pixels: head(OURS.forward_features(pixels)[:, 1:].mean(1)))


@pytest.mark.parametrize("record", [{"pooling": "gem"}, {"pool": "mean", "global_pool": "token"}])
def test_a_pooling_that_is_not_known_predicts_nothing(opened, record):
    with pytest.warns(UserWarning, match="records its pooling as '(gem|mean)'"):
        model = opened({"model": A, "args": record})
    assert model.trace(PICTURE).logits is None
    assert_same_attention(model, OURS)
    assert_same(opened({"model": A, "args": record}, arch=ARCH | {"global_pool": "token"}), OURS)


def test_a_transformers_classifier_is_used_only_for_its_own_pooling(opened):
    module = lively(transformers.ViTForImageClassification(transformers.ViTConfig(**HF, num_labels=3)))
    assert_same(opened({"model": module.state_dict(), "args": {"pool": "cls"}}, module), module)
    for pooling in ("mean", "gem"):
        with pytest.warns(UserWarning, match="does not show how its head reads"):
            assert opened({"model": module.state_dict(), "args": {"pool": pooling}}, module).labels is None
    assert opened(module.state_dict(), module).network.origins["readout"] == "traced"
    wrapped = under("backbone.", module.vit.state_dict()) | linear("fc", 48, 2)
    assert opened(wrapped, module).network.origins["readout"].startswith("assumed")


@pytest.mark.parametrize(
    ("record", "task"),
    [
        ({"task": "regression"}, "regression"),
        ({"problem_type": "regression"}, "regression"),
        ({"problem_type": "multi_label_classification"}, "labels"),
        ({"task": "birds"}, "classes"),
    ],
)
def test_a_recorded_task(opened, record, task):
    assert opened({"model": A, "config": record}).task == task
    assert opened({"model": A, "config": record}, task="classes").task == "classes"


def test_a_classifier_on_clips_pooled_output_is_not_read_as_transformers_own(opened, tmp_path):
    clip = lively(transformers.CLIPModel(transformers.CLIPConfig(vision_config=HF, text_config=TEXT)))
    clip.save_pretrained(tmp_path / "clip")
    with pytest.warns(UserWarning, match="does not show how its head reads"):
        model = opened(under("clip.", clip.state_dict()) | linear("classifier", 48, 2), tmp_path / "clip")
    assert model.labels is None
    np.testing.assert_allclose(*(one.trace(PICTURE).attention(-1) for one in (model, vitviz.load(clip))), atol=1e-6)


def test_a_layer_between_a_transformers_backbone_and_its_head(opened):
    module = lively(transformers.ViTForImageClassification(transformers.ViTConfig(**HF, num_labels=3)))
    with pytest.warns(UserWarning, match="backbone .classifier, neck"):
        assert opened(module.state_dict() | linear("neck", 48, 48), module).labels is None


def chunked(weights):
    return {key.replace("blocks.", f"blocks.{int('blocks.2' in key)}."): weight for key, weight in weights.items()}


DINO_HEAD = {"head.last_layer.weight_v": torch.ones(9, 4), "head.mlp.0.weight": torch.ones(4, 48)}
SCRIPTS = {
    "DINO": lambda: {
        "student": under("module.backbone.", without(B, "head")) | under("module.", DINO_HEAD),
        "teacher": under("backbone.", BACKBONE) | DINO_HEAD,
        "args": Namespace(arch="vit_small", patch_size=16),
        "dino_loss": {"center": torch.zeros(1, 9)},
    },
    "iBOT": lambda: {
        "student": under("module.backbone.", without(B, "head") | {"masked_embed": torch.zeros(1, 48)}),
        "teacher": under("backbone.", BACKBONE) | DINO_HEAD,
        "ibot_loss": {},
    },
    "DINOv2": lambda: {"teacher": under("backbone.", chunked(BACKBONE)) | linear("dino_head.mlp.0", 48, 4)},
    "MAE": lambda: {"model": BACKBONE | {"mask_token": torch.ones(1, 1, 8), "decoder_pos_embed": torch.ones(1, 17, 8)}},
    "DeiT": lambda: {"model": A, "model_ema": B, "args": Namespace(distillation_type="none", input_size=64)},
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_script_that_a_layout_shows_gives_the_input_and_the_set(opened, script):
    model = opened(SCRIPTS[script](), SMALL, arch=ARCH)
    assert_fed(model, 73)
    assert_same_attention(model, OURS)
    assert f"normalization: mean 0.485 0.456 0.406, std 0.229 0.224 0.225 ({script}'s script)" in repr(model)
    assert f"crop: shorter side to 73, then the centre, bicubic ({script}'s script)" in repr(model)


def test_ibots_student_opens(opened):
    assert_same_attention(opened(SCRIPTS["iBOT"](), weight_set="student"), OTHER)


@pytest.mark.parametrize("prefix", ["module.base_encoder.", "module."])
def test_moco_v3s_small_vit_has_twelve_heads(opened, prefix):
    content = {"arch": "vit_small", "state_dict": under(prefix, BACKBONE)}
    model = opened(content, SMALL, arch={"embed_dim": 48, "depth": 3})
    assert_fed(model, 73, interpolation="BILINEAR")
    assert_same_attention(model, small_vit(seed=1, num_heads=12))
    assert "heads: 12 (MoCo v3's script)" in repr(model)
    with pytest.raises(vitviz.VitvizError, match="trained with num_heads=12"):
        opened(content, small_vit())


def test_a_bare_backbone_on_a_name_with_two_normalizations_is_a_question(opened, command, saved_model):
    for model, options in ((SMALL, {"arch": ARCH}), (small_vit(SMALL), {})):
        with pytest.raises(vitviz.VitvizError, match="give normalization='half' or normalization='imagenet'"):
            opened(BACKBONE, model, **options)
    assert_fed(opened(BACKBONE, SMALL, arch=ARCH, normalization="imagenet"), 71)
    assert_fed(opened(BACKBONE, f"{SMALL}.dino", arch=ARCH), 71)
    assert_fed(opened(BACKBONE, SMALL, arch=ARCH, mean=0.2, std=0.4), 71, (0.2, 0.4))
    PICTURE.save("a.png")
    line = ["rollout", "a.png", "--model", f"{SMALL}@best.pt", *(f"--arch={name}={ARCH[name]}" for name in ARCH)]
    assert "give --normalization half or --normalization imagenet." in command(*line)[1]
    assert command(*line, "--normalization", "imagenet")[0] == 0
    expected = vitviz.rollout(opened(BACKBONE, f"{SMALL}.dino", arch=ARCH).trace(PICTURE))
    np.testing.assert_allclose(vitviz.redo("rollout.json").numbers["map_0_0"], expected, atol=1e-7)


RECORD = {"mean": [0.1, 0.2, 0.3], "std": (0.5, 0.6, 0.7), "crop_pct": 0.8, "interpolation": "bilinear", "gp": "max"}


@pytest.mark.parametrize(
    "record",
    [
        {"args": Namespace(**RECORD, model=NAME)},
        {"hyper_parameters": {"data": without(RECORD, "gp"), "model": {"gp": "max"}}},
        {"config": RECORD | {"mean": [25.5, 51, 76.5], "std": [127.5, 153, 178.5]}},
    ],
)
@pytest.mark.parametrize("protocol", [2, 4])
def test_what_a_checkpoint_records_is_used(opened, record, protocol):
    module = small_vit(global_pool="max")
    model = opened({"state_dict": module.state_dict(), **record}, saving={"pickle_protocol": protocol})
    assert_fed(model, 80, (RECORD["mean"], RECORD["std"]), "BILINEAR")
    assert_same(model, module)
    assert repr(model).count("(recorded in the checkpoint)") == 3


def test_a_record_that_cannot_be_read_is_a_question(opened):
    content = {"model": A, "args": Namespace(mean="imagenet", std=np.ones((3, 3)))}
    with pytest.raises(vitviz.VitvizError, match=r"cannot be read.*mean= and std=.*normalization="):
        opened(content)
    assert_fed(opened(content, mean=0.2, std=0.4), 71, (0.2, 0.4))


PAIR, TRIPLES = {"mean": 0.4, "std": 0.1}, {"mean": IMAGENET[0], "std": IMAGENET[1]}


@pytest.mark.parametrize(
    "record",
    [
        PAIR,
        {"args": {"mean": 43.0, "std": 12.0}},
        {"val_acc": PAIR},
        {"val": PAIR},
        {"target_stats": TRIPLES},
        {"config": {"init": PAIR, "augment": {"gaussian_noise": PAIR}}},
        {"config": {"target_transform": transforms.Normalize(**TRIPLES)}},
        {"config": {"decoder": {"num_heads": 6, "img_size": 32, "interpolation": "nearest", "pool": "mean"}}},
        {"config": {"text_encoder": {"num_heads": 6}}},
        {"hyper_parameters": {"model.pooler.num_heads": 1}},
    ],
)
def test_what_is_recorded_about_something_else_is_left_out(opened, record):
    model = opened({"model": A, **record}, arch={"embed_dim": 48, "depth": 3})
    assert_fed(model, 71, (0.5, 0.5))
    assert_same(model, OURS)


def test_settings_count_under_the_input_and_the_vision_model(opened):
    config = {"MODEL": {"vision_config": {"num_heads": 6}, "decoder": {"num_heads": 2}}, "dataConfig": PAIR}
    model = opened({"model": A, "cfg": config, "val_acc": TRIPLES}, arch={"embed_dim": 48, "depth": 3})
    assert_fed(model, 71, (0.4, 0.1))
    assert_same(model, small_vit(seed=1, num_heads=6))
    assert_fed(opened({"model": A, "image_mean": 0.4, "image_std": 0.1}), 71, (0.4, 0.1))


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize(
    "record",
    [
        {"config": {"transform": timm.data.create_transform(64, **TRIPLES)}},
        {"val_transforms": [transforms.ToTensor(), transforms.Normalize(**TRIPLES)]},
        {"transform": torch.nn.Sequential(v2.GaussianNoise(), v2.Normalize(**TRIPLES))},
        {name: np.array(values) for name, values in TRIPLES.items()},
        {name: np.array(values, ">f4").reshape(3, 1, 1) for name, values in TRIPLES.items()} | {"args": TRIPLES},
        {"args": Namespace(**{name: list(np.float32(values)) for name, values in TRIPLES.items()})},
    ],
)
def test_a_mean_and_std_in_a_transform_or_in_numpy(opened, record, protocol):
    assert_fed(opened({"model": A, **record}, saving={"pickle_protocol": protocol}), 71)


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("kept", [np.array, lambda names: np.array(names, object), lambda names: list(np.array(names))])
def test_class_names_in_numpy(opened, kept, protocol):
    names = ("chien é", *"bcdefg")
    assert opened({"model": A, "classes": kept(names)}, saving={"pickle_protocol": protocol}).labels == names


def test_weights_from_a_folder_with_other_settings_are_refused(tmp_path):
    def saved(name, seed, mean=0.5, **config):
        config = transformers.ViTConfig(**HF | config, id2label=dict(enumerate("abc")))
        (module := lively(transformers.ViTForImageClassification(config), seed=seed)).save_pretrained(tmp_path / name)
        transformers.ViTImageProcessor(size=64, image_mean=[mean] * 3).save_pretrained(tmp_path / name)
        return module

    base, alike = saved("base", 0), saved("alike", 1)
    saved("heads", 1, num_attention_heads=6)
    saved("mean", 1, mean=0.2)
    model = vitviz.load(tmp_path / "base", weights=tmp_path / "alike/model.safetensors")
    assert_same(model, alike)
    assert model.labels == tuple("abc")
    for source in (tmp_path / "base", base):
        for weights in ("heads/model.safetensors", "mean/model.safetensors", "alike"):
            with pytest.raises(vitviz.VitvizError, match="load the folder as the model"):
                vitviz.load(source, weights=tmp_path / weights)


def test_a_training_scripts_own_config_is_not_a_models_folder(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"lr": 0.1}))
    safetensors.torch.save_file(A, tmp_path / "model.safetensors")
    assert_same(vitviz.load(NAME, weights=tmp_path / "model.safetensors", arch=ARCH), OURS)


def test_the_command_says_what_to_do_with_a_folder_of_weights(command, saved_model):
    PICTURE.save("a.png")
    for weights in (saved_model, saved_model / "model.safetensors"):
        assert "load the folder as the model" in command("rollout", "a.png", "--model", f"{NAME}@{weights}")[1]


def test_timms_script_takes_what_it_leaves_unset_from_the_name_it_records(opened):
    arguments = Namespace(model="deit_small_patch16_224", mean=None, std=None, crop_pct=None, gp=None, interpolation="")
    arguments.model_kwargs = {"num_heads": 6}
    content = {"state_dict": B, "state_dict_ema": A, "args": arguments, "version": 2}
    model = opened(content, SMALL, arch={"embed_dim": 48, "depth": 3})
    assert_fed(model, 71)
    assert_same(model, small_vit(seed=1, num_heads=6))


def test_dinov3_under_its_authors_names(opened):
    name = "vit_small_patch16_dinov3"
    module = small_vit(f"{name}_qkvb", global_pool="token", rope_temperature=7)
    weights = {
        key.replace("gamma_1", "ls1.gamma").replace("gamma_2", "ls2.gamma"): w for key, w in module.state_dict().items()
    }
    weights |= {"storage_tokens": weights.pop("reg_token"), "mask_token": torch.zeros(1, 48)}
    weights["rope_embed.periods"] = 7 ** (torch.arange(4) / 4)
    for attention in (f"blocks.{layer}.attn." for layer in range(3)):
        parts = [weights.pop(f"{attention}q_bias"), torch.ones(48), weights.pop(f"{attention}v_bias")]
        weights[f"{attention}qkv.bias"] = torch.cat(parts)
        weights[f"{attention}qkv.bias_mask"] = torch.tensor([1.0, 0, 1]).repeat_interleave(48)
    model = opened(weights, name, arch=ARCH, size=64)
    assert_same(model, module)
    assert "readout: CLS (DINOv3's code)" in repr(model)
    with pytest.raises(vitviz.VitvizError, match=r"unused \(cls_norm"):
        opened(weights | {"cls_norm.weight": torch.ones(48)}, name, arch=ARCH)


def nearly(weights):
    return {key: weight + 0.05 * B[key] for key, weight in weights.items()}


@pytest.mark.parametrize(
    "content",
    [
        lambda: {"ema": under("online_model.", B) | under("ema_model.", A) | {"step": torch.tensor(9)}},
        lambda: {"state_dict": under("teacher.", B) | under("student.", A)},
        lambda: {"teacher": B, "model": A},
        lambda: {"teacher": small_vit(embed_dim=96).state_dict(), "student": A},
        lambda: {"model": A, "model_ema": B, "epoch": 2, "lr_scheduler": {}},
        lambda: {"model": B, "model_ema": under("module.", A) | {"n_averaged": torch.tensor(3)}, "epoch": 2},
    ],
)
def test_the_set_that_the_script_evaluates_is_taken(opened, content):
    assert_same(opened(content()), OURS)


def test_a_teacher_that_may_be_a_moving_average_is_a_question(opened):
    with pytest.raises(vitviz.VitvizError, match="weight_set='student' or weight_set='teacher'"):
        opened({"teacher": nearly(A), "student": A})


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("zipped", [True, False])
def test_newer_pickle_protocols(opened, protocol, zipped):
    more = {"seen": {1, 2}, "frozen": frozenset("ab"), "best": np.float64(1), "raw": b"\xff", "note": "é" * 300}
    saving = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
    model = opened({"model": A, "classes": list("abcdefg"), **more}, saving=saving)
    assert_same(model, OURS)
    assert model.labels == tuple("abcdefg")


def test_the_vit_papers_npz(tmp_path):
    dice, block = np.random.default_rng(0), "Transformer/encoderblock_{}/"
    shapes = {"cls": (1, 1, 48), "embedding/kernel": (16, 16, 3, 48), "embedding/bias": (48,)}
    shapes |= {"Transformer/posembed_input/pos_embedding": (1, 17, 48), "head/kernel": (48, 7), "head/bias": (7,)}
    norms = ["Transformer/encoder_norm", *(f"{block.format(n)}LayerNorm_{i}" for n in range(3) for i in (0, 2))]
    shapes |= {f"{norm}/{part}": (48,) for norm in norms for part in ("scale", "bias")}
    layers = {f"MultiHeadDotProductAttention_1/{name}": ((48,), (3, 16)) for name in ("query", "key", "value")}
    layers |= {"MultiHeadDotProductAttention_1/out": ((3, 16), (48,))}
    layers |= {"MlpBlock_3/Dense_0": ((48,), (192,)), "MlpBlock_3/Dense_1": ((192,), (48,))}
    for name, (inputs, outputs) in layers.items():
        for n in range(3):
            shapes |= {f"{block.format(n)}{name}/kernel": inputs + outputs, f"{block.format(n)}{name}/bias": outputs}
    arrays = {key: dice.normal("scale" in key, 0.15, shape).astype(np.float32) for key, shape in shapes.items()}
    np.savez(tmp_path / "ViT.npz", **arrays)
    module = small_vit()
    module.load_pretrained(str(tmp_path / "ViT.npz"))
    model = vitviz.load(SMALL, weights=tmp_path / "ViT.npz", arch=ARCH)
    assert_same(model, module)
    assert_fed(model, 71, (0.5, 0.5))


def test_clips_names(opened):
    vision = {"layers": 3, "width": 48, "head_width": 16, "patch_size": 16, "image_size": 64}
    clip = lively(open_clip.CLIP(32, vision, {"layers": 1, "width": 16, "heads": 2, "vocab_size": 9}))
    for content in ({"state_dict": under("module.", clip.state_dict())}, clip.visual.state_dict()):
        model = opened(content, "vit_base_patch16_clip_224", arch=ARCH)
        assert_same_attention(model, clip.visual, from_open_clip)
        assert model.labels is None


def test_torchvisions_names(opened):
    module = lively(torchvision.models.VisionTransformer(64, 16, 3, 3, 48, 192, num_classes=7))
    model = opened({"model": module.state_dict()}, SMALL, arch=ARCH)
    assert_same(model, module)
    assert_same_attention(model, module, from_multihead)
    assert_fed(model, 73, interpolation="BILINEAR")


@pytest.mark.parametrize(
    ("settings", "old_names"),
    [
        ({}, False),
        ({"use_dora": True}, True),
        ({"use_rslora": True, "alpha_pattern": {"v_proj": 2, "value": 2}}, False),
        ({"bias": "all"}, False),
    ],
)
@pytest.mark.parametrize("classes", [3, 5, None])
def test_a_peft_adapters_folder(tmp_path, settings, old_names, classes):
    kind = transformers.ViTForImageClassification
    lively(kind(transformers.ViTConfig(**HF, id2label=dict(enumerate("abc"))))).save_pretrained(tmp_path / "base")
    head = {"num_labels": classes, "ignore_mismatched_sizes": True} if classes else {}
    targets = ["q_proj", "v_proj", "query", "value"]  # transformers renamed them in 5.9
    config = peft.LoraConfig(
        r=4, target_modules=targets, modules_to_save=["classifier"] if classes else None, **settings
    )
    module = peft.get_peft_model(kind.from_pretrained(tmp_path / "base", **head), config).eval()
    for weight in filter(lambda weight: weight.requires_grad, module.parameters()):
        weight.data += 0.1 * torch.randn_like(weight)
    module.save_pretrained(tmp_path / "adapter")
    if old_names:
        weights = safetensors.torch.load_file(file := tmp_path / "adapter/adapter_model.safetensors")
        for new, old in {"layers": "encoder.layer", "q_proj": "attention.query", "v_proj": "attention.value"}.items():
            weights = {key.replace(new, old): weight.clone() for key, weight in weights.items()}
        safetensors.torch.save_file(weights, file)
    model = vitviz.load(str(tmp_path / "adapter"))
    assert_same(model, module)
    assert model.labels[0] == ("class 0" if classes else "a")


def test_an_adapter_that_changed_its_base_is_refused(tmp_path):
    config = {"peft_type": "LORA", "init_lora_weights": "pissa", "base_model_name_or_path": "lab/vit"}
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    with pytest.raises(vitviz.VitvizError, match="merge_and_unload"):
        vitviz.load(tmp_path)


def test_a_timm_wrappers_folder(tmp_path):
    saved = timm.get_pretrained_cfg(SMALL).to_dict() | {"mean": IMAGENET[0], "std": IMAGENET[1], "crop_pct": 0.8}
    config = transformers.TimmWrapperConfig(
        architecture=SMALL, model_args=ARCH | {"img_size": 64}, id2label=dict(enumerate("abc")), pretrained_cfg=saved
    )
    module = lively(transformers.TimmWrapperForImageClassification(config))
    module.save_pretrained(tmp_path)
    model = vitviz.load(str(tmp_path))
    assert_same(model, module)
    assert_fed(model, 80)
    assert model.labels == tuple("abc")


@pytest.mark.parametrize(
    ("name", "message"), [("runs/first", "no readable config.json"), ("./runs/second", "no folder ./runs/second")]
)
def test_a_local_folder_is_not_looked_up_on_the_hub(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs/first").mkdir(parents=True)
    with pytest.raises(vitviz.VitvizError, match=message):
        vitviz.load(name)


@pytest.mark.parametrize(
    ("content", "options", "recorded"),
    [
        (SCRIPTS["DINO"], {"mean": 0.5, "std": 0.5}, {"arch": ARCH, "weight_set": "teacher/backbone"}),
        (
            lambda: {"arch": "vit_small", "state_dict": A},
            {"arch": ARCH | {"num_heads": 6}},
            {"arch": {"embed_dim": 48, "depth": 3}},
        ),
    ],
)
def test_a_recipe_keeps_its_figure_where_the_checkpoint_is_now_read_another_way(
    opened, command, content, options, recorded
):
    """As the first release wrote it: no options, and the architecture's own setup."""
    model = opened(content(), SMALL, **{"arch": ARCH} | options)
    PICTURE.save("a.png")
    command("rollout", "a.png", "--model", f"{SMALL}@best.pt", *(f"--arch={name}={ARCH[name]}" for name in ARCH))
    recipe = json.loads((path := Path("rollout.json")).read_text())
    setup = {
        "heads": list(model.heads),
        "mean": [0.5] * 3,
        "std": [0.5] * 3,
        "resize": [71, 71, 1, 3],
        "size": [64, 64],
    }
    recipe["models"][0] |= {"options": recorded, "setup": setup}
    path.write_text(json.dumps(recipe))
    with pytest.warns(UserWarning, match="fed with the recipe's mean and std and resize"):
        found = vitviz.redo(path).numbers["map_0_0"]
    expected = vitviz.load(small_vit(seed=1, num_heads=model.heads[0])).trace(PICTURE)
    np.testing.assert_allclose(found, vitviz.rollout(expected), atol=1e-6)

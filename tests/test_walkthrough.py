import minimal_vit
import numpy as np
import pytest
import timm
import torch
from families import FAMILIES
from finetune import finetune
from PIL import Image
from support import ASSETS, lively, noise_picture, small_vit

import vitviz


def test_the_steps_put_together_give_the_blocks_output(module, model, trace):
    walk, outputs = vitviz.walk_through(model, trace.image), []
    hooks = [block.register_forward_hook(lambda _, __, output: outputs.append(output[0])) for block in module.blocks]
    module(torch.tensor(trace.input)[None])
    for hook in hooks:
        hook.remove()

    def close(found, expected):
        np.testing.assert_allclose(found, torch.as_tensor(expected).detach(), atol=1e-4)

    embed, tensor = module.patch_embed.proj, torch.tensor
    close(walk.embedded[6], embed.weight.flatten(1) @ tensor(walk.patch_pixels(1, 2)).flatten() + embed.bias)
    close(walk.positions, module.pos_embed[0, 1:])
    close(walk.blocks[0].input[1:], walk.embedded + walk.positions)
    for layer, (steps, block) in enumerate(zip(walk.blocks, module.blocks, strict=True)):
        close(steps.normed, block.norm1(tensor(steps.input)))
        close(
            [steps.query, steps.key, steps.value],
            block.attn.qkv(tensor(steps.normed)).view(17, 3, 3, 16).permute(1, 2, 0, 3),
        )
        close(trace.attention(layer)[1, 5], tensor(steps.scores(1, 5)).softmax(0))
        close(steps.mixed, trace.attention(layer) @ steps.value)
        close(steps.projected, block.attn.proj(tensor(steps.mixed).transpose(0, 1).flatten(1)))
        close(steps.middle, steps.input + steps.projected)
        close(steps.middle_normed, block.norm2(tensor(steps.middle)))
        close(steps.hidden, block.mlp.act(block.mlp.fc1(tensor(steps.middle_normed))))
        close(steps.mlp, block.mlp.fc2(tensor(steps.hidden)))
        close(steps.middle + steps.mlp, outputs[layer])
        close(steps.output, outputs[layer])
    close(walk.other_logits, module.head(module.norm(outputs[-1][1:].mean(0))))
    placeless = small_vit()
    placeless.pos_embed.data.zero_()
    close(walk.without_positions.logits, placeless(tensor(trace.input)[None])[0])


def test_the_default_model_shows_every_step(default_model):
    walk = vitviz.walk_through(default_model, ASSETS / "cat.jpg")
    assert not any(block.missing for block in walk.blocks) and walk.positions.shape == (196, 768)
    np.testing.assert_array_equal(walk.blocks[3].middle + walk.blocks[3].mlp, walk.blocks[4].input)


@pytest.mark.parametrize("family", FAMILIES)
def test_other_blocks_show_what_is_true_of_them(family):
    walk = vitviz.walk_through(
        vitviz.load(FAMILIES[family].module(), **FAMILIES[family].options), noise_picture(64, 64)
    )
    block = walk.blocks[1]
    np.testing.assert_allclose(block.mixed, walk.trace.attention(1) @ block.value, atol=1e-4)
    if "beit" in family:  # its scores have a bias, so Q·K alone would not explain them
        assert block.missing == ["query", "key"]
    if block.query is not None:
        np.testing.assert_allclose(
            torch.tensor(block.scores(0, 3)).softmax(0), walk.trace.attention(1)[0, 3], atol=1e-4
        )


@pytest.mark.parametrize(
    ("name", "heads", "then"),
    [
        ("vit_tiny_patch16_224", ["head"], ""),
        ("vit_small_patch14_dinov2", ["head"], "LayerScale"),
        ("vit_base_patch16_rpn_224", ["head"], "LayerNorm"),
        ("vit_base_patch16_siglip_224", ["head"], ""),
        ("deit_tiny_distilled_patch16_224", ["head", "head_dist"], ""),
    ],
)
def test_it_ends_in_what_the_head_reads_and_names_a_blocks_scaling(name, heads, then):
    module, read, normed = small_vit(name, patch_size=16), [], []
    walk = vitviz.walk_through(vitviz.load(module), noise_picture(64, 64))
    for head in heads:
        getattr(module, head).register_forward_hook(lambda _, inputs, __: read.append(inputs[0][0].detach()))
    module.norm.register_forward_hook(lambda _, __, output: normed.append(output[0].detach()))
    module(torch.tensor(walk.trace.input)[None])
    np.testing.assert_allclose(walk.head_inputs, np.stack(read), atol=1e-4)
    if isinstance(module.norm, torch.nn.Identity):
        assert walk.final is None
    else:
        np.testing.assert_allclose(walk.final, normed[0], atol=1e-4)
    assert walk.then == then


def test_a_backbone_ends_in_its_own_output():
    module = small_vit(num_classes=0)
    walk = vitviz.walk_through(vitviz.load(module), noise_picture(64, 64))
    np.testing.assert_allclose(walk.output, module(torch.tensor(walk.trace.input)[None])[0].detach(), atol=1e-4)
    assert walk.head_inputs == []


def test_the_minimal_vit_gives_timms_logits():
    pixels = torch.randn(2, 3, 224, 224)
    expected = timm.create_model("vit_tiny_patch16_224", pretrained=True).eval()(pixels)
    torch.testing.assert_close(minimal_vit.build().eval()(pixels), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("pool", "readout"), [("cls", "CLS"), ("mean", "mean of patches")])
def test_the_minimal_vit_opens_with_either_pooling(pool, readout):
    module = minimal_vit.ViT(
        image_size=(32, 48), patch_size=(8, 16), dim=32, depth=2, dim_head=8, dropout=0.3, pool=pool
    )
    walk = vitviz.walk_through(vitviz.load(lively(module).train()), noise_picture(50, 50))
    assert (walk.trace.grid, walk.trace.tokens.readout_name, walk.blocks[0].missing) == ((4, 3), readout, [])


def test_fine_tuning_raises_accuracy_and_compares_with_the_original(tmp_path, command):
    dice = np.random.default_rng(0)
    for name in ("level", "upright"):
        (tmp_path / "data" / name).mkdir(parents=True)
        for number in range(20):
            stripes = dice.integers(0, 256, (12, 1, 3) if name == "level" else (1, 12, 3), np.uint8)
            Image.fromarray(stripes).resize((96, 96), Image.Resampling.NEAREST).save(
                tmp_path / "data" / name / f"{number}.png"
            )
    history = finetune(tmp_path / "data", tmp_path / "ours.pt", size=96, epochs=3, batch_size=8)
    assert history[-1] >= 0.85 > history[0]
    model = vitviz.load("vit_tiny_patch16_224", weights=tmp_path / "ours.pt")
    assert model.size == (96, 96) and model.trace(tmp_path / "data/upright/0.png").top_classes()[0][1] == "upright"
    models = ["--model", "Original=vit_tiny_patch16_224", "--model", "Ours=vit_tiny_patch16_224@ours.pt"]
    assert command("distance", "data", "--limit", 3, *models, "-o", "d.svg")[0] == 0
    assert all(f">{name}</text>" in (tmp_path / "d.svg").read_text() for name in ("Original", "Ours"))

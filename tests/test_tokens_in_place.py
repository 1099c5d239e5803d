"""Tokens that move, join or are replaced on the way; cross-attention; and encoders inside larger models."""

import numpy as np
import peft
import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from families import FAMILIES, HF, TEXT, small_detr
from handmade import Attention
from hypothesis import given
from hypothesis import strategies as st
from staged import STAGED, eager
from support import lively, noise_picture, small_vit, timm_attention
from torch import nn
from torch.nn.attention.flex_attention import flex_attention
from torch.utils.checkpoint import checkpoint
from vit_pytorch import cct

import vitviz
from vitviz.models.arranging import _along

PICTURE, GIVEN = noise_picture(90, 70), {"size": 64, "mean": 0.5, "std": 0.5}
PLAIN = vitviz.load(small_vit(depth=4)).trace(PICTURE)


def changed_before(block, change, **options):
    module = small_vit(**{"depth": 4} | options)
    module.blocks[block].register_forward_pre_hook(lambda _, inputs: change(inputs[0]))
    return module


def assert_same_maps(trace):
    for layer in range(4):
        for query in (None, (1, 2)):
            np.testing.assert_allclose(trace.maps(layer, query), PLAIN.maps(layer, query), atol=1e-5)
    np.testing.assert_allclose(vitviz.rollout(trace), vitviz.rollout(PLAIN), atol=1e-6)
    np.testing.assert_allclose(vitviz.head_stats(trace), vitviz.head_stats(PLAIN), atol=1e-3)


@given(st.integers(0, 3), st.permutations(range(1, 17)))
def test_tokens_permuted_at_any_layer_give_the_same_maps(block, order):
    assert_same_maps(vitviz.load(changed_before(block, lambda tokens: tokens[:, [0, *order]])).trace(PICTURE))


@pytest.mark.parametrize(
    ("there", "back"), [(lambda x: x.flip(1), lambda x: x.flip(1)), (lambda x: x.roll(5, 1), lambda x: x.roll(-5, 1))]
)
def test_cls_may_move_too(there, back, model):
    module = changed_before(2, there)
    module.norm.register_forward_pre_hook(lambda _, inputs: back(inputs[0]))
    moved, plain = vitviz.load(module), vitviz.load(small_vit(depth=4))
    assert_same_maps(moved.trace(PICTURE))
    for method in ("libra", "gradient_rollout"):
        np.testing.assert_allclose(*(vitviz.explain(one, PICTURE, method=method) for one in (moved, plain)), atol=1e-4)


def reordered_by(keys):
    def reorder(tokens):
        order = keys(tokens[:, 1:]).argsort(1)[..., None].expand(-1, -1, tokens.shape[-1])
        return torch.cat([tokens[:, :1], tokens[:, 1:].gather(1, order)], 1)

    return reorder


def merged_by_likeness(tokens):
    first, second = tokens[:, 1::2], tokens[:, 2::2]
    target = (first @ second.mT).argmax(-1)[..., None].expand_as(first)
    return torch.cat([tokens[:, :1], second.scatter_reduce(1, target, first, "mean")], 1)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (reordered_by(lambda patches: patches.norm(dim=-1)), "depending on the picture"),
        (reordered_by(lambda patches: torch.rand(patches.shape[:2])), "at random"),
        (merged_by_likeness, "merges its tokens depending on the picture"),
        (lambda tokens: tokens[:, :-3], "drops patches"),
    ],
)
def test_tokens_that_have_no_fixed_place_are_refused_with_the_reason(change, reason):
    with pytest.raises(vitviz.VitvizError, match=reason):
        vitviz.load(changed_before(2, change))


class Decoded(nn.Module):
    def __init__(self, queries):
        super().__init__()
        self.vit, self.queries = small_vit(num_classes=0), nn.Parameter(torch.zeros(1, queries, 48))
        self.decoder, self.head = nn.MultiheadAttention(48, 3, batch_first=True), nn.Linear(48, 5)

    def forward(self, pixels):
        tokens = self.vit.forward_features(pixels)
        read, self.kept = self.decoder(
            self.queries.expand(len(pixels), -1, -1), tokens, tokens, average_attn_weights=False
        )
        return self.head(read.mean(1))


def test_as_many_learned_queries_as_tokens_are_cross_attention():
    module = lively(Decoded(17))
    trace = vitviz.load(module, **GIVEN).trace(PICTURE)
    module(torch.tensor(trace.input)[None])
    assert (trace.depth, trace.readout.name) == (3, "attention pooling")
    np.testing.assert_allclose(trace.cross(), module.kept[0, :, :, 1:].unflatten(-1, (4, 4)).detach(), atol=1e-5)


def test_each_head_of_a_pooling_head():
    module = FAMILIES["timm siglip"].module()
    trace = vitviz.load(module).trace(PICTURE)
    expected = eager(module, trace.input)[0][-1][0, :, 0].view(3, 4, 4)
    np.testing.assert_allclose(trace.cross()[:, 0], expected, atol=1e-5)
    np.testing.assert_allclose(vitviz.figures.cross(trace).numbers["map_0_3"], expected[2], atol=1e-5)
    with pytest.raises(vitviz.VitvizError, match="no decoder or pooling head"):
        PLAIN.cross()


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 4}
    module, folder = small_detr(id2label=dict(enumerate("abc")), **heads), tmp_path_factory.mktemp("detr")
    processor = hf.DetrImageProcessorPil(size={"shortest_edge": 80, "longest_edge": 150})
    for part in (module, processor):
        part.save_pretrained(folder)
    return module, processor, folder


@pytest.mark.parametrize("shape", [(90, 70), (50, 171)])
def test_detrs_queries_with_their_boxes(detr, shape):
    (module, processor, folder), picture = detr, noise_picture(*shape)
    trace = vitviz.load(folder).trace(picture)
    np.testing.assert_allclose(trace.input, processor(picture).pixel_values[0], atol=1e-5)
    found, output = eager(module, trace.input)
    grid = tuple(-(-side // 16) for side in trace.input.shape[1:])
    assert (trace.grids, trace.heads, trace.logits) == ((grid, grid), (2, 2), None)
    np.testing.assert_allclose(trace.attention(1), found[1].reshape(2, *found[1].shape[-2:]), atol=1e-4)
    np.testing.assert_allclose(trace.cross(-1), found[-1].reshape(4, 6, *grid), atol=1e-4)
    (own,) = processor.post_process_object_detection(output, threshold=0, target_sizes=[shape[::-1]])
    assert [one.query for one in trace.detections] == own["scores"].argsort(descending=True).tolist()
    for query, label, score, box in trace.detections:
        assert (label, score) == ("abc"[own["labels"][query]], pytest.approx(own["scores"][query].item(), abs=1e-5))
        np.testing.assert_allclose(box, own["boxes"][query], atol=1e-3)


def test_the_command_draws_a_query_and_redo_does_again(detr, command):
    PICTURE.save("a.png")
    assert command("cross", "a.png", "--model", detr[2], "--queries", 4, "--head", 1, "--layer", 0)[0] == 0
    expected = vitviz.load(detr[2]).trace(PICTURE).cross(0)[1, 4]
    for numbers in (np.load("cross.npz"), vitviz.redo("cross.json").numbers):
        np.testing.assert_array_equal(numbers["map_0_0"], expected)


def test_a_padded_input_counts_only_the_picture(tmp_path):
    STAGED["hf sam"].module().save_pretrained(tmp_path)
    processor = hf.SamImageProcessorPil(size={"longest_edge": 64}, pad_size={"height": 64, "width": 64})
    processor.save_pretrained(tmp_path)
    trace = vitviz.load(tmp_path).trace(picture := noise_picture(128, 70))
    np.testing.assert_allclose(trace.input, processor(picture).pixel_values[0], atol=1e-5)
    assert trace.box == (0, 0, 128, 128) and vitviz.figures.heads(trace).numbers["map_0_0"].shape == (5, 8)
    on_blank = trace.attention(1)[:, :40, 40:].sum(-1).mean(-1)
    np.testing.assert_allclose(vitviz.head_stats(trace)["extra_share"][2:], on_blank, atol=1e-5)


class Segments(nn.Module):
    def __init__(self):
        super().__init__()
        self.vit, self.head = small_vit(num_classes=0), nn.Conv2d(48, 2, 1)

    def forward(self, pixels):
        return self.head(self.vit.forward_features(pixels)[:, 1:].mT.unflatten(2, (4, 4)))


DINO = hf.Dinov2Config(**HF | {"num_hidden_layers": 4}, out_indices=[1, 2, 3, 4], reshape_hidden_states=False)
NECK = {"neck_hidden_sizes": [8, 8, 8, 8], "fusion_hidden_size": 8}
DECODER = {"d_model": 48, "decoder_layers": 1, "decoder_attention_heads": 3, "decoder_ffn_dim": 16, "vocab_size": 9}
INSIDE = {
    "segmentation": (Segments, "mean of patches"),
    "dpt": (
        lambda: hf.DPTForDepthEstimation(
            hf.DPTConfig(**HF | {"num_hidden_layers": 4}, backbone_out_indices=[0, 1, 2, 3], **NECK)
        ),
        "mean of tokens",
    ),
    "yolos": (
        lambda: hf.YolosForObjectDetection(hf.YolosConfig(**HF | {"image_size": [64, 64]}, num_detection_tokens=5)),
        "mean of 5 detection tokens",
    ),
    "depth anything": (
        lambda: hf.DepthAnythingForDepthEstimation(
            hf.DepthAnythingConfig(
                backbone_config=DINO, patch_size=16, reassemble_hidden_size=48, head_hidden_size=4, **NECK
            )
        ),
        "mean of patches",
    ),
    "vitpose": (
        lambda: hf.VitPoseForPoseEstimation(
            hf.VitPoseConfig(
                backbone_config=hf.VitPoseBackboneConfig(
                    **HF | {"image_size": [64, 48], "patch_size": [16, 16]}, out_indices=[2]
                )
            )
        ),
        "mean of patches",
    ),
    "trocr": (
        lambda: hf.VisionEncoderDecoderModel(
            encoder=hf.ViTModel(hf.ViTConfig(**HF)), decoder=hf.TrOCRForCausalLM(hf.TrOCRConfig(**DECODER))
        ),
        "CLS",
    ),
    "blip": (lambda: hf.BlipForConditionalGeneration(hf.BlipConfig(vision_config=HF, text_config=TEXT)), "CLS"),
    "clip": (lambda: hf.CLIPModel(hf.CLIPConfig(vision_config=HF, text_config=TEXT)), "CLS"),
    "llava": (
        lambda: hf.LlavaForConditionalGeneration(
            hf.LlavaConfig(vision_config=hf.CLIPVisionConfig(**HF), text_config=hf.LlamaConfig(**TEXT, vocab_size=9))
        ),
        "CLS",
    ),
    "cct": (
        lambda: cct.CCT(
            img_size=64,
            embedding_dim=32,
            n_conv_layers=2,
            num_layers=2,
            num_heads=2,
            num_classes=5,
            positional_embedding="learnable",
        ),
        "attention pooling",
    ),
}


@pytest.mark.parametrize("name", INSIDE)
def test_the_vision_encoder_inside_is_shown_with_what_its_head_reads(name):
    module = lively(INSIDE[name][0]())
    is_plain_module = not hasattr(module, "config")
    model = vitviz.load(module, **GIVEN if is_plain_module else {})
    trace = model.trace(PICTURE)
    assert trace.readout.name == INSIDE[name][1]
    assert any("vision encoder inside" in note for note in model.notes) == (
        name not in ("segmentation", "cct", "yolos", "dpt", "clip")
    )
    inner = {"trocr": "encoder", "blip": "vision_model", "clip": "vision_model", "llava": "model.vision_tower"}
    found = eager(module.get_submodule(inner.get(name, "")), trace.input)[0]
    for layer in range(trace.depth):
        np.testing.assert_allclose(trace.attention(layer), found[layer][0], atol=1e-4)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (
            lambda: hf.Wav2Vec2Model(hf.Wav2Vec2Config(**TEXT, num_conv_pos_embedding_groups=1, conv_dim=[4] * 7)),
            "takes input_values, not pictures",
        ),
        (lambda: hf.Siglip2VisionModel(hf.Siglip2VisionConfig(**TEXT)), "needs .*spatial_shapes besides the picture"),
    ],
)
def test_a_model_that_takes_no_plain_picture_says_so(build, reason):
    with pytest.raises(vitviz.VitvizError, match=reason):
        vitviz.load(build())


class Prompted(nn.Module):
    def __init__(self):
        super().__init__()
        self.vit, self.prompts = small_vit(), nn.Parameter(torch.zeros(3, 1, 2, 48))

    def forward(self, pixels):
        tokens = self.vit._pos_embed(self.vit.patch_embed(pixels))
        for number, (block, prompts) in enumerate(zip(self.vit.blocks, self.prompts, strict=True)):
            tokens = block(
                torch.cat([tokens[:, :1], prompts.expand(len(pixels), -1, -1), tokens[:, 3 if number else 1 :]], 1)
            )
        return self.vit.forward_head(self.vit.norm(tokens))


def test_rollout_does_not_flow_through_prompts_that_each_layer_replaces():
    module = lively(Prompted())
    trace = vitviz.load(module, **GIVEN).trace(PICTURE)
    vector = torch.eye(19)[0]
    for weights in timm_attention(module, trace.input)[0][::-1]:
        vector = (vector + vector @ weights[0].mean(0).detach()) / 2
        vector[1:3] = 0
    np.testing.assert_allclose(vitviz.rollout(trace), vector[3:].view(4, 4), atol=1e-6)
    assert list(trace.layers[2].keys.extras) == ["CLS", "prompt 0 of layer 2", "prompt 1 of layer 2"]


class Attends(nn.Module):
    def __init__(self, attend, inner=None):
        super().__init__()
        self.attend, self.inner = attend, inner or Attention("fused")

    def forward(self, tokens, **_):
        return self.attend(self.inner, tokens)


def with_attention(attend, inner=None):
    module = small_vit(embed_dim=32, num_heads=2)
    module.blocks[1].attn = Attends(attend, inner)
    return lively(module)


def split(inner, tokens):
    return inner.qkv(tokens).unflatten(-1, (3, 2, 16)).permute(2, 0, 3, 1, 4)


def joined(inner, mixed):
    return inner.proj(mixed.transpose(1, 2).flatten(2))


def test_gradient_checkpointing_changes_nothing():
    plain = vitviz.load(with_attention(lambda inner, tokens: inner(tokens)))
    model = vitviz.load(with_attention(lambda inner, tokens: checkpoint(inner, tokens, use_reentrant=False)))
    np.testing.assert_array_equal(model.trace(PICTURE).attention(2), plain.trace(PICTURE).attention(2))
    for method in ("libra", "gradient_rollout"):
        np.testing.assert_allclose(*(vitviz.explain(one, PICTURE, method=method) for one in (model, plain)), atol=1e-6)


@pytest.mark.xfail(torch.__version__ < "2.11", reason="torch 2.7 ends in an error of its own compiler")
def test_flex_attention_is_refused_by_name():
    with pytest.raises(vitviz.VitvizError, match="flex_attention"):
        vitviz.load(with_attention(lambda inner, tokens: joined(inner, flex_attention(*split(inner, tokens)))))


def test_a_learned_key_is_an_extra_token():
    inner, kept = nn.MultiheadAttention(32, 2, add_bias_kv=True, batch_first=True), []

    def attend(inner, tokens):
        output, weights = inner(tokens, tokens, tokens, average_attn_weights=False)
        kept.append(weights[0].detach())
        return output

    trace = vitviz.load(with_attention(attend, inner)).trace(PICTURE)
    np.testing.assert_allclose(trace.maps(1, (0, 1)), kept[-1][:, 2, 1:17].view(2, 4, 4), atol=1e-6)
    on_extras = kept[-1][:, 1:, [0, 17]].sum(-1).mean(-1)
    np.testing.assert_allclose(vitviz.head_stats(trace)["extra_share"][2:4], on_extras, atol=1e-5)


def test_a_fully_masked_row_attends_to_nothing():
    mask = torch.ones(17, 17, dtype=torch.bool)
    mask[3] = False
    module = with_attention(lambda inner, x: joined(inner, F.scaled_dot_product_attention(*split(inner, x), mask)))
    model = vitviz.load(module)
    trace = model.trace(PICTURE)
    np.testing.assert_allclose(trace.logits, module(torch.tensor(trace.input)[None])[0].detach(), atol=1e-4)
    np.testing.assert_allclose(trace.attention(1).sum(-1), np.tile(mask[:, 0], (2, 1)), atol=1e-5)
    entropy = torch.special.entr(torch.tensor(trace.attention(1)))[:, 1:].sum((1, 2)) / 15
    np.testing.assert_allclose(vitviz.survey(model, [PICTURE])["entropy"][2:4], entropy, atol=1e-4)


def test_a_peft_wrapper_keeps_its_models_labels_and_preprocessing(tmp_path):
    lively(hf.ViTForImageClassification(hf.ViTConfig(**HF, id2label=dict(enumerate("abc"))))).save_pretrained(tmp_path)
    (processor := hf.ViTImageProcessorPil(size={"height": 64, "width": 64}, image_mean=0.3)).save_pretrained(tmp_path)
    config = peft.LoraConfig(target_modules=["q_proj", "query"], init_lora_weights=False)
    module = peft.get_peft_model(hf.ViTForImageClassification.from_pretrained(tmp_path), config).eval()
    trace = vitviz.load(module).trace(PICTURE)
    assert trace.labels == tuple("abc")
    np.testing.assert_allclose(
        trace.logits, module(**processor(PICTURE, return_tensors="pt")).logits[0].detach(), atol=1e-4
    )


def test_a_module_that_resizes_its_own_input_is_left_to():
    module = small_vit()
    module.register_forward_pre_hook(lambda _, inputs: F.interpolate(inputs[0], 64, mode="bilinear"))
    trace = vitviz.load(nn.Sequential(module), **GIVEN).trace(PICTURE, size=(32, 128))
    assert (trace.grid, trace.box) == ((4, 4), pytest.approx((0, 0, 90, 70), abs=1))
    np.testing.assert_allclose(trace.logits, module(torch.tensor(trace.input)[None])[0].detach(), atol=1e-4)


def test_edits_to_a_modules_parts_are_followed():
    model = vitviz.load(small_vit(depth=4), labels=list("abcdefg"))
    model.module.global_pool, model.module.blocks = "avg", model.module.blocks[:2]
    model.module.reset_classifier(5)
    trace = model.trace(PICTURE)
    assert (trace.depth, trace.readout.name, trace.labels[-1]) == (2, "mean of patches", "class 4")
    np.testing.assert_allclose(trace.maps(1), PLAIN.attention(1)[:, 1:, 1:].mean(1).reshape(3, 4, 4), atol=1e-5)


def rotated(part):
    pairs = torch.view_as_complex(part.unflatten(-1, (-1, 2)).contiguous())
    return torch.view_as_real(pairs * torch.polar(torch.ones(17, 8), torch.arange(136.0).view(17, 8))).flatten(-2)


def with_complex_rotations(inner, tokens):
    query, key, value = split(inner, tokens)
    return joined(inner, F.scaled_dot_product_attention(rotated(query), rotated(key), value))


def with_weights_to_look_at(inner, tokens):
    query, key, value = split(inner, tokens)
    inner.looked_at = (query @ key.mT / 4).softmax(-1)
    return joined(inner, F.scaled_dot_product_attention(query, key, value))


def with_the_best_expert(inner, tokens):
    experts = inner.qkv(mixed := inner(tokens)).unflatten(-1, (3, 32))
    return experts.gather(2, mixed[..., :3].argmax(-1)[..., None, None].expand(-1, -1, 1, 32))[:, :, 0]


def with_all_experts(inner, tokens):
    mixed = inner(tokens)
    return torch.einsum("bne,bned->bnd", mixed[..., :3].softmax(-1), inner.qkv(mixed).unflatten(-1, (3, 32)))


@pytest.mark.parametrize(
    "attend",
    [
        with_complex_rotations,
        with_weights_to_look_at,
        with_the_best_expert,
        with_all_experts,
        lambda inner, tokens: inner(F.glu(inner.qkv(tokens)[..., :64])),
        lambda inner, tokens: inner(tokens.mT.contiguous().transpose_(1, 2)),
        lambda inner, tokens: inner(torch.fft.fft(tokens, norm="ortho").real),
    ],
)
def test_what_leaves_the_tokens_in_place_keeps_every_layer(attend):
    module = with_attention(attend)
    trace = vitviz.load(module).trace(PICTURE)
    expected = eager(module, trace.input)[0][-1][0, :, 0, 1:].view(2, 4, 4)
    assert trace.grids == ((4, 4),) * 3
    np.testing.assert_allclose(trace.maps(2), expected, atol=1e-4)


@pytest.mark.parametrize(
    "change", [lambda tokens: tokens.int().float(), lambda tokens: tokens + torch.fft.fft(tokens, dim=1).real]
)
def test_layers_that_cannot_be_located_never_just_vanish(change):
    with pytest.raises(vitviz.VitvizError, match=r"cannot follow|one cell of a grid"):
        vitviz.load(changed_before(2, change))


@pytest.mark.parametrize(
    ("pool", "centres"),
    [
        (lambda grid: F.interpolate(grid, scale_factor=0.5, mode="bilinear"), [16, 48]),
        (lambda grid: F.adaptive_avg_pool2d(grid, 3), [16, 32, 48]),
        (lambda grid: F.adaptive_avg_pool2d(grid, 7), [8, 16, 24, 32, 40, 48, 56]),
    ],
)
def test_resampled_keys_sit_at_the_centres_of_what_they_read(pool, centres):
    def attend(inner, tokens):
        pooled = pool(tokens[:, 1:].mT.unflatten(2, (4, 4))).flatten(2).mT
        return joined(inner, F.scaled_dot_product_attention(split(inner, tokens)[0], *split(inner, pooled)[1:]))

    grid = vitviz.load(with_attention(attend)).trace(PICTURE).layers[1].keys.grid
    np.testing.assert_allclose(grid.centres(), [(y, x) for y in centres for x in centres])


def test_a_grid_whose_first_cell_is_cut_short_starts_before_the_picture():
    count, pitch, origin, _ = _along(first=np.array([0, 5, 13, 21]), last=np.array([4, 12, 20, 28]))
    assert (count, pitch, origin) == (4, 8, -3)

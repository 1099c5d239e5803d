"""A small model of each family, with what is known of it from its paper and its code."""

from collections.abc import Callable
from dataclasses import dataclass, field

import open_clip
import timm
import torch
import torchvision
import transformers as hf
import vit_pytorch
from handmade import Handmade
from support import lively, small_vit, timm_attention
from vit_pytorch import simple_vit_with_register_tokens

REGISTERS = [f"register {number}" for number in range(4)]
HF = {
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 64,
    "image_size": 64,
    "patch_size": 16,
}
TEXT = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 3, "intermediate_size": 16}
GIVEN = {"mean": 0.5, "std": 0.5}


def small_detr(**options):
    backbone = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8, 16], depths=[1, 1, 1], out_features=["stage3"])
    sizes = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    return lively(hf.DetrForObjectDetection(hf.DetrConfig(backbone_config=backbone, num_queries=6, **sizes | options)))


def from_timm(module, pixels):
    return timm_attention(module, pixels)


def from_transformers(module, pixels):
    if hasattr(module, "text_model"):
        module = module.vision_model
    options = {}
    if module.config.model_type == "vit_mae":
        module.config.mask_ratio, options = 0.0, {"noise": torch.arange(16.0)[None]}
    module.config._attn_implementation = "eager"
    for part in module.modules():
        if type(part).__name__ == "BeitSdpaSelfAttention":  # older BEiTs choose their attention as they are built
            part.__class__ = type(part).__base__
    result = module(pixel_values=pixels, output_attentions=True, **options)
    return result.attentions, result.get("logits")


def from_multihead(module, pixels):
    found = []

    def again(part, args, kwargs):
        found.append(part.forward(*args, **kwargs | {"need_weights": True, "average_attn_weights": False})[1])

    for part in module.modules():
        if isinstance(part, torch.nn.MultiheadAttention):
            part.register_forward_pre_hook(again, with_kwargs=True)
    return found, module(pixels)


def from_projections(module, pixels):
    """The textbook formula, on the output of each block's qkv layer."""
    found = []

    def textbook(_, __, qkv):
        query, key, _ = qkv.unflatten(-1, (3, 3, 16)).permute(2, 0, 3, 1, 4)
        found.append((query @ key.mT / 4).softmax(-1))

    for name, part in module.named_modules():
        if name.endswith(("to_qkv", "attn.qkv")):
            part.register_forward_hook(textbook)
    return found, module(pixels)


def from_open_clip(module, pixels):
    found = []

    def textbook(part, args, kwargs):
        qkv = torch.nn.functional.linear(args[0], part.in_proj_weight, part.in_proj_bias)
        query, key, _ = qkv.unflatten(-1, (3, 3, 16)).permute(2, 0, 3, 1, 4)
        found.append((query @ key.mT / 4).softmax(-1))

    for block in module.transformer.resblocks:
        block.attn.register_forward_pre_hook(textbook, with_kwargs=True)
    return found, module(pixels)


def from_kept(module, pixels):
    output = module(pixels)
    return [attention.kept for attention in module.attentions], output


@dataclass
class Family:
    build: Callable
    own_attention: Callable
    extras: list = field(default_factory=lambda: ["CLS"])
    readout: str = "CLS"
    classifies: bool = True
    grid: tuple = (4, 4)
    options: dict = field(default_factory=dict)

    def module(self):
        return lively(self.build())


def timm_family(name, *facts, arch=None, **more):
    return Family(lambda: small_vit(name, **arch or {}), from_timm, *facts, **more)


def hf_family(kind, config, *facts, arch=None, **more):
    return Family(
        lambda: getattr(hf, kind)(getattr(hf, config)(**HF | (arch or {}))), from_transformers, *facts, **more
    )


def handmade(*facts, grid=(4, 6), **switches):
    options = GIVEN | {"size": switches.get("size", (32, 48))}
    return Family(lambda: Handmade(**switches), from_kept, *facts, grid=grid, options=options)


def hybrid():
    return timm.create_model("vit_tiny_r_s16_p8_224", img_size=128, embed_dim=48, depth=2, num_classes=7)


def resnet_hybrid():
    return timm.create_model("vit_small_r26_s32_224", img_size=128, embed_dim=48, depth=2, num_classes=7)


LUCID = {
    "image_size": 64,
    "patch_size": 16,
    "num_classes": 7,
    "dim": 48,
    "depth": 2,
    "heads": 3,
    "dim_head": 16,
    "mlp_dim": 64,
}
MEAN = "mean of patches"

FAMILIES = {
    "timm vit": timm_family("vit_tiny_patch16_224"),
    "timm deit distilled": timm_family(
        "deit_tiny_distilled_patch16_224", ["CLS", "distillation"], "mean of CLS and distillation"
    ),
    "timm dino": timm_family("vit_small_patch16_224.dino", arch={"num_classes": 0}, classifies=False),
    "timm dinov2 registers": timm_family("vit_small_patch14_reg4_dinov2", ["CLS", *REGISTERS], arch={"img_size": 56}),
    "timm dinov3": timm_family("vit_small_patch16_dinov3", ["CLS", *REGISTERS], MEAN),
    "timm eva02": timm_family("eva02_tiny_patch14_224", ["CLS"], MEAN, arch={"img_size": 56}),
    "timm beit": timm_family("beit_base_patch16_224", ["CLS"], MEAN),
    "timm clip": timm_family("vit_base_patch16_clip_quickgelu_224"),
    "timm clip tower": timm_family("vit_base_patch16_clip_224.openai", arch={"num_classes": 512}, classifies=False),
    "timm siglip": timm_family("vit_base_patch16_siglip_224", [], "attention pooling"),
    "timm mae": timm_family("vit_base_patch16_224.mae", arch={"num_classes": 0}, classifies=False),
    "timm average pooled": timm_family("vit_medium_patch16_gap_256", [], MEAN),
    "timm registers, no CLS": timm_family("vit_wee_patch16_reg1_gap_256", REGISTERS[:1], MEAN),
    "timm no pooling": timm_family(
        "vit_tiny_patch16_224", arch={"global_pool": "", "num_classes": 0}, classifies=False
    ),
    "timm one channel, oblong patches": timm_family(
        "vit_tiny_patch16_224", arch={"in_chans": 1, "patch_size": (16, 8)}, grid=(4, 8)
    ),
    "timm conv stem": Family(hybrid, from_timm),
    "timm resnet hybrid": Family(resnet_hybrid, from_timm),
    "hf vit": hf_family("ViTForImageClassification", "ViTConfig"),
    "hf vit backbone": hf_family("ViTModel", "ViTConfig", classifies=False),
    "hf deit": hf_family(
        "DeiTForImageClassificationWithTeacher", "DeiTConfig", ["CLS", "distillation"], "mean of CLS and distillation"
    ),
    "hf beit": hf_family(
        "BeitForImageClassification", "BeitConfig", ["CLS"], MEAN, arch={"use_relative_position_bias": True}
    ),
    "hf dinov2": hf_family(
        "Dinov2ForImageClassification", "Dinov2Config", ["CLS"], "CLS + mean of patches", arch={"use_swiglu_ffn": True}
    ),
    "hf dinov2 registers": hf_family(
        "Dinov2WithRegistersModel", "Dinov2WithRegistersConfig", ["CLS", *REGISTERS], classifies=False
    ),
    "hf dinov3": hf_family(
        "DINOv3ViTModel", "DINOv3ViTConfig", ["CLS", *REGISTERS], arch={"num_register_tokens": 4}, classifies=False
    ),
    "hf mae": hf_family("ViTMAEModel", "ViTMAEConfig", classifies=False),
    "hf clip tower": hf_family("CLIPVisionModelWithProjection", "CLIPVisionConfig", classifies=False),
    "hf clip": Family(
        lambda: hf.CLIPModel(hf.CLIPConfig(vision_config=HF, text_config=TEXT)), from_transformers, classifies=False
    ),
    "hf siglip tower": hf_family("SiglipVisionModel", "SiglipVisionConfig", [], "attention pooling", classifies=False),
    "torchvision": Family(
        lambda: torchvision.models.VisionTransformer(64, 16, 2, 3, 48, 64, num_classes=7), from_multihead
    ),
    "open_clip": Family(
        lambda: open_clip.transformer.VisionTransformer(64, 16, 48, 2, 3, 2.0), from_open_clip, classifies=False
    ),
    "vit-pytorch": Family(lambda: vit_pytorch.ViT(**LUCID), from_projections, options=GIVEN | {"size": 64}),
    "vit-pytorch registers last": Family(
        lambda: simple_vit_with_register_tokens.SimpleViT(**LUCID),
        from_projections,
        REGISTERS,
        MEAN,
        options=GIVEN | {"size": 64},
    ),
    **{f"handmade {style}": handmade(style=style) for style in ("plain", "fused", "einsum", "bmm", "loop", "causal")},
    "handmade by columns": handmade(order="columns"),
    "handmade CLS last": handmade(cls_last=True),
    "handmade mean of all": handmade(["CLS"], "mean of tokens", pool="all"),
    "handmade frozen backbone": handmade(pool="frozen"),
    "handmade grey, oblong patches": handmade(channels=1, patch=(4, 16), grid=(8, 3)),
}

"""Weights under their authors' names, given the names that timm's architectures expect."""

import re
from collections.abc import Callable, Mapping

import torch
from einops import rearrange

from vitviz.models.checkpoints.reading import Checkpoint, Weights

CLIP = {
    r"^conv1\.": "patch_embed.proj.",
    r"^class_embedding$": "cls_token",
    r"^positional_embedding$": "pos_embed",
    r"^ln_pre\.": "norm_pre.",
    r"^ln_post\.": "norm.",
    r"^proj$": "visual_projection",
    r"^transformer\.resblocks\.": "blocks.",
    r"\.ln_(\d)\.": r".norm\1.",
    r"\.ls_(\d)\.": r".ls\1.",
    r"\.in_proj_": ".qkv.",
    r"\.out_proj\.": ".proj.",
    r"\.c_fc\.": ".fc1.",
    r"\.c_proj\.": ".fc2.",
}
TORCHVISION = {
    r"^conv_proj\.": "patch_embed.proj.",
    r"^class_token$": "cls_token",
    r"^encoder\.pos_embedding$": "pos_embed",
    r"^encoder\.ln\.": "norm.",
    r"^heads\.(head|pre_logits)\.": r"\1.",
    r"^heads\.": "head.",
    r"^encoder\.layers\.encoder_layer_": "blocks.",
    r"\.ln_(\d)\.": r".norm\1.",
    r"\.self_attention\.in_proj_": ".attn.qkv.",
    r"\.self_attention\.out_proj\.": ".attn.proj.",
    r"\.mlp\.(0|linear_1)\.": ".mlp.fc1.",
    r"\.mlp\.(3|linear_2)\.": ".mlp.fc2.",
}
DINOV3 = {
    r"^storage_tokens$": "reg_token",
    r"^rope_embed\.": "rope.",
    r"\.ls(\d)\.gamma$": r".gamma_\1",
    r"\.mlp\.w1\.": ".mlp.fc1_g.",
    r"\.mlp\.w2\.": ".mlp.fc1_x.",
    r"\.mlp\.w3\.": ".mlp.fc2.",
}
FLAX = {
    r"^embedding/": "patch_embed/proj/",
    r"^cls$": "cls_token",
    r"^Transformer/posembed_input/pos_embedding$": "pos_embed",
    r"^Transformer/encoder_norm/": "norm/",
    r"^Transformer/encoderblock_": "blocks/",
    r"/LayerNorm_0/": "/norm1/",
    r"/LayerNorm_2/": "/norm2/",
    r"/MultiHeadDotProductAttention_1/": "/attn/",
    r"/out/": "/proj/",
    r"/MlpBlock_3/Dense_0/": "/mlp/fc1/",
    r"/MlpBlock_3/Dense_1/": "/mlp/fc2/",
    r"/(kernel|scale)$": "/weight",
    r"/": ".",
}


def in_timms_names(checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint's weights alone."""
    return Checkpoint(checkpoint.name, {path: _translated(group) for path, group in checkpoint.state_dicts.items()})


def _translated(weights: Weights) -> Weights:
    # DINOv2 groups its blocks into chunks, and keeps each one's own number.
    weights = _renamed(weights, {r"(^|\.)blocks\.\d+\.(\d+\.(norm[12]|attn|ls[12]|mlp)\.)": r"\1blocks.\2"})
    for telling_key, translate in LAYOUTS.items():
        for prefix in [key.removesuffix(telling_key) for key in weights if key.endswith(telling_key)]:
            own = {key.removeprefix(prefix): weights.pop(key) for key in list(weights) if key.startswith(prefix)}
            weights |= {("" if "/" in prefix else prefix) + key: weight for key, weight in translate(own).items()}
    return weights


def _renamed(weights: Weights, patterns: Mapping[str, str]) -> Weights:
    for old, new in patterns.items():
        weights = {re.sub(old, new, key): weight for key, weight in weights.items()}
    return weights


def _from_clip(weights: Weights) -> Weights:
    weights = _renamed(weights, CLIP)
    return weights | {key: weights[key].reshape(1, -1, weights[key].shape[-1]) for key in ("cls_token", "pos_embed")}


def _from_dinov3(weights: Weights) -> Weights:
    """Its mask switches parts of the joint bias off. timm keeps three biases, or none."""
    unused_in_evaluation = ("mask_token", "local_cls_norm.")
    weights = {key: w for key, w in _renamed(weights, DINOV3).items() if not key.startswith(unused_in_evaluation)}
    for attention in [key.removesuffix("qkv.bias") for key in weights if key.endswith("qkv.bias")]:
        bias = weights.pop(f"{attention}qkv.bias") * weights.pop(f"{attention}qkv.bias_mask", 1)
        weights |= {f"{attention}{name}_bias": part for name, part in zip("qkv", bias.chunk(3), strict=True)}
    return weights


def _from_flax(weights: Weights) -> Weights:
    """Flax keeps a layer's outputs last, and attention's heads as an axis."""
    weights = _renamed(weights, FLAX)
    for attention in [key.removesuffix("query.weight") for key in weights if key.endswith(".query.weight")]:
        for kind in ("weight", "bias"):
            parts = [weights.pop(f"{attention}{name}.{kind}").flatten(-2) for name in ("query", "key", "value")]
            weights[f"{attention}qkv.{kind}"] = torch.cat(parts, -1)
        weights[f"{attention}proj.weight"] = weights[f"{attention}proj.weight"].flatten(0, 1)
    turned = {2: "input output -> output input", 4: "y x input output -> output input y x"}
    return {key: rearrange(w, turned[w.ndim]).contiguous() if w.ndim in turned else w for key, w in weights.items()}


LAYOUTS: dict[str, Callable[[Weights], Weights]] = {
    "transformer.resblocks.0.ln_1.weight": lambda own: _from_clip(own) if "class_embedding" in own else own,
    "encoder.layers.encoder_layer_0.ln_1.weight": lambda own: _renamed(own, TORCHVISION),
    "rope_embed.periods": _from_dinov3,
    "Transformer/encoder_norm/scale": _from_flax,
}

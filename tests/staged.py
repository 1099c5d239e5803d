"""Small models whose layers have tokens of their own, and their eager attention put on the grid by hand."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import timm
import torch
import torchvision
import transformers as hf
from support import lively

PAD = -1


def cells(rows, cols):
    return np.arange(rows * cols).reshape(rows, cols)


def windows(rows, cols, side, shift=0, *, pads_first=True):
    """[window, slot] → cell. The grid is padded below and to the right, rolled up and to the left, and cut."""

    def padded(grid):
        return np.pad(grid, [(0, -rows % side), (0, -cols % side)], constant_values=PAD)

    grid = cells(rows, cols)
    grid = np.roll(padded(grid), -shift, (0, 1)) if pads_first else padded(np.roll(grid, -shift, (0, 1)))
    return grid.reshape(len(grid) // side, side, -1, side).transpose(0, 2, 1, 3).reshape(-1, side * side)


def whole(rows, cols):
    return cells(rows, cols).reshape(1, -1)


def unrolled(side, halvings):
    """Hiera's order: the finest choice of a 2×2 quarter comes first, and the mask unit last."""
    if not halvings:
        return cells(side, side).ravel()
    rows, cols = np.divmod(unrolled(side // 2, halvings - 1), side // 2)
    return np.concatenate([(2 * rows + down) * side + 2 * cols + across for down in (0, 1) for across in (0, 1)])


def mask_units(side, halvings):
    return unrolled(side, halvings).reshape(4**halvings, -1).T


def on_grid(weights, queries, keys):
    """[window, head, slot, slot] → [head, query cell, key cell]"""
    weights = weights.detach().numpy().reshape(len(queries), -1, *weights.shape[-2:])
    dense = np.zeros((weights.shape[1], queries.max() + 2, keys.max() + 2), np.float32)
    for own, rows, columns in zip(weights, queries, keys, strict=True):
        dense[:, rows[:, None], columns] = own
    return dense[:, :-1, :-1]


class Softmaxes(torch.overrides.TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if func.__name__ == "softmax":
            self.found.append(result)
        return result


def eager(module, pixels):
    """(each softmax of the library's unfused path, the output)"""
    for part in module.modules():
        if hasattr(part, "fused_attn"):
            part.fused_attn = False
        if hasattr(part, "config"):
            part.config._attn_implementation = "eager"
        if type(part).__name__ == "SamVisionSdpaAttention":
            part.__class__ = type(part).__mro__[1]
    with torch.no_grad(), Softmaxes() as softmaxes:
        output = module(torch.tensor(pixels)[None])
    return softmaxes.found, output


@dataclass
class Staged:
    build: Callable
    slots: list
    """For each layer, [window, slot] → cell: of its queries and keys, or of both."""
    grids: list
    options: dict = field(default_factory=dict)
    other_size: tuple | None = None

    def module(self):
        return lively(self.build())


def swin(rows, cols, side, **order):
    stages = [(rows, cols), (-(-rows // 2), -(-cols // 2))]
    slots = [windows(*grid, side, shift, **order) for grid in stages for shift in (0, side // 2)]
    return {"slots": slots, "grids": [grid for grid in stages for _ in range(2)]}


SWIN = {"embed_dim": 16, "depths": [2, 2], "num_heads": [2, 4]}
POOLED = {"slots": [(whole(16, 16), whole(4, 4)), (whole(8, 8), whole(4, 4))], "grids": [(4, 4), (4, 4)]}
SAM = {"slots": [windows(8, 8, 3), whole(8, 8)], "grids": [(8, 8)] * 2}
HIERA = {
    "slots": [mask_units(16, 2), (mask_units(8, 1), mask_units(16, 2)), (whole(4, 4), unrolled(8, 1)[None])],
    "grids": [(16, 16), (16, 16), (8, 8)],
}
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 64, "patch_size": 8}


def from_timm(name, **options):
    return lambda: timm.create_model(name, num_classes=5, **options)


def from_hf(kind, config, **options):
    return lambda: getattr(hf, kind)(getattr(hf, config)(**options))


STAGED = {
    "timm swin": Staged(
        from_timm("swin_tiny_patch4_window7_224", img_size=64, window_size=4, **SWIN),
        **swin(16, 16, 4),
        other_size=(96, 128),
    ),
    "timm swin, padded": Staged(
        from_timm("swin_tiny_patch4_window7_224", img_size=(56, 72), window_size=4, **SWIN),
        **swin(14, 18, 4, pads_first=False),
    ),
    "timm swinv2": Staged(
        from_timm("swinv2_tiny_window8_256", img_size=64, window_size=4, **SWIN),
        **swin(16, 16, 4),
        other_size=(96, 128),
    ),
    "hf swin, padded": Staged(
        from_hf("SwinForImageClassification", "SwinConfig", image_size=60, window_size=4, **SWIN),
        **swin(15, 15, 4),
        other_size=(96, 128),
    ),
    "hf swinv2": Staged(
        from_hf("Swinv2ForImageClassification", "Swinv2Config", image_size=64, window_size=4, **SWIN), **swin(16, 16, 4)
    ),
    "torchvision swin, padded": Staged(
        lambda: torchvision.models.SwinTransformer([4, 4], window_size=[4, 4], num_classes=5, **SWIN),
        **swin(14, 18, 4),
        options={"size": (56, 72)},
        other_size=(96, 128),
    ),
    "torchvision swinv2": Staged(
        lambda: torchvision.models.SwinTransformer(
            [4, 4],
            window_size=[4, 4],
            num_classes=5,
            block=torchvision.models.swin_transformer.SwinTransformerBlockV2,
            **SWIN,
        ),
        **swin(16, 16, 4),
        options={"size": 64},
    ),
    "hf sam": Staged(
        from_hf(
            "SamVisionModel",
            "SamVisionConfig",
            window_size=3,
            global_attn_indexes=[1],
            output_channels=8,
            mlp_dim=32,
            **SMALL,
        ),
        **SAM,
    ),
    "timm sam": Staged(
        from_timm(
            "samvit_base_patch16",
            img_size=64,
            patch_size=8,
            embed_dim=32,
            depth=2,
            num_heads=2,
            window_size=3,
            global_attn_indexes=[1],
        ),
        **SAM,
    ),
    "hf vitdet": Staged(
        from_hf(
            "VitDetModel",
            "VitDetConfig",
            window_size=3,
            window_block_indices=[0],
            use_relative_position_embeddings=True,
            residual_block_indices=[0],
            pretrain_image_size=64,
            **SMALL,
        ),
        **SAM,
    ),
    "timm pvt": Staged(
        from_timm(
            "pvt_v2_b0",
            depths=(1, 1),
            embed_dims=(16, 32),
            num_heads=(1, 2),
            sr_ratios=(4, 2),
            mlp_ratios=(2, 2),
            pretrained_cfg_overlay={"input_size": (3, 64, 64)},
        ),
        **POOLED,
        other_size=(96, 128),
    ),
    "hf segformer": Staged(
        from_hf(
            "SegformerForSemanticSegmentation",
            "SegformerConfig",
            image_size=64,
            num_encoder_blocks=2,
            depths=[1, 1],
            sr_ratios=[4, 2],
            hidden_sizes=[16, 32],
            patch_sizes=[7, 3],
            strides=[4, 2],
            num_attention_heads=[1, 2],
            mlp_ratios=[2, 2],
            decoder_hidden_size=8,
        ),
        **POOLED,
        other_size=(96, 128),
    ),
    "timm hiera": Staged(
        from_timm(
            "hiera_tiny_224",
            img_size=(64, 64),
            embed_dim=16,
            stages=(1, 1, 1),
            q_pool=2,
            mask_unit_size=(4, 4),
            mask_unit_attn=(True, False, False),
        ),
        **HIERA,
        options={"size": 64},
    ),
}

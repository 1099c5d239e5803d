"""Small models of clips, volumes and spectrograms, and their attention obtained without vitviz."""

import copy
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
import transformers
from support import lively

import vitviz

SMALL = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 32, "num_labels": 5}
CLIP = SMALL | {"image_size": 48, "num_frames": 8}


def videomae():
    return transformers.VideoMAEForVideoClassification(transformers.VideoMAEConfig(**CLIP))


def vivit():
    return transformers.VivitForVideoClassification(transformers.VivitConfig(**CLIP))


def timesformer(kind="divided_space_time"):
    return transformers.TimesformerForVideoClassification(transformers.TimesformerConfig(**CLIP, attention_type=kind))


def ast():
    return transformers.ASTForAudioClassification(transformers.ASTConfig(**SMALL, num_mel_bins=48, max_length=76))


def monai_vit(embedding="conv", channels=1):
    from monai.networks.nets import ViT

    sizes = {"img_size": (16, 32, 24), "patch_size": (4, 8, 8), "hidden_size": 24, "mlp_dim": 32, "num_layers": 2}
    return ViT(
        channels, **sizes, num_heads=3, proj_type=embedding, classification=True, num_classes=5, post_activation=""
    )


@dataclass(frozen=True)
class Medium:
    build: object
    shape: tuple
    grid: tuple
    pitch: tuple


MEDIA = {
    "videomae": Medium(videomae, (3, 8, 48, 48), (4, 3, 3), (2, 16, 16)),
    "vivit": Medium(vivit, (3, 8, 48, 48), (4, 3, 3), (2, 16, 16)),
    "timesformer": Medium(timesformer, (3, 8, 48, 48), (8, 3, 3), (1, 16, 16)),
    "timesformer, joint": Medium(lambda: timesformer("joint_space_time"), (3, 8, 48, 48), (8, 3, 3), (1, 16, 16)),
    "monai": Medium(monai_vit, (1, 16, 32, 24), (4, 4, 3), (4, 8, 8)),
    "monai, four bands": Medium(lambda: monai_vit("perceptron", 4), (4, 16, 32, 24), (4, 4, 3), (4, 8, 8)),
}


@cache
def built(name):
    """(module, model)"""
    module = lively(ast() if name == "ast" else MEDIA[name].build())
    return module, vitviz.load(module, size=MEDIA[name].shape[1:] if "monai" in name else None)


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@torch.no_grad()
def own_attention(module, values):
    """(the library's weights for each attention, [batch, head, query, key]; its logits), for [channel, slice, y, x]."""
    module, values = copy.deepcopy(module), torch.tensor(values)
    if not isinstance(module, transformers.PreTrainedModel):
        for block in module.blocks:
            block.attn.save_attn = True
        logits = module(values[None])[0]
        return [block.attn.att_mat.numpy() for block in module.blocks], logits[0].numpy()
    if module.config.model_type == "timesformer":  # it returns no weights of its attention in time
        found = []
        for name, part in module.named_modules():
            if name.endswith("attn_drop"):
                part.register_forward_hook(lambda _, inputs, __: found.append(inputs[0].numpy()))
        return found, module(values.transpose(0, 1)[None]).logits[0].numpy()
    module.set_attn_implementation("eager")
    output = module(values if values.ndim == 3 else values.transpose(0, 1)[None], output_attentions=True)
    return [weights.numpy() for weights in output.attentions], output.logits[0].numpy()

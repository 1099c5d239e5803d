"""Small CLIPs and SigLIPs of both libraries."""

import json
import string

import numpy as np
import open_clip
import safetensors.torch
import torch
import transformers as hf
from families import HF
from support import lively, noise_picture

import vitviz

PHRASES = ["a dog, asleep", "a cat", "two birds"]
PICTURE = noise_picture(90, 70)
LENGTH = 16
LETTERS = string.ascii_lowercase + ","
PIECES = [*LETTERS, *(f"{letter}</w>" for letter in LETTERS), "<|startoftext|>", "<|endoftext|>"]
TEXT = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 3, "intermediate_size": 16}
TEXT |= {"vocab_size": len(PIECES), "max_position_embeddings": LENGTH, "pad_token_id": len(PIECES) - 1}
TEXT |= {"bos_token_id": len(PIECES) - 2, "eos_token_id": len(PIECES) - 1}
OPEN_TEXT = {"context_length": LENGTH, "width": 24, "heads": 2, "layers": 1}
OPEN_CONFIGS = {
    "open clip": {
        "embed_dim": 20,
        "vision_cfg": {"image_size": 64, "patch_size": 16, "width": 48, "head_width": 16, "layers": 2},
        "text_cfg": OPEN_TEXT,
    },
    "open siglip": {
        "embed_dim": 20,
        "init_logit_bias": -10,
        "custom_text": True,
        "vision_cfg": {"image_size": 160, "timm_model_name": "test_vit3", "timm_pool": "map", "timm_proj": "linear"},
        "text_cfg": OPEN_TEXT
        | {"vocab_size": len(PIECES), "hf_tokenizer_name": "lab/vit", "no_causal_mask": True, "pool_type": "last"},
    },
}
KINDS = ["clip", "siglip", *OPEN_CONFIGS]


def letters():
    """A token for each letter."""
    return hf.CLIPTokenizer(vocab={piece: index for index, piece in enumerate(PIECES)}, merges=[])


def scaled(module):
    lively(module).logit_scale.data.fill_(2.5)
    if getattr(module, "logit_bias", None) is not None:
        module.logit_bias.data.fill_(-1.5)
    return module


class Saved:
    """A small model in a folder, and its logits as its library computes them."""

    def __init__(self, kind, folder):
        self.kind, self.folder = kind, folder
        letters().save_pretrained(folder)
        if kind in OPEN_CONFIGS:
            config = {"model_cfg": OPEN_CONFIGS[kind], "preprocess_cfg": {"mean": [0.1, 0.2, 0.3]}}
            (folder / "open_clip_config.json").write_text(json.dumps(config))
            self.module = scaled(open_clip.create_model(f"local-dir:{folder}"))
            safetensors.torch.save_file(self.module.state_dict(), folder / "open_clip_model.safetensors")
            self.tokenizer = open_clip.get_tokenizer(f"local-dir:{folder}")
        else:
            build, config = (hf.CLIPModel, hf.CLIPConfig) if kind == "clip" else (hf.SiglipModel, hf.SiglipConfig)
            self.module = scaled(build(config(vision_config=HF, text_config=TEXT)))
            self.module.save_pretrained(folder)
            self.tokenizer = letters()
        self.model = vitviz.load(folder)

    def logits(self, pixels, phrases, **options):
        pixels = torch.as_tensor(np.array(pixels)[None] if isinstance(pixels, np.ndarray) else pixels)
        if self.kind in OPEN_CONFIGS:
            return self.module.get_logits(pixels, self.tokenizer(phrases))[0][0].detach()
        padding = {"padding": True} if self.kind == "clip" else {"padding": "max_length", "max_length": LENGTH}
        text = self.tokenizer(phrases, return_tensors="pt", return_attention_mask=self.kind == "clip", **padding)
        return self.module(pixel_values=pixels, **text, **options).logits_per_image[0].detach()

    def assert_is(self, model, phrases=PHRASES):
        trace = model.trace(PICTURE)
        assert list(trace.labels) == phrases
        np.testing.assert_allclose(trace.logits, self.logits(trace.input, phrases), atol=1e-4)

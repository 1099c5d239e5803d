"""Windows, SAM, phrases, detectors and clips: vitviz's work on each, and the same by eager attention."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

import vitviz
from benchmarks.peers import Work, batches, eager

SWIN, SAM = "swin_tiny_patch4_window7_224", "facebook/sam-vit-base"
SIGLIP, DETR = "google/siglip-base-patch16-224", "facebook/detr-resnet-50"
SAM_QUERY = (20, 30)
PHRASES = ["a photo of an animal", "a photo of a tool"]


def recipe_swin_survey(batch: int) -> Work:
    """A shifted window's mask hides the keys that were wrapped around, so distances within a window are true ones."""
    module, prepare = eager(SWIN, None)
    cells = np.indices((7, 7)).reshape(2, -1).T
    distances = np.linalg.norm(cells[:, None] - cells, axis=-1).astype(np.float32)
    found: list[tuple[int, torch.Tensor]] = []
    for stage, layers in enumerate(module.layers):
        for block in layers.blocks:
            block.attn.attn_drop.register_forward_hook(
                lambda _, __, weights, pitch=4 * 2**stage: found.append((pitch, weights))
            )

    @torch.inference_mode()
    def work(paths: list[Path]) -> np.ndarray:
        total = np.zeros(())
        for pixels in batches(paths, prepare, batch):
            module(pixels)
            means = [pitch * (weights.numpy() * distances).sum(-1).mean((0, 2)) for pitch, weights in found]
            total = total + len(pixels) * np.concatenate(means)
            found.clear()
        return total / len(paths)

    return work


def our_sam() -> Work:
    model = vitviz.load(SAM, device="cpu")
    return lambda path: model.trace(path, features=False).maps(-1, SAM_QUERY)


def recipe_sam() -> Work:
    import transformers

    encoder = transformers.SamModel.from_pretrained(SAM, attn_implementation="eager").vision_encoder
    processor = transformers.AutoImageProcessor.from_pretrained(SAM, backend="pil")
    found: list[torch.Tensor] = []
    for layer in encoder.layers:
        layer.attn.register_forward_hook(lambda _, __, output: found.append(output[1]))

    @torch.inference_mode()
    def work(path: Path) -> np.ndarray:
        encoder(processor(Image.open(path).convert("RGB"), return_tensors="pt")["pixel_values"])
        maps = found[-1][:, np.ravel_multi_index(SAM_QUERY, (64, 64))].numpy().copy()
        found.clear()
        return maps

    return work


def our_phrases() -> Work:
    model = vitviz.load(SIGLIP, prompts=PHRASES, device="cpu")

    def work(path: Path) -> np.ndarray:
        trace = model.trace(path, features=False)
        return np.append(trace.attention(-1), trace.probabilities())

    return work


def recipe_phrases() -> Work:
    """The phrases are embedded once."""
    import transformers

    module = transformers.AutoModel.from_pretrained(SIGLIP, attn_implementation="eager").requires_grad_(False)
    processor = transformers.AutoImageProcessor.from_pretrained(SIGLIP, backend="pil")
    words = transformers.AutoTokenizer.from_pretrained(SIGLIP)(PHRASES, padding="max_length", return_tensors="pt")
    phrases = module.text_model(words["input_ids"]).pooler_output

    @torch.inference_mode()
    def work(path: Path) -> np.ndarray:
        pixels = processor(Image.open(path).convert("RGB"), return_tensors="pt")["pixel_values"]
        seen = module.vision_model(pixels, output_attentions=True)
        logits = torch.cosine_similarity(seen.pooler_output, phrases) * module.logit_scale.exp() + module.logit_bias
        return np.append(seen.attentions[-1].numpy(), logits.sigmoid().numpy())

    return work


def our_detector() -> Work:
    model = vitviz.load(DETR, device="cpu")
    return lambda path: model.trace(path, features=False).cross(-1)


def recipe_detector() -> Work:
    import transformers

    module = transformers.AutoModelForObjectDetection.from_pretrained(DETR, attn_implementation="eager")
    processor = transformers.AutoImageProcessor.from_pretrained(DETR, backend="pil")

    @torch.inference_mode()
    def work(path: Path) -> np.ndarray:
        inputs = processor(Image.open(path).convert("RGB"), return_tensors="pt")
        return module(**inputs, output_attentions=True).cross_attentions[-1].numpy()

    return work


def _videomae(attention: str) -> tuple[Any, Callable[[int], torch.Tensor]]:
    """Of the base size, with random weights; and a clip for each seed."""
    import transformers

    torch.manual_seed(0)
    module = transformers.VideoMAEForVideoClassification(transformers.VideoMAEConfig(attn_implementation=attention))
    return module.eval(), lambda seed: torch.randn(16, 3, 224, 224, generator=torch.Generator().manual_seed(seed))


def our_clip_rollout() -> Work:
    module, clip = _videomae("sdpa")
    model = vitviz.load(module, device="cpu")
    return lambda seed: vitviz.rollout(model.trace(clip(seed).transpose(0, 1), normalized=True))


def recipe_clip_rollout() -> Work:
    module, clip = _videomae("eager")

    @torch.inference_mode()
    def work(seed: int) -> np.ndarray:
        found = module(clip(seed)[None], output_attentions=True).attentions
        product = identity = torch.eye(found[0].shape[-1])
        for weights in found:
            product = (weights[0].mean(0) + identity) / 2 @ product
        return product.mean(0).numpy()

    return work

"""Which of timm's ViT-like architectures vitviz shows, with random weights: python -m benchmarks.sweep

Each is cut to two blocks, traced at its own size and at another, and checked against its own eager attention.
"""

import re
import sys
import warnings
from collections import defaultdict
from typing import Any

import numpy as np
import timm
import torch

import vitviz
from vitviz.core.windows import Windowed
from vitviz.errors import UnsupportedModelError, VitvizError

PLAIN = (
    "vision_transformer",
    "vision_transformer_hybrid",
    "vision_transformer_relpos",
    "deit",
    "beit",
    "eva",
    "naflexvit",
    "vitamin",
)
OTHERS = [
    "cait",
    "convit",
    "crossvit",
    "xcit",
    "pit",
    "tnt",
    "levit",
    "swin_transformer",
    "swin_transformer_v2",
    "twins",
    "pvt_v2",
    "mvitv2",
    "maxxvit",
    "hiera",
    "vision_transformer_sam",
    "volo",
    "visformer",
    "nest",
    "coat",
    "davit",
    "gcvit",
    "tiny_vit",
    "mobilevit",
    "efficientformer",
    "efficientformer_v2",
    "swin_transformer_v2_cr",
    "hieradet_sam2",
    "fastvit",
    "nextvit",
]
LARGEST = 130e6  # parameters, once cut
REASONS = {
    "after the softmax": "changes its weights after the softmax",
    "side by side": "several attentions side by side",
    "one cell of a grid": "tokens are not single cells",
    "across channels": "attends across channels, or linearly",
    "cannot follow": "its tokens cannot be followed",
    "No self-attention": "no plain self-attention",
}


def small(name: str, *, cut: bool) -> Any:
    with torch.device("meta"):
        outline = timm.create_model(name)
    options: dict[str, Any] = {}
    if cut:
        with torch.device("meta"):
            try:
                outline, options = timm.create_model(name, depth=2), {"depth": 2}
            except (TypeError, AssertionError):
                options = {}
    return timm.create_model(name, **options).eval() if sum(p.numel() for p in outline.parameters()) < LARGEST else None


class Softmaxes(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[torch.Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if func.__name__ == "softmax":
            self.found.append(result.flatten(0, -3))
        return result


def eager_attention(module: Any, pixels: np.ndarray) -> list[torch.Tensor]:
    for part in module.modules():
        if hasattr(part, "fused_attn"):
            part.fused_attn = False
    with torch.no_grad(), Softmaxes() as softmaxes:
        module(torch.tensor(pixels)[None])
    return softmaxes.found


def verdict(name: str, *, cut: bool) -> str:
    if (module := small(name, cut=cut)) is None:
        return "not run: too large"
    picture = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    try:
        model = vitviz.load(module, device="cpu")
        trace = model.trace(picture)
    except UnsupportedModelError as refusal:
        return "refused: " + next((why for words, why in REASONS.items() if words in str(refusal)), str(refusal))
    except VitvizError as error:
        return f"refused: {error}"
    try:
        model.trace(picture, size=(128, 192))
        result = "works"
    except VitvizError:
        result = "works, at its own size only"
    own = eager_attention(module, trace.input)
    found = [layer.attention for layer in trace.layers] + [layer.attention for layer in trace.cross_layers]
    if len(own) < trace.depth:
        return f"{result} (no eager attention to check against)"
    found = [one.within if isinstance(one, Windowed) else one for one in found]
    return result if all(np.allclose(a.weights(), b, atol=1e-4) for a, b in zip(found, own, strict=False)) else "WRONG"


def main(pattern: str = "") -> None:
    warnings.simplefilter("ignore")
    print("| timm module | Result | Count | Architectures |\n|---|---|---|---|")
    for family in (*PLAIN, *OTHERS):
        names = [name for name in timm.list_models(module=family) if re.search(pattern, name)]
        # Of those that differ only in resolution, the smallest.
        names = sorted({re.sub(r"_\d{3}$", "", name): name for name in sorted(names, reverse=True)}.values())
        if family in OTHERS:
            names = [
                name
                for name in names
                if re.search(r"tiny|_xxs|nano|_ti_|small|_s_|_b0|_l1|_d1|128|samvit_base|_s0|_sa12", name)
            ][:1]
        results = defaultdict(list)
        for name in names:
            results[verdict(name, cut=family in PLAIN)].append(name)
        for result, found in sorted(results.items(), key=lambda pair: -len(pair[1])):
            examples = ", ".join([f"`{name}`" for name in found[:3]] + (["…"] if len(found) > 3 else []))
            print(f"| {family} | {result} | {len(found)} | {examples} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

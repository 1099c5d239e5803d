"""Small models and pictures, and attention obtained without vitviz."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from vitviz.core.attention import Dense
from vitviz.core.grid import Grid, Scene
from vitviz.core.layer import Layer, Placement
from vitviz.core.tokens import Tokens
from vitviz.core.trace import Readout, Trace

ROOT = Path(__file__).parents[1]
ASSETS = ROOT / "assets"
SMALL = {"img_size": 64, "embed_dim": 48, "depth": 3, "num_heads": 3}


def python(code, *arguments, **environment):
    """Runs it in a new process. As in the command, the collector is spared its walks over torch's objects."""
    code = f"import atexit, gc; gc.set_threshold(200_000); atexit.register(gc.freeze)\n{code}"
    environment = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}"} | environment
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def printed_by(code, *arguments, **environment):
    result = python(code, *arguments, **environment)
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stdout.splitlines()


def lively(module, seed=0):
    """Fresh weights give near-uniform attention and zero heads, against which any mistake would pass."""
    dice = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, weight in module.named_parameters():
            noise = torch.randn(weight.shape, generator=dice)
            if weight.ndim > 1 and name.endswith(("weight", "proj")) and "embedding" not in name.split(".")[-2:][0]:
                weight.copy_(noise * 1.2 / weight[0].numel() ** 0.5)
            elif weight.ndim == 1 and "bias" not in name and "embedding" not in name:
                weight.copy_(1 + 0.1 * noise)
            else:
                weight.copy_(0.2 * noise)
    return module.eval()


def small_vit(name="vit_tiny_patch16_224", seed=0, **options):
    return lively(timm.create_model(name, **{"num_classes": 7} | SMALL | options), seed)


def noise_picture(width, height, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))


def as_bytes(image, kind="PNG", **options):
    stream = io.BytesIO()
    image.copy().save(stream, kind, **options)
    return stream.getvalue()


def timm_attention(module, pixels):
    """(weights for each layer, output) through timm's own unfused path, on the module itself."""
    found, undo = [], []
    for name, part in module.named_modules():
        if name.endswith(".attn.attn_drop"):
            undo.append(part.register_forward_hook(lambda _, inputs, __: found.append(inputs[0])).remove)
        elif name.endswith(".attn"):
            undo.append(lambda part=part, was=part.fused_attn: setattr(part, "fused_attn", was))
            part.fused_attn = False
    output = module(torch.as_tensor(np.array(pixels))[None] if isinstance(pixels, np.ndarray) else pixels)
    for step in undo:
        step()
    return found, output


def made_trace(matrices, grid, patch=16, image=None):
    """A trace of given weights, [layer][head, query, key], with CLS first."""
    count = grid[0] * grid[1] + 1
    tokens, size = (
        Tokens(Grid(grid, (patch, patch), (0, 0)), np.arange(-1, count - 1), {"CLS": 0}),
        (grid[0] * patch, grid[1] * patch),
    )
    image = image or Image.new("RGB", size[::-1], "grey")
    weights = [torch.as_tensor(np.asarray(matrix), dtype=torch.float32) for matrix in matrices]
    layers = tuple(Layer(Placement(tokens, tokens, len(heads)), Dense(heads)) for heads in weights)
    scene = Scene("made", image, image.size, np.zeros((3, *size)), (0, 0, *image.size), size)
    return Trace("Made", scene, layers, Readout("CLS", tokens, np.eye(1, count, dtype=np.float32)[0]))


def random_trace(layers, heads, grid, **options):
    count = grid[0] * grid[1] + 1
    scores = 2 * torch.randn(layers, heads, count, count, generator=torch.Generator().manual_seed(0))
    return made_trace(scores.softmax(-1), grid, **options)

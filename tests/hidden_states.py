"""The libraries' own hidden states, by hooks, put on the grid by hand."""

import copy
import re

import numpy as np
import torch
from einops import rearrange
from handmade import Handmade
from staged import unrolled
from torch import nn

BLOCK = re.compile(r"(?<!Res)(?<!Bottleneck)Block(V2)?$|(?<!Drop)Layer$")


def first(returned):
    return returned[0] if isinstance(returned, tuple) else returned


def hidden_states(module, run):
    """(each block's output, the last norm's or else the last block's), by hooks on the modules of those names."""
    blocks, normed = [], []
    attends = ("attn", "attention", "self_attn", "self_attention")
    for name, part in module.named_modules():
        if BLOCK.search(type(part).__name__) and any(hasattr(part, own) for own in attends):
            part.register_forward_hook(lambda _, __, output: blocks.append(first(output).clone()) or normed.clear())
        elif type(part).__name__ == "FeedForward":  # vit-pytorch adds outside its modules
            part.register_forward_hook(lambda _, given, output: blocks.append(given[0] + output) or normed.clear())
        elif isinstance(part, nn.LayerNorm) and "neck" not in name:
            part.register_forward_hook(lambda _, __, output: normed.append(output.clone()))
    with torch.no_grad():
        run(module)
    return blocks, normed[0] if normed and normed[0].shape == blocks[-1].shape else blocks[-1]


def handmade_states(module, pixels):
    states = []
    for norm in module.norms:
        norm.register_forward_pre_hook(lambda _, given: states.append(given[0]))
    module.attentions[-1].register_forward_hook(lambda _, __, output: states.append(states[-1] + output))
    with torch.no_grad():
        module(pixels)
    return states[1:], states[-1]


def check_family(family, module, trace):
    module, pixels, (rows, cols) = copy.deepcopy(module), torch.tensor(trace.input)[None], family.grid
    if isinstance(module, Handmade):
        blocks, last = handmade_states(module, pixels)
    else:
        blocks, last = hidden_states(module, lambda own: family.own_attention(own, pixels))
    extras_last = getattr(module, "cls_last", False) or type(module).__name__ == "SimpleViT"
    order = "(col row)" if getattr(module, "order", "") == "columns" else "(row col)"
    assert len(blocks) == trace.depth
    for layer, state in [*enumerate(blocks), (None, last)]:
        patches, extras = state[0].tensor_split([rows * cols if extras_last else -rows * cols])[
            :: 1 if extras_last else -1
        ]
        expected = rearrange(patches, f"{order} channel -> row col channel", row=rows)
        np.testing.assert_allclose(trace.features(layer), expected, atol=3e-4, rtol=1e-4)
        own = trace.features_of(layer)
        assert list(own.tokens.extras) == family.extras
        np.testing.assert_allclose(own.values[list(own.tokens.extras.values())], extras, atol=3e-4, rtol=1e-4)


def check_stages(module, trace):
    pixels = torch.tensor(trace.input)[None]
    blocks, last = hidden_states(copy.deepcopy(module), lambda own: own(pixels))
    assert len(blocks) == trace.depth
    for layer, state in [*enumerate(blocks), (None, last)]:
        rows, cols = trace.layers[-1 if layer is None else layer].queries.grid.shape
        state = state[0].movedim(0, -1) if type(module).__name__ == "VitDetModel" else state[0]
        state = state.reshape(rows * cols, -1)
        if type(module).__name__ == "Hiera":
            state = state[unrolled(rows, {16: 2, 8: 1, 4: 0}[rows]).argsort()]
        np.testing.assert_allclose(trace.features(layer), state.reshape(rows, cols, -1), atol=3e-4, rtol=1e-4)

"""Each block's output, against the libraries' own hidden states."""

import numpy as np
import pytest
import torch
from einops import rearrange
from hidden_states import hidden_states
from support import lively, noise_picture, small_vit
from torch import nn

import vitviz

PICTURE = noise_picture(90, 70)


class Encoder(nn.Module):
    """torch's own post-norm layers, tokens first. `loose` runs their parts without them."""

    def __init__(self, depth, loose=False):
        super().__init__()
        self.embed, self.head, self.loose = nn.Conv2d(3, 32, 8, 8), nn.Linear(32, 5), loose
        self.layers = nn.ModuleList(nn.TransformerEncoderLayer(32, 2, 48) for _ in range(depth))

    def forward(self, pixels):
        x = rearrange(self.embed(pixels), "picture channel row col -> (row col) picture channel")
        for layer in self.layers:
            x = layer.forward(x) if self.loose else layer(x)
        return self.head(x.mean(0))


GIVEN = {"size": (32, 48), "mean": 0.5, "std": 0.5}


@pytest.mark.parametrize("depth", [1, 2])
def test_a_post_norm_block_ends_after_its_norm(depth):
    module = lively(Encoder(depth))
    trace = vitviz.load(module, **GIVEN).trace(PICTURE)
    blocks, _ = hidden_states(module, lambda own: own(torch.tensor(trace.input)[None]))
    for layer, state in [*enumerate(blocks), (None, blocks[-1])]:
        np.testing.assert_allclose(trace.features(layer), state.reshape(4, 6, 32), atol=1e-4)


@pytest.mark.parametrize("depth", [1, 2])
def test_unknown_blocks_are_not_guessed(depth):
    trace = vitviz.load(lively(Encoder(depth, loose=True)), name="Loose", **GIVEN).trace(PICTURE)
    assert trace.maps(0).shape == (2, 4, 6)
    with pytest.raises(vitviz.VitvizError, match="cannot tell where each of Loose's blocks ends"):
        trace.features()


def test_another_size_and_heads_that_are_off():
    module = small_vit(dynamic_img_size=True, init_values=0.5)
    model = vitviz.load(module)
    trace = model.trace(PICTURE, size=(48, 80), heads_off=[(1, 2)])
    with torch.no_grad():
        module.blocks[1].attn.proj.weight[:, 32:] = 0
        last, blocks = module.forward_intermediates(torch.tensor(trace.input)[None])
    for layer, state in enumerate(blocks):
        np.testing.assert_allclose(trace.features(layer), state[0].movedim(0, -1), atol=1e-4)
    np.testing.assert_allclose(trace.features(), last[0, 1:].reshape(3, 5, 48), atol=1e-4)
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in model.module.modules())


def test_they_count_in_a_traces_bytes(model):
    whole, without = model.trace(PICTURE), model.trace(PICTURE, features=False)
    assert whole.nbytes - without.nbytes == 4 * 17 * 48 * 4
    with pytest.raises(vitviz.VitvizError, match="without features=False"):
        without.features(0)

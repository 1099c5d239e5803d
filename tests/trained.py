"""Two small models' weights, and ways to lay them out in a checkpoint."""

import numpy as np
import torch
from support import noise_picture, small_vit

NAME, ARCH = "vit_tiny_patch16_224", {"embed_dim": 48, "depth": 3, "num_heads": 3}
OURS, OTHER = small_vit(seed=1), small_vit(seed=2)
A, B = OURS.state_dict(), OTHER.state_dict()


def under(prefix, weights):
    return {prefix + key: value for key, value in weights.items()}


def without(weights, *starts):
    return {key: value for key, value in weights.items() if not key.startswith(starts)}


def assert_same(model, module):
    trace = model.trace(noise_picture(80, 80))
    expected = module(torch.tensor(trace.input)[None])
    np.testing.assert_allclose(trace.logits, getattr(expected, "logits", expected)[0].detach(), atol=1e-4)

"""transformers' models of clips and spectrograms. Each has its own order of axes, and is fed in vitviz's."""

from dataclasses import replace
from typing import Any

from einops import rearrange
from torch import Tensor

from vitviz.models.network import Network
from vitviz.models.preprocessing import Preprocessing

CLIPS = ("videomae", "vivit", "timesformer")
SPECTROGRAMS = "audio-spectrogram-transformer"


class ClipNetwork(Network):
    def call(self, pixels: Tensor) -> Any:
        frames = rearrange(pixels, "clip channel frame y x -> clip frame channel y x")
        return self.module(pixel_values=frames.contiguous(), return_dict=True)


class SpectrogramNetwork(Network):
    def call(self, pixels: Tensor) -> Any:
        return self.module(input_values=pixels[:, 0].flip(1).mT, return_dict=True)


def for_its_medium(network: Network, config: Any) -> Network:
    """`network` as it is, if it takes pictures."""
    if config.model_type == SPECTROGRAMS:
        size = config.num_mel_bins, config.max_length
        as_given = Preprocessing(size, (0.0,), (1.0,), medium="spectrogram", knows_mean=False)
        origins = network.origins | {"size": "its config"} | dict.fromkeys(("crop", "normalization"), "fed as it is")
        return SpectrogramNetwork(network.module, size, as_given, origins)
    if config.model_type in CLIPS:
        preprocessing = replace(network.preprocessing, slices=config.num_frames, medium="clip")
        return ClipNetwork(network.module, preprocessing.shape, preprocessing, network.origins, notes=network.notes)
    return network

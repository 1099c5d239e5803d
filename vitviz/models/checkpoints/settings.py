"""A recorded setting, and what its place in the checkpoint says that it is about.

A `mean` may be an accuracy's, and a `num_heads` a decoder's. So a setting counts only where every word of its path
is one of its topic's.
"""

import re
from typing import Any, NamedTuple

Words = frozenset[str]


def _words(text: str) -> Words:
    return frozenset(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))


CONTAINERS = _words(
    "args arguments kwargs config configs configuration cfg conf opt opts options flags settings hyper hparams hp "
    "hyperparameters hyperparams params parameters meta metadata"
)
PICTURES = _words(
    "data dataset datamodule dataloader loader input inputs image images img pixel rgb transform transforms aug "
    "augment augmentation augmentations preprocess preprocessing preprocessor processor norm normalize normalise "
    "normalization normalisation normalizer"
)
VISION = _words("model module net network backbone encoder trunk vit vision visual image arch architecture timm")
QUALIFIERS = _words(
    "train training val valid validation eval evaluation test inference run experiment default pretrained base "
    "state dict orig mod ema stats info extra"
)

MODEL = CONTAINERS | QUALIFIERS | VISION
INPUT = MODEL | PICTURES
READOUT = MODEL | _words("head classifier pooler")


class Setting(NamedTuple):
    path: tuple[str, ...]
    value: Any

    def is_about(self, topic: Words) -> bool:
        return all(_words(step) <= topic for step in self.path)

    def is_directly_in(self, words: Words) -> bool:
        return bool(self.path and _words(self.path[-1]) & words)

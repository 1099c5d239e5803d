"""The bytes that the script gets: [header length][JSON header][16-bit arrays]. js/parcel.js reads them."""

import json
from typing import Any

import numpy as np
import torch

AT_A_TIME = 2**20  # weights, so that converting a large matrix makes no copy of it
GAIN = 2**15  # moves float16's range down to where attention weights are

Span = tuple[int, int]
"""Where an array starts and ends in the body, in 16-bit numbers."""


class Body:
    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.length = 0

    def add_bytes(self, data: bytes) -> Span:
        start = self.length
        self.parts += [data, bytes(len(data) % 2)]
        self.length += (len(data) + 1) // 2
        return start, self.length

    def add(self, integers: np.ndarray) -> Span:
        return self.add_bytes(integers.astype("<i2", copy=False).tobytes())

    def add_weights(self, weights: np.ndarray) -> Span:
        """Numbers from 0 to 1, in float16."""
        start = self.length
        for part in torch.from_numpy(weights).flatten().split(AT_A_TIME):
            self.add((part * GAIN).half().numpy().view(np.int16))
        return start, self.length


def framed(header: dict[str, Any], *body: bytes) -> bytes:
    text = json.dumps(header).encode()
    return b"".join([len(text).to_bytes(4, "little"), text, *body])

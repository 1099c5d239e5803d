"""Which kernels this machine's CPU runs fastest.

They are timed once and the outcome is kept on disk: they round differently, and a figure must come out the same,
byte for byte, each time that it is rebuilt.
"""

import contextlib
import os
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from timeit import timeit

import torch
import torch.nn.functional as F
from torch import Tensor

from vitviz.errors import VitvizError
from vitviz.fast import kernels
from vitviz.files import digest_of, write_whole

Work = Mapping[str, list[partial[Tensor]]]
"""The same products, by each kernel."""

LEAST_GAIN = 1.05
LEAST_HEAD_GAIN = 1.4  # it displaces fused attention, whose row totals would have shortened rollout


def as_convolution(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """torch hands a convolution to oneDNN, and a linear layer to MKL."""
    filters, groups = kernels.as_filters(weight)
    return kernels.on_pixels(input, bias, groups, lambda pixels, bias: F.conv2d(pixels, filters, bias, groups=groups))


UNPACKED: dict[str, Callable[..., Tensor]] = {"stock": F.linear, "convolution": as_convolution}


@cache
def ranking() -> list[str]:
    """The kernels for a linear layer, the fastest first."""
    return _ranked([*UNPACKED, *kernels.packers()], _linear_work, LEAST_GAIN)


@cache
def head_by_head() -> bool:
    """Whether attention's large products are faster through oneDNN, which takes one head at a time."""
    return kernels.has_head_product() and _ranked(["stock", "head product"], _head_work, LEAST_HEAD_GAIN)[0] != "stock"


@cache
def bfloat16_pays() -> bool:
    """On a CPU without the instructions it is several times slower than float32."""
    return _ranked(["stock", "bfloat16"], _rounded_work, LEAST_GAIN)[0] != "stock"


def _ranked(names: list[str], work: Callable[[], Work], least_gain: float) -> list[str]:
    cpu = torch.backends.cpu.get_cpu_capability(), os.cpu_count()
    machine = f"{torch.__version__} {cpu} {torch.get_num_threads()} {names}"
    memo = Path(torch.hub.get_dir()).parent / "vitviz" / f"kernels-{digest_of(machine.encode())[:16]}"
    with contextlib.suppress(OSError, UnicodeError):
        if sorted(kept := memo.read_text("ascii").splitlines()) == sorted(names):
            return kept
    seconds = best_seconds(work())
    names = sorted(names, key=lambda name: seconds[name] * (1 if name == "stock" else least_gain))
    with contextlib.suppress(VitvizError):
        write_whole({memo: "\n".join(names).encode()})
    return names


def best_seconds(work: Work) -> dict[str, float]:
    rounds = [{name: sum(timeit(one, number=1) for one in work[name]) for name in work} for _ in range(7)]
    return {name: min(seconds[name] for seconds in rounds) for name in work}


def _linear_work() -> Work:
    """Two ViT-B blocks, whose weights are too large for the cache."""
    weights = [_ones(*shape) for shape in [(2304, 768), (768, 768), (3072, 768), (768, 3072)] * 2]
    products = [(_ones(197, weight.shape[1]), weight) for weight in weights]
    work = {name: [partial(linear, *product) for product in products] for name, linear in UNPACKED.items()}
    for name, pack in kernels.packers().items():
        work[name] = [partial(pack(weight, len(input)), input, None) for input, weight in products]
    return work


def _head_work() -> Work:
    """Both products of some blocks of attention over 2,000 tokens."""
    query, key, weights = _ones(1, 512, 64), _ones(1, 2000, 64), _ones(1, 512, 2000)
    products = [(query, key.mT), (weights, key)] * 4
    ways: dict[str, Callable[..., Tensor]] = {"stock": torch.matmul, "head product": kernels.head_product}
    return {name: [partial(way, *product) for product in products] for name, way in ways.items()}


def _rounded_work() -> Work:
    input, weight = _ones(197, 768), _ones(768, 768)
    return {
        "stock": [partial(F.linear, input, weight)],
        "bfloat16": [partial(F.linear, input.bfloat16(), weight.bfloat16())],
    }


def _ones(*shape: int) -> Tensor:
    return torch.ones(shape, dtype=torch.float32, device="cpu")  # whatever defaults the user has set

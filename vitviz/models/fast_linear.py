"""A linear layer as a 1×1 convolution, which torch hands to oneDNN instead of MKL.

Some CPUs run that much faster. The two are timed once per machine and the answer is kept on disk: they
round differently, and a figure must come out the same, byte for byte, each time that it is rebuilt.
"""

import contextlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import median
from timeit import timeit

import torch
import torch.nn.functional as F
from torch import Tensor

from vitviz.errors import VitvizError
from vitviz.files import digest_of, write_whole

SMALLEST_PRODUCT = 2**25  # multiplications; below this the convolution's set-up costs more than it saves
LEAST_GAIN = 1.05


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    suits = (
        input.is_cpu
        and type(weight) in (Tensor, torch.nn.Parameter)
        and weight.ndim == 2
        and input.dtype == weight.dtype == torch.float32
        and input.numel() * len(weight) >= SMALLEST_PRODUCT
        and not torch.is_autocast_enabled("cpu")
    )
    return (as_convolution if suits and convolution_is_faster() else F.linear)(input, weight, bias)


def as_convolution(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    # Tokens as one row of channels-last pixels: the same memory, so nothing is copied.
    pixels = input.reshape(1, 1, -1, input.shape[-1]).permute(0, 3, 1, 2)
    output = F.conv2d(pixels, weight[:, :, None, None], bias).permute(0, 2, 3, 1)
    return output.reshape(*input.shape[:-1], -1).contiguous()


@cache
def convolution_is_faster() -> bool:
    machine = f"{torch.__version__} {sorted(torch.cpu.get_capabilities().items())} {torch.get_num_threads()}"
    memo = Path(torch.hub.get_dir()).parent / "vitviz" / f"linear-{digest_of(machine.encode())[:16]}"
    with contextlib.suppress(OSError):
        return memo.read_bytes() == b"convolution"
    faster = measured_gain() > LEAST_GAIN
    with contextlib.suppress(VitvizError):
        write_whole({memo: b"convolution" if faster else b"linear"})
    return faster


def measured_gain() -> float:
    """Stock time over convolution time on a ViT-B block's four products, or 0 if their results differ."""
    dice = torch.Generator().manual_seed(0)
    shapes = [(2304, 768), (768, 768), (3072, 768), (768, 3072)] * 2  # twice, so that they leave the cache
    products = [(torch.randn(197, shape[1], generator=dice), torch.randn(shape, generator=dice)) for shape in shapes]
    if not torch.allclose(as_convolution(*products[0]), F.linear(*products[0]), atol=1e-3):
        return 0

    def seconds(candidate: Callable[..., Tensor]) -> float:
        return timeit(lambda: [candidate(*product) for product in products], number=1)

    return median(seconds(F.linear) / seconds(as_convolution) for _ in range(11))

"""Drawing from a loader in the middle of training, without changing what the training draws next."""

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

Item = TypeVar("Item")
END: Any = object()


def generators_of(loader: Any) -> list[torch.Generator]:
    batches = getattr(loader, "batch_sampler", None)
    owners = (loader, getattr(loader, "sampler", None), batches, getattr(batches, "sampler", None))
    return [own for owner in owners if isinstance(own := getattr(owner, "generator", None), torch.Generator)]


def undisturbed(items: Iterable[Item], seed: int | None, own: Sequence[torch.Generator] = ()) -> Iterator[Item]:
    """`items` draws from random states of its own, which start from `seed`, or with None from the present ones."""
    generators = [
        torch.default_generator,
        *own,
        *(torch.cuda.default_generators if torch.cuda.is_initialized() else ()),
    ]

    def states() -> tuple[Any, ...]:
        return random.getstate(), np.random.get_state(legacy=False), [one.get_state() for one in generators]

    def restore(of_python: Any, of_numpy: Any, of_torch: Any) -> None:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
        for generator, state in zip(generators, of_torch, strict=True):
            generator.set_state(state)

    def seeded() -> Iterator[Item]:
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed % 2**32)
            for generator in generators:
                generator.manual_seed(seed)
        yield from items

    coming, inner = seeded(), states()
    while True:
        outer = states()
        try:
            restore(*inner)
            item, inner = next(coming, END), states()
        finally:
            restore(*outer)
        if item is END:
            return
        yield item

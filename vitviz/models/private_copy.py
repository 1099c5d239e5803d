"""vitviz works on a copy of the user's module that shares its weights' memory and never writes to it."""

import copy
import functools
import types
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn


def private_copy(module: nn.Module) -> nn.Module:
    """A copy in eval mode that shares the weights' memory, so the user's module is never changed."""
    shared: dict[int, Any] = {}
    may_hold_modules = (dict, list, tuple, set, types.MethodType, functools.partial, nn.Module)
    for part in module.modules():
        shared |= {id(value): value for value in vars(part).values() if not isinstance(value, may_hold_modules)}
        # The user's hooks still fire on their own objects.
        shared |= {id(hooks): copy.copy(hooks) for name, hooks in vars(part).items() if name.endswith("_hooks")}
    shared |= {id(weight): nn.Parameter(weight.detach(), requires_grad=False) for weight in module.parameters()}
    # Buffers are small, and resizing may write to them.
    shared |= {id(buffer): buffer.detach().clone() for buffer in module.buffers()}
    twin = copy.deepcopy(module, shared)
    twin.eval()
    for part in twin.modules():
        for switch in ("grad_checkpointing", "gradient_checkpointing"):
            if vars(part).get(switch) is True:
                setattr(part, switch, False)
    return twin


def replace_weight(module: nn.Module, name: str, value: Tensor) -> None:
    """Put a new tensor in a weight's place; writing into the old one would reach the user's module."""
    owner, _, attribute = name.rpartition(".")
    part = module.get_submodule(owner)
    is_parameter = isinstance(getattr(part, attribute), nn.Parameter)
    setattr(part, attribute, nn.Parameter(value, requires_grad=False) if is_parameter else value)


def zero_weights(module: nn.Module, names: Collection[str]) -> None:
    """Also for a head that a checkpoint lacks: left at random, it would give the model a new digest at each load."""
    for name, weight in dict(module.named_parameters()).items():
        if name in names:
            replace_weight(module, name, torch.zeros_like(weight))

"""vitviz runs copies of a module, and never writes to the one that it was given."""

import copy
import functools
import types
import weakref
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor, nn

SAMPLED = 16


def snapshot(module: nn.Module) -> nn.Module:
    """A copy in float32 with weights of its own, so that no later training is half seen in it."""
    return private_copy(module, lambda weight: weight.to(_widened(weight.dtype), copy=True))


def private_copy(module: nn.Module, taken: Callable[[Tensor], Tensor] = lambda weight: weight) -> nn.Module:
    """A copy in eval mode, by default sharing the weights' memory."""
    twins: dict[int, Any] = {}
    may_hold_modules = (dict, list, tuple, set, types.MethodType, functools.partial, nn.Module)
    for part in module.modules():
        for name, value in vars(part).items():
            if name.endswith("_hooks"):  # the user's hooks still fire on their own objects
                twins[id(value)] = value.copy() if isinstance(value, dict) else copy.copy(value)  # the first is quicker
            elif not isinstance(value, may_hold_modules):
                twins[id(value)] = taken(value.detach()) if isinstance(value, Tensor) else value
    twins |= {id(weight): nn.Parameter(taken(weight.detach()), requires_grad=False) for weight in module.parameters()}
    # Buffers are small, and resizing may write to them.
    twins |= {id(buffer): buffer.detach().clone() for buffer in module.buffers()}
    twin = copy.deepcopy(module, twins)
    twin.eval()
    for part in twin.modules():
        if "forward" in vars(part):
            vars(part)["forward"] = _pointed_at(twins, part.forward)
        for switch in ("grad_checkpointing", "gradient_checkpointing"):
            if vars(part).get(switch) is True:
                setattr(part, switch, False)
    return twin


def _widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.is_floating_point else dtype


def _pointed_at(twins: dict[int, Any], value: Any, depth: int = 4) -> Any:
    """A patched `forward` is a closure over the original module, and deepcopy does not enter closures."""
    if isinstance(value, nn.Module | nn.Parameter):
        return twins.get(id(value), value)
    if isinstance(value, types.MethodType):
        return types.MethodType(_pointed_at(twins, value.__func__, depth), _pointed_at(twins, value.__self__))
    if not (isinstance(value, types.FunctionType) and depth):
        return value

    def cell_for(cell: types.CellType) -> types.CellType:
        if cell == types.CellType():
            return cell
        contents = _pointed_at(twins, cell.cell_contents, depth - 1)
        return cell if contents is cell.cell_contents else types.CellType(contents)

    defaults = tuple(_pointed_at(twins, default, depth - 1) for default in value.__defaults__ or ())
    cells = tuple(map(cell_for, value.__closure__ or ()))
    function = types.FunctionType(value.__code__, value.__globals__, value.__name__, defaults, cells)
    function.__kwdefaults__ = value.__kwdefaults__
    return function


def change_detector(module: nn.Module) -> Callable[[], bool]:
    """Tells whether training has changed `module` since. It does not keep it alive."""
    reference, before = weakref.ref(module), _sample(module)
    return lambda: (living := reference()) is not None and _sample(living) != before


def _sample(module: nn.Module) -> bytes:
    """A few values of each tensor. Fused optimisers and writes to `.data` leave torch's version counters alone."""
    tensors = (one.detach() for one in (*module.parameters(), *module.buffers()))
    # An odd step does not stay in one column.
    parts = [
        one.reshape(-1)[:: one.numel() // SAMPLED | 1].float()
        for one in tensors
        if one.layout == torch.strided and not (one.is_meta or one.is_quantized or one.is_complex())
    ]
    return torch.cat([part.to(parts[0].device) for part in parts]).cpu().numpy().tobytes() if parts else b""


def replace_weight(module: nn.Module, name: str, value: Tensor) -> None:
    """Put a new tensor in a weight's place; writing into the old one would reach the module that shares it."""
    owner, _, attribute = name.rpartition(".")
    part = module.get_submodule(owner)
    is_parameter = isinstance(getattr(part, attribute), nn.Parameter)
    setattr(part, attribute, nn.Parameter(value, requires_grad=False) if is_parameter else value)


def zero_weights(module: nn.Module, names: Collection[str]) -> None:
    """Also for a head that a checkpoint lacks: left at random, it would give the model a new digest at each load."""
    for name, weight in [*module.named_parameters(), *module.named_buffers()]:
        if name in names:
            replace_weight(module, name, torch.zeros_like(weight))

"""A torch device that computes on the CPU and keeps a GPU's rules: no CPU operands, no `.numpy()`, no float64.

Installing it changes torch for good, so it belongs in a process of its own.
"""

from functools import partial

import torch
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

NAME = "standin"
IS_POSSIBLE = hasattr(backend_registration, "_setup_privateuseone_for_python_backend")

aten = torch.ops.aten
TAKE_CPU_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
FACTORIES = [
    aten.empty.memory_format,
    aten.empty_strided.default,
    *(getattr(aten.arange, kind) for kind in ("default", "start", "start_step")),
]

_registrations = []  # torch undoes one when it is collected


class OnDevice(torch.Tensor):
    """torch itself refuses `.numpy()` on such a wrapper."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, numbers):
        if numbers.dtype == torch.float64:
            raise TypeError("This device has no float64.")
        layout = {"strides": numbers.stride(), "storage_offset": numbers.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, numbers.shape, dtype=numbers.dtype, device=f"{NAME}:0", **layout)
        tensor.numbers = numbers
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return computed(operation, *args, **kwargs or {})

    # torch answers these from a tensor's own memory, which a wrapper lacks.
    def data_ptr(self):
        return self.numbers.data_ptr()

    def tolist(self):
        return self.numbers.tolist()

    def __deepcopy__(self, _):
        return self.detach().clone()

    def __repr__(self):
        return f"{self.numbers} on {NAME}"


def computed(operation, *args, **kwargs):
    refuse_cpu_operands(operation, args, kwargs)
    plain_args, plain_kwargs = tree_map(on_cpu, (args, kwargs))
    result = operation(*plain_args, **plain_kwargs)
    if kwargs.get("device") == torch.device("cpu"):
        return result
    written = {id(on_cpu(one)): one for one in tree_leaves((args, kwargs)) if operation._schema.is_mutable}
    return tree_map_only(torch.Tensor, lambda one: written[id(one)] if id(one) in written else OnDevice(one), result)


def refuse_cpu_operands(operation, args, kwargs):
    """As on CUDA, a copy may cross over, and a single number or an index may stay on the CPU."""
    if operation is aten.copy_.default:
        return
    if operation.overloadpacket in TAKE_CPU_INDICES and isinstance(args[0], OnDevice):
        args = (args[0], *args[2:])
    for one in tree_leaves((args, kwargs)):
        is_cpu_array = isinstance(one, torch.Tensor) and not isinstance(one, OnDevice) and one.ndim > 0
        if is_cpu_array or isinstance(one, torch.Generator):
            raise RuntimeError(f"{operation} mixes two devices.")


def on_cpu(value):
    if isinstance(value, OnDevice):
        return value.numbers
    return torch.device("cpu") if isinstance(value, torch.device) else value


def copied(source, target, non_blocking=False):
    on_cpu(target).copy_(on_cpu(source))
    return target


def install():
    backend_registration._setup_privateuseone_for_python_backend(NAME)
    getattr(torch, NAME).get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
    everything, named = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    everything.fallback(computed, "PrivateUse1")
    for factory in FACTORIES:
        named.impl(factory, partial(computed, factory), "PrivateUse1")
    named.impl("_copy_from", copied, "PrivateUse1")
    _registrations.extend([everything, named])
    torch.__future__.set_overwrite_module_params_on_conversion(True)  # a plain tensor cannot become a wrapper

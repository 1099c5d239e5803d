"""A bias that is a term for the key's row plus one for its column, as SAM's is, without ever building it.

At 1024 px that bias is 800 MB a layer. Its two terms fit in a few more channels: the query gets them, and the key
gets a 1 at its own row and column.
"""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_map_only

from vitviz.capture.calls import Call, Scores, fold
from vitviz.capture.mode import Intervention, Operation
from vitviz.core.attention import Factored

SMALLEST = 2**23  # numbers
SUMS = {torch.add, Tensor.add, Tensor.__add__}
KEEP_IT_UNBUILT = {"reshape", "view", "flatten", "size", "dim", "numel", "__get__"}


class _OuterSum(Tensor):
    """[..., row, 1] + [..., 1, col] in any shape. It is built as soon as anything but attention uses its numbers."""

    down: Tensor
    across: Tensor

    @classmethod
    def of(cls, down: Tensor, across: Tensor, shape: torch.Size) -> "_OuterSum":
        hollow = down.new_zeros(()).expand(shape).as_subclass(cls)
        hollow.down, hollow.across = down, across
        return hollow

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if func.__name__ in KEEP_IT_UNBUILT:
                result = func(*args, **kwargs or {})
                if not isinstance(result, Tensor):
                    return result
                if func.__name__ != "__get__":
                    return cls.of(args[0].down, args[0].across, result.shape)
            args, kwargs = tree_map_only(cls, cls._built, (args, kwargs or {}))
        return func(*args, **kwargs)

    def _built(self) -> Tensor:
        return (self.down + self.across).view(self.shape)


class UnbuiltBias(Intervention):
    def __init__(self) -> None:
        self._absorbed = -1

    def stand_in(self, operation: Operation) -> Operation | None:
        return partial(_sum, operation) if operation in SUMS else None

    def prepare(self, call: Call) -> None:
        if not (call.scores and isinstance(bias := call.scores.mask, _OuterSum)):
            return
        query, key, (rows, cols) = call.scores.query, call.scores.key, (bias.down.shape[-2], bias.across.shape[-1])
        if bias.numel() != torch.Size(call.shape).numel() or rows * cols != call.shape[2]:
            call.scores = Scores(query, key, bias.clone(), call.scores.scale)
            return
        terms = (term.reshape(*call.lead, call.shape[1], -1) for term in (bias.down, bias.across))
        cells = torch.arange(rows * cols, device=key.device)
        places = torch.cat([F.one_hot(cells // cols), F.one_hot(cells % cols)], -1).to(key.dtype)
        query = torch.cat([query.expand(*call.lead, -1, -1) * call.scores.scale, *terms], -1)
        key = torch.cat([key, places.expand(*key.shape[:-1], -1)], -1)
        call.scores, self._absorbed = Scores(query, key, None, 1.0), call.number

    def attend(self, call: Call) -> Tensor | None:
        """torch's own kernel would build the weights, since the values are now narrower than the keys."""
        if call.number != self._absorbed or not isinstance(call.attention, Factored):
            return None
        return call.attention.applied(fold(call.values).float(), keep_mean=False)[0].to(call.values.dtype)


def _sum(add: Operation, first: Any, *others: Any, **options: Any) -> Any:
    second = others[0] if len(others) == 1 and not options else None
    if type(first) is type(second) is Tensor and first.ndim > 2 and first.shape[:-2] == second.shape[:-2]:
        shape = torch.Size([*first.shape[:-1], second.shape[-1]])
        if first.shape[-1] == second.shape[-2] == 1 and shape.numel() >= SMALLEST and first.is_floating_point():
            return _OuterSum.of(first.clone(), second.clone(), shape)
    return add(first, *others, **options)

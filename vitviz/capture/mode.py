"""Sees each attention operation of a forward pass, in its own thread only, without touching the model."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode, redispatch_function

from vitviz.core.attention import Attention, Dense, Factored
from vitviz.core.tokens import MAX_TOKENS, too_many_tokens
from vitviz.errors import UnsupportedModelError
from vitviz.fast.fast_linear import FastLinear

Operation = Callable[..., Any]

SOFTMAXES = {F.softmax, torch.softmax, Tensor.softmax, torch.special.softmax}
SIGMOIDS = {torch.sigmoid, Tensor.sigmoid}
SQUASHES = SOFTMAXES | SIGMOIDS | {F.log_softmax, torch.log_softmax, Tensor.log_softmax}
PRODUCTS = {torch.matmul, Tensor.matmul, Tensor.__matmul__, torch.bmm, Tensor.bmm, torch.mm, Tensor.mm}
ADDITIONS = {torch.add, Tensor.add, Tensor.add_, Tensor.__add__, Tensor.__radd__, Tensor.__iadd__}
MOST_UNFUSED_WEIGHTS = 2**21  # 8 MB a layer


class Enough(Exception):
    """Raised by a listener that has what it came for, to skip the rest of the pass."""


@dataclass(frozen=True, eq=False)
class Call:
    """One attention operation. Its leading axes, batch and head, are folded into `head`."""

    attention: Attention
    inputs: tuple[Tensor, ...]
    values: Tensor
    """[..., key, channel]"""
    result: Tensor
    """[..., query, ·]: the output of fused attention, or else the weights."""

    @property
    def fused(self) -> bool:
        return isinstance(self.attention, Factored)

    def weight_gradient(self, gradient: Tensor, heads: slice, rows: slice) -> Tensor:
        """∂/∂weights for one block, from the gradient of `result`."""
        gradient = fold(gradient)[heads, rows]
        return gradient @ fold(self.values.detach())[heads].mT if self.fused else gradient


def fold(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, *tensor.shape[-2:])


def summands(operation: Operation, args: tuple[Any, ...]) -> tuple[Tensor, ...]:
    """The two tensors of an addition, or nothing."""
    return args if operation in ADDITIONS and len(args) == 2 and all(isinstance(a, Tensor) for a in args) else ()


class Capture(TorchFunctionMode):
    """Subclasses change `heard` to use each attention as it comes, and `apply` for the other operations."""

    gradients = False
    constant_weights = False
    unfuses = False
    """Small weights are computed whole and kept for the backward pass; fused attention would compute them again."""
    linear = FastLinear()

    def __init__(self, off: Mapping[int, Collection[int]] | None = None) -> None:
        """`off` names, for each call by number, the heads whose output is zeroed."""
        super().__init__()
        self.shapes: list[tuple[int, int, int]] = []
        self._off = off or {}
        self._softmaxes: list[tuple[Tensor, int]] = []
        self._squashed: tuple[Operation, Tensor, Tensor, int] | None = None
        self.final_squash: Operation | None = None

    def attend(self, attention: Factored, values: Tensor) -> tuple[Tensor, Factored] | None:
        """weights · values and the attention to report, for a subclass that gains from computing them itself."""
        return None

    def heard(self, call: Call) -> None:
        """Called for each attention operation."""

    def apply(self, operation: Operation, *args: Any, **kwargs: Any) -> Any:
        return (self.linear if operation is F.linear else operation)(*args, **kwargs)

    def as_logits(self, output: Tensor) -> Tensor:
        """What went into a final softmax, log-softmax or sigmoid; any other output as it is."""
        if self._squashed is None:
            return output
        operation, scores, squashed, version = self._squashed
        is_same = squashed.data_ptr() == output.data_ptr() and squashed.numel() == output.numel()
        if not is_same or squashed._version != version:
            return output
        self.final_squash = operation
        return scores.reshape(output.shape)

    def check_softmaxes_were_used(self) -> None:
        if any(1 < weights.shape[-1] == weights.shape[-2] for weights, _ in self._softmaxes if weights.ndim > 2):
            raise UnsupportedModelError(
                "This model changes its attention weights after the softmax (talking heads, gating or "
                "differential attention), so no map of a head would be true; choose a plain ViT."
            )

    def __torch_function__(self, func: Operation, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.multi_head_attention_forward:
            with self:  # calls nested in a handled function are hidden unless the mode is entered again
                return redispatch_function(func, types, args, kwargs or {})
        if not self.gradients:
            return self._dispatch(func, args, kwargs or {})
        # A frozen backbone runs under no_grad or is detached; its gradient is wanted all the same.
        if func is Tensor.detach:
            return args[0]
        with torch.enable_grad():
            return self._dispatch(func, args, kwargs or {})

    def _dispatch(self, operation: Operation, args: Any, kwargs: dict[str, Any]) -> Any:
        if operation is F.scaled_dot_product_attention:
            return self._fused(*args, **kwargs)
        if operation in PRODUCTS and args[0].ndim > 1 and min(args[0].shape[-2], args[1].shape[-1]) > MAX_TOKENS:
            raise too_many_tokens(args[1].shape[-1])
        if self._softmaxes and operation in PRODUCTS:
            args = (self._maybe_weights(args[0], args[1], -2), *args[1:])
        elif self._softmaxes and operation is torch.einsum:
            args = self._einsum_operands(*args)
        result = self.apply(operation, *args, **kwargs)
        if operation in SQUASHES and args:
            self._squashed = operation, args[0], result, result._version
        if operation in SOFTMAXES and result.ndim > 1:
            axis = args[1] if len(args) > 1 else kwargs.get("dim", kwargs.get("axis"))
            if axis in (-1, result.ndim - 1):
                self._softmaxes.append((result, result._version))
        return result

    def _fused(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor:
        if key.shape[-2] > MAX_TOKENS:
            raise too_many_tokens(key.shape[-2])
        if enable_gqa:
            key, value = (part.repeat_interleave(query.shape[-3] // part.shape[-3], -3) for part in (key, value))
        if self.constant_weights:
            query, key = query.detach(), key.detach()
        scale = query.shape[-1] ** -0.5 if scale is None else scale
        # Dropout is left out: hand-written modules often pass it even in eval mode.
        mask = _causal_mask(query, key) if is_causal else attn_mask
        return self._attention(query, key, value, mask, scale)

    def _attention(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float) -> Tensor:
        lead = torch.broadcast_shapes(query.shape[:-2], key.shape[:-2])
        values = value.expand(*lead, -1, -1)
        is_small = lead.numel() * query.shape[-2] * key.shape[-2] <= MOST_UNFUSED_WEIGHTS
        if self.unfuses and is_small and mask is None:
            return self._whole((query * scale @ key.mT).softmax(-1), values) @ values
        attention = _factored(query, key, lead, mask, scale)
        if attended := self.attend(attention, fold(values)):
            output, attention = attended
            output = output.reshape(*lead, *output.shape[1:])
        else:
            output = F.scaled_dot_product_attention(query, key, value, mask, scale=scale)
        return self._report(Call(attention, (query, key, value), values, output))

    def _einsum_operands(self, equation: str, *operands: Any) -> tuple[Any, ...]:
        operands = tuple(operands[0]) if isinstance(operands[0], list | tuple) else operands
        if len(operands) != 2 or not isinstance(equation, str):
            return (equation, *operands)
        inputs, _, output = equation.replace(" ", "").partition("->")
        axes, changed = inputs.split(","), list(operands)
        for mine, other in ((0, 1), (1, 0)):
            key = axes[mine][-1]
            if key in axes[other] and key not in output:
                position = axes[other].index(key) - (len(axes[other]) if axes[other].startswith("...") else 0)
                changed[mine] = self._maybe_weights(operands[mine], operands[other], position)
        return (equation, *changed)

    def _maybe_weights(self, operand: Tensor, values: Tensor, key_axis: int) -> Tensor:
        """A softmax is attention only if it reaches the product with the values unchanged."""
        for index, (weights, version) in enumerate(self._softmaxes):
            same = operand.numel() == weights.numel() and operand.shape[-1] == weights.shape[-1]
            if not same or weights._version != version or min(operand.ndim, values.ndim) < 2:
                continue
            if operand is weights or torch.allclose(
                operand.reshape(weights.shape), weights.to(operand.dtype), 0, 0, True
            ):
                del self._softmaxes[index]
                operand = operand.detach() if self.constant_weights else operand
                return self._whole(operand, values.movedim(key_axis, -2))
        return operand

    def _whole(self, weights: Tensor, values: Tensor) -> Tensor:
        return self._report(Call(Dense(fold(weights.detach().float())), (weights, values), values, weights))

    def _report(self, call: Call) -> Tensor:
        off = list(self._off.get(len(self.shapes), ()))
        self.shapes.append(call.attention.shape)
        self.heard(call)
        if not off:
            return call.result
        on = call.result.new_ones(call.attention.shape[0])
        on[off] = 0
        return call.result * on.view(*call.result.shape[:-2], 1, 1)


def _causal_mask(query: Tensor, key: Tensor) -> Tensor:
    return torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool, device=query.device).tril()


def _factored(query: Tensor, key: Tensor, lead: torch.Size, mask: Tensor | None, scale: float) -> Factored:
    bias = None
    if mask is not None:
        bias = torch.where(mask, 0.0, -torch.inf) if mask.dtype == torch.bool else mask.detach().float()
        bias = fold(bias.expand(*lead, query.shape[-2], key.shape[-2]))
    # Copies, because a view would keep the whole of qkv alive.
    query, key = (
        fold(part.detach().expand(*lead, -1, -1).to(torch.float32, memory_format=torch.contiguous_format, copy=True))
        for part in (query, key)
    )
    return Factored(query.mul_(scale), key, bias)

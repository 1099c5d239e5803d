"""Sees each attention operation of a forward pass, in its own thread only, without touching the model."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, final

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.hooks import RemovableHandle

from vitviz.capture.calls import Call, Einsum, Scores
from vitviz.core.tokens import MAX_TOKENS, too_many_tokens
from vitviz.errors import UnsupportedModelError

Operation = Callable[..., Any]

SOFTMAXES = {F.softmax, torch.softmax, Tensor.softmax, torch.special.softmax}
PRODUCTS = {torch.matmul, Tensor.matmul, Tensor.__matmul__, torch.bmm, Tensor.bmm, torch.mm, Tensor.mm}

# torch's own code, less its first step, which would hand the whole call to the mode once more.
MULTI_HEAD_STEPS = FunctionType(
    F.multi_head_attention_forward.__code__,
    vars(F) | {"has_torch_function": lambda _: False},
    argdefs=F.multi_head_attention_forward.__defaults__,
)


class Observer:
    """Reads a pass, and changes nothing in it. Any number can share one."""

    def before(self, operation: Operation, args: tuple[Any, ...]) -> None:
        """An operation other than fused attention is about to run."""

    def after(self, operation: Operation, args: tuple[Any, ...], result: Any) -> None:
        """It has run."""

    def heard(self, call: Call) -> None:
        """An attention operation has run."""

    def hooks(self, module: nn.Module) -> list[RemovableHandle]:
        """May hook parts of vitviz's own copy of the model, for this pass alone."""
        return []


class Intervention:
    """Changes a pass. Where several could stand in for one operation, the first does."""

    follows_gradients = False

    def input(self, pixels: Tensor) -> Tensor:
        return pixels

    def stand_in(self, operation: Operation) -> Operation | None:
        """What to run in place of an operation."""
        return None

    def prepare(self, call: Call) -> None:
        """May change what goes into an attention operation."""

    def attend(self, call: Call) -> Tensor | None:
        """The output of fused attention, computed another way."""
        return None

    def outcome(self, call: Call, result: Tensor) -> Tensor:
        """What the model gets in place of `result`."""
        return result


@final
class Capture(TorchFunctionMode):
    def __init__(self, *parts: Observer | Intervention) -> None:
        super().__init__()
        self.observers = [part for part in parts if isinstance(part, Observer)]
        self.interventions = [part for part in parts if isinstance(part, Intervention)]
        self.follows_gradients = any(part.follows_gradients for part in self.interventions)
        self.shapes: list[tuple[int, int, int]] = []
        self._softmaxes: list[tuple[Tensor, int]] = []
        self._unmultiplied = 0  # how many of the last of those no product has followed

    def check_softmaxes_were_used(self) -> None:
        if any(1 < weights.shape[-1] == weights.shape[-2] for weights, _ in self._softmaxes if weights.ndim > 2):
            raise UnsupportedModelError(
                "This model changes its attention weights after the softmax (talking heads, gating or "
                "differential attention), so no map of a head would be true; choose another model."
            )

    def __torch_function__(self, func: Operation, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.multi_head_attention_forward:
            with self:  # calls nested in a handled function are hidden unless the mode is entered again
                return MULTI_HEAD_STEPS(*args, **kwargs or {})
        if not self.follows_gradients:
            return self._dispatch(func, args, kwargs or {})
        # A frozen backbone runs under no_grad or is detached; its gradient is wanted all the same.
        if func is Tensor.detach:
            return args[0]
        # These hooks displace those of gradient checkpointing, which would run layers again outside this mode.
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(Tensor.detach, _as_it_is):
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
        if operation in PRODUCTS or operation is torch.einsum:
            self._unmultiplied = 0
        for observer in self.observers:
            observer.before(operation, args)
        stand_ins = (part.stand_in(operation) for part in self.interventions)
        result = next(filter(None, stand_ins), operation)(*args, **kwargs)
        for observer in self.observers:
            observer.after(operation, args, result)
        if operation in SOFTMAXES and result.ndim > 1:
            axis = args[1] if len(args) > 1 else kwargs.get("dim", kwargs.get("axis"))
            if axis in (-1, result.ndim - 1):
                self._softmaxes.append((result, result._version))
                self._unmultiplied += 1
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
        """Dropout is left out: hand-written modules often pass it even in eval mode."""
        if key.shape[-2] > MAX_TOKENS:
            raise too_many_tokens(key.shape[-2])
        # Some models compute the weights only to look at them, and then attend with the fused kernel.
        del self._softmaxes[len(self._softmaxes) - self._unmultiplied :]
        self._unmultiplied = 0
        if enable_gqa:
            key, value = (part.repeat_interleave(query.shape[-3] // part.shape[-3], -3) for part in (key, value))
        if is_causal:
            attn_mask = torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool, device=query.device).tril()
        scores = Scores(query, key, attn_mask, query.shape[-1] ** -0.5 if scale is None else scale)
        call = Call(len(self.shapes), value, scores)
        call.values = value.expand(*call.lead, -1, -1)
        result = self._reported(call)
        return result if call.fused else result @ call.values

    def _reported(self, call: Call) -> Tensor:
        for part in self.interventions:
            part.prepare(call)
        result = call.result = self._attended(call) if call.weights is None else call.weights
        self.shapes.append(call.shape)
        for observer in self.observers:
            observer.heard(call)
        for part in self.interventions:
            result = part.outcome(call, result)
        return result

    def _attended(self, call: Call) -> Tensor:
        for part in self.interventions:
            if (output := part.attend(call)) is not None:
                return output.reshape(*call.lead, *output.shape[-2:])
        scores = call.scores
        assert scores
        return F.scaled_dot_product_attention(scores.query, scores.key, call.values, scores.mask, scale=scores.scale)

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
                einsum = Einsum(axes[mine], axes[other], operands[other])
                changed[mine] = self._maybe_weights(operands[mine], operands[other], position, einsum)
        return (equation, *changed)

    def _maybe_weights(self, operand: Tensor, values: Tensor, key_axis: int, einsum: Einsum | None = None) -> Tensor:
        """A softmax is attention only if it reaches the product with the values unchanged."""
        if min(operand.ndim, values.ndim) < 2:
            return operand
        values = values.movedim(key_axis, -2)
        if values.shape[:-2].numel() > operand.shape[:-2].numel():  # a gate over each token's own experts
            return operand
        others = [
            (weights, version)
            for weights, version in self._softmaxes
            if weights._version != version or not _holds_the_same(operand, weights)
        ]
        if len(others) == len(self._softmaxes):
            return operand
        self._softmaxes = others
        return self._reported(Call(len(self.shapes), values, weights=operand, einsum=einsum))


def _holds_the_same(operand: Tensor, weights: Tensor) -> bool:
    if operand.numel() != weights.numel() or operand.shape[-1] != weights.shape[-1]:
        return False
    return operand is weights or torch.allclose(
        operand.reshape(weights.shape), weights.to(operand.dtype), rtol=0, atol=0, equal_nan=True
    )


def _as_it_is(saved: Tensor) -> Tensor:
    return saved

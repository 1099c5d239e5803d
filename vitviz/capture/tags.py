"""A pass in which each number says where on the input it comes from.

The input holds each pixel's own number, from 1, in place of its colour. Operations that move numbers (views, rolls,
padding, indexing) run as they are. Those that compute give instead the largest tag that went in, where

- a convolution or a pooling reads only its own stride cell;
- attention gives each query its own tag;
- a value that is broadcast over the tokens, as in squeeze-and-excite, is left out.

So on a 4×4 input with 2×2 patches, the four tokens hold 6, 8, 14 and 16 at any depth, whatever their order: their
last pixels. With the pixels numbered backwards, they give their first. Padding holds 0, and each learned token a
fraction of its own.
"""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from vitviz.capture.tag_rules import convolved, fits, holds_tags, keeps_its_form, own_cells, reduced, resampled, varies
from vitviz.errors import UnsupportedModelError

MOST_PIXELS = 2**24  # float32 counts no further
MASKED = -1.0
MASKING = -50  # a bias this low hides a key; Swin's is −100

MOVES = {
    *("clone", "roll", "flip", "repeat", "index", "index_select", "gather", "_unsafe_view", "_unsafe_index", "im2col"),
    *("pixel_unshuffle", "pixel_shuffle", "reflection_pad2d", "replication_pad2d", "amax", "max", "unsafe_split"),
    *("adaptive_max_pool2d", "masked_select", "unsafe_split_with_sizes", "repeat_interleave", "_local_scalar_dense"),
}
JOINS = {"cat", "stack", "copy", "index_put", "index_copy", "scatter", "slice_scatter", "select_scatter"}
PLAIN = {"add", "sub", "mul", "div", "relu", "gelu", "silu"}  # these need not run to show their result's form
PRODUCTS = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1}  # where the factors start among the arguments
POOLS = {
    f"{kind}{rank}d{more}" for kind in ("avg_pool", "max_pool") for rank in "123" for more in ("", "_with_indices")
}

BY_PICTURE = "reorders, drops or merges its tokens depending on the picture"
AT_RANDOM = "shuffles, masks or drops its patches at random"


@dataclass(frozen=True)
class History:
    tagged: bool = False
    calls: frozenset[int] = frozenset()
    """The attention operations that it follows."""
    chosen: str = ""
    """For indices that differ from pass to pass, what using them does."""
    lost: str = ""
    """Why its tags no longer hold."""

    def __or__(self, other: "History") -> "History":
        return History(
            self.tagged or other.tagged, self.calls | other.calls, self.chosen or other.chosen, self.lost or other.lost
        )


def hidden_attention(how: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"This model mixes its tokens {how}, where vitviz sees no attention weights, so its layers and rollout "
        "would be wrong; switch it to torch's own attention, or choose another model."
    )


class Tags(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self._histories: weakref.WeakKeyDictionary[Any, History] = weakref.WeakKeyDictionary()
        self._learned = 0
        self._is_paused = False
        self.expects_attention = False
        """The next product of two tagged tensors is that of weights and values."""
        self.multiplied_two_tagged = False
        """Of the last product."""
        self.left_torch = False

    def history(self, *tensors: Any) -> History:
        found = (self._histories.get(one.untyped_storage()) for one in tensors if isinstance(one, Tensor))
        return reduce(History.__or__, filter(None, found), History())

    def record(self, tensor: Tensor, history: History) -> Tensor:
        self._histories[tensor.untyped_storage()] = history
        return tensor

    @contextmanager
    def paused(self) -> Iterator[None]:
        was, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.namespace == "higher_order":
            raise hidden_attention(f"in {func.name()}")
        kwargs, name = kwargs or {}, func.overloadpacket.__name__.removesuffix("_")
        if name == "lift_fresh" and self.left_torch and args[0].ndim > 2 and args[0].is_floating_point():
            raise hidden_attention("in a custom kernel outside torch")
        if func.is_view or torch.Tag.inplace_view in func.tags:
            result = func(*args, **kwargs)
            if type(args[0]) not in (Tensor, torch.nn.Parameter):  # a subclass's view may have a storage of its own
                tree_map_only(Tensor, lambda view: self.record(view, self.history(args[0])), result)
            return result
        if self._is_paused or name.endswith("_like") or name.startswith("new_"):
            return func(*args, **kwargs)
        history = self.history(*tree_leaves((args, kwargs)))
        if history.lost and name == "add" and (stream := self._sound_stream(args[:2])) is not None:
            # A branch that cannot be followed, such as a mixture of experts, leaves the tokens where they are.
            result, history = func(*args, **kwargs).copy_(stream), History(True, history.calls)
        elif history.tagged:
            result, lost = self._on_tags(func, name, args, kwargs)
            lost = lost or (history.chosen if name in MOVES | JOINS or name.startswith("scatter") else "")
            history = History(True, history.calls, "", history.lost or lost)
        else:
            result = func(*args, **kwargs)
            history |= History(chosen=AT_RANDOM if name.startswith(("rand", "multinomial", "bernoulli")) else "")
        if history != History():
            for part in filter(torch.is_tensor, tree_leaves(result)):
                is_index = history.tagged and not holds_tags(part)
                self.record(part, History(False, history.calls, BY_PICTURE) if is_index else history)
        return result

    def _is_tagged(self, value: Any) -> bool:
        return self.history(value).tagged

    def _sound_stream(self, summands: Any) -> Tensor | None:
        sound = (one for one in summands if self._is_tagged(one) and not self.history(one).lost)
        return next((one.clone() for one in sound if one.numel() == max(part.numel() for part in summands)), None)

    def _on_tags(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, str]:
        """The result, and why its tags do not hold if they do not."""
        if func.namespace not in ("aten", "torchvision") or "attention" in name:
            raise hidden_attention(f"in a custom kernel or TorchScript ({func.name()})")
        if name in MOVES or not all(one.numel() for one in args if self._is_tagged(one)):
            return func(*args, **kwargs), ""
        if name in JOINS:
            return self._joined(func, name, args, kwargs), ""
        if name in PRODUCTS:
            return self._product(*args[PRODUCTS[name] :][:2]), ""
        if name == "constant_pad_nd":
            return func(*args[:2], 0), ""
        if name == "convolution":
            return convolved(func, *args), ""
        if name == "_to_copy" and kwargs.get("dtype", torch.float32).is_floating_point:
            return func(*args, **kwargs | {"dtype": torch.float32}), ""
        tags = self._elementwise(name, args)
        in_place = func._schema.is_mutable
        if name in PLAIN and self._is_tagged(args[0]) and keeps_its_form(args, kwargs):
            return (args[0] if in_place else torch.empty_like(args[0])).copy_(tags), ""
        tags = tags.clone() if in_place else tags  # before it overwrites them
        result = func(*args, **kwargs)
        first = result[0] if isinstance(result, tuple | list) else result
        if not isinstance(first, Tensor) or not holds_tags(first):
            return result, ""
        if name in POOLS:
            tags = own_cells(args[0], first.shape[2:], args[1], (args[2:3] and args[2]) or args[1], args[3:4] or 0)
        elif "adaptive_avg_pool2d" in name:
            tags = F.adaptive_max_pool2d(args[0], first.shape[-2:])
        elif name.lstrip("_").startswith("upsample"):
            tags = resampled(args[0], first.shape[2:])
        elif name.startswith("_fft"):
            tags = tags.amax(args[1], keepdim=True)
        elif first.numel() != tags.numel() and first.shape[:-1] == tags.shape[:-1]:
            tags = tags.amax(-1, keepdim=True)
        elif first.numel() < tags.numel():
            tags = reduced(func, args, kwargs, first.shape)
        if tags is None or not fits(tags, first):
            first.zero_()
            return result, f"runs {func.name()}, through which vitviz cannot follow its tokens"
        first.copy_(tags * (1 + 1j) if first.is_complex() else tags)
        return result, ""

    def _elementwise(self, name: str, args: Any) -> Any:
        tagged = [one for one in args if self._is_tagged(one)] or list(filter(self._is_tagged, tree_leaves(args)))
        tagged = [torch.view_as_real(one).amax(-1) if one.is_complex() else one for one in tagged]
        largest = max(one.numel() for one in tagged)
        whole = [one for one in tagged if one.numel() == largest and one.shape[-2:] == tagged[0].shape[-2:]]
        whole = whole or [one for one in tagged if one.numel() == largest]
        tags = reduce(torch.maximum, whole)
        constants = [one for one in args[:3] if isinstance(one, Tensor | float) and not self._is_tagged(one)]
        if name == "masked_fill" and args[2] <= MASKING:
            return tags.masked_fill(args[1], MASKED)
        if name == "where" and len(constants) == 2 and torch.as_tensor(constants[1]).amax() <= MASKING:
            return torch.where(args[0], *((tags, MASKED) if self._is_tagged(args[1]) else (MASKED, tags)))
        if name == "add" and constants and torch.as_tensor(constants[0]).amin() <= MASKING:
            return torch.where(torch.as_tensor(constants[0]) <= MASKING, MASKED, tags)
        return tags

    def _product(self, left: Tensor, right: Tensor) -> Tensor:
        rows = left.amax(-1, keepdim=True) if self._is_tagged(left) else None
        columns = right.amax(-2, keepdim=True) if self._is_tagged(right) else None
        self.multiplied_two_tagged = rows is not None and columns is not None
        if rows is not None and columns is not None:
            mixes_left, mixes_right = varies(left, rows, -1), varies(right, columns, -2)
            was_expected, self.expects_attention = self.expects_attention, False
            if (mixes_left or mixes_right) and not was_expected and min(left.shape[-2], right.shape[-1]) > 1:
                raise hidden_attention("across channels, or by linear or hand-written attention")
            rows = None if mixes_left and not mixes_right else rows
        tags = columns if rows is None else rows
        assert tags is not None
        return tags.expand(*left.shape[:-1], right.shape[-1]).contiguous()

    def _joined(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """Each constant that joins the tokens gets a tag of its own."""
        if name in ("cat", "stack"):
            axis = (args[1] if len(args) > 1 else 0) if name == "cat" else -2
            return func(tree_map_only(Tensor, lambda part: self._as_tags(part, axis), args[0]), *args[1:], **kwargs)
        if not self._is_tagged(target := args[0]):
            whole = target.new_empty(0).set_(target.untyped_storage())
            whole.copy_((whole != 0) * self._learned_tags(1).to(whole))
        return func(target, *tree_map_only(Tensor, lambda part: self._as_tags(part, -2), args[1:]), **kwargs)

    def _as_tags(self, part: Tensor, axis: int) -> Tensor:
        if self._is_tagged(part) or not part.is_floating_point() or not part.numel():
            return part
        if part.ndim < 2:
            return self._learned_tags(1).to(part.device)[0].expand_as(part)
        tags = self._learned_tags(part.shape[axis]).to(part.device)
        return tags.expand(part.movedim(axis, -1).shape).movedim(-1, axis)

    def _learned_tags(self, count: int) -> Tensor:
        first, self._learned = self._learned + 1, self._learned + count
        return torch.arange(first, first + count, dtype=torch.float32, device="cpu").remainder(2**23) / MOST_PIXELS

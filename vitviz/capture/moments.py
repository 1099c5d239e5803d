"""Names for the points of a pass at which a block or a norm can end, which hold from one pass to the next."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from vitviz.capture.calls import Call
from vitviz.capture.mode import Intervention, Observer, Operation
from vitviz.capture.observers import ADDITIONS

ADDITION, NORM = "+", "norm()"
NAMES: dict[Any, str] = dict.fromkeys(ADDITIONS, ADDITION) | dict.fromkeys((F.layer_norm, F.rms_norm), NORM)


class Moment(NamedTuple):
    """Moment("blocks.3", 4, 0) is the first return of that module once four attentions have run."""

    name: str
    """A module's, or ADDITION or NORM."""
    calls: int
    repeat: int


class Clock(Observer):
    """Tells `reached` of each addition and norm, and of each return of the modules that are named."""

    def __init__(self, modules: Iterable[str] = ()) -> None:
        self._modules, self._since_call = modules, Counter[str]()
        self.calls = 0

    def reached(self, moment: Moment, result: Tensor) -> Tensor | None:
        """After a module, a tensor that is returned takes the place of `result`."""
        raise NotImplementedError

    def hooks(self, module: nn.Module) -> list[RemovableHandle]:
        return [module.get_submodule(name).register_forward_hook(partial(self._left, name)) for name in self._modules]

    def heard(self, call: Call) -> None:
        self.calls += 1
        self._since_call.clear()

    def after(self, operation: Operation, args: tuple[Any, ...], result: Any) -> None:
        if operation in NAMES and isinstance(result, Tensor):
            self.reached(self._now(NAMES[operation]), result)

    def _left(self, name: str, module: nn.Module, inputs: Any, returned: Any) -> Any:
        first, *rest = returned if isinstance(returned, tuple | list) and returned else [returned]
        if not isinstance(first, Tensor) or (other := self.reached(self._now(name), first)) is None:
            return None
        return other if returned is first else (other, *rest)

    def _now(self, name: str) -> Moment:
        self._since_call[name] += 1
        return Moment(name, self.calls, self._since_call[name] - 1)


class AtMoments(Clock):
    """Hands the result at each moment to its own function, which copies what it keeps."""

    def __init__(self, uses: Mapping[Moment, Callable[[Tensor], None]]) -> None:
        super().__init__({moment.name for moment in uses} - {ADDITION, NORM})
        self._uses = uses

    def reached(self, moment: Moment, result: Tensor) -> None:
        if moment in self._uses:
            self._uses[moment](result)


class StartsAt(Clock, Intervention):
    """The model goes on from `tokens` at a block's end. What comes before does not matter, and is not computed."""

    def __init__(self, moment: Moment, tokens: Tensor) -> None:
        super().__init__({moment.name} - {ADDITION})
        self._moment, self._tokens, self._is_past = moment, tokens, False
        self.follows_gradients = tokens.requires_grad

    def reached(self, moment: Moment, result: Tensor) -> Tensor | None:
        self._is_past |= moment == self._moment
        return self._tokens if moment == self._moment else None

    def stand_in(self, operation: Operation) -> Operation | None:
        if operation in ADDITIONS and (ADDITION, self.calls, self._since_call[ADDITION]) == self._moment:
            return lambda *_, **__: self._tokens
        return zero_linear if operation is F.linear and not self._is_past else None

    def attend(self, call: Call) -> Tensor | None:
        return None if self._is_past else call.values.new_zeros(*call.shape[:2], call.values.shape[-1])


def zero_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return input.new_zeros(*input.shape[:-1], len(weight))

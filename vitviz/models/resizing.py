"""A network for another input size: the module untouched if it takes that size, and else a resized copy."""

from typing import Any

import torch
from torch import Tensor

from vitviz.capture.mode import Call, Capture, Enough, Operation, summands
from vitviz.core.tokens import Tokens
from vitviz.errors import VitvizError
from vitviz.models.network import Network
from vitviz.models.positions import tables_of


class _Embedding(Capture):
    """A pass as far as the first attention."""

    def __init__(self, network: Network, size: tuple[int, int], patches: int) -> None:
        super().__init__()
        tables = tables_of(network.module, learned=False).values()
        self._tables, self._patches = [table.flatten(0, -2) for table in tables], patches
        self.rows_added_from: Tensor | None = None
        """The position table, if its first rows were added to the tokens just as they are."""
        network.run(network.noise(size=size), self)

    def apply(self, operation: Operation, *args: Any, **kwargs: Any) -> Any:
        for added in summands(operation, args):
            rows = added.flatten(0, -2) if added.ndim > 1 else added[:0]
            for table in self._tables:
                if len(rows) >= self._patches and rows.any() and torch.equal(rows, table[: len(rows)].to(rows)):
                    self.rows_added_from = table
        return super().apply(operation, *args, **kwargs)

    def heard(self, call: Call) -> None:
        raise Enough


def network_at(network: Network, size: tuple[int, int], old: Tokens, new: Tokens) -> Network:
    if not network.resized_by_library and _adapts_itself(network, size, new):
        return network
    resized = network.copy()
    resized.resize(size, old, new)
    return resized


def _adapts_itself(network: Network, size: tuple[int, int], new: Tokens) -> bool:
    try:
        trial = _Embedding(network, size, len(new.patches))
    except VitvizError:
        raise
    except Exception:  # if the size was not the cause, the real pass raises it again
        return False
    # A table's rows, cut short or laid on another shape, would give each patch the place of another.
    return trial.rows_added_from is None and [shape[2] for shape in trial.shapes] == [new.count]


def cuts_its_positions_short(network: Network, tokens: Tokens) -> bool:
    """Some modules take the first rows of their table at any smaller size, and so hide a wrong one."""
    table = _Embedding(network, network.size, len(tokens.patches)).rows_added_from
    return table is not None and len(table) > tokens.count + 1

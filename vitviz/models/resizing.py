"""A network for another input size: the module untouched if it takes that size, and else a resized copy."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor, nn

from vitviz.capture.interventions import EndsAfter
from vitviz.capture.mode import Observer, Operation
from vitviz.capture.observers import summands
from vitviz.core.tokens import MAX_TOKENS, too_many_tokens
from vitviz.errors import VitvizError, first_line
from vitviz.models.arranging import Locations
from vitviz.models.layout import Layout
from vitviz.models.network import Network
from vitviz.models.positions import tables_of
from vitviz.models.preprocessing import shape_words
from vitviz.models.probe import Structure, is_about_shapes

MAX_WINDOWED_TOKENS = 2**18
MAX_DENSE_BYTES = 8 * 2**30


def snapped(layout: Layout, size: tuple[int, ...]) -> tuple[int, int]:
    """The nearest size that is a whole number of patches, at every stage."""
    finest = layout.finest.grid
    margin = np.maximum(np.multiply(finest.origin[-2:], 2), 0)  # where patches overlap
    pitch = (finest.pitch if margin.any() else np.max([layer.queries.grid.pitch for layer in layout.layers], 0))[-2:]
    height, width = np.rint(np.maximum(np.floor((size - margin) / pitch + 0.5), 1) * pitch + margin).tolist()
    return int(height), int(width)


def grid_at(layout: Layout, size: tuple[int, ...]) -> tuple[int, ...]:
    """The finest grid that its pitch implies at that size."""
    grid = layout.finest.grid
    cells = (size - np.maximum(np.multiply(grid.origin, 2), 0)) / grid.pitch
    return tuple(np.maximum(cells + 0.04, 1).astype(int).tolist())  # a pitch need not be a whole number of pixels


def checked_token_count(structure: Structure, size: tuple[int, ...]) -> int:
    """Refuses a size past the limits before anything runs."""
    layout, cells = structure.layout, math.prod(grid_at(structure.layout, size))
    count, growth = cells + len(layout.finest.extras), cells / layout.finest.grid.count
    widest = max(
        layer.keys.grid.count * growth + len(layer.keys.extras)
        for layer in layout.layers
        if not layer.windows or layer is layout.layers[-1]
    )
    if round(widest) > MAX_TOKENS:
        raise too_many_tokens(round(widest))
    if count > MAX_WINDOWED_TOKENS:
        raise too_many_tokens(count, MAX_WINDOWED_TOKENS)
    dense = sum(layer.heads * layer.queries.count * layer.keys.count for layer in layout.layers if not layer.windows)
    if not structure.fused and 4 * dense * growth**2 > MAX_DENSE_BYTES:
        raise VitvizError(
            f"This model builds its attention matrices in full, which at {shape_words(size)} takes more "
            f"than {MAX_DENSE_BYTES >> 30} GB; choose a smaller size."
        )
    return count


class Sizes:
    """A copy of the module, and its layout, for each size. A module may keep something of one size, as Swin does."""

    def __init__(self, network: Network, structure: Structure) -> None:
        self._network, self._structure = network, structure
        self._layouts: LRUCache[tuple[int, ...], tuple[Layout, bool]] = LRUCache(64)
        self._copies: LRUCache[tuple[int, ...], nn.Module] = LRUCache(4)

    def layout(self, size: tuple[int, ...]) -> Layout:
        return self._found(size)[0]

    def network(self, size: tuple[int, ...]) -> Network:
        if size not in self._copies:
            is_untouched = self._found(size)[1]
            twin = self._network.copy() if is_untouched else _resized(self._network, self._structure, size)
            self._copies[size] = twin.module
        return replace(self._network, module=self._copies[size])

    def forget_copies(self) -> None:
        """After an edit to the weights, which leaves the layouts as they are."""
        self._copies.clear()

    @contextmanager
    def blamed(self, size: tuple[int, ...]) -> Iterator[None]:
        """At another size than the one that works, an error about shapes is that size's."""
        try:
            yield
        except Exception as error:
            if size == self._network.size or not is_about_shapes(error):
                raise
            raise VitvizError(
                f"This model fails at {shape_words(size)} ({first_line(error)}); {self._remedy}."
            ) from error

    @property
    def _remedy(self) -> str:
        return f"run it at its own {shape_words(self._network.size)}"

    def _found(self, size: tuple[int, ...]) -> tuple[Layout, bool]:
        if size == self._network.size:
            return self._structure.layout, True
        if size not in self._layouts:
            with self.blamed(size):
                layout, is_untouched = _fitted(self._network, self._structure, size)
            if tuple(layer.heads for layer in layout.layers) != self._structure.heads:
                raise VitvizError(f"At {shape_words(size)}, this model has other layers or heads; {self._remedy}.")
            self._layouts[size] = layout, is_untouched
        return self._layouts[size]


def _fitted(network: Network, structure: Structure, size: tuple[int, ...]) -> tuple[Layout, bool]:
    """The layout at that size, and whether the module takes it untouched."""
    own = structure.layout.finest
    if not network.resized_by_library:
        with suppress(_Unfit):
            layout = _untouched(network, structure, size)
            # A table's rows, cut short or laid on another shape, would give each patch the place of another.
            if layout.finest.grid.shape == own.grid.shape or _table_added(network, size, layout) is None:
                return layout, True
    return Locations.of(_resized(network, structure, size), size).layout(structure.extra_names), False


def _resized(network: Network, structure: Structure, size: tuple[int, ...]) -> Network:
    if len(size) > 2:
        raise VitvizError(
            f"This model takes {shape_words(network.size)} (slices, height, width), and the input is "
            f"{shape_words(size)}; resize it, or leave that to vitviz."
        )
    twin, (rows, cols) = network.copy(), grid_at(structure.layout, size)
    twin.resize((size[0], size[1]), structure.layout.finest, (rows, cols))
    return twin


def cuts_its_positions_short(network: Network, layout: Layout) -> bool:
    """Some modules take the first rows of their table at any smaller size, and so hide a wrong one."""
    table = _table_added(network, network.size, layout)
    return table is not None and len(table) > layout.finest.count + 1


class _Unfit(Exception):
    pass


def _untouched(network: Network, structure: Structure, size: tuple[int, ...]) -> Layout:
    try:
        return Locations.of(network, size).layout(structure.extra_names)
    except VitvizError:
        raise
    except Exception as error:  # if the size was not the cause, the resized copy raises it again
        raise _Unfit from error


class _AddedRows(Observer):
    def __init__(self, tables: list[Tensor], patches: int) -> None:
        self._tables, self._patches = tables, patches
        self.table: Tensor | None = None

    def before(self, operation: Operation, args: tuple[Any, ...]) -> None:
        for added in summands(operation, args):
            rows = added.flatten(0, -2) if added.ndim > 1 else added.new_empty(0)
            for table in self._tables:
                if len(rows) >= self._patches and rows.any() and torch.equal(rows, table[: len(rows)].to(rows)):
                    self.table = table


def _table_added(network: Network, size: tuple[int, ...], layout: Layout) -> Tensor | None:
    """The position table, if its first rows are added to the tokens just as they are."""
    named, patches = tables_of(network.module, learned=False).values(), layout.finest.grid.count
    tables = [rows for table in named if len(rows := table.flatten(0, -2)) >= patches]
    added = _AddedRows(tables, patches)
    if tables:
        network.copy().run(network.noise(size=size), added, EndsAfter(1))
    return added.table

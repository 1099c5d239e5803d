"""From the pixels behind each query and key to a model's layers: their grids, windows, heads and extra tokens."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vitviz.capture.block_ends import End
from vitviz.capture.locating import FindEnds, Located, Spans, locate
from vitviz.core.grid import Grid
from vitviz.core.layer import Placement
from vitviz.core.tokens import NO_CELL, Tokens
from vitviz.core.windows import Windows
from vitviz.errors import UnsupportedModelError
from vitviz.models.features import Output
from vitviz.models.layout import Layout
from vitviz.models.network import Network


@dataclass(frozen=True, eq=False)
class Locations:
    calls: list[Located]
    block_inputs: list[Spans]
    find_ends: FindEnds
    size: tuple[int, ...]

    @classmethod
    def of(cls, network: Network, size: tuple[int, ...]) -> "Locations":
        twin = network.copy()  # whatever a module keeps of a pass, it must not keep tags
        twin.linear = F.linear
        return cls(*locate(lambda *parts: twin.run(twin.noise(size=size), *parts), size), size)

    def layout(self, names: Sequence[str] = ()) -> Layout:
        """`names` are those of the extra tokens, in the order in which they enter."""
        return _Arranger(self.size, names).arranged(self)


class _Arranger:
    def __init__(self, size: tuple[int, ...], names: Sequence[str]) -> None:
        self._size, self._names = size, names
        self._layers: list[Placement] = []
        self._entries: dict[tuple[float, int], int] = {}
        self._known: dict[Any, Any] = {}  # equal tokens are one object, which is how layers are seen to share them

    def arranged(self, locations: Locations) -> Layout:
        calls: list[list[int]] = []
        cross: dict[int, Tokens] = {}
        outside: set[int] = set()
        for number, call in enumerate(locations.calls):
            if call.keys.first.max() < 0:  # a decoder's queries among themselves, or patches that read a memory
                if (
                    call.queries.first.max() < 0
                    and calls
                    and calls[-1][-1] in call.follows
                    and not call.follows & outside
                ):
                    raise _not_followed()
                continue
            queries, keys = _on_grid(call.queries, self._size), _on_grid(call.keys, self._size)
            if call.queries.first.max() < 0 or (queries and keys and queries[0].count == 1 < keys[0].count):
                outside.add(number)
                if keys and (keys[1] == keys[1][0]).all() and (own := self._tokens(keys[0], keys[1][0], call.keys)):
                    cross[number] = own
            elif not (queries and keys):
                raise _off_grid()
            elif call.follows & outside:
                raise UnsupportedModelError(
                    "Between this model's layers, other queries gather from the patches and feed them again, so its "
                    "layers are no single path; choose another model."
                )
            elif calls and calls[-1][-1] not in call.follows:
                self._add_head(self._placement(call, queries, keys))
                calls[-1].append(number)
            else:
                self._layers.append(self._placement(call, queries, keys))
                calls.append([number])
        if not calls and any(call.keys.first.max() < 0 and call.keys.first.shape[1] > 1 for call in locations.calls):
            raise _not_followed()
        if not calls:
            raise UnsupportedModelError(
                "No self-attention over patches ran in this model: it is a CNN or an MLP, or it hides its attention "
                "in TorchScript or a custom kernel; choose one that attends with torch's own functions."
            )
        inputs = tuple(self._stream(spans) for spans in locations.block_inputs[: len(calls)])
        shapes = tuple((call.queries.first.shape[1], call.keys.first.shape[1]) for call in locations.calls)
        return Layout(
            tuple(self._layers),
            tuple(map(tuple, calls)),
            cross,
            len(outside) > len(cross),
            inputs,
            shapes,
            tuple(self._entries.values()),
            self._outputs(locations.find_ends(calls)),
        )

    def _outputs(self, ends: list[tuple[End, Spans] | None]) -> tuple[Output, ...]:
        *blocks, normed = map(self._output, ends, [*self._layers, self._layers[-1]])
        known = tuple(filter(None, blocks))
        return (*known, normed or known[-1]) if len(known) == len(blocks) else ()

    def _output(self, found: tuple[End, Spans] | None, layer: Placement) -> Output | None:
        """None unless it has a token for each of the layer's queries' cells."""
        if not (found and (placed := _on_grid(found[1], self._size)) and placed[0].shape == layer.queries.grid.shape):
            return None
        end, tokens = found[0], self._tokens(layer.queries.grid, placed[1][0], found[1])
        return tokens and Output(end.moment, tokens, end.shape, end.channel_axis)

    def _add_head(self, head: Placement) -> None:
        layer = self._layers[-1]
        if (
            head.heads > 1
            or head.windows
            or layer.windows
            or head.queries is not layer.queries
            or head.keys is not layer.keys
        ):
            raise side_by_side()
        self._layers[-1] = Placement(layer.queries, layer.keys, layer.heads + 1)

    def _placement(self, call: Located, queries: tuple[Grid, np.ndarray], keys: tuple[Grid, np.ndarray]) -> Placement:
        """The copies of one window are its heads, whichever axes they were folded into."""
        copies: dict[bytes, list[int]] = {}
        for place, (own_queries, own_keys) in enumerate(zip(queries[1], keys[1], strict=True)):
            if own_queries.max() != NO_CELL:
                copies.setdefault(own_queries.tobytes() + own_keys.tobytes(), []).append(place)
        if len(set(map(len, copies.values()))) > 1:
            raise _off_grid()
        folded = torch.tensor(list(copies.values()), device="cpu").T
        query_cells, key_cells = queries[1][folded[0].numpy()], keys[1][folded[0].numpy()]
        if not _holds_each_once(queries[0], query_cells) or len(np.unique(key_cells[key_cells >= 0])) < keys[0].count:
            raise _off_grid()
        visible = None if call.visible is None else call.visible[folded].any(0)
        if len(copies) == 1 and (own := self._tokens(keys[0], key_cells[0], call.keys)):
            placement = Placement(
                self._tokens(queries[0], query_cells[0], call.queries), own, len(folded), None, visible
            )
        elif ((keys[1] == NO_CELL) & (call.keys.first >= 0)).any():
            raise _off_grid()
        else:
            own_queries, query_slots = self._in_windows(
                queries[0], query_cells, call.queries.learned[folded[0].numpy()]
            )
            own_keys, key_slots = self._in_windows(keys[0], key_cells, call.keys.learned[folded[0].numpy()])
            placement = Placement(own_queries, own_keys, len(folded), Windows(folded, query_slots, key_slots), visible)
        mask = b"" if visible is None else visible.numpy().tobytes()
        key = placement.queries, placement.keys, folded.numpy().tobytes(), *copies, mask
        return self._known.setdefault(key, placement)

    def _in_windows(self, grid: Grid, cells: np.ndarray, learned: np.ndarray) -> tuple[Tokens, Tensor]:
        """The tokens, and [window, slot] → token. A clip's CLS may stand in the window of every frame."""
        is_learned = (learned > 0) & (len(grid.shape) == 3)
        if (learned != learned[0])[:, is_learned.any(0)].any():
            raise _off_grid()
        slots, extras = cells.copy(), dict[str, int]()
        for slot in np.flatnonzero(is_learned[0]):
            slots[:, slot] = extras[self._name((float(learned[0, slot]), 1))] = grid.count + len(extras)
        in_order = np.append(np.arange(grid.count), np.full(len(extras), NO_CELL))
        return self._shared(grid, in_order, extras), torch.from_numpy(slots)

    def _tokens(self, grid: Grid, cells: np.ndarray, spans: Spans) -> Any:
        """None unless each cell has one token."""
        if not _holds_each_once(grid, cells):
            return None
        # What was made from the whole picture is an extra token too.
        identities = np.where((cells == NO_CELL) & (spans.first[0] >= 0), -1, spans.learned[0])
        blank = np.flatnonzero((cells == NO_CELL) & (identities == 0))
        is_padding = len(blank) >= min(grid.shape)  # it comes in whole rows or columns
        extras, seen = {}, Counter[float]()
        for index in np.flatnonzero(cells == NO_CELL).tolist():
            if identities[index] or not is_padding:
                seen[identity := float(identities[index])] += 1
                extras[self._name((identity, seen[identity]))] = index
        return self._shared(grid, cells, extras)

    def _name(self, identity: tuple[float, int]) -> str:
        self._entries.setdefault(identity, len(self._layers))
        number = list(self._entries).index(identity)
        return self._names[number] if number < len(self._names) else f"extra {number}"

    def _shared(self, grid: Grid, cells: np.ndarray, extras: dict[str, int]) -> Tokens:
        return self._known.setdefault((grid, cells.tobytes(), *extras.items()), Tokens(grid, cells.copy(), extras))

    def _stream(self, spans: Spans) -> Tokens | None:
        found = _on_grid(spans, self._size)
        return Tokens(*found, {}) if found and _holds_each_once(*found) else None


def _holds_each_once(grid: Grid, cells: np.ndarray) -> bool:
    return np.array_equal(np.sort(cells[cells != NO_CELL]), np.arange(grid.count))


def _on_grid(spans: Spans, size: tuple[int, ...]) -> tuple[Grid, np.ndarray] | None:
    """The regular grid that the spans lie on, and each one's cell."""
    is_cell = spans.first >= 0
    if not is_cell.any():
        return None
    is_whole = (spans.first == spans.first[is_cell].min()) & (spans.last == spans.last.max())
    is_cell &= ~is_whole if (is_cell & ~is_whole).any() else True
    corners = zip(*(np.unravel_index(pixel[is_cell], size) for pixel in (spans.first, spans.last)), strict=True)
    axes: list[Any] = [_along(first, last) for first, last in corners]
    if None in axes:
        return None
    shape, pitch, origin, places = zip(*axes, strict=True)
    cells = np.full(spans.first.shape, NO_CELL)
    cells[is_cell] = np.ravel_multi_index(places, shape)
    return Grid(shape, pitch, origin), cells


def _along(first: np.ndarray, last: np.ndarray) -> tuple[int, float, float, np.ndarray] | None:
    """(cells, pitch, origin, each span's place) on one axis. The cells at its ends may be cut short."""
    spans, places = np.unique(first * (last.max() + 1) + last, return_inverse=True)
    (starts, ends), count = np.divmod(spans, last.max() + 1), len(spans)
    extent = float((ends - starts + 1).max())
    if (ends[:-1] >= starts[1:]).any():  # cells that overlap are placed by their centres
        marks = (starts + ends + 1) / 2
        pitch = float(np.diff(marks).mean())
        first_mark, origin = marks[0], marks[0] - pitch / 2
    else:
        marks = starts
        pitch = float(np.diff(starts[1:] if count > 2 else starts).mean()) if count > 1 else extent
        first_mark = origin = starts[-1] - (count - 1) * pitch
    is_regular = abs(marks - first_mark - pitch * np.arange(count)).max() <= pitch / 2 and extent <= 4 * pitch
    return (count, pitch, float(origin), places) if is_regular else None


def _off_grid() -> UnsupportedModelError:
    return UnsupportedModelError(
        "At this size, the model's tokens do not each stand for one cell of a grid: it attends across channels, drops "
        "patches, repeats them (by resizing its grid, mirrored padding or shared queries), blends them with far ones, "
        "or joins keys of several grids; try another size or another model."
    )


def _not_followed() -> UnsupportedModelError:
    return UnsupportedModelError(
        "vitviz cannot follow this model's pixels to the tokens of its attention, as when they pass through integers "
        "or a custom kernel, so no map would lie in place; choose another model."
    )


def side_by_side() -> UnsupportedModelError:
    return UnsupportedModelError(
        "This model combines several attentions side by side (differential attention, parallel blocks or "
        "branches), so no single map is its weights; choose another model."
    )

"""The explorer as one HTML file that needs no network: for Jupyter, or a paper's supplement."""

import base64
import html
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict, Unpack

from vitviz.core.tokens import Tokens
from vitviz.core.trace import Trace, checked_index
from vitviz.errors import VitvizError
from vitviz.files import write_whole
from vitviz.options import DisplayKeywords
from vitviz.viewer import assets, payload
from vitviz.viewer.selection import Selection, centre, cross_queries, place_of
from vitviz.vocabulary import Direction, Head, Point, Query


@dataclass(frozen=True)
class View:
    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole({Path(path): self.html.encode()})

    def _repr_html_(self) -> str:
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" title="vitviz" '
            'style="width:100%;height:720px;border:0"></iframe>'
        )


class SelectionKeywords(TypedDict, total=False):
    layer: int | None
    head: int | None
    query: Query
    direction: Direction
    weighted: bool
    cross: bool
    cross_query: int | None
    display: DisplayKeywords
    starred: Sequence[Head]


def view(trace: Trace, **start: Unpack[SelectionKeywords]) -> View:
    """`start` is what it opens on: layer, head, query, direction, cross, cross_query, display and starred."""
    data = base64.b64encode(payload.pack(trace, _asked(trace, start))).decode()
    title = html.escape(f"{trace.name} · {trace.model_name}")
    return View(
        f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{assets.STYLE}</style>
<body class="standalone">
<h1>{title}</h1>
<script type="module">
{assets.SCRIPT}
const text = atob("{data}");
const data = new Uint8Array(text.length);
for (let at = 0; at < text.length; at++) data[at] = text.charCodeAt(at);
mount({{ data, parentElement: document.body }});
</script>
</html>
"""
    )


def _asked(trace: Trace, start: SelectionKeywords) -> Selection:
    """What the trace lacks is an error here, where the app would pass over it."""
    query = start.get("query")
    cell = query if isinstance(query, tuple | list) else None
    defaults = {"wants_readout": start.get("layer") is not None}
    asked = Selection.checked(defaults | dict(start) | {"query": query if cell is None else centre(trace)})
    if (asked.cross or asked.cross_query is not None) and not trace.cross_layers:
        raise VitvizError(f"{trace.model_name} has no decoder or pooling head; leave out cross and cross_query.")
    fitted = asked.fitted(trace)
    heads = fitted.head_counts(trace)
    layer = checked_index((fitted.layer or 0) if asked.layer is None else asked.layer, len(heads), "Layer")
    among = trace.ends(-1 if fitted.cross else layer, asked.direction)[0]
    if cell is not None:
        fitted = fitted.changed(query=_place_on_picture(trace, among, cell))
    elif asked.query not in (None, fitted.query):
        trace.mix(asked.query, among)  # it says why, unless only a name's case differs
    if asked.head is not None:
        fitted = fitted.changed(head=checked_index(asked.head, heads[layer], "Head"))
    if asked.cross_query is not None:
        fitted = fitted.changed(cross_query=checked_index(asked.cross_query, len(cross_queries(trace)), "Query"))
    return fitted


def _place_on_picture(trace: Trace, among: Tokens, cell: tuple[int, int]) -> Point:
    among.index(cell)
    grid = among.grid.within(trace.scene.filled)
    if cell[0] >= grid.shape[0] or cell[1] >= grid.shape[1]:
        raise VitvizError(f"Patch {cell} lies on a blank part of the input; choose one on the picture.")
    return place_of(trace, grid, cell)

"""The explorer as one HTML file that needs no network: for Jupyter, or a paper's supplement."""

import base64
import html
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict, Unpack

from vitviz.core.trace import Trace, checked_index
from vitviz.files import write_whole
from vitviz.options import DisplayKeywords
from vitviz.viewer import payload
from vitviz.viewer.selection import Selection
from vitviz.vocabulary import Direction, Head, Query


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
    display: DisplayKeywords
    starred: Sequence[Head]


def view(trace: Trace, **start: Unpack[SelectionKeywords]) -> View:
    """`start` is what it opens on: layer, head, query, direction, display and starred."""
    selection = Selection.checked(start)
    layer = trace.layer_index(selection.layer or 0)
    checked_index(selection.head or 0, trace.heads[layer], "Head")
    trace.mix(selection.query, trace.tokens)
    if selection.head is not None:
        selection = selection.model_copy(update={"head": selection.head % trace.heads[layer]})
    data = base64.b64encode(payload.pack(trace, selection.fitted(trace))).decode()
    title = html.escape(f"{trace.name} · {trace.model_name}")
    return View(
        f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{payload.STYLE}</style>
<body class="standalone">
<h1>{title}</h1>
<script type="module">
{payload.SCRIPT}
const text = atob("{data}");
const data = new Uint8Array(text.length);
for (let at = 0; at < text.length; at++) data[at] = text.charCodeAt(at);
mount({{ data, parentElement: document.body }});
</script>
</html>
"""
    )

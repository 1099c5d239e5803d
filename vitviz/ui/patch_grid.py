"""A picture cut into patches, of which a click chooses one."""

from collections.abc import Callable

import numpy as np
import streamlit as st

from vitviz.render.panels import QUERY_COLOUR
from vitviz.ui.gallery import png_url

SCRIPT = """
export default function ({ data, parentElement, setTriggerValue }) {
  const grid = parentElement.querySelector(".grid");
  for (const [name, value] of Object.entries(data)) grid.style.setProperty(`--${name}`, value);
  grid.onclick = ({ clientX, clientY }) => {
    const { left, top, width, height } = grid.getBoundingClientRect();
    const cell = [((clientY - top) / height) * data.rows, ((clientX - left) / width) * data.cols];
    setTriggerValue("clicked", cell.map(Math.floor));
  };
}
"""
STYLE = f"""
.grid {{
  position: relative; margin: auto; cursor: pointer; aspect-ratio: var(--shape); max-width: calc(56vh * var(--shape));
  background: linear-gradient(#fffa 1px, #0000 0) 0 0 / 100% calc(100% / var(--rows)),
    linear-gradient(90deg, #fffa 1px, #0000 0) 0 0 / calc(100% / var(--cols)) 100%, var(--picture) 0 0 / 100% 100%;
}}
.grid div {{
  position: absolute; outline: 2px solid {QUERY_COLOUR};
  width: calc(100% / var(--cols)); height: calc(100% / var(--rows));
  left: calc(100% * var(--col) / var(--cols)); top: calc(100% * var(--row) / var(--rows));
}}
"""


def patch_grid(
    pixels: np.ndarray, shape: tuple[int, int], chosen: tuple[int, int], keep: Callable[[tuple[int, int]], object]
) -> None:
    def clicked() -> None:
        match st.session_state.patch_grid.get("clicked"):
            case [int(row), int(col)] if row in range(shape[0]) and col in range(shape[1]):
                keep((row, col))

    data = dict(zip(("rows", "cols", "row", "col"), (*shape, *chosen), strict=True))
    look = {"shape": pixels.shape[1] / pixels.shape[0], "picture": f"url({png_url(pixels)})"}
    html = '<div class="grid" role="img" aria-label="The patches"><div></div></div>'
    grid = st.components.v2.component("vitviz_patches", html=html, css=STYLE, js=SCRIPT)
    grid(key="patch_grid", data=data | look, on_clicked_change=clicked)

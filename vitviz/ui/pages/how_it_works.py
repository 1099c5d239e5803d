"""The current picture followed through the model, for a layer, a head and a patch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import streamlit as st
from pydantic import Field

from vitviz.core.grid import Grid
from vitviz.core.trace import Trace
from vitviz.declaration import Options
from vitviz.experiments.steps import Values
from vitviz.experiments.walkthrough import Walkthrough, walk_through
from vitviz.models.model import Model
from vitviz.options import Display
from vitviz.render import diagrams, maps, overlays
from vitviz.render.sheets import Bar, Sheet
from vitviz.ui import controls, focus, gallery, session, widgets
from vitviz.ui.patch_grid import patch_grid
from vitviz.ui.words import show_predictions
from vitviz.viewer.selection import Selection
from vitviz.views.sources import Sources
from vitviz.vocabulary import Point

STEPS = {
    "patches": "1 Patches",
    "positions": "2 Positions",
    "block": "3 One block",
    "depth": "4 Depth",
    "readout": "5 Readout",
}


@dataclass(frozen=True)
class Place:
    layer: int
    head: int
    patch: tuple[int, int]
    token: int


class StepsPage(Options):
    step: Literal["patches", "positions", "block", "depth", "readout"] = Field("patches", title="Step")
    without_positions: bool = Field(False, title="Remove the position embeddings")


@controls.reruns_alone
def show(sources: Sources) -> None:
    visit, trace = session.current(), sources.traces[0][0]
    if trace.scene.stack or trace.scene.is_spectrogram:
        st.info("These steps follow a picture through its model; choose a model of pictures to see them.")
        return
    page = visit.chosen(StepsPage)
    step = page.step if trace.is_plain else "depth"
    if trace.is_plain:
        controls.switch(page, "step", STEPS)
    else:
        st.info("This model's layers have windows or grids of their own. Choose a plain ViT to see the other steps.")
    patch, layer = _pinned_patch(trace), focus.layer(trace)
    head = focus.within(visit.chosen(Selection).head or 0, trace.heads[layer])
    with st.container(horizontal=True, gap="medium", key="step_sliders"):
        if step != "readout":
            (row, col), (rows, cols), pin = patch, _grid(trace).shape, partial(focus.pin_cell, trace, _grid(trace))
            widgets.slider("Patch row", rows, row, lambda row: pin((row, col)), visit.picture)
            widgets.slider("Patch column", cols, col, lambda col: pin((row, col)), visit.picture)
        if step == "block":
            focus.layer_slider(trace, layer)
            keep_head = partial(visit.choose, Selection, layer=layer, cross=False)
            widgets.slider("Head", trace.heads[layer], head, lambda head: keep_head(head=head), visit.model)
    if step == "depth":
        _depth(trace, patch)
        return
    walk = sources.run(walk_through, sources.model, sources.picture, size=sources.settings.size)
    steps = {
        "patches": _patches,
        "positions": _positions,
        "block": _block,
        "readout": _readout,
    }
    steps[step](walk, sources.model, Place(layer, head, patch, trace.tokens.index(patch)))


def _grid(trace: Trace) -> Grid:
    return trace.tokens.grid.within(trace.scene.filled)


def _pinned_patch(trace: Trace) -> tuple[int, int]:
    rows, cols = _grid(trace).shape
    pin = focus.query(trace)
    row, col = trace.cell_of(pin, trace.tokens.grid) if isinstance(pin, Point) else (rows // 3, cols // 2)
    return row, col


def _at(values: Values, *index: int) -> Values:
    return None if values is None else values[index]


def _strips(rows: Sequence[tuple[str, Values]]) -> None:
    """Each vector as a strip of colours, with its true shape; and the steps that this model does not allow."""
    cells = []
    for name, values in rows:
        if values is not None:
            pixels, colours = diagrams.vector_picture(values)
            shape, height = " × ".join(map(str, values.shape)), 26 if values.ndim == 1 else 130
            image = f'<img class="cells" style="height:{height}px" alt="{name}" src="{gallery.png_url(pixels)}">'
            cells.append(f"<div>{name}<small>{shape} values, {colours}</small></div>{image}")
    st.html(f'<div class="values">{"".join(cells)}</div>')
    if absent := [name for name, values in rows if values is None]:
        st.info(f"This model does these steps its own way, so they cannot be shown: {'; '.join(absent)}.")


def _patches(walk: Walkthrough, model: Model, at: Place) -> None:
    st.caption(
        "The picture is cut into patches. Each is flattened, and one linear layer turns it into a token. "
        "Red is positive and blue negative, up to the ± given."
    )
    left, right = st.columns([2, 3], gap="large")
    with left:
        trace, preprocessing, grid = walk.trace, model.network.preprocessing, _grid(walk.trace)
        rows, cols = grid.shape
        down, across = map(round, trace.tokens.grid.pitch)
        picture = diagrams.input_picture(trace.scene, preprocessing)
        patch_grid(diagrams.cells_of(picture, grid), (rows, cols), at.patch, partial(focus.pin_cell, trace, grid))
        st.caption(f"The model's input, in {rows} × {cols} patches. Click one to follow it.", text_alignment="center")
    with right:
        pixels = walk.patch_pixels(*at.patch)
        url = gallery.png_url(picture[at.patch[0] * down :, at.patch[1] * across :][:down, :across])
        shape = " × ".join(map(str, pixels.shape))
        st.html(
            f'<div class="values"><div>The patch<small>{shape} values</small></div>'
            f'<img class="cells" alt="The patch" style="max-width:160px" src="{url}"></div>'
        )
        number = at.patch[0] * walk.trace.grid[1] + at.patch[1]
        _strips(
            [
                ("Flattened", pixels.ravel()),
                ("Projected to a token", _at(walk.embedded, number)),
                ("All patches' tokens", walk.embedded),
            ]
        )


def _positions(walk: Walkthrough, model: Model, at: Place) -> None:
    tokens = walk.trace.tokens
    extras = f"Learned tokens join the patches: {', '.join(tokens.extras)}. " if tokens.extras else ""
    st.caption(f"{extras}Attention cannot see order, so each token has its place added to it.")
    left, right = st.columns([3, 2], gap="large")
    number, first = at.patch[0] * tokens.grid.shape[1] + at.patch[1], walk.blocks[0].input
    with left:
        rows = [
            ("The patch's token", _at(walk.embedded, number)),
            ("+ its position embedding", _at(walk.positions, number)),
        ]
        rows += [("= the first block's input", _at(first, at.token))]
        rows += [("CLS", _at(first, tokens.extras["CLS"]))] if "CLS" in tokens.extras else []
        _strips([*rows, ("All tokens", first)])
    with right:
        if walk.without_positions is None:
            st.info("This model has no learned position embeddings to remove.")
            return
        page = session.current().chosen(StepsPage)
        controls.option(page, "without_positions")
        trace = walk.without_positions if page.without_positions else walk.trace
        show_predictions(trace)
        panel = maps.head_panel(trace, (0, None), maps.Asked(at.patch), "The patch's attention in layer 0")
        gallery.show_sheet(Sheet([[panel]]), tallest=30)


def _block(walk: Walkthrough, model: Model, at: Place) -> None:
    block, trace = walk.blocks[at.layer], walk.trace
    then = f", after {walk.then}" if walk.then else ""
    st.caption(
        "Attention lets the patch gather from the others; the MLP then works on it alone. "
        "Each adds to the token, and replaces nothing."
    )
    left, right = st.columns([3, 2], gap="large")
    with left:
        _strips(
            [
                ("The patch's token, x", _at(block.input, at.token)),
                ("LayerNorm", _at(block.normed, at.token)),
                ("Q: what it looks for", _at(block.query, at.head, at.token)),
                ("K: what it offers", _at(block.key, at.head, at.token)),
                ("V: what it hands over", _at(block.value, at.head, at.token)),
                ("Q · every K ÷ √d", block.scores(at.head, at.token)),
                ("Softmax: the weights", trace.weights(at.layer, at.patch)[at.head]),
                ("Weights × every V", _at(block.mixed, at.head, at.token)),
                ("All heads joined", None if block.mixed is None else block.mixed[:, at.token].ravel()),
                (f"Projected{then}", _at(block.projected, at.token)),
                ("+ x: the first residual", _at(block.middle, at.token)),
                ("LayerNorm again", _at(block.middle_normed, at.token)),
                ("The MLP's wide layer", _at(block.hidden, at.token)),
                (f"The MLP's output{then}", _at(block.mlp, at.token)),
                ("+ the second residual", _at(block.output, at.token)),
            ]
        )
    with right:
        panel = maps.head_panel(
            trace, (at.layer, at.head), maps.Asked(at.patch), "The patch's row of weights, on the photo"
        )
        gallery.show_sheet(Sheet([[panel]], display=Display(smooth=False)), tallest=22)
        count = trace.tokens.count
        if matrix := diagrams.matrix_picture(trace, at.layer, at.head, at.token):
            image = (
                f'<img class="whole cells" style="max-height:26vh" alt="The matrix" src="{gallery.png_url(matrix[0])}">'
            )
            st.html(
                image
                + gallery.colour_bar(
                    Bar(
                        f"All {count} × {count} weights, log scale; the patch's row is marked",
                        matrix[1].ends(),
                        overlays.colour_table("inferno"),
                    )
                )
            )
        else:
            st.caption(f"The whole {count} × {count} matrix is too large to draw.")


def _depth(trace: Trace, patch: tuple[int, int]) -> None:
    st.caption(
        "The ring is the patch's mean attention distance, over heads: like a CNN's receptive field, it "
        "tends to grow with depth."
    )
    gallery.show_sheet(diagrams.field_sheet(trace, patch), flow=165, tallest=26)


def _readout(walk: Walkthrough, model: Model, at: Place) -> None:
    trace, readout = walk.trace, walk.trace.tokens.readout_name
    rows: list[tuple[str, Values]] = [("The last block's tokens", walk.blocks[-1].output)]
    rows += [] if walk.final is None else [("After the last LayerNorm", walk.final)]
    if not trace.labels:
        gives = "tokens" if walk.output is None else f"one vector, from {readout}"
        st.caption(f"This model has no classifier. It ends in {gives}, for a head of your own to read.")
        _strips(rows + ([] if walk.output is None else [("The model's output", walk.output)]))
        return
    squash = "softmax" if trace.task == "classes" else "a sigmoid"
    gives = f"a score for each class, and {squash} their probabilities" if trace.has_probabilities else "the output"
    linear = f" A linear layer gives {gives}." if walk.head_inputs else ""
    st.caption(f"The head reads the tokens through {readout}.{linear}")
    names = ["What the head reads"] if len(walk.head_inputs) < 2 else ["What one head reads", "What the other reads"]
    rows += zip(names, walk.head_inputs, strict=True) if walk.head_inputs else [(names[0], None)]
    _strips([*rows, ("The head's scores", trace.logits)])
    left, right = st.columns(2, gap="large")
    with left:
        st.markdown(f"**From {trace.tokens.readout_name}**, as it was trained")
        show_predictions(trace)
    if walk.other_logits is not None:
        with right:
            st.markdown(f"**From {walk.other_readout}**, through the same head")
            show_predictions(trace, walk.other_logits)

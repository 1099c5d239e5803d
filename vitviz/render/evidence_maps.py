"""The panel of an explanation, and the words that credit its method."""

import numpy as np

from vitviz.core.grid import Grid, Map
from vitviz.core.trace import Detection, Trace
from vitviz.experiments.evidence.request import Explanation
from vitviz.experiments.evidence.targets import Target
from vitviz.render.cross_maps import box_of
from vitviz.render.maps import sinks_of
from vitviz.render.panels import Panel, Quantity
from vitviz.vocabulary import Method

LEGRAD, LIBRA = "Bousselham et al., 2024", "Mehri et al., 2025"
CITED: dict[Method, str] = {
    "combined": f"vitviz's own combination of LeGrad's attention gradients ({LEGRAD}) and LibraGrad ({LIBRA})",
    "legrad": f"LeGrad ({LEGRAD})",
    "gradcam": "Grad-CAM (Selvaraju et al., 2017)",
    "gradient_rollout": "gradient-weighted rollout (Chefer et al., 2021)",
    "libra_fullgrad": f"Libra FullGrad+ ({LIBRA})",
    "libra": f"layer-wise Input×Gradient with LibraGrad's rules ({LIBRA})",
}
WITHOUT_LIBRA = (
    f"vitviz's own sum of attention gradients, after LeGrad ({LEGRAD}) and without LibraGrad, which does not cover "
    "this model"
)


def quantity_of(method: Method, *, signed: bool) -> Quantity:
    """LeGrad gives every patch a large score, and its authors draw it from its minimum too."""
    return Quantity("Evidence against and for" if signed else "Evidence", signed, from_minimum=method == "legrad")


def evidence_panel(
    trace: Trace, layers: range, values: np.ndarray, title: str, target: Target, quantity: Quantity
) -> Panel:
    marks = (box_of(trace, target),) if isinstance(target, Detection) else ()
    placed = trace.placed(values)
    block = 1 if trace.scene.stack else _block_side(placed, trace.layers[layers[0]].queries.grid)
    return Panel(trace, title, placed, quantity, sinks=sinks_of(trace, (0, -1)), marks=marks, block=block)


def _block_side(placed: Map, own: Grid) -> int:
    """Over how many cells a side each token of a later stage was spread, if into whole and even blocks."""
    side, values = max(1, round(own.pitch[0] / placed.grid.pitch[0])), placed.values
    blocks = values[::side, ::side].repeat(side, 0).repeat(side, 1)
    return side if blocks.shape == values.shape and np.allclose(blocks, values, atol=0) else 1


def evidence_words(method: Method, found: Explanation, *, signed: bool) -> str:
    first, last = found.layers[0], found.layers[-1]
    layers = f"layer {first}" if first == last else f"layers {first} to {last}"
    words = f"{WITHOUT_LIBRA if found.without_libra else CITED[method]}, in {layers}"
    if method != "combined":
        return words
    less = ", less the evidence for the negated score" if signed else ""
    return f"{words}{less}; values are relative to the image's typical patch"

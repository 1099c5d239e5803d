"""The values that options take. They stand apart from what computes with them, so that --help imports no torch."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Point:
    """A place in the upright picture, in pixels. It means the same in any layer, at any size and for any model."""

    x: float
    y: float


@dataclass(frozen=True)
class RelativePoint:
    """A place in fractions of what the model saw, which pictures of any shape have."""

    across: float
    down: float


Query = None | str | tuple[int, int] | tuple[int, int, int] | Point | RelativePoint
"""The readout (None), an extra token's name, a patch's (row, col) or (slice, row, col), or a place."""
Head = tuple[int, int | None]
"""(layer, head), where a head of None is the layer's mean."""
Size = None | int | str | tuple[int, int]
"""None: as the model was trained. Otherwise the whole picture, at (height, width), "448x672", a square
side, or "long:672" for its own shape with that longer side."""
Progress = Callable[[Sequence[Any]], Iterable[Any]]
"""Wraps the items of some long work, as tqdm does."""

Range = tuple[float, float]
"""(black, white)"""
Numbers = Literal["integers", "floats"]
Ranges = dict[Numbers, Range]
"""A set's range. Floats have their own, since 0 to 1 would be black beside 16-bit values."""

Direction = Literal["from", "to"]
"""Where the query looks ("from"), or which patches look at it ("to")."""
Task = Literal["classes", "labels", "regression", "features"]
"""What the output is: a score for one of several classes, for any number of them, values, or nothing to show."""
Fusion = Literal["mean", "max", "min"]
Method = Literal["combined", "legrad", "gradcam", "gradient_rollout", "libra_fullgrad", "libra"]
Ranking = Literal[Method, "rollout", "attention", "random"]
"""What can order the patches for deletion."""
Precision = Literal["float32", "bfloat16"]
Look = Literal["heatmap", "brightness"]
On = Literal["input", "picture"]
"""What a map of the user's covers."""
HeadLook = Literal["heatmap", "masks", "colors"]
Layout = Literal["shared", "panels", "heatmap", "lines", "sorted", "steps"]
Part = Literal["filters", "positions"]

MAP_NAMES: dict[str, str] = {
    "combined": "combined (vitviz)",
    "legrad": "LeGrad",
    "libra_fullgrad": "Libra FullGrad+",
    "gradient_rollout": "gradient-weighted rollout",
    "rollout": "rollout",
    "gradcam": "Grad-CAM",
    "random": "random order",
    "libra": "Libra Input×Gradient",
    "attention": "last-layer attention",
}
COMPARED: tuple[Ranking, ...] = ("combined", "legrad", "libra_fullgrad", "gradient_rollout", "rollout", "random")
"""The deletion curves drawn by default."""

Score = Literal["mask_share", "pointing", "average_precision", "jaccard", "deletion_gap"]
SCORE_NAMES: dict[Score, str] = {
    "mask_share": "Share in mask",
    "pointing": "Peak in mask",
    "average_precision": "Average precision",
    "jaccard": "Jaccard",
    "deletion_gap": "Deletion gap",
}
CENTRE, CHANCE = "centre", "chance"
"""The two methods that every evaluation scores beside the others: a centred Gaussian, and a map that knows nothing."""

"""What the tokens hold: their principal components as colours, their cosines and their norms."""

from collections.abc import Iterable

import numpy as np

from vitviz.core.trace import Trace
from vitviz.errors import VitvizError
from vitviz.vocabulary import Query

COMPONENTS = 3
COLOUR_RANGE = (1, 99)  # percentiles
OUTLIER_TIMES_MEDIAN = 3  # of the norm; the artefacts of Darcet et al. 2023 have about ten times the others'


def pca(traces: Trace | Iterable[Trace], layer: int | None = None, foreground: bool = False) -> list[np.ndarray]:
    """[row, col, 3] for each trace: the first three components of all their patches together, as colours.

    With `foreground`, patches are split on the first component, the side that touches the border more is black, and
    the components are those of the rest (Oquab et al. 2023, Fig. 1).
    """
    traces = [traces] if isinstance(traces, Trace) else list(traces)
    _check_one_model(traces)
    grids = [trace.features(layer) for trace in traces]
    patches = np.concatenate([grid.reshape(-1, grid.shape[-1]) for grid in grids])
    shown, on_border = np.concatenate([_where(trace, layer) for trace in traces], axis=1)
    norms = np.linalg.norm(patches, axis=1)
    ordinary = norms <= OUTLIER_TIMES_MEDIAN * np.median(norms[shown])
    if foreground:
        above = _projected(patches, shown & ordinary)[:, 0] > 0
        shown &= above != (above[on_border].mean() > above[shown].mean())
    colours = np.zeros((len(patches), COMPONENTS), np.float32)
    components = _projected(patches, shown & ordinary)
    low, high = np.percentile(components[shown & ordinary], COLOUR_RANGE, axis=0)
    colours[shown] = ((components[shown] - low) / np.maximum(high - low, 1e-12)).clip(0, 1)
    parts = np.split(colours, np.cumsum([grid[..., 0].size for grid in grids])[:-1])
    return [part.reshape(*grid.shape[:-1], COMPONENTS) for part, grid in zip(parts, grids, strict=True)]


def _where(trace: Trace, layer: int | None) -> np.ndarray:
    """[(on the picture, on its border), patch]. A model that pads its input has patches beyond the picture."""
    grid = trace.features_of(layer).tokens.grid
    rows, cols = grid.within(trace.scene.filled).shape
    masks = np.zeros((2, *grid.shape), bool)
    masks[:, :rows, :cols] = True
    masks[1, 1 : rows - 1, 1 : cols - 1] = False
    return masks.reshape(2, -1)


def _projected(patches: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """[patch, component], of the `fitted` patches' components. Each one's largest loading is positive."""
    channels = patches.shape[1]
    if min(fitted.sum() - 1, channels) < COMPONENTS:
        raise VitvizError("There are too few patches for three components; give more pictures, or a larger size.")
    centred = patches[fitted]
    centred -= (mean := centred.mean(0, dtype=float).astype(np.float32))
    spread = (centred.T @ centred).astype(float)
    axes = np.linalg.eigh(spread).eigenvectors[:, : -COMPONENTS - 1 : -1]
    axes = (axes * np.sign(axes[abs(axes).argmax(0), range(COMPONENTS)])).astype(np.float32)
    return patches @ axes - mean @ axes


def similarity(trace: Trace, query: Query = None, to: Trace | None = None, layer: int | None = None) -> np.ndarray:
    """[row, col]: the cosine between a token of `trace` and each of its patches, or each patch of `to`."""
    _check_one_model([trace, to or trace])
    own = trace.features_of(layer)
    return _unit((to or trace).features(layer)) @ _unit(trace.mix(query, own.tokens) @ own.values)


def token_norms(trace: Trace, layer: int = -1) -> np.ndarray:
    """[row, col]: the L2 norm of each patch after a block (Darcet et al. 2023)."""
    _check_one_model([trace])
    return np.linalg.norm(trace.features(layer), axis=-1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


def _check_one_model(traces: list[Trace]) -> None:
    if not traces or not all(isinstance(trace, Trace) for trace in traces):
        raise VitvizError("Features come from traces; give results of model.trace.")
    if len({(trace.model_name, trace.heads, trace.features_of(None).values.shape[1]) for trace in traces}) > 1:
        raise VitvizError("Each model has channels of its own, so their features do not compare; use one model.")

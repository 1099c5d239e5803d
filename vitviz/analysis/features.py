"""What the tokens hold: their principal components as colours, their cosines and their norms."""

from collections.abc import Callable, Iterable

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
    the components are those of the rest (Oquab et al. 2023, Fig. 1). Both fits then take each picture's own mean out,
    or the components would tell one picture from another, not the subject from its ground and part from part.
    """
    traces = list(traces) if isinstance(traces, Iterable) else [traces]
    return list(map(fitted_pca(traces, layer, foreground), traces))


def fitted_pca(traces: list[Trace], layer: int | None, foreground: bool) -> Callable[[Trace], np.ndarray]:
    """What gives `pca`'s colours, to those traces or to any other of their model."""
    check_one_model(traces)
    each = [_patches(trace, layer) for trace in traces]
    patches = np.concatenate(each)
    shown, on_border = np.concatenate([_where(trace, layer) for trace in traces], axis=1)
    norms = np.linalg.norm(patches, axis=1)
    ordinary = norms <= OUTLIER_TIMES_MEDIAN * np.median(norms[shown])
    groups = np.repeat(np.arange(len(each)), list(map(len, each))) if foreground else np.zeros(len(patches), int)
    if foreground:
        first_axis = _axes(patches, shown & ordinary, groups)[:, 0]
        first = np.concatenate([_centred_along(first_axis, trace, layer) for trace in traces])
        threshold = _otsu_threshold(first[shown & ordinary])
        above = first > threshold
        ground_is_above = above[on_border].mean() > above[shown].mean()
        shown &= above != ground_is_above
    axes = _axes(patches, shown & ordinary, groups)
    low, high = np.percentile((patches @ axes)[shown & ordinary], COLOUR_RANGE, axis=0)

    def colours_of(trace: Trace) -> np.ndarray:
        kept = _where(trace, layer)[0]
        if foreground:
            kept &= (_centred_along(first_axis, trace, layer) > threshold) != ground_is_above
        colours = np.where(kept[:, None], (_patches(trace, layer) @ axes - low) / np.maximum(high - low, 1e-12), 0)
        return colours.clip(0, 1).astype(np.float32).reshape(*trace.features_of(layer).tokens.grid.shape, COMPONENTS)

    return colours_of


def _patches(trace: Trace, layer: int | None) -> np.ndarray:
    """[patch, channel]"""
    own = trace.features_of(layer)
    return own.values[own.tokens.patches]


def _centred_along(axis: np.ndarray, trace: Trace, layer: int | None) -> np.ndarray:
    along = _patches(trace, layer) @ axis
    return along - along[_where(trace, layer)[0]].mean()


def _where(trace: Trace, layer: int | None) -> np.ndarray:
    """[(on the picture, on its border), patch]. A model that pads its input has patches beyond the picture."""
    grid = trace.features_of(layer).tokens.grid
    rows, cols = grid.within(trace.scene.filled).shape[-2:]
    masks = np.zeros((2, *grid.shape), bool)
    masks[..., :rows, :cols] = True
    masks[1, ..., 1 : rows - 1, 1 : cols - 1] = False
    return masks.reshape(2, -1)


def _each(groups: np.ndarray) -> list[np.ndarray]:
    return [groups == group for group in np.unique(groups)]


def _axes(patches: np.ndarray, fitted: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """[channel, component] of the `fitted` patches, each less its group's mean. The largest loadings are positive."""
    if min(fitted.sum() - len(np.unique(groups[fitted])), patches.shape[1]) < COMPONENTS:
        raise VitvizError("There are too few patches for three components; give more pictures, or a larger size.")
    spread = np.zeros((patches.shape[1],) * 2)
    for own in (patches[group & fitted] for group in _each(groups) if (group & fitted).any()):
        own -= own.mean(0, dtype=float)
        spread += own.T @ own
    axes = np.linalg.eigh(spread).eigenvectors[:, ::-1][:, :COMPONENTS]
    return (axes * np.sign(axes[abs(axes).argmax(0), range(COMPONENTS)])).astype(np.float32)


def _otsu_threshold(values: np.ndarray) -> float:
    """The split that leaves the most variance between its two sides."""
    ordered, below = np.sort(values).astype(float), np.arange(1, len(values))
    between = (ordered - ordered.mean()).cumsum()[:-1] ** 2 / (below * (len(values) - below))
    return ordered[between.argmax()]


def similarity(trace: Trace, query: Query = None, to: Trace | None = None, layer: int | None = None) -> np.ndarray:
    """[row, col]: the cosine between a token of `trace` and each of its patches, or each patch of `to`."""
    check_one_model([trace, to or trace])
    own = trace.features_of(layer)
    return unit((to or trace).features(layer)) @ unit(trace.mix(query, own.tokens) @ own.values)


def token_norms(trace: Trace, layer: int = -1) -> np.ndarray:
    """[row, col]: the L2 norm of each patch after a block (Darcet et al. 2023)."""
    check_one_model([trace])
    return np.linalg.norm(trace.features(layer), axis=-1)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


def check_one_model(traces: list[Trace]) -> None:
    if not traces or not all(isinstance(trace, Trace) for trace in traces):
        raise VitvizError("Features come from traces; give results of model.trace.")
    if len({(trace.model_name, trace.heads, trace.features_of(None).values.shape[1]) for trace in traces}) > 1:
        raise VitvizError("Each model has channels of its own, so their features do not compare; use one model.")

"""The patches that stand out: those that hold most of a map, and those that soak up a layer's attention."""

import numpy as np

from vitviz.core.trace import Trace
from vitviz.precision import full_precision

DINO_MASS = 0.6  # Caron et al. 2021, Fig. 4
SINK_TIMES_UNIFORM = 5  # ViT-B/16's sinks get 5 to 22 times their share, and its other patches under 5
SINK_QUERIES = 64


def mass_mask(values: np.ndarray, mass: float = DINO_MASS) -> np.ndarray:
    """The fewest patches that hold `mass` of a map's total."""
    order = np.argsort(-values, axis=None, kind="stable")
    ranked = values.flat[order].astype(float)
    mask = np.zeros(values.shape, bool)
    mask.flat[order] = ranked.cumsum() - ranked < mass * ranked.sum()
    return mask


@full_precision()
def sink_patches(trace: Trace, layer: int) -> np.ndarray:
    """[row, col]: True where most queries give a patch many times its even share (Darcet et al. 2023)."""
    own = trace.layers[trace.layer_index(layer)]
    if own.placement.windows:  # no patch is in sight of most queries
        return np.zeros(own.keys.grid.shape, bool)
    patches = own.queries.patches
    step = (len(patches) // SINK_QUERIES) | 1
    if step > 1 and own.queries.grid.shape[-1] % step == 0:  # or the queries would fall in the same few columns
        step += 2
    weights = own.attention.weights(slice(int(patches.min()), int(patches.max()) + 1, step))
    typical = np.median(own.keys.on_grid(weights.mean(0).numpy()), axis=0)
    # On a finer grid an eye or a nose also gets many times its share, and is no sink.
    return typical > SINK_TIMES_UNIFORM * max(1, typical.size / 196) ** 0.5 * typical.mean()

"""Whether a checkpoint's head can be trusted to read what the architecture hands it."""

import re
from dataclasses import replace

from vitviz.errors import listed
from vitviz.models.checkpoints.reading import Weights
from vitviz.models.checkpoints.sets import WeightSet

HEAD = re.compile(r"(heads?|head_dist|fc|classifier|\w+_(head|classifier))(\.|$)")
LINEAR_HEAD = re.compile(r"(head|fc|classifier|linear)\.(\d+\.)?(weight|bias)$")
# One step before a head in a Sequential is usually a dropout; of two, one is usually an activation.
LATE_IN_A_SEQUENCE = re.compile(r"\w+\.([2-9]|\d\d+)\.")
ASSUMED = "assumed: the checkpoint does not record what its head reads"
# Among a backbone's own weights, those that come after its blocks and may feed its head.
BEFORE_HEAD = re.compile(r"(\w+\.)?(pooler|projector|predictor|pre_logits|visual_projection)(\.|$)")
LAYER = re.compile(r".*\.(weight\w*|bias|running_\w+)$|.*(temperature|logit_scale)$")
OFF_THE_PATH = re.compile(r"(\w+\.)*\w*(criterion|loss|teacher|metric)\w*\.", re.I)


def with_lone_head(chosen: WeightSet, name: str, width: int) -> WeightSet:
    """A head that is one linear layer and all that follows the backbone, as after a dropout, moved to `name`."""
    inside = {key: weight for key, weight in chosen.weights.items() if HEAD.match(key)}
    head = [*inside.items(), *layers_beside(chosen).items()]
    parts = {key.rpartition(".")[2]: weight for key, weight in head if LINEAR_HEAD.match(key)}
    is_one_layer = len(head) == len(parts) == 2 and len({key.rpartition(".")[0] for key, _ in head}) == 1
    if not is_one_layer or LATE_IN_A_SEQUENCE.match(head[0][0]) or parts["weight"].shape[1:] != (width,):
        return chosen
    weights = {key: weight for key, weight in chosen.weights.items() if key not in inside}
    beside = {key: weight for key, weight in chosen.beside.items() if key not in dict(head)}
    weights |= {f"{name}.{part}": weight for part, weight in parts.items()}
    return replace(chosen, weights=weights, beside=beside, head_was_beside=not inside)


def layers_beside(chosen: WeightSet) -> Weights:
    return {key: weight for key, weight in chosen.beside.items() if LAYER.match(key) and not OFF_THE_PATH.match(key)}


def why_no_predictions(file: str, chosen: WeightSet, *, missing: set[str], unused: set[str]) -> str:
    """Nothing if the module's head came from the file, and no other layer there could feed or replace it."""
    doubtful = [key for key in unused if HEAD.match(key) or BEFORE_HEAD.match(key)] + list(layers_beside(chosen))
    has_head = any(HEAD.match(key) or LINEAR_HEAD.match(key) for key in [*chosen.weights, *layers_beside(chosen)])
    if not (at_fault := doubtful or list(filter(HEAD.match, missing))):
        return ""
    if not has_head:
        return f"{file} holds no classifier."
    parts = sorted({key.rpartition(".")[0] or key for key in at_fault})
    return (
        f"{file} does not show how its head reads the backbone ({listed(parts)}); "
        "for predictions, load your own module."
    )

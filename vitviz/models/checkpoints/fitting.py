"""Puts a checkpoint's weights into a module: all of the backbone's, with none left over."""

import math
import re
from collections.abc import Iterable, Mapping

from torch import Tensor, nn

from vitviz.errors import VitvizError, listed
from vitviz.models.checkpoints.heads import BEFORE_HEAD, HEAD, why_no_predictions
from vitviz.models.checkpoints.sets import WeightSet
from vitviz.models.private_copy import replace_weight, zero_weights

# Parts of a training set-up that come after the backbone or beside it, and so leave its attention alone.
NOT_BACKBONE = re.compile(
    rf"{HEAD.pattern}|{BEFORE_HEAD.pattern}|(\w+\.)?(decoder\w*|criterion|loss\w*|(\w+\.)?mask_token|masked_embed"
    r"|n_averaged|logit_\w+|text_\w+)(\.|$)|.*(relative_position_index|position_ids|num_batches_tracked)$"
)
CHANGES_BACKBONE = re.compile(r"lora|adapter|prompt", re.I)


def check_fit(file: str, *, missing: Iterable[str], unused: Iterable[str], beside: Iterable[str] = ()) -> None:
    missing = sorted(key for key in missing if not NOT_BACKBONE.match(key))
    unused = sorted(key for key in unused if not NOT_BACKBONE.match(key))
    unused += [key for key in beside if CHANGES_BACKBONE.search(key)]
    if unused:
        raise VitvizError(
            f"{file} has weights that this architecture would leave unused ({listed(unused)}), and without "
            "them the maps would be wrong; name the architecture that it was trained as, and merge any LoRA first."
        )
    if missing:
        raise VitvizError(f"{file} lacks {listed(missing)}; name the architecture that it was trained as.")


def wrong_shape(file: str, key: str, found: Iterable[int], needed: Iterable[int]) -> VitvizError:
    return VitvizError(
        f"{file} has {key} of shape {tuple(found)} where this model needs {tuple(needed)}; "
        "name the architecture and size that it was trained as."
    )


def trained_size(
    patches: int, patch: tuple[int, int], own: tuple[int, int], given: tuple[int, int] | None, file: str
) -> tuple[int, int]:
    """The input size at which a checkpoint has position embeddings for that many patches."""
    side = math.isqrt(max(patches, 1))
    for size in (given, own, (side * patch[0], side * patch[1])):
        if size and (size[0] // patch[0]) * (size[1] // patch[1]) == patches:
            return size
    raise VitvizError(
        f"{file} has position embeddings for {patches} patches, which make no square grid; "
        "give the size that it was trained at, or name another architecture."
    )


def fill(module: nn.Module, chosen: WeightSet, file: str) -> str:
    """Load `chosen` in place of the module's weights. Returns why its predictions cannot be shown, if so."""
    own, weights = module.state_dict(), dict(chosen.weights)
    # A head of another width reads other features, and some buffers are saved by one library and not by another.
    misfits = {
        key for key in own.keys() & weights.keys() if HEAD.match(key) and not _differ_in_length_only(own, weights, key)
    }
    own |= {key: buffer for key, buffer in module.named_buffers() if key in weights}
    for key in sorted(own.keys() & weights.keys() - misfits, key=list(own).index):
        if own[key].shape != weights[key].shape and not _is_resized_head(module, key, own, weights):
            raise wrong_shape(file, key, weights[key].shape, own[key].shape)
    missing, unused = own.keys() - weights.keys() | misfits, weights.keys() - own.keys() | misfits
    check_fit(file, missing=missing, unused=unused, beside=chosen.beside)
    for key in own.keys() - missing:
        replace_weight(module, key, weights[key].detach().to(own[key].device))
    zero_weights(module, missing)
    return why_no_predictions(file, chosen, missing=missing, unused=unused)


def _differ_in_length_only(own: Mapping[str, Tensor], weights: Mapping[str, Tensor], key: str) -> bool:
    return own[key].shape[1:] == weights[key].shape[1:]


def _is_resized_head(module: nn.Module, key: str, own: Mapping[str, Tensor], weights: Mapping[str, Tensor]) -> bool:
    linears = [name for name, part in module.named_modules() if isinstance(part, nn.Linear)]
    is_head = HEAD.match(key) or key.rpartition(".")[0] in linears[-1:]
    return bool(is_head) and _differ_in_length_only(own, weights, key)

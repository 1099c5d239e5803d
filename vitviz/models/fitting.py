"""Puts a checkpoint's weights into a module: all of the backbone's, with none left over."""

import math
import re
from collections.abc import Iterable, Mapping

from torch import Tensor, nn

from vitviz.errors import VitvizError
from vitviz.models.checkpoints import WeightSet
from vitviz.models.private_copy import replace_weight, zero_weights

HEAD = re.compile(r"(heads?|head_dist|fc|classifier|\w+_(head|classifier))(\.|$)")
# Parts of a training set-up that come after the backbone or beside it, and so leave its attention alone.
NOT_BACKBONE = re.compile(
    r"(\w+\.)?(decoder\w*|pooler|projector|predictor|criterion|loss\w*|(\w+\.)?mask_token|n_averaged|logit_\w+"
    r"|text_\w+|visual_projection)(\.|$)|.*(relative_position_index|position_ids)$"
)
CHANGES_BACKBONE = re.compile(r"lora|adapter|prompt", re.I)


def check_fit(file: str, *, missing: Iterable[str], unused: Iterable[str], beside: Iterable[str] = ()) -> None:
    missing = sorted(key for key in missing if not HEAD.match(key) and not NOT_BACKBONE.match(key))
    unused = sorted(key for key in unused if not HEAD.match(key) and not NOT_BACKBONE.match(key))
    unused += [key for key in beside if CHANGES_BACKBONE.search(key)]
    if unused:
        raise VitvizError(
            f"{file} has weights that this architecture would leave unused ({_listed(unused)}), and without "
            "them the maps would be wrong; name the architecture that it was trained as, and merge any LoRA first."
        )
    if missing:
        raise VitvizError(f"{file} lacks {_listed(missing)}; name the architecture that it was trained as.")


def wrong_shape(file: str, key: str, found: Iterable[int], needed: Iterable[int]) -> VitvizError:
    return VitvizError(
        f"{file} has {key} of shape {tuple(found)} where this model needs {tuple(needed)}; "
        "name the architecture and size that it was trained as."
    )


def lone_head(weights: Mapping[str, Tensor], name: str, width: int) -> dict[str, Tensor]:
    """A head that is one linear layer on the backbone's output, as after a dropout, under the name it needs here."""
    head = {key: weight for key, weight in weights.items() if re.match(r"(head|fc|classifier)\.(\d+\.)?\w+$", key)}
    others = any(HEAD.match(key) for key in weights.keys() - head.keys())
    parts = {key.rpartition(".")[2]: weight for key, weight in head.items()}
    if others or len(head) != 2 or parts.keys() != {"weight", "bias"} or parts["weight"].shape[1:] != (width,):
        return {}
    return {f"{name}.{part}": weight for part, weight in parts.items()}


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


def fill(module: nn.Module, chosen: WeightSet, file: str) -> bool:
    """Load `chosen` in place of the module's weights. Returns whether the head came with it."""
    own, weights = module.state_dict(), chosen.weights
    for key in filter(weights.__contains__, own):
        if own[key].shape != weights[key].shape and not _is_resized_head(module, key, own, weights):
            raise wrong_shape(file, key, weights[key].shape, own[key].shape)
    missing, unused = own.keys() - weights.keys(), weights.keys() - own.keys()
    check_fit(file, missing=missing, unused=unused, beside=chosen.beside)
    for key in own.keys() - missing:
        replace_weight(module, key, weights[key].detach().to(own[key].device))
    zero_weights(module, missing)
    return not any(HEAD.match(key) for key in missing | unused)


def _is_resized_head(module: nn.Module, key: str, own: Mapping[str, Tensor], weights: Mapping[str, Tensor]) -> bool:
    linears = [name for name, part in module.named_modules() if isinstance(part, nn.Linear)]
    is_head = HEAD.match(key) or key.rpartition(".")[0] in linears[-1:]
    return bool(is_head) and own[key].shape[1:] == weights[key].shape[1:]


def _listed(keys: list[str]) -> str:
    return ", ".join(keys[:3]) + (f" and {len(keys) - 3} more" if len(keys) > 3 else "")

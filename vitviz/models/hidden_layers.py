"""Finds attention that runs where vitviz cannot see it, such as in a custom kernel."""

from contextlib import suppress
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vitviz.capture.mode import PRODUCTS, Call, Capture, Operation
from vitviz.core.attention import Factored
from vitviz.errors import UnsupportedModelError
from vitviz.models.network import Network

MIX_BY_DESIGN = {
    *(F.conv1d, F.conv2d, F.conv_transpose2d, F.interpolate, F.group_norm, F.instance_norm),
    *(F.avg_pool2d, F.max_pool2d, F.adaptive_avg_pool1d, F.adaptive_avg_pool2d, torch.mean, Tensor.mean),
}
READ_EACH_TOKEN = {F.linear, F.layer_norm, F.rms_norm}


class _Spread(Capture):
    """Marks one token with NaN in the first layer, and stops the mark at each operation known to mix tokens."""

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self._tokens, self._awaits_product, self._has_marked = tokens, False, False
        self.most_marked = 0

    def attend(self, attention: Factored, values: Tensor) -> tuple[Tensor, Factored]:
        return self._cleared(values.new_empty(*attention.shape[:2], values.shape[-1])), attention

    def heard(self, call: Call) -> None:
        self._awaits_product = not call.fused

    def apply(self, operation: Operation, *args: Any, **kwargs: Any) -> Any:
        if operation in READ_EACH_TOKEN and args and args[0].shape[:-1].numel() == self._tokens:
            self.most_marked = max(self.most_marked, int(args[0].sum(-1).isnan().sum()))
        if operation is F.linear and len(args) > 1 and args[1].ndim == 2:  # only the mark matters, so skip the product
            return 0 * args[0].sum(-1, keepdim=True) + args[1][:, 0]
        result = operation(*args, **kwargs)
        if self._awaits_product and (operation in PRODUCTS or operation is torch.einsum):
            self._awaits_product = False
            return self._cleared(result)
        return result.nan_to_num(1.0) if operation in MIX_BY_DESIGN else result

    def _cleared(self, output: Tensor) -> Tensor:
        output = output.new_ones(output.shape)
        if not self._has_marked:
            output.view(-1)[-1], self._has_marked = torch.nan, True
        return output


def check_no_layer_is_hidden(network: Network, tokens: int, seen: int) -> None:
    spread = _Spread(tokens)
    with suppress(AssertionError, ValueError):  # a model may itself refuse NaN
        network.run(network.noise(), spread)
    if spread.most_marked > max(1, tokens / 2):
        raise UnsupportedModelError(
            f"Besides the {seen} attention layers that vitviz sees, this model mixes its tokens out of sight (in a "
            "custom kernel, TorchScript or another kind of layer), so layer numbers and rollout would be wrong; "
            "switch it to torch's own attention."
        )

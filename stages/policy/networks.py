"""The networks as torch functions of named tensors, for training. `acting` runs them in numpy."""

import math
from collections.abc import Mapping

from torch import Tensor
from torch.nn.functional import softplus

from .weights import LOG_STD_MAX, LOG_STD_MIN, layers


def mlp(tensors: Mapping[str, Tensor], name: str, x: Tensor) -> Tensor:
    """[batch, inputs] -> [batch, outputs], or [member, batch, outputs] for an ensemble."""
    for i, (weight, bias) in enumerate(layers(tensors, name)):
        x = (x.relu() if i else x) @ weight.mT + bias.unsqueeze(-2)
    return x


def squashed_gaussian(head: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """An action in [−1, 1] and its log π: [batch, 2·A], [batch, A] -> [batch, A], [batch]."""
    mean, log_std = head.chunk(2, dim=-1)
    log_std = log_std.clamp(LOG_STD_MIN, LOG_STD_MAX)
    raw = mean + log_std.exp() * noise
    gaussian = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
    # log(1 − tanh²), from the pre-tanh value so that it stays finite when tanh rounds to 1.
    log_slope = 2 * (math.log(2) - raw - softplus(-2 * raw))
    return raw.tanh(), (gaussian - log_slope).sum(-1)

"""The networks as torch functions of named tensors, for training. `acting` runs them in numpy."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import softplus

from .weights import LOG_STD_MAX, LOG_STD_MIN, layers, memory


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


def masked_log_probs(logits: Tensor, masks: Tensor) -> Tensor:
    """log π of each choice. A masked one gets a probability of exactly 0, with a finite log."""
    return logits.masked_fill(masks == 0, -1e9).log_softmax(-1)


def pick_choice(log_probs: Tensor, uniform: Tensor) -> Tensor:
    """Where numbers in [0, 1) fall among the probabilities: [batch, K], [batch, 1] -> [batch]."""
    cumulative = log_probs.double().exp().cumsum(-1)
    return (cumulative <= uniform * cumulative[:, -1:]).sum(-1)


def remember(tensors: Mapping[str, Tensor], name: str, sequences: Tensor) -> Tensor:
    """A memory, run from a blank state: [time, batch, features] -> [time, batch, size]."""
    weights = memory(tensors, name)
    gates, size = weights[1].shape
    blank = sequences.new_zeros(1, sequences.shape[1], size)
    # Biases, one layer, no dropout, whether to keep what backward needs, one direction, time first.
    options = (True, 1, 0.0, torch.is_grad_enabled(), False, False)
    if gates == 3 * size:
        return torch.gru(sequences, blank, weights, *options)[0]
    return torch.lstm(sequences, (blank, blank), weights, *options)[0]

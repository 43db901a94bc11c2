"""The kernels that only discrete actions need. See `heads.Categorical`."""

import math

from numpy import float64

from .program import Floats, kernel
from .vectors import advance


@kernel
def log_softmax(
    out: Floats, out_pitch: int, head: Floats, pitch: int, masks: Floats, rows: int, choices: int
) -> None:
    """`categorical.masked_log_probs`."""
    for row in range(rows):
        logits, allowed = advance(out, row * out_pitch), advance(masks, row * choices)
        largest, total = -math.inf, 0.0
        for i in range(choices):
            logits[i] = head[row * pitch + i] if allowed[i] else -1e9
            largest = max(largest, float64(logits[i]))
        for i in range(choices):
            total += math.exp(logits[i] - largest)
        shift = largest + math.log(total)
        for i in range(choices):
            logits[i] -= shift


@kernel
def pick(
    actions: Floats,
    log_prob: Floats,
    head: Floats,
    pitch: int,
    noise: Floats,
    rows: int,
    choices: int,
) -> None:
    """`Categorical.sample`, from log-probabilities."""
    for row in range(rows):
        log_probs = advance(head, row * pitch)
        total = 0.0
        for i in range(choices):
            total += math.exp(float64(log_probs[i]))
        chosen, passed = 0, 0.0
        for i in range(choices - 1):
            passed += math.exp(float64(log_probs[i]))
            chosen += passed <= noise[row] * total
        actions[row] = chosen
        log_prob[row] = log_probs[chosen]


@kernel
def gather_atoms(
    out: Floats, out_pitch: int, each: Floats, pitch: int, actions: Floats, rows: int, m: int
) -> None:
    for row in range(rows):
        for i in range(m):
            out[row * out_pitch + i] = each[row * pitch + int(actions[row]) * m + i]


@kernel
def scatter_atoms(
    each: Floats, pitch: int, taken: Floats, taken_pitch: int, actions: Floats, rows: int, m: int
) -> None:
    """The gradient of `gather_atoms`: zero for every other action."""
    for row in range(rows):
        for i in range(pitch):
            each[row * pitch + i] = 0.0
        for i in range(m):
            each[row * pitch + int(actions[row]) * m + i] = taken[row * taken_pitch + i]


@kernel
def expectation_gradient(
    out: Floats,
    out_pitch: int,
    all_log_probs: Floats,
    all_values: Floats,
    pitch: int,
    masks: Floats,
    expected_log_prob: Floats,
    expected_value: Floats,
    entropy_share: Floats,
    log_alpha: Floats,
    boltzmann_weight: Floats,
    batch: int,
    rows: int,
    choices: int,
) -> None:
    """With c = α·log π − Q, the loss is Σ π·c, and its gradient at a logit is π·(c − Σ π·c).

    That of the `Boltzmann` term is α·(π − softmax(Q / α)).
    """
    alpha = math.exp(log_alpha[0])
    weight = boltzmann_weight[0]
    for row in range(rows):
        log_probs, values = advance(all_log_probs, row * pitch), advance(all_values, row * pitch)
        gradient, mask = advance(out, row * out_pitch), advance(masks, row * choices)
        log_prob = value = allowed = total = 0.0
        best = -math.inf
        for choice in range(choices):
            chance = math.exp(float64(log_probs[choice]))
            log_prob += chance * log_probs[choice]
            value += chance * values[choice]
            allowed += mask[choice]
            best = max(best, float64(values[choice])) if mask[choice] else best
        for choice in range(choices if weight else 0):
            total += math.exp((values[choice] - best) / alpha) if mask[choice] else 0.0
        for choice in range(choices):
            chance = math.exp(float64(log_probs[choice]))
            excess = alpha * (log_probs[choice] - log_prob) - (values[choice] - value)
            gradient[choice] = chance * excess / batch
            if weight and mask[choice]:
                wanted = math.exp((values[choice] - best) / alpha) / total
                gradient[choice] += weight * alpha * (chance - wanted) / batch
        expected_log_prob[row], expected_value[row] = log_prob, value
        entropy_share[row] = math.log(allowed) / math.log(choices)

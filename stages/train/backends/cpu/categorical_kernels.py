"""The kernels that only discrete actions need. See `heads.Categorical`."""

import math

from numpy import float64

from .program import Floats, kernel
from .vectors import advance


@kernel
def log_softmax(head: Floats, pitch: int, masks: Floats, rows: int, choices: int) -> None:
    """`categorical.masked_log_probs`, in place."""
    for row in range(rows):
        logits, allowed = advance(head, row * pitch), advance(masks, row * choices)
        largest, total = -math.inf, 0.0
        for i in range(choices):
            logits[i] = logits[i] if allowed[i] else -1e9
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
        log_probs, total = advance(head, row * pitch), 0.0
        for i in range(choices):
            total += math.exp(float64(log_probs[i]))
        chosen, passed = 0, 0.0
        for i in range(choices - 1):
            passed += math.exp(float64(log_probs[i]))
            chosen += passed <= noise[row] * total
        actions[row], log_prob[row] = chosen, log_probs[chosen]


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
def action_values(
    out: Floats,
    pitch: int,
    atoms: Floats,
    atoms_pitch: int,
    gap: int,
    critics: int,
    m: int,
    lowest: int,
    rows: int,
    choices: int,
) -> None:
    """`losses.mean_value` or `lowest_value`, of each action."""
    for row in range(rows):
        for choice in range(choices):
            total, least = 0.0, math.inf
            for critic in range(critics):
                before = total
                for i in range(m):
                    total += atoms[critic * gap + row * atoms_pitch + choice * m + i]
                least = least if least < total - before else total - before
            out[row * pitch + choice] = least / m if lowest else total / (critics * m)


@kernel
def expectation_gradient(
    out: Floats,
    head: Floats,
    pitch: int,
    masks: Floats,
    results: Floats,
    results_pitch: int,
    log_alpha: Floats,
    boltzmann_weight: Floats,
    batch: int,
    rows: int,
    choices: int,
) -> None:
    """With c = α·log π − Q, the loss is Σ π·c, and its gradient at a logit is π·(c − Σ π·c).

    That of `losses.boltzmann_loss` is α·(π − softmax(Q / α)). `out` comes with each action's Q. The
    rows of `results` get the `ActorTerms`.
    """
    alpha, weight = math.exp(log_alpha[0]), boltzmann_weight[0]
    for row in range(rows):
        log_probs, gradient = advance(head, row * pitch), advance(out, row * pitch)
        mask, best = advance(masks, row * choices), -math.inf
        log_prob = value = allowed = total = 0.0
        for choice in range(choices):
            chance = math.exp(float64(log_probs[choice]))
            log_prob += chance * log_probs[choice]
            value += chance * gradient[choice]
            allowed += mask[choice]
            best = max(best, float64(gradient[choice])) if mask[choice] else best
        for choice in range(choices if weight else 0):
            total += math.exp((gradient[choice] - best) / alpha) if mask[choice] else 0.0
        for choice in range(choices):
            chance, own = math.exp(float64(log_probs[choice])), gradient[choice]
            excess = alpha * (log_probs[choice] - log_prob) - (own - value)
            gradient[choice] = chance * excess / batch
            if weight and mask[choice]:
                wanted = math.exp((own - best) / alpha) / total
                gradient[choice] += weight * alpha * (chance - wanted) / batch
        results[row], results[results_pitch + row] = log_prob, value
        results[2 * results_pitch + row] = math.log(allowed) / math.log(choices)


@kernel
def imitate(
    out: Floats,
    errors: Floats,
    head: Floats,
    pitch: int,
    actions: Floats,
    share: Floats,
    batch: int,
    rows: int,
    choices: int,
) -> None:
    """`Categorical.imitation_error`, whose gradient takes a `share` of the one in `out`."""
    for row in range(rows):
        log_probs, gradient = advance(head, row * pitch), advance(out, row * pitch)
        for choice in range(choices):
            slope = math.exp(float64(log_probs[choice])) - (choice == actions[row])
            gradient[choice] = (1 - share[0]) * gradient[choice] + share[0] * slope / batch
        errors[row] = -log_probs[int(actions[row])]

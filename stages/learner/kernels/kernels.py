"""The parts of the update that are not matrix products, with their gradients derived by hand."""

import math

from numpy import float64

from ...model.heads.gaussian import LOG_STD_MAX, LOG_STD_MIN
from ..setup import ADAM_BETAS, ADAM_EPSILON
from .program import Floats, kernel
from .vectors import LANES, advance, if_less, lane_sum, load, multiply_add, root, splat, store

_BETA1, _BETA2 = ADAM_BETAS
_LOG_PROB_OFFSET = 0.5 * math.log(2 * math.pi) + 2 * math.log(2)
_TINY = 1e-35
ACTOR_STATISTICS = ("actor_loss", "alpha", "entropy", "q")


@kernel
def copy_rows(out: Floats, pitch: int, source: Floats, rows: int, width: int) -> None:
    for row in range(rows):
        for i in range(width):
            out[row * pitch + i] = source[row * width + i]


@kernel
def sample(
    actions: Floats,
    actions_pitch: int,
    log_prob: Floats,
    head: Floats,
    pitch: int,
    noise: Floats,
    rows: int,
    width: int,
) -> None:
    """`gaussian.squashed_gaussian`. With e = exp(−2|u|), tanh and its slope share one exp."""
    for row in range(rows):
        total, product = 0.0, 1.0
        for i in range(width):
            epsilon = float64(noise[row * width + i])
            log_std = min(max(float64(head[row * pitch + width + i]), LOG_STD_MIN), LOG_STD_MAX)
            raw = head[row * pitch + i] + math.exp(log_std) * epsilon
            e = math.exp(-2 * abs(raw))
            actions[row * actions_pitch + i] = math.copysign((1 - e) / (1 + e), raw)
            total += 2 * abs(raw) - 0.5 * epsilon * epsilon - log_std - _LOG_PROB_OFFSET
            product *= 1 + e
            if product > 1e300:  # only with about a thousand actions
                total += 2 * math.log(product)
                product = 1.0
        log_prob[row] = total + 2 * math.log(product)


@kernel
def sample_gradient(
    out: Floats,
    head: Floats,
    pitch: int,
    noise: Floats,
    actions: Floats,
    actions_pitch: int,
    from_critics: Floats,
    critics_pitch: int,
    gap: int,
    critics: int,
    log_alpha: Floats,
    batch: int,
    rows: int,
    width: int,
) -> None:
    """The actor loss's gradient at the head, given its gradient at each critic's action input."""
    weight = math.exp(log_alpha[0]) / batch
    for row in range(rows):
        for i in range(width):
            at_action = 0.0
            for critic in range(critics):
                at_action += from_critics[critic * gap + row * critics_pitch + i]
            action = float64(actions[row * actions_pitch + i])
            at_raw = at_action * (1 - action * action) + weight * 2 * action
            out[row * pitch + i] = at_raw
            log_std = head[row * pitch + width + i]
            at_log_std = at_raw * math.exp(log_std) * noise[row * width + i] - weight
            clamped = log_std < LOG_STD_MIN or log_std > LOG_STD_MAX
            out[row * pitch + width + i] = 0.0 if clamped else at_log_std


@kernel
def clip_actions(
    actions: Floats,
    pitch: int,
    wanted: Floats,
    wanted_pitch: int,
    bounds: Floats,
    bounds_pitch: int,
    rows: int,
    width: int,
) -> None:
    """Keep the actions in `wanted`, and clip them to `bounds`: the lows, and then the highs."""
    for row in range(rows):
        for i in range(width):
            action = wanted[row * wanted_pitch + i] = actions[row * pitch + i]
            low, high = bounds[row * bounds_pitch + i], bounds[row * bounds_pitch + width + i]
            actions[row * pitch + i] = min(max(action, low), high)


@kernel
def clip_gradient(
    gradient: Floats,
    gradient_pitch: int,
    actions: Floats,
    pitch: int,
    wanted: Floats,
    wanted_pitch: int,
    rows: int,
    width: int,
) -> None:
    for row in range(rows):
        for i in range(width):
            if actions[row * pitch + i] != wanted[row * wanted_pitch + i]:
                gradient[row * gradient_pitch + i] = 0


@kernel
def truncated_targets(
    out: Floats,
    out_pitch: int,
    atoms: Floats,
    pitch: int,
    gap: int,
    critics: int,
    quantiles: int,
    kept: int,
    rewards: Floats,
    discounts: Floats,
    log_prob: Floats,
    parts_pitch: int,
    log_alpha: Floats,
    rows: int,
) -> None:
    """`losses.truncate` and `target_atoms`. The loss ignores order, so nothing is sorted.

    `log_prob` has a row for each of two temperatures. An unused one is zero.
    """
    first_alpha, second_alpha = math.exp(log_alpha[0]), math.exp(log_alpha[1])
    for row in range(rows):
        pool = advance(out, row * out_pitch)
        for critic in range(critics):
            for i in range(quantiles):
                pool[critic * quantiles + i] = atoms[critic * gap + row * pitch + i]
        last = critics * quantiles - 1
        while last >= kept:  # carry the largest two past the end, and keep the others
            largest = max(pool[0], pool[1])
            second = min(pool[0], pool[1])
            for i in range(last - 1):
                other = pool[i + 2]
                lower = other if other < largest else largest
                largest = largest if largest > other else other
                pool[i] = lower if lower < second else second
                second = second if second > lower else lower
            pool[last - 1] = second  # which stays, if only one more is to go
            last -= 2
        reward, discount = splat(rewards[row]), splat(discounts[row])
        bonus = splat(first_alpha * log_prob[row] + second_alpha * log_prob[parts_pitch + row])
        for i in range(0, kept, LANES):
            store(pool, i, reward + discount * (load(pool, i) - bonus))


@kernel
def quantile_gradient(
    out: Floats,
    atoms: Floats,
    pitch: int,
    losses: Floats,
    weighted_losses: Floats,
    targets: Floats,
    targets_pitch: int,
    kept: int,
    even: Floats,
    odd: Floats,
    weights: Floats,
    threshold: Floats,
    rows: int,
    quantiles: int,
) -> None:
    """One critic's `losses.quantile_huber`, and the gradient of its weighted mean.

    With c = clamp(u, −κ, κ), Huber is c·(u − c/2) and its slope is c. The weight |τ − 1[u<0]| is
    ½ + (τ − ½)·sign(u). `even` and `odd` hold those two terms, divided by κ and the mean's count.
    """
    zero, minus_half, high, low = splat(0.0), splat(-0.5), splat(threshold[0]), splat(-threshold[0])
    for row in range(rows):
        loss = zero
        for i in range(0, quantiles, LANES):
            predicted = load(atoms, row * pitch + i)
            slope = signed_slope = huber = signed_huber = zero
            for j in range(kept):
                error = splat(targets[row * targets_pitch + j]) - predicted
                clamped = if_less(error, low, low, error)
                clamped = if_less(high, clamped, high, clamped)
                size = abs(clamped)
                rest = multiply_add(minus_half, clamped, error)
                slope += clamped
                signed_slope += size
                huber = multiply_add(clamped, rest, huber)
                signed_huber = multiply_add(size, rest, signed_huber)
            a, b = load(even, i), load(odd, i)
            store(out, row * pitch + i, splat(-weights[row]) * (a * slope + b * signed_slope))
            loss += a * huber + b * signed_huber
        losses[row] = lane_sum(loss)
        weighted_losses[row] = weights[row] * losses[row]


@kernel
def adam(weights: Floats, gradient: Floats, m: Floats, v: Floats, count: int, step: Floats) -> None:
    """`step` holds rate / (1 − β₁ᵗ) and 1 / √(1 − β₂ᵗ)."""
    rate, correction = splat(step[0]), splat(step[1])
    zero, tiny = splat(0.0), splat(_TINY)
    for i in range(0, count, LANES):
        g, mean, square = load(gradient, i), load(m, i), load(v, i)
        mean += splat(1 - _BETA1) * (g - mean)
        square = splat(_BETA2) * square + splat(1 - _BETA2) * g * g
        # A dead unit's moments decay into denormals, which many CPUs handle very slowly.
        mean = if_less(abs(mean), splat(1e-25), zero, mean)
        square = if_less(square, tiny, zero, square)
        store(m, i, mean)
        store(v, i, square)
        change = rate * mean / (root(square) * correction + splat(ADAM_EPSILON))
        store(weights, i, load(weights, i) - change)


@kernel
def blend(target: Floats, online: Floats, count: int, tau: Floats) -> None:
    share = splat(tau[0])
    for i in range(0, count, LANES):
        old = load(target, i)
        store(target, i, old + share * (load(online, i) - old))


@kernel
def add_up(out: Floats, values: Floats, count: int) -> None:
    """The sum of `values`, which are padded with zeros to whole vectors."""
    total = splat(0.0)
    for i in range(0, count, LANES):
        total += load(values, i)
    out[0] = lane_sum(total)


@kernel
def action_values(
    out: Floats,
    out_pitch: int,
    at_atoms: Floats,
    atoms: Floats,
    pitch: int,
    gap: int,
    log_probs: Floats,
    critics: int,
    quantiles: int,
    lowest: int,
    batch: int,
    rows: int,
    choices: int,
) -> None:
    """`losses.mean_value` or `lowest_value` of each discrete action, or of the only one.

    `at_atoms` gets the gradient of minus their expectation. `log_probs` is laid out like `out`.
    """
    for row in range(rows):
        for choice in range(choices):
            first = row * pitch + choice * quantiles
            total = 0.0
            least = math.inf
            chosen = 0
            for critic in range(critics):
                value = 0.0
                for i in range(quantiles):
                    value += atoms[critic * gap + first + i]
                total += value
                if not value >= least:
                    least, chosen = value, critic
            out[row * out_pitch + choice] = (least if lowest else total / critics) / quantiles
            slope = -math.exp(log_probs[row * out_pitch + choice]) / (batch * quantiles)
            for critic in range(critics):
                share = (1.0 if critic == chosen else 0.0) if lowest else 1 / critics
                for i in range(quantiles):
                    at_atoms[critic * gap + first + i] = share * slope


@kernel
def row_squares(out: Floats, matrix: Floats, pitch: int, rows: int) -> None:
    """The sum of each row's squares. Padding is zero."""
    for row in range(rows):
        total = splat(0.0)
        for i in range(row * pitch, (row + 1) * pitch, LANES):
            total += load(matrix, i) * load(matrix, i)
        out[row] = lane_sum(total)


@kernel
def clip_factor(out: Floats, squares: Floats, count: int, limit: Floats) -> None:
    """What torch's `clip_grad_norm_` multiplies every gradient by."""
    total = 0.0
    for i in range(count):
        total += squares[i]
    factor = limit[0] / (math.sqrt(total) + 1e-6)
    out[0] = 1.0 if factor > 1 else factor


@kernel
def scale(values: Floats, count: int, factor: Floats) -> None:
    for i in range(0, count, LANES):
        store(values, i, load(values, i) * splat(factor[0]))


@kernel
def temperature_gradient(
    out: Floats,
    statistics: Floats,
    log_alpha: Floats,
    log_prob: Floats,
    entropy_share: Floats,
    pitch: int,
    value: Floats,
    value_pitch: int,
    target: Floats,
    temperatures: int,
    batch: int,
) -> None:
    """That of `losses.temperature_loss`. It also fills in the `ACTOR_STATISTICS`."""
    q = entropy = bonus = mean_alpha = 0.0
    for row in range(batch):
        q += value[row * value_pitch] / batch
    for part in range(temperatures):
        own = share = 0.0
        for row in range(batch):
            own -= log_prob[part * pitch + row] / batch
            share += entropy_share[part * pitch + row] / batch
        out[part] = (own - target[part] * share) / temperatures
        alpha = math.exp(log_alpha[part])
        entropy += own
        bonus += alpha * own
        mean_alpha += alpha / temperatures
    statistics[0] = -bonus - q
    statistics[1] = mean_alpha
    statistics[2] = entropy
    statistics[3] = q

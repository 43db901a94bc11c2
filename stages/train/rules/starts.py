"""Where the next round's episodes start: fresh ones seldom meet what breaks a limit."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from ...batches.sample_batch import SEED
from ...config.corners import is_corner
from ...plan.costs import UNKNOWN, Cost
from ...plan.surveyed import Choice
from ...seeds import trial_numbers, trial_seed
from ...store.plan import Multiplier
from .facts import Facts
from .trials import is_broken, learnt_ends, trial_excess

_MOST_SEEDS = 32
_IN_SCENARIOS = 0.5  # the share of rounds, at most
_FADING, _NEGLIGIBLE = 0.8, 0.02  # of a scenario's share, in each round that keeps its limits


def decide(facts: Facts) -> Iterator[Choice]:
    if seeds := sorted(set(_near_misses(facts))):
        yield Choice("seeds", seeds, f"{len(seeds)} episodes came near a limit when last played")
    if scenarios := _scenarios(facts):
        yield Choice("scenarios", scenarios, "trials have lately broken a limit there")


def _near_misses(facts: Facts) -> Iterator[int]:
    """The seeds whose newest episode came near a limit on single episodes."""
    for multiplier in facts.last.multipliers:
        steers = multiplier.value and multiplier.metric in facts.metrics
        if multiplier.margin is None or not steers:
            continue
        values = facts.metrics[multiplier.metric]
        near = -multiplier.margin / 2
        if cost := Cost.of_rows(multiplier, values, facts.rows["t"]):
            seeds = facts.metrics[SEED][values != UNKNOWN][cost.starts]
            plays = groupby(zip(seeds, cost.of_episodes() - cost.level, strict=True), itemgetter(0))
            newest = {seed: any(x > near for _, x in agents) for seed, agents in plays}
            found = [int(seed) for seed, was_near in newest.items() if was_near and seed != UNKNOWN]
            found += [seed for seed in facts.last.seeds if seed not in newest]  # still to be played
            found += [seed for seed, excess in _trial_seeds(facts, multiplier) if excess > near]
            yield from found[-_MOST_SEEDS:]


def _trial_seeds(facts: Facts, multiplier: Multiplier) -> Iterator[tuple[int, float]]:
    """Those of the corners, where the trial plays more episodes than rollout. With their excess."""
    excesses = trial_excess(facts, multiplier.metric, multiplier.end)
    scenarios = facts.trial.scenarios if facts.trial else {}
    for number, corner in enumerate(filter(is_corner, scenarios)):
        played = scenarios[corner]
        if corner in excesses and len(excess := excesses[corner].beyond) == played.count:
            for episode, each in zip(trial_numbers(played.count, number), excess, strict=True):
                yield trial_seed(facts.config.seed, facts.round, episode), float(each)


def _scenarios(facts: Facts) -> dict[str, float]:
    shares = {name: _FADING * share for name, share in facts.last.scenarios.items()}
    for name, end in learnt_ends(facts):
        for scenario, excess in trial_excess(facts, name, end).items():
            if scenario is not None and is_broken(facts, name, excess.beyond):
                shares[scenario] = _IN_SCENARIOS
    known = facts.config.evaluate.scenarios
    shares = {name: x for name, x in sorted(shares.items()) if name in known and x > _NEGLIGIBLE}
    total = max(sum(shares.values()) / _IN_SCENARIOS, 1)
    return {name: share / total for name, share in shares.items()}

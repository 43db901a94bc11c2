"""Where the next round's episodes start: fresh ones seldom meet what breaks a limit."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from ...batches.sample_batch import SEED
from ...plan.costs import UNKNOWN, Cost
from ...plan.surveyed import Choice
from .facts import Facts
from .multipliers import ends_of, trial_excess

_MOST_SEEDS = 32
_IN_SCENARIOS = 0.5  # the share of rounds, at most
_FADING, _NEGLIGIBLE = 0.8, 0.02  # of a scenario's share, in each round that keeps its limits


def decide(facts: Facts) -> Iterator[Choice]:
    if seeds := sorted(set(_near_misses(facts))):
        yield Choice("seeds", seeds, f"{len(seeds)} episodes came near a limit when last played")
    if scenarios := _scenarios(facts):
        yield Choice("scenarios", scenarios, "trials have lately broken a limit there")


def _near_misses(facts: Facts) -> Iterator[int]:
    """The seeds whose newest episode came within half a margin of a limit on single episodes."""
    for multiplier in facts.last.multipliers:
        if (
            multiplier.margin is None
            or not multiplier.price
            or multiplier.figure not in facts.figures
        ):
            continue
        values = facts.figures[multiplier.figure]
        if cost := Cost.of_rows(multiplier, values, facts.rows["t"]):
            seeds = facts.figures[SEED][values != UNKNOWN][cost.starts]
            near = cost.of_episodes() > cost.level - multiplier.margin / 2
            plays = groupby(zip(seeds, near, strict=True), itemgetter(0))
            newest = {seed: any(x for _, x in agents) for seed, agents in plays}
            found = [int(seed) for seed, was_near in newest.items() if was_near and seed != UNKNOWN]
            yield from found[-_MOST_SEEDS:]


def _scenarios(facts: Facts) -> dict[str, float]:
    shares = {name: _FADING * share for name, share in facts.last.scenarios.items()}
    for name, limit in facts.config.priced_limits.items():
        for end in ends_of(limit):
            for scenario, (excess, _) in trial_excess(facts, name, end).items():
                worst = excess.max() if limit.on_each_episode(name) else excess.mean()
                if scenario is not None and worst > 0:
                    shares[scenario] = _IN_SCENARIOS
    known = facts.config.evaluate.scenarios
    shares = {name: x for name, x in sorted(shares.items()) if name in known and x > _NEGLIGIBLE}
    total = max(sum(shares.values()) / _IN_SCENARIOS, 1)
    return {name: share / total for name, share in shares.items()}

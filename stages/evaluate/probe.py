"""Noticing that the simulator or the baseline is no longer what the scores were played with."""

import logging

from ..envs.worker_pool import Workers
from ..promotion.episodes import Episodes
from ..promotion.standing import Terms, same_rules
from ..promotion.statistics import FEWEST, mean_at_least, mean_at_most
from ..store.entries import Code
from ..store.results import Results
from ..store.run import Assignment, Run
from ..store.state import State
from ..store.steps import Outcome
from .matches import Matches
from .pooling import same_episodes

_TOLERANCE = 1e-4  # another CPU rounds otherwise
_BY_CHANCE = 1e-4
_MOST_EPISODES = 20
logger = logging.getLogger("tqcflow")


def current_terms(run: Run, work: Assignment, workers: Workers) -> Terms:
    """What this step plays under. If the run's own code has changed, the log hears of it first."""
    parts, config = workers.code(work.config), work.config.as_json()

    def decide(state: State) -> Code | None:
        ours = same_rules(config, Terms.today(state).config)
        return Code(parts=parts) if ours and parts != (state.code and state.code.parts) else None

    before = run.state.code
    if decide(run.state) and run.log.commit(decide) and before:
        changed = sorted({name for name, _ in before.parts.items() ^ parts.items()})
        logger.info(
            "The code has changed, so earlier scores no longer hold: %s.", ", ".join(changed)
        )
    return Terms(config, run.state.stamp_of(parts))


def probe(run: Run, work: Assignment, workers: Workers) -> Outcome:
    """Compare the code's hashes, and then replay a stored episode, which also sees data files."""
    stamp, terms = run.state.stamp, current_terms(run, work, workers)
    if terms.stamp != stamp:
        return Outcome.COMMITTED
    stored = terms.score(run.state, work.step.round)
    if not stored or not _has_changed(Matches(run, work, workers, work.step.round), stored):
        return Outcome.UNCHANGED

    def decide(state: State) -> Code | None:
        unnoticed = state.code and state.stamp == stamp
        return Code(parts=workers.code(work.config), replay_differs=True) if unnoticed else None

    if run.log.commit(decide):
        logger.info("Stored episodes now go otherwise, so earlier scores no longer hold.")
    return Outcome.COMMITTED


def _has_changed(matches: Matches, stored: Results) -> bool:
    if same_episodes(matches.results(range(1)), stored.part(range(1)), _TOLERANCE):
        return False
    numbers = range(min(stored.scores.count, _MOST_EPISODES))
    first, second = matches.results(numbers), matches.results(numbers)
    if same_episodes(first, second):
        return not same_episodes(first, stored.part(numbers), _TOLERANCE)
    # It never repeats, so only a shift that chance cannot explain is a change.
    return _has_shifted(first, stored) and _has_shifted(second, stored)


def _has_shifted(now: Results, stored: Results) -> bool:
    before = stored.sets()
    for key, after in now.sets().items():
        pairs = Episodes.of([(None, after, before[key])]).paired()
        for shifts in map(pairs.differences, ("mean", *after.infos)):
            low, high = mean_at_least(shifts, _BY_CHANCE), mean_at_most(shifts, _BY_CHANCE)
            if len(shifts) >= FEWEST and not low <= 0 <= high:
                return True
    return False

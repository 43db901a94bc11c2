"""Noticing that the simulator or the baseline is no longer what the scores were played with."""

import logging

from ..config.model import Config, fingerprint
from ..config.proof import FEWEST
from ..envs.adapters.cases import load_cases
from ..envs.processes.simulator_process import SimulatorProcess
from ..envs.processes.worker_pool import Workers
from ..promotion.episodes import Episodes
from ..promotion.standing import Criteria, Judged, judged, same_rules
from ..promotion.statistics import mean_at_least, mean_at_most
from ..store.entries import Code
from ..store.results import Results, without_corners
from ..store.run import Assignment, Run
from ..store.state import State
from ..store.steps import Outcome
from .baseline_checks import sample_baseline
from .matches import Matches
from .pooling import same_episodes

_TOLERANCE = 1e-4  # another CPU rounds otherwise
_BY_CHANCE = 1e-4
_MOST_EPISODES, _MOST_CONFIRMED = 20, 200
logger = logging.getLogger("tqcflow")


def current_criteria(run: Run, work: Assignment, workers: Workers) -> Criteria:
    """What this step plays under. If the run's own code has changed, the log hears of it first."""
    parts = workers.code(work.config)
    config = work.config.as_json()

    def is_news(state: State) -> bool:
        known = state.code and (state.code.parts, state.code.inspected)
        ours = same_rules(config, Criteria.today(state).config)
        return ours and known != (parts, _inspected(work.config))

    before, committed = run.state.code, None
    if is_news(run.state):
        entry = _code(workers, work.config)
        committed = run.log.commit(lambda state: entry if is_news(state) else None)
    if committed and before and before.parts != parts:
        changed = sorted({name for name, _ in before.parts.items() ^ parts.items()})
        logger.info(
            "The code has changed, so earlier scores no longer hold: %s.", ", ".join(changed)
        )
    return Criteria(config, run.state.stamp_of(parts))


def _code(workers: Workers, config: Config, replay_differs: bool = False) -> Code:
    """With what only the user's code can tell, for the commands that run none of it."""
    cases = load_cases(config.env)
    return Code(
        parts=workers.code(config),
        replay_differs=replay_differs,
        inspected=_inspected(config),
        test_cases=cases and len(cases.test),
        wrappers=workers.call(_wrapper_effects, config) if config.env.wrappers else {},
        baseline_samples=workers.call(sample_baseline, config) if config.policy.residual else [],
    )


def _wrapper_effects(process: SimulatorProcess, config: Config) -> dict[str, bool]:
    from ..envs.processes.wrapper_effects import wrapper_effects  # only a worker imports Gymnasium

    return wrapper_effects(process, config)


def _inspected(config: Config) -> str:
    if not (config.env.wrappers or config.policy.residual):
        return ""
    return fingerprint(config.model_dump(include={"env": {"wrappers"}, "evaluate": {"baseline"}}))


def probe(run: Run, work: Assignment, workers: Workers) -> Outcome:
    """Compare the code's hashes, and then replay stored episodes, which also sees data files."""
    stamp = run.state.stamp
    criteria = current_criteria(run, work, workers)
    if criteria.stamp != stamp:
        return Outcome.COMMITTED
    now = judged(run.state, work.step.round, criteria)
    if not now.score or not _is_outdated(Matches(run, work, workers, now.round), now):
        return Outcome.UNCHANGED
    entry = _code(workers, work.config, replay_differs=True)
    if run.log.commit(lambda state: entry if state.code and state.stamp == stamp else None):
        logger.info("Stored episodes now go otherwise, so earlier scores no longer hold.")
    return Outcome.COMMITTED


def _is_outdated(matches: Matches, now: Judged) -> bool:
    """One episode reads only a part of the data. A verdict rests on all of its own, so those are
    played again: a change that none of them meets is as rare as the verdict allows for."""
    assert now.score
    if not now.rules.exist:
        return _has_changed(matches, now.score, "evaluation", 1)
    if not now.score.scores.digests:  # it was judged without the corners, and with copies counted
        return True
    if _has_changed(matches, now.score, "evaluation", _MOST_EPISODES):
        return True
    if not (now.confirmation and now.holds):
        return False
    most = now.confirmation.scores.count if now.rules.by_cases else _MOST_CONFIRMED
    return _has_changed(matches, now.confirmation, f"confirm-{now.confirmation.attempt}", most)


def _has_changed(matches: Matches, stored: Results, series: str, episodes: int) -> bool:
    stored = without_corners(stored)
    numbers = range(min(stored.scores.count, episodes))
    first = matches.results(numbers, series, corners=False)
    if same_episodes(first, stored.part(numbers), _TOLERANCE):
        return False
    if episodes < _MOST_EPISODES:
        numbers = range(min(stored.scores.count, _MOST_EPISODES))
        first = matches.results(numbers, series, corners=False)
    second = matches.results(numbers, series, corners=False)
    if same_episodes(first, second):
        return not same_episodes(first, stored.part(numbers), _TOLERANCE)
    # It never repeats, so only a shift that chance cannot explain is a change.
    return _has_shifted(first, stored) and _has_shifted(second, stored)


def _has_shifted(now: Results, stored: Results) -> bool:
    before = stored.sets()
    for key, after in now.sets().items():
        pairs = Episodes.pairs(after, before[key])
        for shifts in map(pairs.differences, ("mean", *after.infos)):
            low = mean_at_least(shifts, _BY_CHANCE)
            high = mean_at_most(shifts, _BY_CHANCE)
            if len(shifts) >= FEWEST and not low <= 0 <= high:
                return True
    return False

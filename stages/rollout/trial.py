"""A few episodes that measure the limits, for their multipliers.

Noise changes how often a limit is broken, so they are played without it. They are not the
evaluation's, whose schedule and reruns must not change what is learnt.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..envs.adapters.cases import corners_of
from ..envs.playing.failures import skipping_failures
from ..envs.playing.scoring import Match, score
from ..envs.processes.worker_pool import Workers
from ..policy.policy_file import PolicyFile
from ..seeds import judged_corner, trial_numbers
from ..store.results import Played, Results
from ..store.run import Assignment, Run

_FEWEST, _MOST = 2, 10  # episodes in each condition


def play_trial(
    run: Run,
    work: Assignment,
    workers: Workers,
    policies: Mapping[str, PolicyFile],
    episodes: int,
    hard_seeds: Sequence[int],
) -> Results:
    """About so many episodes, shared out among the usual conditions and the scenarios.

    The corners get some too, and most where episodes have come near a limit.
    """
    config, round = work.config, work.step.round
    conditions: Sequence[str | None] = [None, *config.evaluate.scenarios]
    usual = min(max(episodes // len(conditions), _FEWEST), _MOST)
    numbers = dict.fromkeys(conditions, trial_numbers(usual, None))
    numbers |= _at_corners(corners_of(config), hard_seeds)

    def play(match: Match) -> Played:
        played, failed = skipping_failures(
            lambda skip: workers.call(score, config.in_scenario(match.scenario), match, skip),
            config.env.max_failed_episodes,
            lambda episode: run.playback_command(work.step, episode) + match.flags,
        )
        return played.model_copy(update={"failed_episodes": failed})

    as_a_limit = any(limit.uses_baseline for limit in config.learnt_limits.values())
    ours, theirs = {}, {}

    for scenario, own in numbers.items():
        match = Match({**policies}, own, f"trial-{round}", scenario)
        ours[scenario] = play(match)

        if as_a_limit or (config.policy.residual and scenario is None):
            theirs[scenario] = play(replace(match, baseline=True))
    return Results.of(run.state.order.collected_by(round), ours, theirs)


def _at_corners(corners: Sequence[str], hard_seeds: Sequence[int]) -> dict[str | None, range]:
    runs = [run for run in map(judged_corner, hard_seeds) if run is not None]
    numbers: dict[str | None, range] = {}
    for number, corner in enumerate(corners):
        hard = sum(run % len(corners) == number for run in runs) / max(len(runs), 1)
        numbers[corner] = trial_numbers(math.ceil(_MOST * (1 / len(corners) + hard)), number)
    return numbers

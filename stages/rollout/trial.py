"""A few episodes that measure the limits, for their multipliers.

Noise changes how often a limit is broken, so they are played without it. They are not the
evaluation's, whose schedule and reruns must not change what is learnt.
"""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..envs.adapters.cases import corners_of
from ..envs.playing.failures import skipping_failures
from ..envs.playing.scoring import Match, score
from ..envs.processes.worker_pool import Workers
from ..policy.policy_file import PolicyFile
from ..store.results import Played, Results, Scores
from ..store.run import Assignment, Run

_FEWEST, _MOST = 2, 10  # episodes in each condition


def play_trial(
    run: Run, work: Assignment, workers: Workers, policies: Mapping[str, PolicyFile], episodes: int
) -> Results:
    """About so many episodes, shared out among the usual conditions and the scenarios."""
    config, round = work.config, work.step.round
    conditions: Sequence[str | None] = [None, *config.evaluate.scenarios]
    usual = range(min(max(episodes // len(conditions), _FEWEST), _MOST))
    corners = corners_of(config)

    def play(match: Match) -> Played:
        flags = " --baseline" * match.baseline
        flags += "" if match.scenario is None else f" {shlex.quote(f'--scenario={match.scenario}')}"
        played, failed = skipping_failures(
            lambda skip: workers.call(score, config.in_scenario(match.scenario), match, skip),
            config.env.max_failed_episodes,
            lambda episode: run.playback_command(work.step, episode) + flags,
        )
        return played.model_copy(update={"failed_episodes": failed})

    ours, theirs = {}, {}
    for scenario in *conditions, *corners:
        numbers = range(math.ceil(_MOST / len(corners))) if scenario in corners else usual

        ours[scenario] = play(match := Match({**policies}, numbers, f"trial-{round}", scenario))
        if any(limit.uses_baseline for limit in config.priced_limits.values()):
            theirs[scenario] = play(replace(match, baseline=True))
    return Results(
        scores=Scores(**dict(ours.pop(None)), round=run.state.order.collected_by(round)),
        baseline=theirs.pop(None, None),
        scenarios=ours,
        baseline_scenarios=theirs,
    )

"""What collecting does for the limits: it measures them, and returns to where they were broken.

Noise changes how often a limit is broken, so a few episodes are played without it. They are not the
evaluation's, whose schedule and reruns must not change what is learnt.
"""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..config.model import Config
from ..envs.cases import corners_of
from ..envs.failures import skipping_failures
from ..envs.scoring import Match, score
from ..envs.worker_pool import Workers
from ..policy.policy_file import PolicyFile
from ..store.entries import Price
from ..store.results import Played, Results, Scores
from ..store.run import Assignment, Run
from ..store.state import State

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


def collected_scenario(state: State, round: int, config: Config) -> str | None:
    """Every other round is in a scenario where a limit has been broken."""
    prices = _prices(state, round)
    hard = [x for x in config.evaluate.scenarios if any(x in each.scenarios for each in prices)]
    if round % 2 or not (hard and config.priced_limits):
        return None
    return hard[round // 2 % len(hard)]


def collecting(state: State, round: int, config: Config) -> Config:
    """The simulator of a round."""
    scenario = collected_scenario(state, round, config)
    return config.collecting_at(state.steps_through(round - 1)).in_scenario(scenario)


def hard_seeds(state: State, round: int, config: Config) -> list[int]:
    """The seeds of past near misses, which a part of this round's episodes start from again."""
    prices = [each for each in _prices(state, round) if each.figure in config.priced_limits]
    return sorted({seed for each in prices for seed in each.seeds})


def _prices(state: State, round: int) -> list[Price]:
    train = state.trained(state.order.collected_by(round))
    return [price for each in train.prices.values() for price in each] if train else []

"""Playing one episode again, as the stage that failed in it did. It writes nothing."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, cast

from .envs.heartbeat import Heartbeat
from .envs.host import Host
from .envs.survey import policy_spaces
from .envs.workers import Workers
from .errors import InputError
from .evaluate.scoring import Match, Series, score
from .policy.loading import policies_after
from .rollout.collect import play_one
from .rollout.stage import acts_at_random
from .store.run import Run
from .store.steps import Step


def replay(
    run: Run,
    episode: str,
    overrides: Mapping[str, Any],
    round: int | None = None,
    scenario: str | None = None,
    baseline: bool = False,
    in_process: bool = False,
) -> tuple[int, float]:
    """The episode's length and return. Raises what the stage raised, if that happens again."""
    collected = re.fullmatch(r"r(\d+)-s(\d+)-e(\d+)", episode)
    scored = re.fullmatch(r"(evaluation|held-out|sampled)-(\d+)", episode)
    if collected:
        round, slot, number = map(int, collected.groups())
        config = run.assign(Step("rollout", round, 0, True, overrides)).config
        random = acts_at_random(run.state, round, config)
        with _simulating(in_process) as call:
            policies = policies_after(run, round - 1, config, call(policy_spaces, config))
            return call(play_one, config, round, slot, number, policies, random)
    if not scored:
        raise InputError(f"{episode} is no episode's id, such as r3-s0-e2 or evaluation-4.")

    round = round or run.state.last_trained
    config = run.assign(Step("evaluate", round, 0, True, overrides)).config
    if scenario not in (None, *config.evaluate.scenarios):
        raise InputError(f"round {round} has no scenario named {scenario}.")
    if baseline and not config.evaluate.baseline:
        raise InputError(f"round {round} has no evaluate.baseline.")
    policies = policies_after(run, round, config, run.state.spaces)
    match = Match(policies, [int(scored[2])], cast(Series, scored[1]), scenario, baseline)
    with _simulating(in_process) as call:
        played = call(score, config, match, ())
    return played.lengths[0], played.returns[0]


@contextmanager
def _simulating(in_process: bool) -> Iterator[Callable[..., Any]]:
    if in_process:
        sys.path.append(os.getcwd())
        with closing(Host(Heartbeat())) as host:
            yield lambda function, *arguments: function(host, *arguments)
    else:
        with closing(Workers()) as workers:
            yield workers.call

"""Playing one episode again, as the stage that failed in it did. It writes nothing."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from statistics import fmean
from typing import Any

from ..config.model import Config
from ..config.secrets import sanitize, secret_names
from ..envs.cases import corners_of
from ..envs.inspection import policy_spaces
from ..envs.scoring import Match, score
from ..envs.simulator_process import SimulatorProcess
from ..envs.worker_pool import Workers
from ..errors import InputError, SimulatorError, TqcflowError
from ..policy.loading import policies_after, starting_policies
from ..promotion.candidates import due_review
from ..rollout.collect import play_one
from ..rollout.limits import collecting, hard_seeds
from ..rollout.stage import exploration
from ..rollout.vector import play_vector
from ..store.run import Run
from ..store.steps import Step
from ..workers.heartbeat import Heartbeat


def play_again(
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
    scored = re.fullmatch(r"(evaluation|held-out|sampled|confirm-\d+|trial-\d+)-(\d+)", episode)
    if collected:
        round, slot, number = map(int, collected.groups())
        config = run.assign(Step("rollout", round, 0, True, overrides)).config
        config = collecting(run.state, round, config)
        (source, config), begun = exploration(run.state, round, config), run.state.round(round)
        skip = {
            each.id for shard in (begun.shards if begun else ()) for each in shard.failed_episodes
        }
        with simulating(in_process) as call:
            policies = starting_policies(run, round, config, call(policy_spaces, config))
            hard = hard_seeds(run.state, round, config)
            arguments = config, round, slot, number, policies, source, skip, hard
            for _ in range(config.env.max_failed_episodes):
                try:
                    return call(play_one, *arguments)
                except SimulatorError as error:  # the stage skipped the neighbours that failed
                    if not error.place or error.place.episode == episode:
                        raise
                    skip.add(error.place.episode)
            return call(play_one, *arguments)
    if shard := re.fullmatch(r"r(\d+)-s(\d+)", episode):
        return _play_shard(run, int(shard[1]), int(shard[2]), overrides, in_process)
    if not scored:
        raise InputError(f"{episode} is no episode's id, such as r3-s0-e2 or evaluation-4.")

    state, (name, _, attempt) = run.state, scored[1].partition("-")
    if name == "confirm" and 1 <= int(attempt) <= len(state.attempts):
        round = round or state.attempts[int(attempt) - 1].round
    round, step = round or state.last_trained, None
    # A confirmation, or a review that is still owed, plays under today's rules.
    owed = state.trained(round) and round in (due_review(state, True), state.promoted_round)
    if not overrides and (name == "confirm" or owed):
        step = Step("review", round)
    if name == "trial":
        step, round = (
            Step("rollout", int(attempt), 0, True, overrides),
            state.order.collected_by(int(attempt)),
        )
    step = step or Step("evaluate", round, 0, True, overrides)
    config = run.assign(step).config
    if scenario not in (None, *config.evaluate.scenarios, *corners_of(config)):
        raise InputError(f"round {round} has no scenario named {scenario}.")
    if baseline and not config.evaluate.baseline:
        raise InputError(f"round {round} has no evaluate.baseline.")
    policies = policies_after(run, round, config, run.state.spaces)
    match = Match(
        policies, range(int(scored[2]), int(scored[2]) + 1), scored[1], scenario, baseline
    )
    with simulating(in_process) as call:
        played = call(score, config.in_scenario(scenario), match, ())
    return played.lengths[0], played.returns[0]


def _play_shard(
    run: Run, round: int, shard: int, overrides: Mapping[str, Any], in_process: bool
) -> tuple[int, float]:
    """A vector simulator's episodes share one seed, so they are played together."""
    config = run.assign(Step("rollout", round, shard, True, overrides)).config
    config = collecting(run.state, round, config)
    source, config = exploration(run.state, round, config)
    if not config.env.vector:
        raise InputError(f"r{round}-s{shard} is no episode's id, such as r3-s0-e2 or evaluation-4.")
    with simulating(in_process) as call:
        policies = starting_policies(run, round, config, call(policy_spaces, config))
        played = call(play_vector, config, round, shard, policies, source)
    return int(played.real.sum()), fmean(played.returns or [math.nan])


@contextmanager
def simulating(in_process: bool) -> Iterator[Callable[..., Any]]:
    if in_process:
        with closing(SimulatorProcess(Heartbeat())) as process:

            def call(function: Callable[..., Any], config: Config, *arguments: Any) -> Any:
                try:
                    return function(process, config, *arguments)
                except TqcflowError as error:
                    secrets = secret_names(config)
                    raise error.reworded(lambda cause: sanitize(cause, secrets)) from error

            yield call
    else:
        with closing(Workers()) as workers:
            yield workers.call

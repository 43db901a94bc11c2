"""Playing one episode again, as the stage that failed in it did. It writes nothing."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from statistics import fmean
from typing import Any

from ..config.model import Config
from ..config.secrets import sanitize, secret_names
from ..envs.adapters.cases import corners_of
from ..envs.playing.scoring import Match, score
from ..envs.processes.inspection import policy_spaces
from ..envs.processes.simulator_process import SimulatorProcess
from ..envs.processes.worker_pool import Workers
from ..errors import InputError, SimulatorError, TqcflowError
from ..policy.loading import policies_after, starting_policies
from ..promotion.candidates import due_review
from ..rollout.collect import play_one
from ..rollout.collecting import Collecting, collecting
from ..rollout.survey import try_responses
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
        how = _collecting(run, Step("rollout", round, 0, True, overrides))
        config = how.config
        begun = run.state.round(round)
        skip = {
            each.id for shard in (begun.shards if begun else ()) for each in shard.failed_episodes
        }
        with simulating(in_process) as call:
            policies = starting_policies(run, round, config, call(policy_spaces, config))

            arguments = config, round, slot, number, policies, how.source, skip, how.seeds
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

    state = run.state
    name, _, attempt = scored[1].partition("-")
    if name == "confirm" and 1 <= int(attempt) <= len(state.attempts):
        round = round or state.attempts[int(attempt) - 1].round
    round, step = round or state.last_trained, None
    # A confirmation, or a review that is still owed, plays under today's rules.
    owed = state.trained(round) and round in (due_review(state, True), state.promoted_round)
    if not overrides and (name == "confirm" or owed):
        step = Step("review", round)
    if name == "trial":
        step = Step("rollout", int(attempt), 0, True, overrides)
        round = state.order.collected_by(int(attempt))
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
    how = _collecting(run, Step("rollout", round, shard, True, overrides))
    config, source = how.config, how.source
    if not how.as_vector:
        raise InputError(f"r{round}-s{shard} is no episode's id, such as r3-s0-e2 or evaluation-4.")
    with simulating(in_process) as call:
        policies = starting_policies(run, round, config, call(policy_spaces, config))
        played = call(play_vector, config, round, shard, policies, source)
    return int(played.real.sum()), fmean(played.returns or [math.nan])


def _collecting(run: Run, step: Step) -> Collecting:
    config = run.assign(step).config
    begun = run.state.round(step.round)
    survey = begun and next(filter(None, (shard.survey for shard in begun.shards)), None)
    if not (begun or run.state.steps_through(step.round - 1)):  # it failed before it was stored
        with closing(Workers()) as workers:
            responses = try_responses(workers, config)
        survey = responses and responses.survey(step.round)
    return collecting(
        run.state, step.round, config, survey and survey.model_copy(update={"history": 0})
    )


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

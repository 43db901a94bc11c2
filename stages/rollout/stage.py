"""The rollout stage: load the policy, play one shard's episodes, commit them as Parquet."""

import logging
import shlex

from ..config.resolve import differences
from ..config.rules import SIMULATOR
from ..envs.playing.failures import skipping_failures
from ..envs.processes.inspection import check_variant, describe_simulator, policy_spaces
from ..envs.processes.worker_pool import Workers
from ..errors import InputError
from ..policy.loading import starting_policies
from ..store.entries import File, Rollout, Samples
from ..store.publishing import publish
from ..store.round_order import rollout_of
from ..store.run import Assignment, Run
from ..store.state import State
from ..store.steps import Outcome, Stopwatch
from .collect import collect
from .collected import Collected
from .collecting import collecting
from .survey import make_survey, try_responses
from .trial import play_trial
from .vector import collect_vector

logger = logging.getLogger("tqcflow.stage")


def rollout(run: Run, work: Assignment, workers: Workers) -> Outcome:
    step = work.step
    config = work.config
    watch = Stopwatch()
    settings = rollout_of(config, step.round)
    simulator = workers.renew(config)

    earlier = _same_rollout(run.state, work, simulator)
    changed = earlier.changed if earlier else _has_changed(run.state, work, simulator)
    drops_replay = (
        earlier.drops_replay if earlier else changed and config.env.on_change == "drop_replay"
    )
    how = collecting(run.state, step.round, config)
    trial, survey, padding = None, None, 0
    if settings.steps:
        spaces = workers.call(policy_spaces, config)
        run.check_spaces(spaces)
        surveys = step.shard == 0 and not run.state.steps_through(step.round - 1)
        responses = try_responses(workers, config) if surveys else None
        if responses:
            how = collecting(run.state, step.round, config, responses.survey(step.round))
        policies = starting_policies(run, step.round, how.config, spaces)
        if config.rollout.env_kwargs:
            workers.call(check_variant, how.config, spaces, "rollout.env_kwargs")
        padding = workers.call(describe_simulator, how.config).padding
        watch.lap("load")
        shard = how.config, step, policies, how.source
        collected, failed = skipping_failures(
            lambda skip: (
                workers.call(collect_vector, *shard)
                if how.as_vector
                else workers.call(collect, *shard, skip, how.seeds)
            ),
            0 if how.as_vector else config.env.max_failed_episodes,
            lambda episode: run.playback_command(step, episode),
            earlier.failed_episodes if earlier else (),
        )
        if surveys:
            survey = make_survey(config, step.round, spaces, collected, responses)
        if config.learnt_limits and how.source == "policy" and step.shard == 0:
            trial = play_trial(run, work, workers, policies, len(collected.returns), how.seeds)
        watch.lap("play")
    else:
        _require_rows(run, step.round, drops_replay)
        spaces = run.state.spaces
        collected = Collected()
        failed = []

    files, samples = {}, {}
    for policy_id, rows in collected.rows.items():
        stem = f"samples/{step.round:06d}-rollout-{step.shard:04d}-{policy_id}"
        file = File.of(rows.parquet, stem, ".parquet")
        files[file] = rows.parquet
        samples[policy_id] = Samples(file=file, rows=rows.count, relabelled=rows.relabelled)
    manifest = Rollout(
        round=step.round,
        config=work.digest,
        inputs=work.inputs,
        shard=step.shard,
        shards=settings.shards,
        random=how.source == "random",
        spaces=spaces,
        samples=samples,
        env_steps=collected.env_steps,
        episode_count=len(collected.returns),
        total_reward=sum(collected.returns),
        episodes=collected.episodes,
        custom_metrics=collected.custom_metrics,
        histograms=collected.histograms,
        failed_episodes=failed,
        simulator=simulator,
        changed=changed,
        drops_replay=drops_replay,
        time_limit=collected.time_limit,
        trial=trial,
        survey=survey,
        scenario=how.scenario,
        padding=padding,
        masked=[name for name, rows in collected.rows.items() if rows.masked],
        seconds=watch.seconds(),
    )
    if manifest.episode_count:
        mean = manifest.total_reward / manifest.episode_count
        logger.info("Played %d steps, with a mean return of %.5g.", manifest.env_steps, mean)
    return publish(run, work, manifest, files)


def _require_rows(run: Run, round: int, drops_replay: bool) -> None:
    state = run.state
    imported = any(state.samples(round, name) for name in state.spaces)
    kept = not drops_replay and any(state.replay_files(n, 1, round - 1)[0] for n in state.spaces)
    if not (imported or kept):
        raise InputError(
            f"round {round} collects nothing, and the replay has no rows to learn from. Import "
            f"some first: tqcflow import {shlex.quote(run.url)} FILE"
        )


def _has_changed(state: State, work: Assignment, simulator: str) -> bool:
    """Whether the simulator is not that of the round before. `env.on_change` may refuse that."""
    before = state.round(work.step.round - 1)
    on_change = work.config.env.on_change
    if not before:
        return False
    then = state.configs[before.config_of("rollout")]
    changes = list(differences(then, work.config.as_json(), SIMULATOR))
    if before.simulator not in (None, simulator):
        changes.append(
            "env.version or the contents of "
            + ("env.cases or env.files" if work.config.env.cases else "env.files")
        )
    if not changes:
        return False
    news = f"{' and '.join(changes)} changed since round {before.number}"
    if on_change == "fail":
        raise InputError(
            f"{news}, and env.on_change is fail. Undo the change, or go on with "
            "env.on_change=fade_replay, keep_replay or drop_replay."
        )
    logger.warning("the simulator is another: %s, and env.on_change is %s.", news, on_change)
    return True


def _same_rollout(state: State, work: Assignment, simulator: str) -> Rollout | None:
    """The stored shard that a rerun should repeat: one with the same simulator and config."""
    this_round = state.round(work.step.round)
    old = this_round.rollouts.get(work.step.shard) if this_round else None
    return old if old and (old.config, old.simulator) == (work.digest, simulator) else None

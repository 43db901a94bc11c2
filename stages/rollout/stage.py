"""The rollout stage: load the policy, play one shard's episodes, commit them as Parquet."""

import logging

from ..batches.parquet import BatchMetadata, to_parquet
from ..config.model import Config
from ..config.resolve import differences
from ..config.rules import SIMULATOR
from ..envs.failures import skipping_failures
from ..envs.inspection import policy_spaces
from ..envs.pool import Workers
from ..errors import InputError
from ..policy.loading import starting_policies
from ..spaces.masks import restricts
from ..store.entries import File, Rollout, Samples
from ..store.publishing import publish
from ..store.run import Assignment, Run
from ..store.state import State
from ..store.steps import Outcome
from ..store.stopwatch import Stopwatch
from .collect import collect

logger = logging.getLogger("tqcflow.stage")


def rollout(run: Run, work: Assignment, workers: Workers) -> Outcome:
    step, config, watch = work.step, work.config, Stopwatch()
    simulator = workers.renew(config)
    earlier = _same_rollout(run.state, work, simulator)
    drops_replay = earlier.drops_replay if earlier else _drops_replay(run.state, work, simulator)
    spaces = workers.call(policy_spaces, config)
    run.check_spaces(spaces)
    policies = starting_policies(run, step.round, config, spaces)
    random = acts_at_random(run.state, step.round, config)
    watch.lap("load")

    collected, failed = skipping_failures(
        lambda skip: workers.call(collect, config, step, policies, random, skip),
        config.env.max_failed_episodes,
        lambda episode: run.playback_command(step, episode),
        earlier.failed_episodes if earlier else (),
    )
    watch.lap("play")

    files, samples = {}, {}
    for policy_id, batch in collected.batches.items():
        metadata = BatchMetadata(
            format=run.state.format,
            spaces=spaces[policy_id],
            env_version=config.env.version,
            gamma=config.train.gamma,
            n_step=config.train.n_step,
        )
        data = to_parquet(batch, metadata)
        stem = f"samples/{step.round:06d}-rollout-{step.shard:04d}-{policy_id}"
        file = File.of(data, stem, ".parquet")
        relabelled = int((batch["source"] == "hindsight").sum())
        files[file] = data
        samples[policy_id] = Samples(file=file, rows=batch.count, relabelled=relabelled)
    manifest = Rollout(
        round=step.round,
        config=work.digest,
        inputs=work.inputs,
        shard=step.shard,
        shards=config.rollout.shards,
        random=random,
        spaces=spaces,
        samples=samples,
        env_steps=sum(episode.length for episode in collected.episodes),
        episode_count=len(collected.episodes),
        total_reward=sum(episode.reward for episode in collected.episodes),
        episodes=collected.episodes,
        custom_metrics=collected.custom_metrics,
        histograms=collected.histograms,
        failed_episodes=failed,
        simulator=simulator,
        drops_replay=drops_replay,
        masked=[name for name, batch in collected.batches.items() if restricts(batch)],
        seconds=watch.seconds(),
    )
    mean = manifest.total_reward / manifest.episode_count
    logger.info("Played %d steps, with a mean return of %.5g.", manifest.env_steps, mean)
    return publish(run, work, manifest, files)


def acts_at_random(state: State, round: int, config: Config) -> bool:
    """Whether fewer than `rollout.random_steps` rows precede the round."""
    imports = (each for number, group in state.imports.items() if number <= round for each in group)
    imported = sum(s.rows for each in imports for group in each.samples.values() for s in group)
    return imported + state.rows_through(round - 1) < config.rollout.random_steps


def _drops_replay(state: State, work: Assignment, simulator: str) -> bool:
    """Do as `env.on_change` says, if the simulator is not that of the round before."""
    before, on_change = state.round(work.step.round - 1), work.config.env.on_change
    if not before:
        return False
    then = state.configs[before.config_of("rollout")]
    changes = list(differences(then, work.config.as_json(), SIMULATOR))
    if before.simulator not in (None, simulator):
        changes.append("env.version or the contents of env.files")
    if not changes:
        return False
    news = f"{' and '.join(changes)} changed since round {before.number}"
    if on_change == "fail":
        raise InputError(
            f"{news}, and env.on_change is fail. Undo the change, or go on with "
            "env.on_change=keep_replay or drop_replay."
        )
    logger.warning("the simulator is another: %s, and env.on_change is %s.", news, on_change)
    return on_change == "drop_replay"


def _same_rollout(state: State, work: Assignment, simulator: str) -> Rollout | None:
    """The stored shard that a rerun should repeat: one with the same simulator and config."""
    this_round = state.round(work.step.round)
    old = this_round.rollouts.get(work.step.shard) if this_round else None
    return old if old and (old.config, old.simulator) == (work.digest, simulator) else None

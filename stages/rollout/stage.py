"""The rollout stage: load the policy, play one shard's episodes, commit them as Parquet."""

import logging
from itertools import accumulate

from ..batches.parquet import BatchMetadata, to_parquet
from ..envs.survey import policy_spaces
from ..envs.workers import Workers
from ..policy.loading import policies_after
from ..stopwatch import Stopwatch
from ..store.entries import File, Rollout, Samples
from ..store.run import Assignment, Run
from ..store.state import State
from ..store.steps import Outcome
from .collect import collect

logger = logging.getLogger("tqcflow.stage")


def rollout(run: Run, work: Assignment, workers: Workers) -> Outcome:
    step, config, watch = work.step, work.config, Stopwatch()
    spaces = workers.call(policy_spaces, config)
    run.check_spaces(spaces)
    policies = policies_after(run, step.round - 1, config, spaces)
    random = _too_few_rows(run.state, step.round, config.rollout.random_steps)
    watch.lap("load")

    collected = workers.call(collect, config, step, policies, random)
    watch.lap("play")

    files, samples = {}, {}
    for policy_id, batch in collected.batches.items():
        metadata = BatchMetadata(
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
        seconds=watch.seconds(),
    )
    mean = manifest.total_reward / manifest.episode_count
    logger.info("Played %d steps, with a mean return of %.5g.", manifest.env_steps, mean)
    return run.publish(work, manifest, files)


def _too_few_rows(state: State, round: int, needed: int) -> bool:
    """Whether fewer than `needed` rows precede the round."""
    earlier = (shard for own in state.rounds[: round - 1] for shard in own.shards)
    rows = (own.rows - own.relabelled for shard in earlier for own in shard.samples.values())
    return not any(total >= needed for total in accumulate(rows, initial=0))

"""One shard's episodes. This runs in a worker process."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from ..batches.parquet import to_parquet
from ..batches.returns import add_discounted_returns, add_n_step_returns
from ..batches.sample_batch import SEED, SampleBatch
from ..config.model import Config
from ..envs.playing.baseline import baseline_actors
from ..envs.playing.env_runner import EnvRunner, Slot
from ..envs.playing.episode import Episode
from ..envs.processes.simulator_process import SimulatorProcess
from ..errors import InputError
from ..policy.policy_file import PolicyFile
from ..seeds import generator
from ..spaces.masks import restricts
from ..store.entries import EpisodeResult
from ..store.round_order import rollout_of
from ..store.steps import Step
from .collected import Collected, Rows, Source, batch_metadata
from .episode_plan import EpisodePlan
from .hindsight import relabel
from .postprocess import postprocess
from .user_metrics import UserMetrics


def collect(
    process: SimulatorProcess,
    config: Config,
    step: Step,
    policies: dict[str, PolicyFile],
    source: Source,
    skip: Collection[str] = (),
    hard_seeds: Sequence[int] = (),
) -> Collected:
    plan = EpisodePlan(config, step.round, skip, hard_seeds)
    env_runner, simulators = _shard(process, plan, step.shard, policies, source)
    finished = []
    metrics = UserMetrics()
    truncated = []
    for episode in env_runner.episodes():
        by_agent = postprocess(
            episode, config.rollout, env_runner.hooks, source, config.learnt_infos
        )
        rows = [(episode.policy_for(agent), batch) for agent, batch in by_agent.items()]
        if config.rollout.hindsight:
            process.heartbeat.enter(episode.id, episode.seed, episode.length)
            rows += _hindsight(config, episode, by_agent, simulators[episode.env_id])
            process.heartbeat.leave()
        for _, batch in rows if config.learnt_limits else ():
            batch[SEED] = np.full(batch.count, episode.seed)
        metrics.add(episode)
        truncated += [
            x.count for x in by_agent.values() if x["truncateds"][-1] > x["terminateds"][-1]
        ]
        result = EpisodeResult(
            id=episode.id, seed=episode.seed, length=episode.length, reward=episode.total_reward
        )
        finished.append((episode.env_id, result, rows))
    finished.sort(key=lambda item: item[0])  # by slot; each slot's are in order already

    trajectories: dict[str, list[SampleBatch]] = {}
    for _, _, rows in finished:
        for policy_id, batch in rows:
            trajectories.setdefault(policy_id, []).append(batch)
    stored = {}
    episodes = [result for _, result, _ in finished]
    for name, parts in sorted(trajectories.items()):
        batch = _joined(parts, config)
        data = to_parquet(batch, batch_metadata(config, policies[name].spaces))
        relabelled = int((batch["source"] == "hindsight").sum())
        stored[name] = Rows(data, batch.count, relabelled, restricts(batch))
    return Collected(
        stored,
        sum(episode.length for episode in episodes),
        [episode.reward for episode in episodes],
        episodes,
        metrics.condensed("custom_metrics"),
        metrics.condensed("hist_data"),
        max(truncated, default=None),
    )


def play_one(
    process: SimulatorProcess,
    config: Config,
    round: int,
    slot: int,
    number: int,
    policies: dict[str, PolicyFile],
    source: Source,
    skip: Collection[str],
    hard_seeds: Sequence[int],
) -> tuple[int, float]:
    """One episode of `collect`, and its length and return."""
    plan = EpisodePlan(config, round, skip, hard_seeds)
    episode_spec = plan.episode(slot, number)
    width = rollout_of(config, round).num_envs
    if width > 1:
        # Simulators in one process share its global generators, so the whole shard must play.
        plan = plan._replace(skip=set(skip) - {episode_spec.id})
        env_runner, _ = _shard(process, plan, slot // width, policies, source)
    else:
        alone = Slot(slot, process.simulator(config), lambda n, steps: None if n else episode_spec)
        env_runner = _env_runner(process, config, [alone], policies, source)
    for episode in env_runner.episodes():
        if episode.id == episode_spec.id:
            postprocess(episode, config.rollout, env_runner.hooks, "policy")
            return episode.length, episode.total_reward
    raise InputError(f"round {round} ends before episode {episode_spec.id}.")


def _shard(
    process: SimulatorProcess,
    plan: EpisodePlan,
    shard: int,
    policies: dict[str, PolicyFile],
    source: Source,
) -> tuple[EnvRunner, dict[int, Any]]:
    """A shard that is ready to play, and its simulators by slot."""
    config = plan.config
    width = rollout_of(plan.config, plan.round).num_envs
    simulators = dict(enumerate(process.simulators(config, width), shard * width))
    slots = [Slot(n, each, plan.of_slot(n)) for n, each in simulators.items()]
    return _env_runner(process, config, slots, policies, source), simulators


def _env_runner(
    process: SimulatorProcess,
    config: Config,
    slots: list[Slot],
    policies: dict[str, PolicyFile],
    source: Source,
) -> EnvRunner:
    stand_ins = baseline_actors(config, policies) if source == "baseline" else None
    mode = "random" if source == "random" else "sample"
    return EnvRunner(
        config, slots, policies, mode, process.heartbeat, stand_ins, config.learnt_infos
    )


def _hindsight(
    config: Config, episode: Episode, by_agent: dict[str, SampleBatch], simulator: Any
) -> Iterator[tuple[str, SampleBatch]]:
    rng = generator(config.seed, "hindsight", episode.seed)
    settings = config.rollout.hindsight, config.train.return_steps, rng
    for agent, batch in by_agent.items():
        space = simulator.description.spaces[agent].observation
        infos = episode.infos_for(agent)
        yield episode.policy_for(agent), relabel(batch, infos, space, simulator, *settings)


def _joined(trajectories: list[SampleBatch], config: Config) -> SampleBatch:
    try:
        batch = SampleBatch.concatenate(trajectories)
    except ValueError as error:
        raise InputError(
            f"a policy's trajectories must all have the same columns: {error}."
        ) from None
    add_n_step_returns(batch, config.train.discount, config.train.return_steps)
    add_discounted_returns(batch, config.train.discount)
    return batch

"""One shard's episodes. This runs in a worker process."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..batches.returns import add_discounted_returns, add_n_step_returns
from ..batches.sample_batch import SampleBatch
from ..config.model import Config
from ..envs.episode import Episode
from ..envs.host import Host
from ..envs.play import Arena, Booking, Slot
from ..errors import InputError
from ..policy.policy_file import PolicyFile
from ..seeds import generator, rollout_seed
from ..store.entries import Distribution, EpisodeResult
from ..store.steps import Step
from .hindsight import relabel
from .postprocess import postprocess
from .user_metrics import UserMetrics


@dataclass(frozen=True)
class Collected:
    batches: dict[str, SampleBatch]
    episodes: list[EpisodeResult]
    custom_metrics: dict[str, Distribution]
    histograms: dict[str, Distribution]


def collect(
    host: Host, config: Config, step: Step, policies: dict[str, PolicyFile], random: bool
) -> Collected:
    count = config.rollout.num_envs
    simulators = dict(enumerate(host.simulators(config, count), step.shard * count))
    slots = [Slot(n, each, partial(_book, config, step.round, n)) for n, each in simulators.items()]
    arena = Arena(config, slots, policies, "random" if random else "sample", host.heartbeat)

    finished, metrics = [], UserMetrics()
    for episode in arena.episodes():
        by_agent = postprocess(
            episode, config.rollout, arena.hooks, "random" if random else "policy"
        )
        rows = [(episode.policy_for(agent), batch) for agent, batch in by_agent.items()]
        if config.rollout.hindsight:
            host.heartbeat.enter(episode.id, episode.seed, episode.length)
            rows += _hindsight(config, episode, by_agent, simulators[episode.env_id])
            host.heartbeat.leave()
        metrics.add(episode)
        result = EpisodeResult(
            id=episode.id, seed=episode.seed, length=episode.length, reward=episode.total_reward
        )
        finished.append((episode.env_id, result, rows))
    finished.sort(key=lambda item: item[0])  # by slot; each slot's are in order already

    trajectories: dict[str, list[SampleBatch]] = {}
    for _, _, rows in finished:
        for policy_id, batch in rows:
            trajectories.setdefault(policy_id, []).append(batch)
    return Collected(
        {name: _joined(parts, config) for name, parts in sorted(trajectories.items())},
        [result for _, result, _ in finished],
        metrics.condensed("custom_metrics"),
        metrics.condensed("hist_data"),
    )


def _book(config: Config, round: int, slot: int, episodes: int, steps: int) -> Booking | None:
    if steps >= config.rollout.slot_steps:
        return None
    rng = generator(config.seed, "rollout", round, slot, episodes)
    return Booking(f"r{round}-s{slot}-e{episodes}", rollout_seed(rng), rng)


def _hindsight(
    config: Config, episode: Episode, by_agent: dict[str, SampleBatch], simulator: Any
) -> Iterator[tuple[str, SampleBatch]]:
    rng = generator(config.seed, "hindsight", episode.seed)
    settings = config.rollout.hindsight, config.train.n_step, rng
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
    add_n_step_returns(batch, config.train.gamma, config.train.n_step)
    add_discounted_returns(batch, config.train.gamma)
    return batch

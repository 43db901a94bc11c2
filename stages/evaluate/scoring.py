"""Playing a checkpoint's evaluation episodes. This runs in a worker process."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..config.model import Config, RolloutConfig
from ..envs.baseline import baseline_players
from ..envs.env_runner import EnvRunner, EpisodeSpec, Slot
from ..envs.episode import Episode
from ..envs.host import Host
from ..envs.success import succeeded
from ..envs.time_step import Simulator
from ..errors import InputError
from ..policy.policy_file import PolicyFile
from ..seeds import evaluation_seed, generator, held_out_seed
from ..spaces.definitions import to_numpy
from ..store.entries import Played

Series = Literal["evaluation", "held-out", "sampled"]


@dataclass(frozen=True)
class Match:
    """Who plays which episodes, and under what conditions."""

    policies: dict[str, PolicyFile]
    numbers: Sequence[int]
    """A fixed list, so that short episodes are not favoured."""
    series: Series = "evaluation"
    """The deciding seeds, the held-out seeds, or the held-out seeds with the policy's noise."""
    scenario: str | None = None
    baseline: bool = False


def share(config: Config, shard: int, series: Series = "evaluation") -> range:
    """A shard's episodes."""
    episodes, shards = config.evaluate.episodes, config.evaluate.shards
    episodes = math.ceil(episodes / 5) if series == "sampled" else episodes
    return range(episodes * shard // shards, episodes * (shard + 1) // shards)


def simulator_for(host: Host, config: Config, scenario: str | None) -> Simulator:
    if scenario is None:
        return host.simulators(config, 1)[0]
    arguments = config.evaluate.scenarios[scenario]
    return host.variant(config, arguments, f"evaluate.scenarios.{scenario}")


def env_runner(
    host: Host, config: Config, match: Match, skip: Collection[str], simulator: Simulator
) -> EnvRunner:
    """One simulator, so that the result is the same to the last bit however it is sharded."""
    series = match.series
    numbers = [number for number in match.numbers if f"{series}-{number}" not in skip]
    seed_of = evaluation_seed if series == "evaluation" else held_out_seed

    def next_episode(played: int, steps: int) -> EpisodeSpec | None:
        if played == len(numbers):
            return None
        number = numbers[played]
        rng = generator(config.seed, "evaluate", number, "actions")
        return EpisodeSpec(f"{series}-{number}", seed_of(config.seed, number), rng)

    stand_ins = baseline_players(config, match.policies) if match.baseline else None
    plain = config.model_copy(update={"rollout": RolloutConfig()})  # no callbacks or held noise
    mode = "sample" if series == "sampled" else "best"
    return EnvRunner(
        plain, [Slot(0, simulator, next_episode)], match.policies, mode, host.heartbeat, stand_ins
    )


def episodes(host: Host, config: Config, match: Match, skip: Collection[str]) -> Iterator[Episode]:
    return env_runner(
        host, config, match, skip, simulator_for(host, config, match.scenario)
    ).episodes()


def score(host: Host, config: Config, match: Match, skip: Collection[str]) -> Played:
    infos = {name: [] for name in config.evaluate.limits if name.startswith("info_")}
    by_policy = {name: [] for name in match.policies}
    returns, lengths, successes = [], [], []
    for episode in episodes(host, config, match, skip):
        for name, policy_returns in by_policy.items():
            policy_returns.append(
                sum(r for (_, p), r in episode.agent_rewards.items() if p == name)
            )
        # Only the policies that learn count, so a frozen opponent's rewards are left out.
        returns.append(sum(by_policy[name][-1] for name in config.train.policies or by_policy))
        lengths.append(episode.length)
        successes.append(succeeded(episode, config))
        for name, values in infos.items():
            values.append(_last_info(episode, name.removeprefix("info_")))
    return Played(
        returns=returns, lengths=lengths, successes=successes, policies=by_policy, infos=infos
    )


def _last_info(episode: Episode, key: str) -> float:
    """The mean over the agents that report it."""
    infos = [episode.last_info_for(agent) or {} for agent in episode.get_agents()]
    try:
        values = [float(np.asarray(to_numpy(info[key])).item()) for info in infos if key in info]
    except Exception:
        values = []
    if not values or not np.isfinite(values).all():
        raise InputError(
            f"evaluate.limits has info_{key}, but the last info of episode {episode.id} has no "
            f"finite number named {key}."
        )
    return sum(values) / len(values)

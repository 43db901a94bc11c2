"""Playing a checkpoint's scored episodes. This runs in a worker process."""

import hashlib
import math
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...config.corners import is_corner
from ...config.model import Config, RolloutConfig
from ...policy.policy_file import PolicyFile
from ...policy.trained_range import TrainedRange
from ...seeds import (
    confirmation_seed,
    evaluation_seed,
    generator,
    held_out_seed,
    numbered,
    trial_seed,
)
from ...spaces.definitions import Spaces
from ...store.results import Played, Profile, Range, Signals, widest
from ..adapters.disturbed import Disturbance, disturbed
from ..adapters.time_step import Simulator
from ..adapters.varied import episode_arguments
from ..processes.inspection import variant
from ..processes.simulator_process import SimulatorProcess
from .baseline import baseline_actors
from .env_runner import EnvRunner, EpisodeSpec, Slot
from .episode import EVERY_KEY, Episode, actions_of, info_number, observations_of
from .metrics import EpisodeMetrics
from .profiles import PROFILED, profile, signal_count, signals, summarized
from .success import succeeded

_PROFILED_AT_A_CORNER = 30


@dataclass(frozen=True)
class Match:
    """Who plays which episodes, and under what conditions."""

    policies: dict[str, PolicyFile]
    numbers: range
    """Fixed beforehand, so that short episodes are not favoured."""
    series: str = "evaluation"
    """`evaluation`, `held-out`, `sampled` (with noise), `confirm-ATTEMPT` or `trial-ROUND`."""
    scenario: str | None = None
    baseline: bool = False
    profile_all: bool = False
    disturbance: Disturbance | None = None

    @property
    def spaces(self) -> dict[str, Spaces]:
        return {name: policy.spaces for name, policy in self.policies.items()}

    @property
    def flags(self) -> str:
        """What `tqcflow replay` needs to play one of its episodes again."""
        flags = " --baseline" if self.baseline else ""
        scenario = shlex.quote(f"--scenario={self.scenario}")
        return flags if self.scenario is None else f"{flags} {scenario}"

    def seed(self, config: Config, number: int) -> int:
        name, _, attempt = self.series.partition("-")
        if name == "trial":
            return trial_seed(config.seed, int(attempt), number)
        if name == "confirm":
            seed = confirmation_seed(config.seed, int(attempt), number)
        elif name == "evaluation":
            seed = evaluation_seed(config.seed, number)
        else:
            seed = held_out_seed(config.seed, number)
        return numbered(seed, number) if config.env.cases else seed


def share(numbers: range, shard: int, shards: int) -> range:
    """A shard's episodes."""
    start, stop = (numbers.start + len(numbers) * n // shards for n in (shard, shard + 1))
    return range(start, stop)


def fixed_share(config: Config, shard: int, one_in: int = 1) -> range:
    """Of the fixed seeds, or of a part of them."""
    return share(range(math.ceil(config.evaluate.episodes / one_in)), shard, config.evaluate.shards)


def simulator_for(process: SimulatorProcess, config: Config, match: Match) -> Simulator:
    """`config` has the arguments of the match's scenario."""
    if match.scenario is None or is_corner(match.scenario):
        return process.simulator(config)
    return variant(process, config, match.spaces, f"evaluate.scenarios.{match.scenario}")


def env_runner(
    process: SimulatorProcess,
    config: Config,
    match: Match,
    skip: Collection[str],
    simulator: Simulator,
    followed: Collection[str] = (),
) -> EnvRunner:
    """One simulator, so that the result is the same to the last bit however it is sharded."""
    numbers = [number for number in match.numbers if f"{match.series}-{number}" not in skip]

    def next_episode(played: int, steps: int) -> EpisodeSpec | None:
        if played == len(numbers):
            return None
        number = numbers[played]
        rng = generator(config.seed, "evaluate", number, "actions")
        return EpisodeSpec(f"{match.series}-{number}", match.seed(config, number), rng)

    stand_ins = baseline_actors(config, match.policies) if match.baseline else None
    plain = config.model_copy(update={"rollout": RolloutConfig()})  # no callbacks or held noise
    mode = "sample" if match.series == "sampled" else "best"
    return EnvRunner(
        plain,
        [Slot(0, simulator, next_episode)],
        match.policies,
        mode,
        process.heartbeat,
        stand_ins,
        followed,
    )


def episodes(
    process: SimulatorProcess,
    config: Config,
    match: Match,
    skip: Collection[str],
    metrics: EpisodeMetrics | None = None,
) -> Iterator[Episode]:
    simulator = simulator_for(process, config, match)
    if match.disturbance:
        simulator = disturbed(simulator, match.disturbance)
    followed = [*(metrics.followed if metrics else ()), *[EVERY_KEY] * _is_compared(config, match)]

    return env_runner(process, config, match, skip, simulator, followed).episodes()


def score(process: SimulatorProcess, config: Config, match: Match, skip: Collection[str]) -> Played:
    metrics = EpisodeMetrics(config, match.spaces)
    infos = {name: [] for name in metrics.names}
    by_policy = {name: [] for name in match.policies}
    returns, lengths, successes, profiles = [], [], [], []
    ranges = _profiled(match)
    description = simulator_for(process, config, match).description
    confirming = match.series.startswith("confirm") and not match.baseline
    drawn = {key: [] for key in config.env.randomize if confirming}
    digests, observed, compared = [], {}, []

    for episode in episodes(process, config, match, skip, metrics):
        for name, policy_returns in by_policy.items():
            policy_returns.append(return_of(episode, [name]))
        # Only the policies that learn count, so a frozen opponent's rewards are left out.
        returns.append(sum(by_policy[name][-1] for name in config.train.policies or by_policy))
        lengths.append(episode.length)
        successes.append(succeeded(episode, config))
        for name, value in metrics.of(episode).items():
            infos[name].append(value)
        profiles += _profiles(episode, match, ranges) if ranges else []
        if _is_compared(config, match) and _number(episode) < PROFILED:
            values = summarized(episode, config, match.spaces)
            compared.append(Signals(episode=_number(episode), values=values))
        if config.evaluate.has_rules:
            arguments = episode_arguments(config, description.whole_arguments, episode.seed)
            digests.append(_digest(episode, arguments, [each[-1] for each in infos.values()]))
            for key, values in drawn.items():
                values.append(info_number(arguments[key]))
        if confirming:
            observed = widest([observed, *_ranges(episode, match, description.padding)])
    return Played(
        returns=returns,
        lengths=lengths,
        successes=successes,
        policies=by_policy,
        infos=infos,
        first=match.numbers.start,
        profiles=profiles,
        signals=compared,
        digests=digests,
        drawn=drawn,
        ranges=observed,
    )


def _is_compared(config: Config, match: Match) -> bool:
    """Whether its signals are set beside the other side's."""
    usual = match.scenario is None and not match.disturbance
    return bool(config.evaluate.baseline) and usual and match.series.startswith("confirm")


def _number(episode: Episode) -> int:
    return int(episode.id.rpartition("-")[2])


def _digest(episode: Episode, arguments: dict[str, Any], metrics: list[float]) -> str:
    """Scored play has no noise, so two episodes that began alike get the same."""
    digest = hashlib.sha256(repr((arguments, metrics)).encode())
    for agent in episode.get_agents():
        digest.update(observations_of(episode, agent, with_last=True).tobytes())
        digest.update(np.array(episode.reward_history[agent]).tobytes())
    return digest.hexdigest()[:12]


def _ranges(episode: Episode, match: Match, padding: int) -> Iterator[dict[str, Range]]:
    for agent in episode.get_agents():
        name = episode.policy_for(agent)
        obs = observations_of(episode, agent)[padding:]
        if len(obs):
            obs = obs[:, match.spaces[name].observation.number_columns]
            yield {name: (obs.min(axis=0).tolist(), obs.max(axis=0).tolist())}


def _profiled(match: Match) -> dict[str, TrainedRange]:
    if match.baseline or match.disturbance or not match.series.startswith("confirm"):
        return {}
    return {
        name: TrainedRange(policy)
        for name, policy in match.policies.items()
        if match.profile_all or signal_count(policy.spaces) <= PROFILED
    }


def _profiles(episode: Episode, match: Match, ranges: dict[str, TrainedRange]) -> Iterator[Profile]:
    number = _number(episode)
    if number >= (_PROFILED_AT_A_CORNER if is_corner(match.scenario) else PROFILED):
        return
    for (agent, name), reward in episode.agent_rewards.items():
        if name in ranges and len(obs := observations_of(episode, agent)):
            values = signals(match.spaces[name], obs, actions_of(episode, agent))
            yield profile(number, name, values, reward, ranges[name].inside(obs))


def return_of(episode: Episode, policies: Collection[str]) -> float:
    return sum(reward for (_, name), reward in episode.agent_rewards.items() if name in policies)

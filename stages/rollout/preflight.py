"""A brief try of the simulator, for `check`. This runs in a worker process."""

import math
import time
from functools import partial
from itertools import count

import numpy as np

from ..config.model import Config
from ..envs.playing.env_runner import EnvRunner, EpisodeSpec, Slot
from ..envs.playing.episode import Episode
from ..envs.playing.success import succeeded
from ..envs.processes.simulator_process import SimulatorProcess
from ..envs.processes.timing import SimulatorTiming
from ..policy.policy_file import PolicyFile
from ..seeds import generator, rollout_seed
from ..spaces.definitions import ObservedRange
from .postprocess import postprocess
from .vector import play_vector

_SECONDS, _STEPS, _REPEATED_STEPS, _VECTOR_STEPS, _RESETS = 3.0, 3000, 50, 10, 100


def time_simulator(
    process: SimulatorProcess, config: Config, policies: dict[str, PolicyFile]
) -> SimulatorTiming:
    simulator = process.simulator(config)
    play_briefly = partial(_play_briefly, process, config, policies)
    play_briefly(1)  # the first reset may import or load what all others use
    start = time.perf_counter()
    steps, episodes = play_briefly(_STEPS)
    seconds = time.perf_counter() - start
    _, again = play_briefly(min(steps, _REPEATED_STEPS))
    return SimulatorTiming(
        steps,
        seconds,
        [episode.length for episode in episodes if episode.is_done()],
        sum(x.is_done() and all(map(x.is_terminated, x.get_agents())) for x in episodes),
        simulator.description.time_limited,
        all(_same_start(first, second) for first, second in zip(episodes, again, strict=False)),
        _time_vector(process, config, policies) if config.collects_as_vector else None,
    )


def observe_range(
    process: SimulatorProcess, config: Config, policies: dict[str, PolicyFile]
) -> ObservedRange:
    """Of the first agent."""
    episodes = _play_briefly(process, config, policies, _STEPS)[1]
    played = [x for each in episodes if (x := each.trajectory(each.get_agents()[0])).count]
    changes = np.concatenate([np.abs(x["new_obs"] - x["obs"].astype(float)) for x in played])
    simulator = process.simulator(config)
    deadline = time.monotonic() + _SECONDS
    firsts = []
    while len(firsts) < _RESETS and (len(firsts) < 3 or time.monotonic() < deadline):
        process.heartbeat.enter()
        firsts.append(next(iter(simulator.reset(len(firsts)).obs.values())))
        process.heartbeat.leave()
    seen = np.concatenate([x["obs"] for x in played], dtype=float)
    starts = np.array(firsts, float)
    metrics = seen.mean(0), seen.std(0), starts.mean(0), starts.std(0), changes.max(0)
    return ObservedRange(*(each.tolist() for each in metrics))


def _play_briefly(
    process: SimulatorProcess, config: Config, policies: dict[str, PolicyFile], limit: int
) -> tuple[int, list[Episode]]:
    def next_episode(episodes: int, steps: int) -> EpisodeSpec:
        rng = generator(config.seed, "check", episodes)
        return EpisodeSpec(f"check-{episodes}", rollout_seed(rng), rng)

    deadline, episodes, steps = math.inf, {}, 0
    slot = Slot(0, process.simulator(config), next_episode)
    env_runner = EnvRunner(config, [slot], policies, "sample", process.heartbeat)
    for steps, episode in zip(count(1), env_runner.steps(), strict=False):
        episodes[episode.id] = episode
        deadline = min(deadline, time.monotonic() + _SECONDS)

        if episode.is_done():
            postprocess(episode, config.rollout, env_runner.hooks, "policy")
            succeeded(episode, config)
        if steps >= limit or time.monotonic() > deadline:
            break
    return steps, list(episodes.values())


def _time_vector(
    process: SimulatorProcess, config: Config, policies: dict[str, PolicyFile]
) -> float:
    process.vector(config)
    start = time.perf_counter()
    rows = _VECTOR_STEPS * config.rollout.num_envs
    play_vector(process, config, 1, 0, policies, "policy", rows)
    return (time.perf_counter() - start) / rows


def _same_start(first: Episode, second: Episode) -> bool:
    for agent in second.get_agents():
        a = first.trajectory(agent)
        b = second.trajectory(agent)
        rows = min(a.count, b.count)
        columns = ("obs", "new_obs") if rows else ()
        if not all(np.array_equal(a[name][:rows], b[name][:rows]) for name in columns):
            return False
        pairs = zip(first.reward_history[agent], second.reward_history[agent], strict=False)
        if any(x != y for x, y in pairs):
            return False
    return True

"""How long an action matters, measured by disturbing the baseline once. This runs in a worker.

A seed gives the same episode again, so the difference between two plays is the action's effect,
free of all noise. It is measured twice: with the baseline reacting, and with its actions played
back. Either can mislead, by chatter or by a plant that feedback makes quick, and both only ever
towards a longer horizon. So the shorter one counts.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..config.model import Config
from ..envs.adapters.time_step import Simulator
from ..envs.playing.sampling import new_baseline, play_sample, sample_seed
from ..envs.processes.simulator_process import SimulatorProcess
from ..policy.batch_actions import action_scale
from ..seeds import generator
from ..spaces.definitions import Spaces
from ..store.plan import Survey

_EPISODES, _DISTURBANCES = 4, 3  # in each of them
_LONGEST = 1000  # steps of an episode
_PUSH = 0.25  # of the action's range
_TOLERANCE = 0.25  # of an action's worth, by which discounting may misjudge it
_RISEN = 0.9  # of an effect's peak
_HORIZONS = np.geomspace(2, 1000, 55)


@dataclass(frozen=True)
class Responses:
    horizon: float
    rise: int
    """The steps until an action has had most of its effect on the slowest signal."""
    cycle: int
    """The period with which a signal that no action moves drives the reward, or 0."""
    unmoved: list[int]

    """The observed numbers that no disturbance changed."""
    same_lengths: bool
    """Whether all its episodes were equally long."""

    def survey(self, round: int) -> Survey:
        return Survey(round=round, horizon=self.horizon, rise=self.rise, cycle=self.cycle)


class _Play(NamedTuple):
    obs: np.ndarray
    """After each step."""
    rewards: np.ndarray
    actions: list[np.ndarray]
    masks: list[np.ndarray]


def measure_responses(process: SimulatorProcess, config: Config) -> Responses | None:
    """None unless one agent plays a simulator that repeats, and its actions have an effect."""
    simulator = process.simulator(config)
    if len(simulator.description.spaces) != 1:
        return None
    (spaces,) = simulator.description.spaces.values()
    rng = generator(config.seed, "responses")
    effects: dict[bool, list[tuple[np.ndarray, np.ndarray]]] = {True: [], False: []}
    lengths, plays = set(), []
    for number in range(_EPISODES):
        seed = sample_seed(config, 100 + number)
        usual = _play(process, config, simulator, seed)
        plays.append(usual)
        for _ in range(_DISTURBANCES):
            step = int(rng.integers(max(len(usual.rewards) // 2, 1)))
            action = _disturbed(spaces, usual.actions[step], usual.masks[step], rng)
            masked = not all(mask.all() for mask in usual.masks)
            for reacts in (True,) if masked else (True, False):
                played_back = usual.actions[: None if not reacts else 0]
                other = _play(process, config, simulator, seed, {step: action}, played_back)
                if not np.allclose(other.obs[:step], usual.obs[: min(step, len(other.obs))], 1e-6):
                    return None
                lengths |= {len(usual.rewards), len(other.rewards)}
                effects[reacts].append(_effect(usual, other, step))
    spread = np.concatenate([each.obs for each in plays]).std(axis=0)
    moved = np.any([(obs != 0).any(axis=0) for each in effects.values() for obs, _ in each], axis=0)
    horizons = [_horizon(each, spread) for each in effects.values() if each]
    if not any(horizons):
        return None
    horizon = min(each for each in horizons if each)
    rise = min(_rise(each) for each in effects.values() if each)
    cycle = _cycle(plays, ~moved) if len(lengths) == 1 else 0
    return Responses(horizon, rise, cycle, np.flatnonzero(~moved).tolist(), len(lengths) == 1)


def _play(
    process: SimulatorProcess,
    config: Config,
    simulator: Simulator,
    seed: int,
    disturbances: dict[int, np.ndarray] | None = None,
    played_back: list[np.ndarray] | None = None,
) -> _Play:
    ((agent, spaces),) = simulator.description.spaces.items()
    baseline = new_baseline(config, spaces)
    actions = []
    masks = []

    def act(agent: str, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        step = len(actions)
        action = played_back[min(step, len(played_back) - 1)] if played_back else baseline(obs)
        actions.append((disturbances or {}).get(step, action))
        masks.append(mask)
        return actions[-1]

    steps = play_sample(process, config, seed, act, _LONGEST)[1:]
    numbers = spaces.observation.number_columns
    obs = np.array([each.obs[agent][numbers] for each in steps if agent in each.obs], float)
    return _Play(obs, np.array([each.rewards.get(agent, 0.0) for each in steps]), actions, masks)


def _disturbed(
    spaces: Spaces, action: np.ndarray, mask: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    scale = action_scale(spaces.action)
    push = np.where(scale.whole, np.ceil(_PUSH * scale.width), _PUSH * scale.width)
    push *= rng.choice([-1, 1], len(push))
    outside = (action + push < scale.low) | (action + push > scale.high)
    other = scale.clipped(action + np.where(outside, -push, push)).astype(action.dtype)
    if mask.all():
        return other
    if spaces.action.size > 1:
        return action
    return np.array([scale.low[0] + rng.choice(np.flatnonzero(mask))], action.dtype)


def _effect(usual: _Play, other: _Play, step: int) -> tuple[np.ndarray, np.ndarray]:
    """From the disturbance on: the differences of the observations, and of the rewards."""
    both = min(len(usual.obs), len(other.obs))
    rewards = np.zeros(max(len(usual.rewards), len(other.rewards)))
    rewards[: len(other.rewards)] += other.rewards
    rewards[: len(usual.rewards)] -= usual.rewards
    return (other.obs[:both] - usual.obs[:both])[step:], rewards[step:]


def _cycle(plays: list[_Play], unmoved: np.ndarray) -> int:
    """The longest period of such a signal that comes round twice, and that the rewards follow."""
    signals = np.array([np.column_stack([x.rewards, x.obs[:, unmoved]]) for x in plays])
    signals -= signals[:, :1]  # a constant then has no rounding errors to show a period
    power = (np.abs(np.fft.rfft(signals, axis=1)) ** 2).sum(axis=0)
    power[0] = 0
    of_rewards, *others = power.argmax(axis=0).tolist()
    repeats = [each for each in others if of_rewards >= each >= 2 and of_rewards % each == 0]
    return round(signals.shape[1] / min(repeats)) if repeats else 0


def _rise(effects: list[tuple[np.ndarray, np.ndarray]]) -> int:
    rises = []
    for obs, _ in effects:
        sizes = np.abs(obs[:, obs.any(axis=0)])
        risen = sizes >= _RISEN * sizes.max(axis=0, initial=0)
        rises.append(risen.argmax(axis=0).max() if sizes.size else 0)
    return int(np.median(rises))


def _horizon(effects: list[tuple[np.ndarray, np.ndarray]], spread: np.ndarray) -> float:
    """As long as the rewards need, and as long as the observation keeps a trace of the action.

    The trace counts because a baseline may never use what an action has stored. 0 is no effect.
    """
    worth = np.array([rewards.sum() for _, rewards in effects])
    needed = 0.0
    for horizon in _HORIZONS if worth.any() else ():
        gamma = 1 - 1 / horizon
        discounted = np.array(
            [rewards @ gamma ** np.arange(len(rewards)) for _, rewards in effects]
        )
        needed = float(horizon)
        # A discount that shrinks all worths alike changes no choice. One that inflates them has
        # lost what they cost later.
        discounted *= max(discounted @ worth / max(discounted @ discounted, 1e-300), 1)
        if np.abs(discounted - worth).sum() <= _TOLERANCE * np.abs(worth).sum():
            break
    traces = np.zeros((max(len(obs) for obs, _ in effects), len(spread)))
    for obs, _ in effects:
        traces[: len(obs)] += (obs / np.where(spread > 0, spread, 1)) ** 2
    lags = np.arange(1, len(traces) + 1) @ traces / np.maximum(traces.sum(axis=0), 1e-300)
    # Twice the mean lag of a square is the time constant of a decay.
    return max(needed, 2 * float(lags.max(initial=0)))

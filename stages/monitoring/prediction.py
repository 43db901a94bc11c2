"""Whether the simulator predicts the log as well as it predicts itself.

The error over a few steps does not depend on how the plant was started or loaded, and it rises
with noise, delay and lost gain.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..batches.sample_batch import SampleBatch
from ..config.corners import corner_names
from ..config.model import Config
from ..envs.adapters.varied import episode_arguments, usual_arguments
from ..envs.playing.episode import actions_of, observations_of
from ..envs.playing.scoring import Match, episodes
from ..envs.processes.inspection import describe_simulator
from ..envs.processes.simulator_process import SimulatorProcess
from ..errors import InputError
from ..policy.policy_file import PolicyFile
from ..seeds import held_out_seed
from .predictors import Regression, Replay, signals_of
from .replaying import require_starting
from .shifts import RISK, Shift, beyond

SHORTEST = 5  # steps of a piece that can be predicted
_PLAYED, _IN_A_SCENARIO, _DRAWS = 30, 5, 8
_OF_THE_MOVEMENT, _OF_THE_ERROR = 0.1, 0.25  # what a real plant may add to the simulator's own
_OF_THE_BIASES, _LEAST_BIAS = 0.1, 0.02  # and to its bias: of their spread, and of the movement


class Prediction:
    def __init__(
        self,
        call: Callable[..., Any],
        config: Config,
        policies: dict[str, PolicyFile],
        policy_id: str,
        logged: np.ndarray,
        resolution: np.ndarray,
    ) -> None:
        """`resolution` is the step that the log rounds each observed signal and action to."""

        def played(series: str) -> list[SampleBatch]:
            matches = [
                Match(policies, range(n, n + count), series, condition)
                for n, (condition, count) in enumerate(_conditions(config).items())
            ]
            found = [x for match in matches for x in call(_play, config, match, policy_id)]
            if not (found := [x for x in found if x.count >= SHORTEST]):
                raise InputError(f"its episodes have fewer than {SHORTEST} steps.")
            return _rounded(found, resolution)

        own = played("confirm-0")
        candidates = _candidates(config, call(describe_simulator, config).whole_arguments)
        try:
            call(require_starting, config, candidates[0], logged)
            self.predictor = Replay(call, config, candidates)
        except InputError:
            self.predictor = Regression(played("trial-0"))
        self._usual = self.predictor.errors(own)

        steps, rounding = self.predictor.steps, resolution[: logged.shape[1]]
        moved = np.concatenate([np.abs(x["obs"][steps:] - x["obs"][:-steps]) for x in own])
        movement = moved.mean(axis=0)
        self._slack = rounding + _OF_THE_MOVEMENT * movement

        self._slack += _OF_THE_ERROR * np.median(self._usual.size, axis=0)
        # Every real plant has some bias. Only a declared range says how much is too much.
        declared = bool(config.env.randomize or config.env.cases)
        spread = _OF_THE_BIASES * np.ptp(self._usual.bias, axis=0) if declared else np.inf
        self._bias_slack = rounding + np.maximum(spread, _LEAST_BIAS * movement)

    def shifts(self, logged: Sequence[SampleBatch]) -> Iterator[Shift]:
        ours, theirs = self.predictor.errors(logged), self._usual
        risk = RISK / (3 * len(self._slack))
        for n, slack in enumerate(self._slack):
            sizes, biases = ((x[:, n], y[:, n]) for x, y in zip(ours, theirs, strict=True))
            if beyond(*sizes, slack, risk) == "higher":
                how = "is not as the simulator predicts: its error"
                yield Shift(n, how, *map(np.median, sizes))
            elif side := beyond(*biases, self._bias_slack[n], risk):
                how = f"moves {side} than the simulator predicts anywhere in its range: its bias"
                yield Shift(n, how, *map(np.median, biases))


def _conditions(config: Config) -> dict[str | None, int]:
    """With how many episodes each is played."""
    scenarios = dict.fromkeys(config.evaluate.scenarios, _IN_A_SCENARIO)
    return {None: _PLAYED, **scenarios, **dict.fromkeys(_corners(config), 1)}


def _corners(config: Config) -> list[str]:
    return [] if config.env.cases else corner_names(config.env.randomize)


def _rounded(played: list[SampleBatch], resolution: np.ndarray) -> list[SampleBatch]:
    """As the log would show them. Rounding one signal spoils the prediction of others too."""
    signals = [signals_of(each) for each in played]
    low, high = (extreme(np.concatenate(signals), axis=0) for extreme in (np.min, np.max))
    changes = np.abs(np.concatenate([np.diff(each, axis=0) for each in signals]))
    # A choice or a set point moves in large steps without being rounded.
    coarse = resolution > 2 * np.min(changes, axis=0, where=changes > 0, initial=np.inf)
    coarse &= resolution < (high - low) / 4
    rng, step, found = np.random.default_rng(0), resolution[coarse], []
    for each, values in zip(played, signals, strict=True):
        offset = rng.random(len(step)) * step
        values[:, coarse] = np.round((values[:, coarse] + offset) / step) * step - offset
        obs, actions = np.split(values.clip(low, high), [each["obs"].shape[1]], axis=1)
        found.append(SampleBatch(obs=obs.astype(each["obs"].dtype), actions=actions))
    return found


def _candidates(config: Config, whole: frozenset[str]) -> list[dict[str, Any]]:
    usual = usual_arguments(config, whole)
    found = [usual, *(usual | each for each in config.evaluate.scenarios.values())]
    found += [
        episode_arguments(config, whole, held_out_seed(config.seed, n)) for n in range(_DRAWS)
    ]
    for corner in _corners(config):
        found.append(episode_arguments(config.in_scenario(corner), whole, 0))
    return [each for n, each in enumerate(found) if each not in found[:n]]


def _play(
    process: SimulatorProcess, config: Config, match: Match, policy_id: str
) -> list[SampleBatch]:
    return [
        SampleBatch(obs=observations_of(each, agent), actions=actions_of(each, agent))
        for each in episodes(process, config.in_scenario(match.scenario), match, ())
        for agent in each.get_agents()
        if each.policy_for(agent) == policy_id
    ]

"""Whether the simulator predicts the log as well as it predicts itself.

The error over a few steps does not depend on how the plant was started or loaded, and it rises
with noise, delay and lost gain.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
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
from .predictors import Regression, Resimulation, signals_of
from .replaying import require_starting
from .shifts import SIGNIFICANCE, Shift, are_many, beyond

SHORTEST = 5  # steps of a piece that can be predicted
_STEADY = 0.1  # of the deviation between episodes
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
        # A log that is stored on change is off by up to a whole step, and a rounded one by half.
        rounding = resolution[: logged.shape[1]] / 2
        self._regression = _Comparison(Regression(played("trial-0")), own, config, rounding)
        self._replay, self.name = None, "a regression that was fitted to the simulator"
        candidates = _candidates(config, call(describe_simulator, config).whole_arguments)
        with suppress(InputError):
            call(require_starting, config, candidates[0], logged)
            self._replay = _Comparison(
                Resimulation(call, config, candidates), own, config, rounding
            )
            self.name = "the simulator, started from the log,"

    def shifts(self, logged: Sequence[SampleBatch]) -> list[Shift]:
        """The replay holds in any state. The regression sees every row, and so a smaller bias,
        but where its errors are large it may only have left the states that it knows."""
        large, biased = self._regression.shifts(logged)
        if not self._replay:
            return large + biased
        really_large, really_biased = self._replay.shifts(logged)
        return really_large + really_biased or ([] if large else biased)


class _Comparison:
    """One predictor's errors on a log, beside those on the simulator's own episodes."""

    def __init__(
        self,
        predictor: Resimulation | Regression,
        own: Sequence[SampleBatch],
        config: Config,
        rounding: np.ndarray,
    ) -> None:
        self._predictor = predictor
        self._usual = predictor.errors(own)
        steps = predictor.steps
        moved = np.concatenate([np.abs(x["obs"][steps:] - x["obs"][:-steps]) for x in own])
        movement = moved.mean(axis=0)
        signals = [signals_of(each) for each in own]
        self._means = np.array([each.mean(axis=0) for each in signals])

        # A signal that hardly moves within an episode says most about its operating point.
        deviation = np.mean([each.std(axis=0) for each in signals], axis=0)
        deviation += _STEADY * self._means.std(axis=0)

        self._deviation = np.where(deviation > 0, deviation, np.inf)

        self._slack = rounding + _OF_THE_MOVEMENT * movement
        self._slack += _OF_THE_ERROR * np.median(self._usual.size, axis=0)
        # Every real plant has some bias. Only a declared range says how much is too much.
        declared = bool(config.env.randomize or config.env.cases)
        spread = _OF_THE_BIASES * np.ptp(self._usual.bias, axis=0) if declared else np.inf
        self._bias_slack = rounding + np.maximum(spread, _LEAST_BIAS * movement)

    def shifts(self, logged: Sequence[SampleBatch]) -> tuple[list[Shift], list[Shift]]:
        """The signals whose errors are too large, and the others whose errors are biased."""
        ours = self._predictor.errors(logged)
        theirs = self._usual
        # On either side, since the few own episodes may have met a hidden load on only one.
        excess = np.abs(ours.bias) - self._largest_bias_near(logged)

        significance = SIGNIFICANCE / (4 * len(self._slack))
        large = []
        biased = []
        for n, slack in enumerate(self._slack):
            size = ours.size[:, n]
            usual_size = theirs.size[:, n]
            bias = ours.bias[:, n]
            usual_bias = theirs.bias[:, n]

            if beyond(size, usual_size, slack, significance) == "higher":
                how = "is not as the simulator predicts: its error"
                large.append(Shift(n, how, np.median(size), np.median(usual_size)))
            elif are_many(excess[:, n] > self._bias_slack[n], significance):
                side = "higher" if np.median(bias) > 0 else "lower"
                how = f"moves {side} than the simulator predicts anywhere in its range: its bias"
                biased.append(Shift(n, how, np.median(bias), np.median(usual_bias)))
        return large, biased

    def _largest_bias_near(self, logged: Sequence[SampleBatch]) -> np.ndarray:
        """For each piece, that of the half of the own episodes whose operating points are nearest.

        A bias may grow with speed or load.
        """
        means = np.array([signals_of(each).mean(axis=0) for each in logged])
        distances = (((means[:, None] - self._means) / self._deviation) ** 2).sum(axis=2)
        near = distances <= np.median(distances, axis=1, keepdims=True)
        return np.array([np.abs(self._usual.bias[each]).max(axis=0) for each in near])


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
    rng = np.random.default_rng(0)
    step = resolution[coarse]
    found = []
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

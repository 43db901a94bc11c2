"""Whether the simulator predicts the log as well as it predicts itself.

The error over a few steps does not depend on how the plant was started or loaded, and it rises
with noise, delay and lost gain. Each episode is predicted with the arguments that suit it best,
among some that the run was judged on, so a plant anywhere in the declared range passes.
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
from ..policy.policy_file import PolicyFile
from ..seeds import held_out_seed
from .replaying import Windows, predict, require_starting
from .shifts import RISK, Shift, beyond

STEPS = 4
_WINDOWS, _PLAYED, _DRAWS = 10, 30, 8
_OF_THE_MOVEMENT, _OF_THE_ERROR = 0.1, 0.25  # what a real plant may add to the simulator's own


class Prediction:
    def __init__(
        self,
        call: Callable[..., Any],
        config: Config,
        policies: dict[str, PolicyFile],
        logged: np.ndarray,
    ) -> None:
        """Raises an InputError if the simulator cannot start from these observations."""
        self._call, self._config = call, config
        self._candidates = _candidates(config, call(describe_simulator, config).whole_arguments)
        call(require_starting, config, self._candidates[0], logged)
        played = call(_play, config, Match(policies, range(_PLAYED), "confirm-0"))
        own = [x for x in map(windows_of, played) if len(x)]
        errors = self._errors(own)
        self._scale = np.median(errors, axis=(0, 1)) + np.finfo(np.float32).tiny
        self._usual = self._best(errors)
        moved = np.concatenate([np.abs(x.obs[:, 1:] - x.obs[:, :1]) for x in own])
        self._slack = _OF_THE_MOVEMENT * moved.mean(axis=(0, 1))
        self._slack += _OF_THE_ERROR * np.median(self._usual, axis=0)

    def shifts(self, logged: Sequence[Windows], resolution: np.ndarray) -> Iterator[Shift]:
        """`resolution` is the step that the log rounds each signal to."""
        errors = self._best(self._errors(logged))
        for n, slack in enumerate(self._slack + resolution):
            if beyond(errors[:, n], self._usual[:, n], slack, RISK / len(self._slack)) == "higher":
                how = f"is not as the simulator predicts: its error over {STEPS} steps"
                yield Shift(n, how, np.median(errors[:, n]), np.median(self._usual[:, n]))

    def _errors(self, pieces: Sequence[Windows]) -> np.ndarray:
        """[candidates, pieces, signals]. The median leaves out a step of a set point."""
        joined = Windows.joined(pieces)
        edges = np.cumsum([len(each) for each in pieces])[:-1]
        errors = []
        for arguments in self._candidates:
            off = np.abs(self._call(predict, self._config, arguments, joined) - joined.obs[:, 1:])
            parts = np.split(np.ma.masked_invalid(off), edges)
            errors.append([np.ma.median(x.mean(axis=1), axis=0).filled(np.inf) for x in parts])
        return np.minimum(errors, np.finfo(np.float32).max)

    def _best(self, errors: np.ndarray) -> np.ndarray:
        chosen = np.log(errors + 0.01 * self._scale).sum(axis=2).argmin(axis=0)
        return errors[chosen, np.arange(errors.shape[1])]


def windows_of(piece: SampleBatch) -> Windows:
    return Windows.of([piece], STEPS, _WINDOWS)


def _candidates(config: Config, whole: frozenset[str]) -> list[dict[str, Any]]:
    usual = usual_arguments(config, whole)
    found = [usual, *(usual | each for each in config.evaluate.scenarios.values())]
    found += [
        episode_arguments(config, whole, held_out_seed(config.seed, n)) for n in range(_DRAWS)
    ]
    for corner in [] if config.env.cases else corner_names(config.env.randomize):
        found.append(episode_arguments(config.in_scenario(corner), whole, 0))
    return [each for n, each in enumerate(found) if each not in found[:n]]


def _play(process: SimulatorProcess, config: Config, match: Match) -> list[SampleBatch]:
    return [
        SampleBatch(obs=observations_of(each, agent), actions=actions_of(each, agent))
        for each in episodes(process, config, match, ())
        for agent in each.get_agents()
    ]

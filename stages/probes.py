"""Trying a config on the simulator or on the learner, wherever that one is installed."""

import time
from typing import Any, Literal

import numpy as np

from .batches.sample_batch import SampleBatch
from .config.model import Config
from .envs.trial_result import Trial
from .envs.workers import Workers
from .policy.policy_file import PolicyFile
from .spaces import Spaces
from .store.entries import Record


class Probe(Record):
    stage: Literal["rollout", "train"]
    config: Config
    timed: bool = False
    """Whether to step the simulator, or run updates, as well."""
    spaces: dict[str, Spaces] = {}
    """For the learner: what the simulator's probe found."""


class Findings(Record):
    seconds: float
    """Spent on timing, as opposed to starting up."""
    spaces: dict[str, Spaces] = {}
    trial: Trial | None = None
    learner: str = ""
    update_seconds: float = 0.0


def run_probe(probe: Probe, workers: Workers) -> Findings:
    return _probe_simulator(probe, workers) if probe.stage == "rollout" else _probe_learner(probe)


def _probe_simulator(probe: Probe, workers: Workers) -> Findings:
    from .envs.survey import policy_spaces
    from .envs.trial import try_simulator

    config = probe.config
    spaces, began, trial = workers.call(policy_spaces, config), time.perf_counter(), None
    if probe.timed:
        policies = {name: PolicyFile.initial(config, name, own) for name, own in spaces.items()}
        trial = workers.call(try_simulator, config, policies)
    return Findings(seconds=time.perf_counter() - began, spaces=spaces, trial=trial)


def _probe_learner(probe: Probe) -> Findings:
    from .train.choice import choose, learner_class, make_learner
    from .train.replay import check_replay_fits, row_types
    from .train.stage import first_state

    config, settings = probe.config, probe.config.train
    check_replay_fits(probe.spaces, settings)
    choice = choose(settings)
    if not probe.timed:
        return Findings(seconds=0, learner=str(choice))
    learner_class(choice)
    began, total = time.perf_counter(), 0.0
    for name, spaces in probe.spaces.items():
        policy = PolicyFile.initial(config, name, spaces)
        state = first_state(config, name, policy)
        learner = make_learner(choice, settings, policy, state, np.random.default_rng(0))
        row = SampleBatch({column: np.zeros(1, kind) for column, kind in row_types(spaces).items()})
        total += _update_seconds(learner, row, settings.minibatch_size)
    return Findings(seconds=time.perf_counter() - began, learner=str(choice), update_seconds=total)


def _update_seconds(learner: Any, row: SampleBatch, size: int) -> float:
    from .train.sgd import do_minibatch_sgd

    seconds = 0.0
    for updates in 1, 4, 32:  # the first is slow, and a large learner needs no more than a few
        start = time.perf_counter()
        do_minibatch_sgd(row.take(np.zeros(updates * size)), {"default": learner}, 1, size)
        seconds = (time.perf_counter() - start) / updates
        if updates > 1 and seconds > 0.05:
            break
    return seconds

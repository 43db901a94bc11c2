"""Trying a config on the simulator or on the learner, wherever that one is installed."""

import time
from typing import Literal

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
    warnings: list[str] = []


def run_probe(probe: Probe, workers: Workers) -> Findings:
    return _probe_simulator(probe, workers) if probe.stage == "rollout" else _probe_learner(probe)


def _probe_simulator(probe: Probe, workers: Workers) -> Findings:
    from .envs.survey import policy_spaces, simulator_warnings
    from .evaluate.trial import try_evaluation
    from .rollout.trial import try_simulator

    config = probe.config
    workers.renew(config)
    spaces, places = (
        workers.call(policy_spaces, config),
        (config.run_on.rollout, config.run_on.evaluate),
    )
    here, there = (place.model_dump(include={"image", "volumes", "work_pool"}) for place in places)
    if here == there:  # otherwise only evaluate may have what it needs
        workers.call(try_evaluation, config)
    began, trial = time.perf_counter(), None
    if probe.timed:
        policies = {name: PolicyFile.initial(config, name, own) for name, own in spaces.items()}
        trial = workers.call(try_simulator, config, policies)
    seconds, warnings = time.perf_counter() - began, workers.call(simulator_warnings, config)
    return Findings(seconds=seconds, spaces=spaces, trial=trial, warnings=warnings)


def _probe_learner(probe: Probe) -> Findings:
    from .train.choice import choose, learner_class
    from .train.room import check_room
    from .train.timing import update_seconds

    check_room(probe.spaces, probe.config)
    choice = choose(probe.config)
    if not probe.timed:
        return Findings(seconds=0, learner=str(choice))
    learner_class(choice)
    began, names = time.perf_counter(), probe.config.train.policies or probe.spaces
    each = sum(update_seconds(probe.config, choice, probe.spaces[name]) for name in names)
    return Findings(seconds=time.perf_counter() - began, learner=str(choice), update_seconds=each)

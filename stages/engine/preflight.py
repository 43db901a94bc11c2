"""Trying a config on the simulator or on the learner, wherever that one is installed."""

import time
from typing import Literal

from ..config.model import Config
from ..envs.timing import SimulatorTiming
from ..envs.worker_pool import Workers
from ..policy.policy_file import PolicyFile
from ..spaces.definitions import ObservedRange, Spaces
from ..store.results import Record


class Preflight(Record):
    stage: Literal["rollout", "train"]
    config: Config
    timed: bool = False
    """Whether to step the simulator, or run updates, as well."""
    observe: bool = False
    """Whether to find the range of its observations."""
    spaces: dict[str, Spaces] = {}
    """For the learner: what the simulator's preflight found."""
    gpus: int = 0
    """How many the learner was placed with, and so must see."""


class Findings(Record):
    seconds: float
    """Spent on timing, as opposed to starting up."""
    spaces: dict[str, Spaces] = {}
    timing: SimulatorTiming | None = None
    registration: str = ""
    """What `env.id` stands for there, if it is a registered id."""
    observed: ObservedRange | None = None
    learner: str = ""
    update_seconds: float = 0.0


def run_preflight(request: Preflight, workers: Workers) -> Findings:
    return (
        _check_simulator(request, workers)
        if request.stage == "rollout"
        else _check_learner(request)
    )


def _check_simulator(request: Preflight, workers: Workers) -> Findings:
    from ..envs.inspection import check_variant, policy_spaces, registration
    from ..evaluate.preflight import check_evaluation
    from ..rollout.preflight import observe_range, time_simulator

    config = request.config
    workers.renew(config)
    spaces = workers.call(policy_spaces, config)
    places = config.run_on.rollout, config.run_on.evaluate
    here, there = (place.model_dump(include={"image", "volumes", "work_pool"}) for place in places)
    if here == there:  # otherwise only evaluate may have what it needs
        check_evaluation(workers, config, spaces)
    if config.rollout.env_kwargs:
        workers.call(check_variant, config.collecting_at(0), spaces, "rollout.env_kwargs")
    for end in (0, 1) if config.env.randomize else ():
        ends = {key: each[end] for key, each in config.env.randomize.items()}
        workers.call(check_variant, config.with_arguments(ends), spaces, "env.randomize")

    def policies() -> dict[str, PolicyFile]:
        return {name: PolicyFile.initial(config, name, each) for name, each in spaces.items()}

    began = time.perf_counter()
    timing = workers.call(time_simulator, config, policies()) if request.timed else None
    seconds = time.perf_counter() - began
    return Findings(
        seconds=seconds,
        spaces=spaces,
        timing=timing,
        registration=workers.call(registration, config),
        observed=workers.call(observe_range, config, policies()) if request.observe else None,
    )


def _check_learner(request: Preflight) -> Findings:
    from ..learner.backends.selection import choose_backend
    from ..learner.devices import require_gpus
    from ..train.memory_budget import check_memory
    from ..train.settings import user_terms
    from ..train.timing import update_seconds

    require_gpus(request.gpus)
    user_terms(request.config.train)
    backend = choose_backend(request.config, request.spaces.values())
    check_memory(request.spaces, request.config, backend)
    if not request.timed:
        return Findings(seconds=0, learner=str(backend))
    backend.load()
    began, names = time.perf_counter(), request.config.train.policies or request.spaces
    each = sum(update_seconds(request.config, backend, request.spaces[name]) for name in names)
    return Findings(seconds=time.perf_counter() - began, learner=str(backend), update_seconds=each)

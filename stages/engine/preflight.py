"""Trying a config on the simulator or on the learner, wherever that one is installed."""

import time
from typing import Literal

from ..config.model import Config
from ..envs.processes.timing import SimulatorTiming
from ..envs.processes.worker_pool import Workers
from ..policy.policy_file import PolicyFile
from ..spaces.definitions import ObservedRange, Spaces
from ..store.results import Record


class Preflight(Record):
    stage: Literal["rollout", "train", "evaluate"]
    config: Config
    timed: bool = False
    """Whether to step the simulator, or run updates, as well."""
    observe: bool = False
    """Whether to find the range of its observations."""
    spaces: dict[str, Spaces] = {}
    """For the learner: what the simulator's preflight found."""
    gpus: int = 0
    """How many the learner was placed with, and so must see."""
    stored_limits: list[str] = []
    """Those that the run already has without `of`."""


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
    test_cases: int | None = None
    corners: int = 0


def run_preflight(request: Preflight, workers: Workers) -> Findings:
    if request.stage == "train":
        return _check_learner(request)
    from ..envs.processes.inspection import policy_spaces
    from ..evaluate.preflight import check_evaluation

    config = request.config
    workers.renew(config)
    spaces = workers.call(policy_spaces, config)
    if request.stage == "evaluate":
        check_evaluation(workers, config, spaces)
        return Findings(seconds=0)
    if request.timed:
        return _time_simulator(config, workers, spaces)
    if not evaluates_apart(config):
        check_evaluation(workers, config, spaces)
    return _check_simulator(request, workers, spaces)


def evaluates_apart(config: Config) -> bool:
    """Whether evaluate may have code that rollout lacks."""
    places = config.run_on.rollout, config.run_on.evaluate
    here, there = (place.model_dump(include={"image", "volumes", "work_pool"}) for place in places)
    return here != there


def _check_simulator(request: Preflight, workers: Workers, spaces: dict[str, Spaces]) -> Findings:
    from ..envs.processes.inspection import check_ends, check_variant, registration
    from ..evaluate.preflight import check_simulator
    from ..rollout.preflight import observe_range

    config, observed = request.config, None
    if config.rollout.env_kwargs:
        workers.call(check_variant, config.collecting_at(0), spaces, "rollout.env_kwargs")
    if config.env.randomize:
        workers.call(check_ends, config, spaces)
    check_simulator(workers, config, spaces, request.stored_limits)
    if request.observe:
        observed = workers.call(observe_range, config, _untrained(config, spaces))
    registered = workers.call(registration, config)
    return Findings(seconds=0, spaces=spaces, registration=registered, observed=observed)


def _time_simulator(config: Config, workers: Workers, spaces: dict[str, Spaces]) -> Findings:
    from ..envs.adapters.cases import corners_of, load_cases
    from ..rollout.preflight import time_simulator

    began = time.perf_counter()
    timing = workers.call(time_simulator, config, _untrained(config, spaces))
    cases = load_cases(config.env)
    return Findings(
        seconds=time.perf_counter() - began,
        spaces=spaces,
        timing=timing,
        test_cases=cases and len(cases.test),
        corners=len(corners_of(config)),
    )


def _untrained(config: Config, spaces: dict[str, Spaces]) -> dict[str, PolicyFile]:
    return {name: PolicyFile.initial(config, name, each) for name, each in spaces.items()}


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
    began = time.perf_counter()
    names = request.config.train.policies or request.spaces
    each = sum(update_seconds(request.config, backend, request.spaces[name]) for name in names)
    return Findings(seconds=time.perf_counter() - began, learner=str(backend), update_seconds=each)

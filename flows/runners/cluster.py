"""Each step as a task on a Ray cluster, through prefect-ray."""

import os
import signal
import threading
from collections.abc import Callable
from contextvars import copy_context
from functools import cache
from typing import Any

import ray
from prefect import Flow, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect_ray.context import remote_options
from prefect_ray.task_runners import RayTaskRunner
from ray.exceptions import RayError

from ...stages.config.model import Config
from ...stages.config.values import size_in_bytes
from ...stages.engine.preflight import Findings, Preflight, run_preflight
from ...stages.engine.runner import LocalRunner
from ...stages.envs.pool import Workers
from ...stages.errors import InputError, RunnerError
from ...stages.store.run import Run
from ...stages.store.steps import Outcome, Step
from ..deployments import require_server
from ..ui.logs import logger
from ..ui.names import step_name

_POLL = 0.2


class RayRunner:
    """The flow's own task for a step has the retries and the time limit, and waits for Ray's."""

    warm, at_once = False, 1000

    def __init__(self, run: Run, config: Config) -> None:
        self.run, self._config, self._interruptions = run, config, 0
        if not (address := os.environ.get("RAY_ADDRESS")):
            raise InputError("--runner ray needs a running cluster. Set RAY_ADDRESS to it.")
        require_server("--runner ray")
        self._tasks: Any = RayTaskRunner(
            address, {"logging_level": "ERROR", "log_to_driver": False}
        )
        ours = signal.getsignal(signal.SIGTERM)
        try:
            self._tasks.__enter__()
        except (OSError, ValueError) as error:
            raise RunnerError(f"no Ray cluster answers at {address}: {error}") from error
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, ours)  # Ray's would exit without a word

    def execute(self, step: Step) -> Outcome:
        name = step_name(self.run.url, step)
        return self._call(_execute, step.stage, name, url=self.run.url, step=step)

    def preflight(self, request: Preflight) -> Findings:
        return self._call(_preflight, request.stage, f"check of {request.stage}", request=request)

    def interrupt(self) -> None:
        self._interruptions += 1

    def close(self) -> None:
        self.interrupt()
        self._tasks.__exit__(None, None, None)

    def _call(self, function: Callable[..., Any], stage: str, name: str, **parameters: Any) -> Any:
        options: Any = {"task_run_name": f"{name}, on Ray", "cache_policy": NO_CACHE}
        remote = task(name=f"ray-{stage}", persist_result=False, **options)(function)
        interruptions = self._interruptions
        future = copy_context().run(self._submit, remote, stage, parameters)
        try:
            while not ray.wait([future.wrapped_future], timeout=_POLL)[0]:
                if self._interruptions != interruptions:
                    raise RunnerError(f"{name} was stopped.")
        except BaseException:
            ray.cancel(future.wrapped_future, force=True)
            raise
        try:
            return future.result()
        except RayError as error:
            cause = str(error).strip().partition("\n")[0]  # the rest is a node's log
            raise RunnerError(f"{name} failed on Ray: {cause[:500]}") from error

    def _submit(self, remote: Any, stage: str, parameters: dict[str, Any]) -> Any:
        # prefect-ray would pickle the task and the flow that we are in, and with them this runner.
        if (context := FlowRunContext.get()) and context.flow:
            bare = Flow(_nothing, name=context.flow.name)
            FlowRunContext.__var__.set(context.model_copy(update={"flow": bare}))
        TaskRunContext.__var__.set(None)  # pyright: ignore[reportArgumentType]
        with remote_options(**ray_options(self._config, stage, ray.cluster_resources())):
            return self._tasks.submit(remote, parameters)


def ray_options(config: Config, stage: str, cluster: dict[str, float]) -> dict[str, Any]:
    """Arguments for `ray.remote`. `cluster` is what its nodes offer."""
    placement, train = config.run_on.of(stage), config.train
    options: dict[str, Any] = {"num_cpus": placement.cpus or 1, "max_retries": 0}
    if placement.memory:
        options["memory"] = size_in_bytes(placement.memory)
    if stage != "train":
        options["scheduling_strategy"] = "SPREAD"
    elif isinstance(gpus := config.run_on.train.gpus, int):
        options["num_gpus"] = gpus
    elif train.device != "cpu" and (gpus == "all" or train.device != "auto" or cluster.get("GPU")):
        options["num_gpus"] = train.data_parallel
    return options | placement.job_variables


def _nothing() -> None:
    """The function of a flow that is sent to Ray only for its name."""


@cache
def _workers() -> Workers:
    """Ray reuses its processes, and so they reuse their simulators."""
    return Workers()


def _execute(url: str, step: Step) -> Outcome:
    logger.info("Running on Ray node %s.", ray.get_runtime_context().get_node_id()[:8])
    # A replay is not kept: every process that ever trained would hold one.
    with LocalRunner(Run.existing(url), _workers()) as runner:
        return runner.execute(step)


def _preflight(request: Preflight) -> Findings:
    return run_preflight(request, _workers())

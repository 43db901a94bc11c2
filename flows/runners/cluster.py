"""Each stage as actors on a Ray cluster, which stay for round after round and end with the flow."""

import logging
import os
import queue
import signal
import threading
import time
from logging.handlers import QueueHandler
from typing import Any

import ray
from ray.exceptions import RayError

from ...stages.config.model import Config
from ...stages.config.values import size_in_bytes
from ...stages.engine.preflight import Findings, Preflight, run_preflight
from ...stages.engine.runner import LocalRunner
from ...stages.envs.processes.worker_pool import Workers
from ...stages.errors import InputError, RunnerError, error_from_data, error_to_data
from ...stages.learner.devices import require_gpus
from ...stages.store.run import Run
from ...stages.store.steps import Outcome, Step
from .warm import PATIENCE, Check, WarmRunner

_POLL = 0.5  # seconds between fetching an actor's logs

logger = logging.getLogger("tqcflow")


class RayRunner(WarmRunner):
    """The flow's own task for a step has the retries and the time limit, and waits for an actor."""

    def __init__(self, run: Run, config: Config) -> None:
        if not (address := os.environ.get("RAY_ADDRESS")):
            raise InputError("--runner ray needs a running cluster. Set RAY_ADDRESS to it.")
        super().__init__(run, config)
        ours = signal.getsignal(signal.SIGTERM)
        self._connected = not ray.is_initialized()
        try:
            if self._connected:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError) as error:
            raise RunnerError(f"no Ray cluster answers at {address}: {error}") from error
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, ours)  # Ray's would exit without a word

    def preflight(self, request: Preflight) -> Findings:
        what = f"the check of {request.stage}"
        job = _RayJob(self.run.url, self._config, request.stage)
        check = self._checker(what)
        try:
            say_at = time.monotonic() + (2 if job.crowded else PATIENCE)
            while not job.is_ready():
                check()
                if time.monotonic() > say_at:
                    logger.warning("%s is waiting for %s.", what, job.awaited())
                    say_at += 10 * PATIENCE
                time.sleep(0.1)
            return job.call(what, check, request)
        finally:
            job.end()

    def close(self) -> None:
        super().close()
        if self._connected:
            ray.shutdown()

    def _start(self, step: Step) -> "_RayJob":
        return _RayJob(self.run.url, self._config, step.place)


def ray_options(config: Config, stage: str, cluster: dict[str, float]) -> dict[str, Any]:
    """Arguments for `ray.remote`. `cluster` is what its nodes offer."""
    placement = config.run_on.of(stage)
    train = config.train
    options: dict[str, Any] = {"num_cpus": placement.cpus or 1}
    if placement.memory:
        options["memory"] = size_in_bytes(placement.memory)
    if stage != "train":
        options["scheduling_strategy"] = "SPREAD"
    elif isinstance(gpus := config.run_on.train.gpus, int):
        options["num_gpus"] = gpus
    elif train.device != "cpu" and (gpus == "all" or train.device != "auto" or cluster.get("GPU")):
        options["num_gpus"] = train.data_parallel
    # These were options of a task, and mean nothing to an actor.
    for_tasks = ("max_retries", "retry_exceptions", "max_calls")
    return options | {key: x for key, x in placement.job_variables.items() if key not in for_tasks}


class _RayJob:
    slots = "the cluster"

    def __init__(self, url: str, config: Config, stage: str) -> None:
        options = ray_options(config, stage, ray.cluster_resources())
        needs = {
            "CPU": options["num_cpus"],
            "GPU": options.get("num_gpus"),
            "memory": options.get("memory"),
        }
        self._needs = {k: x for k, x in (needs | options.get("resources", {})).items() if x}
        free = ray.available_resources()
        self.stage = stage
        self._created = time.monotonic()
        self.crowded = any(free.get(name, 0) < amount for name, amount in self._needs.items())
        gpus = config.gpus_required if stage == "train" else 0
        remote: Any = ray.remote(_Actor)
        self._actor = remote.options(**options, max_concurrency=2).remote(url, gpus)
        self._started = self._actor.logs.remote()

    def is_ready(self) -> bool:
        if not ray.wait([self._started], timeout=0)[0]:
            self.crowded |= time.monotonic() - self._created > PATIENCE  # it pulls no image
            return False
        self._get(f"the actor of {self.stage}", self._actor.logs.remote())
        return True

    def awaited(self) -> str:
        total = ray.cluster_resources()
        wanted, found = (
            ", ".join(f"{each.get(name, 0):g} {name}" for name in self._needs)
            for each in (self._needs, total)
        )
        return f"a Ray node with {wanted} free. All its nodes together have {found}"

    def execute(self, step: Step, check: Check) -> Outcome:
        return self.call(str(step), check, step)

    def call(self, what: str, check: Check, request: Step | Preflight) -> Any:
        reply = self._actor.work.remote(request)
        done = False
        while not done:
            check()
            done = bool(ray.wait([reply], timeout=_POLL)[0])
            for name, level, message in self._get(what, self._actor.logs.remote()):
                logging.getLogger(name).log(level, "%s", message)
        result, failure = self._get(what, reply)
        if failure:
            raise error_from_data(failure)
        return result

    def end(self) -> None:
        ray.kill(self._actor)

    def _get(self, what: str, reference: Any) -> Any:
        try:
            return ray.get(reference)
        except RayError as error:
            cause = str(error).strip().partition("\n")[0]  # the rest is a node's log
            raise RunnerError(f"{what} failed on Ray: {cause[:500]}") from error


class _Actor:
    def __init__(self, url: str, gpus: int) -> None:
        self._url = url
        self._gpus = gpus
        self._workers = Workers()
        self._runner: LocalRunner | None = None
        self._records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
        logger.addHandler(QueueHandler(self._records))
        logger.setLevel(logging.INFO)

    def work(self, request: Step | Preflight) -> tuple[Any, dict[str, Any] | None]:
        try:
            if isinstance(request, Preflight):
                return run_preflight(request, self._workers), None
            if not self._runner:
                node = ray.get_runtime_context().get_node_id()[:8]
                logging.getLogger("tqcflow.stage").info("Running on Ray node %s.", node)
                require_gpus(self._gpus)
                self._runner = LocalRunner(Run.existing(self._url), self._workers)
            return self._runner.execute(request), None
        except Exception as error:
            return None, error_to_data(error)

    def logs(self) -> list[tuple[str, int, str]]:
        """What was logged since the last call."""
        records = (self._records.get() for _ in range(self._records.qsize()))
        return [(record.name, record.levelno, record.getMessage()) for record in records]

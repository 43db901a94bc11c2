"""Each stage as flow runs in its Prefect work pool, which stay for round after round."""

import contextlib
import time
from pkgutil import resolve_name
from typing import Any
from uuid import UUID

from prefect import Flow, get_client
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.deployments import run_deployment

from ...stages.config.model import Config
from ...stages.config.resolve import STAGES
from ...stages.engine.preflight import Findings, Preflight
from ...stages.errors import InputError
from ...stages.store.run import Run
from ...stages.store.steps import Step
from ..server.deployments import deployment, require_pool, require_server
from ..server.labels import JOBS_PULSE
from ..server.pulse import pulsing
from ..server.subscription import ANSWERED, Subscription
from ..ui.names import short_name
from .warm import WarmRunner
from .work_pool_job import PoolJob

# A worker finds a job's flow by these paths, and so do we.
_JOB_FLOW, _PROBE_FLOW = "tqcflow.flows.job:job_flow", "tqcflow.flows.stage:probe_flow"
_ENDINGS = [f"prefect.flow-run.{x}" for x in ("Completed", "Failed", "Crashed", "Cancelled")]


class PoolRunner(WarmRunner):
    def __init__(self, run: Run, config: Config) -> None:
        super().__init__(run, config)
        for stage in STAGES:
            if not self._run_on.of(stage).work_pool:
                raise InputError(f"--runner pool needs run_on.{stage}.work_pool.")
        require_server("--runner pool")
        self._pools = {
            self._pool(stage): require_pool(self._pool(stage), f"run_on.{stage}.work_pool")
            for stage in STAGES
        }
        self._slots = {name: pool.concurrency_limit for name, pool in self._pools.items()}
        self._deployments: dict[tuple[str, str], UUID] = {}
        self._by_id = dict[str, PoolJob]()
        self._pulsing = False
        self._stack = contextlib.ExitStack()
        self._client = self._stack.enter_context(get_client(sync_client=True))
        self._subscription = Subscription([ANSWERED, *_ENDINGS], self._heard)

    def preflight(self, request: Preflight) -> Findings:
        name = f"check of {request.stage}"
        parameters = {"probe": request.model_dump_json()}
        job = self._submit(_PROBE_FLOW, request.stage, name, parameters)
        try:
            return Findings.model_validate_json(job.result(self._checker(name)))
        finally:
            job.end()

    def close(self) -> None:
        super().close()
        for job in self._by_id.values():  # the worker must have its slots back for the next flow
            job.await_end(time.monotonic() + 5)
        self._subscription.close()
        self._stack.close()

    def _pool(self, stage: str) -> str:
        return self._run_on.of(stage).work_pool or ""

    def _heard(self, flow_run: str) -> None:
        if job := self._by_id.get(flow_run):
            job.notified.set()

    def _start(self, step: Step) -> PoolJob:
        context: Any = FlowRunContext.get()
        parent = context.flow_run.id
        pool = self._pool(step.place)
        if not self._pulsing:
            self._pulsing = True
            self._stack.enter_context(pulsing(parent, JOBS_PULSE))
        # A worker's own limit is not published. It shows when a job is only taken after a while.
        for job in self._by_id.values():
            if job.slots == pool and job.was_kept_waiting and job.competitors:
                self._slots[pool] = min(self._slots[pool] or job.competitors, job.competitors)
        self._by_id = {key: job for key, job in self._by_id.items() if not job.dismissed}

        gpus = self._config.gpus_required if step.place == "train" else 0
        parameters = {"run": self.run.url, "stage": step.place, "parent": str(parent), "gpus": gpus}
        name = f"{short_name(self.run.url)}: {step.place} from round {step.round}"
        competitors = sum(job.slots == pool for job in self._jobs)
        job = self._submit(_JOB_FLOW, step.place, name, parameters)
        job.competitors = competitors
        job.crowded = competitors >= (self._slots[pool] or competitors + 1)
        return job

    def _submit(
        self, entry_point: str, stage: str, name: str, parameters: dict[str, Any]
    ) -> PoolJob:
        flow: Flow[..., Any] = resolve_name(entry_point)
        pool = self._pool(stage)
        placement = self._run_on.of(stage)
        if (flow.name, pool) not in self._deployments:
            made = deployment(flow, f"pool {pool}", pool).apply(_sync=True)  # pyright: ignore
            self._deployments[flow.name, pool] = made
        variables: dict[str, Any] = {"image": placement.image} if placement.image else {}
        gpus = self._config.gpus_required if stage == "train" else 0
        if gpus and "gpus" in self._pools[pool].base_job_template["variables"]["properties"]:
            variables["gpus"] = gpus
        child: FlowRun = run_deployment(  # pyright: ignore[reportAssignmentType]
            self._deployments[flow.name, pool],
            parameters=parameters,
            flow_run_name=name,
            job_variables=variables | placement.job_variables,
            timeout=0,
        )
        needs = [f"the image {placement.image}" if placement.image else "its image"]
        if gpus:
            needs.append("a free GPU")
        job = PoolJob(self._client, self._subscription, child, stage, pool, " and ".join(needs))
        self._by_id[str(child.id)] = job
        return job

"""Each step as a flow run in the Prefect work pool of its stage."""

import contextlib
import json
import time
from pkgutil import resolve_name
from typing import Any
from uuid import UUID

from prefect import Flow, get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.deployments import run_deployment
from prefect.states import Cancelled, Cancelling

from ...stages.config.model import Config
from ...stages.engine.preflight import Findings, Preflight
from ...stages.errors import InputError, RunnerError, error_from_data
from ...stages.store.run import Run
from ...stages.store.steps import Outcome, Step
from ..deployments import deployment, require_pool, require_server
from ..labels import FAILURE, RESULT
from ..ui.logs import logger
from ..ui.names import step_name

_POLL, _PATIENCE = 0.5, 120.0
# A worker finds a job's flow by these paths, and so do we.
_STAGE_FLOW, _PROBE_FLOW = "tqcflow.flows.stage:stage_flow", "tqcflow.flows.stage:probe_flow"


class PoolRunner:
    warm, at_once = False, 1000

    def __init__(self, run: Run, config: Config) -> None:
        self.run, self._run_on = run, config.run_on
        self._interruptions = 0
        self._children: set[UUID] = set()
        self._deployments: dict[tuple[str, str], UUID] = {}
        for stage in "rollout", "train", "evaluate":
            if not self._run_on.of(stage).work_pool:
                raise InputError(f"--runner pool needs run_on.{stage}.work_pool.")
        require_server("--runner pool")
        for stage in "rollout", "train", "evaluate":
            require_pool(self._pool(stage), f"run_on.{stage}.work_pool")

    def execute(self, step: Step) -> Outcome:
        parameters = {"run": self.run.url, "stage": step.stage, "round": step.round}
        parameters |= {"shard": step.shard, "rerun": step.rerun, "overrides": dict(step.overrides)}
        return Outcome[
            self._call(_STAGE_FLOW, step.stage, step_name(self.run.url, step), parameters)
        ]

    def preflight(self, request: Preflight) -> Findings:
        name, parameters = f"check of {request.stage}", {"probe": request.model_dump_json()}
        return Findings.model_validate_json(
            self._call(_PROBE_FLOW, request.stage, name, parameters)
        )

    def interrupt(self) -> None:
        self._interruptions += 1

    def close(self) -> None:
        self.interrupt()
        for child in list(self._children):
            _cancel(child)

    def _pool(self, stage: str) -> str:
        return self._run_on.of(stage).work_pool or ""

    def _call(self, entry_point: str, stage: str, name: str, parameters: dict[str, Any]) -> Any:
        flow: Flow[..., Any] = resolve_name(entry_point)
        pool, placement = self._pool(stage), self._run_on.of(stage)
        if (flow.name, pool) not in self._deployments:
            made = deployment(flow, f"pool {pool}", pool).apply(_sync=True)  # pyright: ignore
            self._deployments[flow.name, pool] = made
        image = {"image": placement.image} if placement.image else {}
        child: FlowRun = run_deployment(  # pyright: ignore[reportAssignmentType]
            self._deployments[flow.name, pool],
            parameters=parameters,
            flow_run_name=name,
            job_variables=image | placement.job_variables,
            timeout=0,
        )
        self._children.add(child.id)
        try:
            state, labels = self._wait(child.id, name, pool)
        except BaseException:
            _cancel(child.id)
            raise
        finally:
            self._children.discard(child.id)
        if state.is_completed():
            return labels[RESULT]
        if FAILURE in labels:
            raise error_from_data(json.loads(labels[FAILURE]))
        raise RunnerError(f"{name} ended as {state.name} in work pool {pool}: {state.message}")

    def _wait(self, child: UUID, name: str, pool: str) -> tuple[State[Any], dict[str, Any]]:
        interruptions, complain_at = self._interruptions, time.monotonic() + _PATIENCE
        with get_client(sync_client=True) as client:
            while self._interruptions == interruptions:
                found = client.read_flow_run(child)
                if (state := found.state) and state.is_final():
                    return state, found.labels
                if state and state.is_scheduled() and time.monotonic() > complain_at:
                    logger.warning("no worker of pool %s has taken %s yet.", pool, name)
                    complain_at = time.monotonic() + 10 * _PATIENCE
                time.sleep(_POLL)
        raise RunnerError(f"{name} was stopped.")


def _cancel(child: UUID) -> None:
    with contextlib.suppress(Exception), get_client(sync_client=True) as client:
        state = client.read_flow_run(child).state
        if state and not state.is_final():
            client.set_flow_run_state(child, Cancelled() if state.is_scheduled() else Cancelling())

"""A flow run's progress artifact, and its run's summary artifact, both kept current."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import ArtifactCollectionFilter, ArtifactFilter
from prefect.context import FlowRunContext

from ...stages.store.run import Run
from ...stages.store.steps import Step
from ..execution.progress import Progress
from .logs import logger
from .names import run_key
from .summary_page import summary_page

_INTERVAL = 10.0  # seconds between updates, so that small rounds do not wait for them
_SUMMARY = "Summary of the run"
_OUTDATED = "**Outdated.** A later flow run has a newer summary, whose verdict may be another."


class Artifacts:
    def __init__(self, run: Run) -> None:
        self._run, self._due = run, 0.0
        self._ids: dict[str, UUID] = {}
        # They are sent in the background, so that no stage waits for a server that is away.
        self._unsent: dict[str, tuple[str | None, Any, str]] = {}
        self._sender = ThreadPoolExecutor(1)

    def show_stage(self, step: Step, progress: Progress | None) -> None:
        percent = round(100 * progress.fraction, 1) if progress else 0.0
        self._put("progress", None, percent, f"Round {step.round}: {step.stage}")

    def update(self, progress: Progress) -> None:
        if time.monotonic() >= self._due:
            began = time.monotonic()
            self._show(100 * progress.fraction, progress.briefly())
            now = time.monotonic()
            self._due = now + max(_INTERVAL, 100 * (now - began))

    def finish(self, progress: Progress | None, finished: bool) -> None:
        """It has not `finished` after a failure, a cancel or a pause."""
        percent = 100 if finished else 100 * progress.fraction if progress else 0
        self._show(
            percent, f"{'Done' if finished else 'Stopped'} at round {self._run.state.last_trained}"
        )
        self._sender.submit(lambda: None).result()

    def _show(self, percent: float, text: str) -> None:
        url, state = self._run.url, self._run.state
        with _never_failing():
            self._put("progress", None, round(float(percent), 1), text)
            if state.rounds:
                self._put("markdown", _key(url), summary_page(url, state), _SUMMARY)

    def _put(self, kind: str, key: str | None, data: Any, description: str) -> None:
        self._unsent[kind] = key, data, description
        self._sender.submit(copy_context().run, self._send, kind)

    def _send(self, kind: str) -> None:
        """The newest version, if an earlier call has not taken it."""
        if kind not in self._unsent:
            return
        key, data, description = self._unsent.pop(kind)
        context: Any = FlowRunContext.get()
        with _never_failing():
            if kind not in self._ids and context.flow_run.run_count > 1:  # a retry has its cards
                ours = ArtifactFilter.model_validate(
                    {"flow_run_id": {"any_": [context.flow_run.id]}}
                )
                self._ids |= {
                    x.type: x.id for x in context.client.read_artifacts(artifact_filter=ours)
                }
            if kind in self._ids:
                change = ArtifactUpdate(data=data, description=description)
                context.client.update_artifact(self._ids[kind], change)
                return
            if key and (earlier := _newest(context.client, key)):
                change = ArtifactUpdate(
                    data=f"{_OUTDATED}\n\n{earlier['data']}", description="Outdated"
                )
                context.client.update_artifact(earlier["latest_id"], change)
            artifact = ArtifactCreate(
                type=kind,
                key=key,
                data=data,
                description=description,
                flow_run_id=context.flow_run.id,
            )
            self._ids[kind] = context.client.create_artifact(artifact).id


def refresh_summary(run: Run) -> None:
    """Bring the run's newest summary up to date, from a command that runs no flow."""
    if not run.state.rounds:
        return
    key = _key(run.url)
    page = summary_page(run.url, run.state)
    with _never_failing(), get_client(sync_client=True) as client:
        if newest := _newest(client, key):
            client.update_artifact(newest["latest_id"], ArtifactUpdate(data=page))

        else:
            new = ArtifactCreate(type="markdown", key=key, data=page, description=_SUMMARY)
            client.create_artifact(new)


def _newest(client: Any, key: str) -> dict[str, Any] | None:
    wanted = ArtifactCollectionFilter.model_validate({"key": {"any_": [key]}})
    body = {"artifacts": wanted.model_dump(mode="json")}
    return next(iter(client.request("POST", "/artifacts/latest/filter", json=body).json()), None)


def _key(url: str) -> str:
    return f"tqcflow-{run_key(url)}"


@contextmanager
def _never_failing() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a picture is not worth a night's training
        logger.warning("the run's artifacts could not be updated: %s", error)

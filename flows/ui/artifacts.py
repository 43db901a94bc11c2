"""A flow run's progress artifact, and its run's summary artifact, both kept current."""

import time
from typing import Any
from uuid import UUID

from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.context import FlowRunContext

from ...stages.store.run import Run
from ..progress import Progress
from .logs import logger
from .names import run_key
from .summary_page import summary_page

_INTERVAL = 10.0  # seconds between updates, so that small rounds do not wait for them


class Artifacts:
    def __init__(self, run: Run) -> None:
        self._run, self._due = run, 0.0
        self._ids: dict[str, UUID] = {}

    def update(self, progress: Progress | None, last: bool = False) -> None:
        if not last and time.monotonic() < self._due:
            return
        began, url = time.monotonic(), self._run.url
        try:
            if progress:
                self._put("progress", None, round(100 * progress.fraction, 1), str(progress))
            if self._run.state.rounds:
                page = summary_page(url, self._run.state)
                self._put("markdown", f"tqcflow-{run_key(url)}", page, "Summary of the run")
        except Exception as error:  # a picture is not worth a night's training
            logger.warning("the run's artifacts could not be updated: %s", error)
        now = time.monotonic()
        self._due = now + max(_INTERVAL, 100 * (now - began))

    def _put(self, kind: str, key: str | None, data: Any, description: str) -> None:
        context: Any = FlowRunContext.get()
        if kind in self._ids:
            change = ArtifactUpdate(data=data, description=description)
            context.client.update_artifact(self._ids[kind], change)
            return
        artifact = ArtifactCreate(
            type=kind, key=key, data=data, description=description, flow_run_id=context.flow_run.id
        )
        self._ids[kind] = context.client.create_artifact(artifact).id

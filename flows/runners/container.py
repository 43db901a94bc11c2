"""Each stage in containers of its own, through the Docker API, which Podman also speaks."""

import logging
from datetime import UTC, datetime, timedelta
from typing import Any

import docker
from docker.errors import APIError, ImageNotFound

from ...stages.config.model import Config
from ...stages.config.resolve import STAGES
from ...stages.engine.preflight import Findings, Preflight
from ...stages.errors import InputError, RunnerError
from ...stages.store.run import Run
from ...stages.store.steps import Step
from ...stages.workers.machine import shards_at_once
from .container_job import ENGINE_FAILURES, LABEL, ContainerJob, engine_failures, remove
from .container_spec import container_options
from .warm import WarmRunner

# Another flow of the run may be alive, but it starts and removes its containers sooner than this.
ABANDONED_AFTER = {"created": timedelta(minutes=1), "exited": timedelta(seconds=10)}


class ContainerRunner(WarmRunner):
    at_once = shards_at_once()

    def __init__(self, run: Run, config: Config) -> None:
        super().__init__(run, config)
        try:
            self._client = docker.from_env(max_pool_size=4 * shards_at_once())
            self._engine = self._client.info() | {"Version": self._client.version()}
        except ENGINE_FAILURES as error:
            raise RunnerError(
                f"no container engine answers ({error}). Start Docker, or Podman's API service, "
                "and set DOCKER_HOST to its socket."
            ) from error
        with engine_failures("preparing"):
            for stage in STAGES:
                self._require_image(stage, container_options(config, stage, None, {})["image"])
            self._sweep()

    def preflight(self, request: Preflight) -> Findings:
        job = self._job(request.stage)
        what = f"the check of {request.stage}"
        try:
            return job.preflight(request, what, self._checker(what))
        finally:
            job.end()

    def _start(self, step: Step) -> ContainerJob:
        return self._job(step.place)

    def _job(self, stage: str) -> ContainerJob:
        return ContainerJob(self._client, self._engine, self.run, self._config, stage)

    def _require_image(self, stage: str, image: str) -> None:
        try:
            self._client.images.get(image)
        except ImageNotFound:
            # A bare name would be looked up among a registry's official images, which ours are not.
            if "/" not in image or image.startswith("localhost/"):
                raise InputError(
                    f"the image {image} of run_on.{stage}.image is not here. `make images` builds "
                    "the default ones."
                ) from None
            logging.getLogger("tqcflow").info("Pulling %s.", image)
            self._client.images.pull(image)

    def _sweep(self) -> None:
        """Remove the containers that a killed flow left of this run."""
        filters: Any = {"label": f"{LABEL}={self.run.url}"}
        try:
            found = self._client.containers.list(True, filters=filters, ignore_removed=True)
        except APIError:  # Podman fails a listing during which a container ends
            return  # the next flow looks again
        for container in filter(_is_abandoned, found):
            remove(container)


def _is_abandoned(container: Any) -> bool:
    if container.status not in ABANDONED_AFTER:
        return False
    never_started = container.status == "created"
    facts = container.attrs
    since = facts["Created"] if never_started else facts["State"]["FinishedAt"]
    return datetime.now(UTC) - datetime.fromisoformat(since) > ABANDONED_AFTER[container.status]

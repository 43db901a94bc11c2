"""Each step in a container of its own, through the Docker API, which Podman also speaks."""

import contextlib
import json
import logging
import os
import queue
import threading
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import docker
from docker.errors import APIError, DockerException, ImageNotFound
from docker.utils.socket import STDOUT, frames_iter

from ...stages.config.model import Config
from ...stages.config.secrets import sanitize
from ...stages.engine.preflight import Findings, Preflight
from ...stages.errors import InputError, RunnerError, WorkerKilledError, error_from_data
from ...stages.store.files import DiskStore, Store
from ...stages.store.run import Run
from ...stages.store.steps import Outcome, Step
from ...stages.workers.machine import shards_at_once
from .container_spec import RUN_MOUNT, container_options, secret_variables

LABEL = "tqcflow.run"
_ABANDONED = timedelta(seconds=10)
_ENGINE_FAILURES = (DockerException, OSError)  # those of `requests` are OSErrors


class ContainerRunner:
    warm, at_once = False, shards_at_once()

    def __init__(self, run: Run, config: Config) -> None:
        self.run, self._config = run, config
        self._interruptions = 0
        self._containers: set[Any] = set()
        try:
            self._client = docker.from_env(max_pool_size=2 * shards_at_once())
            self._engine = self._client.info()
        except _ENGINE_FAILURES as error:
            raise RunnerError(
                f"no container engine answers ({error}). Start Docker, or Podman's API service, "
                "and set DOCKER_HOST to its socket."
            ) from error
        with _engine_failures("preparing"):
            for stage in "rollout", "train", "evaluate":
                self._require_image(stage, container_options(config, stage, None, {})["image"])
            self._sweep()

    def execute(self, step: Step) -> Outcome:
        address = RUN_MOUNT if isinstance(self.run.store, DiskStore) else self.run.url
        arguments = [f"--run={address}", f"--round={step.round}", f"--shard={step.shard}"]
        if step.rerun:
            arguments.append("--rerun")
            arguments += [f"--set={key}={json.dumps(x)}" for key, x in step.overrides.items()]
        return Outcome[self._call(step.stage, str(step), arguments, self.run.store)]

    def preflight(self, request: Preflight) -> Findings:
        what, arguments = (
            f"the check of {request.stage}",
            ["--preflight", request.model_dump_json()],
        )
        return Findings.model_validate(self._call(request.stage, what, arguments, None))

    def interrupt(self) -> None:
        self._interruptions += 1

    def close(self) -> None:
        self.interrupt()
        # A thread may still be removing its container, and a flow that was told to stop exits next.
        for container in list(self._containers):
            _remove(container)

    def _call(self, stage: str, what: str, arguments: list[str], store: Store | None) -> Any:
        options = container_options(self._config, stage, store, self._engine)
        secrets = secret_variables(self._config, stage)
        with _engine_failures(what):
            container: Any = self._client.containers.create(
                entrypoint=["python", "-P", "-m", "tqcflow.stages"],
                command=[stage, *arguments, "--attached"],
                labels={LABEL: self.run.url},
                stdin_open=True,  # it closes if we are killed, and then the stage stops
                **options,
            )
            self._containers.add(container)
            try:
                reply, last_lines = self._follow(container, secrets)
                status = container.wait()["StatusCode"]
                container.reload()
            finally:
                _remove(container)
                self._containers.discard(container)

        if "result" in reply:
            return reply["result"]
        error = error_from_data(reply["failure"]) if "failure" in reply else None
        limit = self._config.run_on.of(stage).memory
        killed = status == 137 or isinstance(error, WorkerKilledError)
        if container.attrs["State"].get("OOMKilled") or (killed and limit):
            allowed = f"run_on.{stage}.memory ({limit})" if limit else "the machine has"
            raise RunnerError(f"{what} was killed for needing more memory than {allowed}.")
        if error:
            url = self.run.url
            raise error.reworded(lambda cause: sanitize(cause, secrets).replace(RUN_MOUNT, url))
        if "message" in reply:  # from an image that was built on the first release
            last_lines = [sanitize(reply["message"], secrets)]
        how = "was killed (status 137)" if killed else f"exited with status {status}"
        output = "".join(f"\n  {line}" for line in last_lines)
        raise RunnerError(f"the container of {what}, from {options['image']}, {how}.{output}")

    def _follow(self, container: Any, secrets: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
        """Start it, and log its stderr until it ends. Returns its reply and its last lines."""
        interruptions = self._interruptions
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        with contextlib.closing(container.attach_socket(params=streams)) as connection:
            container.start()
            frames: queue.SimpleQueue[tuple[int, bytes] | None] = queue.SimpleQueue()
            threading.Thread(target=_pump, args=(connection, frames), daemon=True).start()
            output, partial, last_lines = b"", b"", []
            while True:
                if self._interruptions != interruptions:
                    raise RunnerError("it was stopped.")
                try:
                    frame = frames.get(timeout=0.2)
                except queue.Empty:
                    continue
                stream, data = frame or (None, b"\n")
                if stream == STDOUT:
                    output = (output + data)[-(1 << 24) :]
                    continue
                *lines, partial = (partial + data).split(b"\n")
                for line in filter(None, lines):
                    last_lines = [*last_lines[-4:], sanitize(os.fsdecode(line), secrets)]
                    _log(last_lines[-1])
                if frame is None:
                    break
        try:
            return dict(json.loads(output.splitlines()[-1])), last_lines
        except (IndexError, TypeError, ValueError):
            return {}, last_lines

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
        """Remove the stopped containers that a killed flow left of this run."""
        filters: Any = {"label": f"{LABEL}={self.run.url}", "status": "exited"}
        try:
            stopped = self._client.containers.list(True, filters=filters, ignore_removed=True)
        except APIError:  # Podman fails a listing during which a container ends
            return  # they cost nothing until the next flow looks
        for container in stopped:
            ended = datetime.fromisoformat(container.attrs["State"]["FinishedAt"])
            if datetime.now(UTC) - ended > _ABANDONED:  # a live flow removes its own at once
                _remove(container)


@contextlib.contextmanager
def _engine_failures(what: str) -> Iterator[None]:
    try:
        yield
    except TimeoutError:  # the stage's own time limit
        raise
    except _ENGINE_FAILURES as error:
        cause = error.explanation if isinstance(error, APIError) else error
        raise RunnerError(f"the container engine failed in {what}: {cause}") from error


def _pump(connection: Any, frames: "queue.SimpleQueue[tuple[int, bytes] | None]") -> None:
    with contextlib.suppress(Exception):  # the exit status tells what happened
        for frame in frames_iter(connection, tty=False):
            frames.put(frame)
    frames.put(None)


def _log(line: str) -> None:
    source, _, text = line.partition(": ")
    if source == "warning":
        logging.getLogger("tqcflow.stage").warning("%s", text)
    elif source == "simulator":
        logging.getLogger("tqcflow.simulator").info("%s", text)
    else:
        logging.getLogger("tqcflow.stage").info("%s", line)


def _remove(container: Any) -> None:
    with contextlib.suppress(*_ENGINE_FAILURES):
        container.kill()  # Podman's forced removal would first wait ten seconds
    with contextlib.suppress(*_ENGINE_FAILURES):
        container.remove(force=True)

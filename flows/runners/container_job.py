"""One stage's container. Its first step is on its command line, and later ones go to its stdin."""

import contextlib
import dataclasses
import json
import logging
import os
import queue
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from docker.errors import APIError, DockerException
from docker.utils.socket import STDOUT, frames_iter

from ...stages.config.model import Config
from ...stages.config.secrets import sanitize
from ...stages.engine.preflight import Findings, Preflight
from ...stages.errors import RunnerError, WorkerKilledError, error_from_data
from ...stages.store.files import DiskStore, Store
from ...stages.store.run import Run
from ...stages.store.steps import END_OF_STEP, Outcome, Step
from .container_spec import RUN_MOUNT, container_options, secret_variables
from .warm import Check

LABEL = "tqcflow.run"
ENGINE_FAILURES = (DockerException, OSError)  # those of `requests` are OSErrors
_GRACE = 3.0  # seconds for an idle container to close its simulators


class ContainerJob:
    slots, crowded = "the engine", False

    def __init__(
        self, client: Any, engine: Mapping[str, Any], run: Run, config: Config, stage: str
    ) -> None:
        self._client, self._engine, self._run, self._config = client, engine, run, config
        self.stage = stage
        self._secrets = secret_variables(config, stage)
        self._container: Any = None
        self._frames: queue.SimpleQueue[tuple[int, bytes] | None] = queue.SimpleQueue()
        self._exited = threading.Event()
        self._waiting = False

    def is_ready(self) -> bool:
        if self._exited.is_set():
            raise RunnerError(f"the container of {self.stage} has ended.")
        return True

    def awaited(self) -> str:
        return "the container engine"

    def execute(self, step: Step, check: Check) -> Outcome:
        with engine_failures(str(step)):
            if self._container:
                self._send(dataclasses.asdict(step))
            else:
                stays = self._config.run_on.of(self.stage).keep_warm
                self._start(self._arguments(step), self._run.store, stays)
            return Outcome[self._result(str(step), check)]

    def preflight(self, request: Preflight, what: str, check: Check) -> Findings:
        with engine_failures(what):
            self._start(["--preflight"], None, stays=False)
            self._send(request.model_dump(mode="json"))
            return Findings.model_validate(self._result(what, check))

    def end(self) -> None:
        if self._waiting:
            self._send(None)
            self._exited.wait(_GRACE)
        if self._container:
            remove(self._container)
        with contextlib.suppress(AttributeError, OSError):
            self._connection.close()

    def _arguments(self, step: Step) -> list[str]:
        address = RUN_MOUNT if isinstance(self._run.store, DiskStore) else self._run.url
        arguments = [f"--run={address}", f"--round={step.round}", f"--shard={step.shard}"]
        if self.stage == "train" and self._config.gpus_required:
            arguments.append(f"--gpus={self._config.gpus_required}")
        if step.stage != step.place:
            arguments.append(f"--step={step.stage}")
        if step.rerun:
            arguments.append("--rerun")
            arguments += [f"--set={key}={json.dumps(x)}" for key, x in step.overrides.items()]
        return arguments

    def _start(self, arguments: list[str], store: Store | None, stays: bool) -> None:
        options = container_options(self._config, self.stage, store, self._engine)
        if stays:
            options["environment"]["TQCFLOW_KEEP_WARM"] = "1"
        try:
            self._create(arguments, options)
        except APIError as error:
            # An engine lists a GPU runtime whether or not the machine has a GPU.
            optional = (self._config.run_on.train.gpus, self._config.train.device) == ("auto",) * 2
            if not options.pop("device_requests", None):
                raise
            if not optional:
                message = (
                    f"run_on.train.gpus: the container engine gives no GPU: {error.explanation}"
                )
                raise RunnerError(message) from error
            logging.getLogger("tqcflow").warning(
                "the container engine gives no GPU, so the CPU is used: %s", error.explanation
            )
            self.end()
            self._create(arguments, options)
        threading.Thread(target=self._pump, daemon=True).start()

    def _create(self, arguments: list[str], options: dict[str, Any]) -> None:
        self._image = options["image"]
        self._container = self._client.containers.create(
            entrypoint=["python", "-P", "-m", "tqcflow.stages"],
            command=[self.stage, *arguments, "--attached"],
            labels={LABEL: self._run.url, "tqcflow.stage": self.stage},
            stdin_open=True,  # it closes if we are killed, and then the stage stops
            **options,
        )
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        self._connection = self._container.attach_socket(params=streams)
        self._container.start()

    def _send(self, request: Any) -> None:
        self._waiting = False
        with contextlib.suppress(OSError):  # the exit status tells what happened
            socket = getattr(self._connection, "_sock", self._connection)
            socket.sendall(f"{json.dumps(request)}\n".encode())

    def _pump(self) -> None:
        with contextlib.suppress(Exception):  # the exit status tells what happened
            for frame in frames_iter(self._connection, tty=False):
                self._frames.put(frame)
        self._exited.set()
        self._frames.put(None)

    def _result(self, what: str, check: Check) -> Any:
        reply, last_lines = self._follow(check)
        self._waiting = bool(reply.get("stays"))
        if "result" in reply:
            return reply["result"]

        status = self._container.wait()["StatusCode"]
        self._container.reload()
        error = error_from_data(reply["failure"]) if "failure" in reply else None
        limit = self._config.run_on.of(self.stage).memory
        killed = status == 137 or isinstance(error, WorkerKilledError)
        if self._container.attrs["State"].get("OOMKilled") or (killed and limit):
            allowed = f"run_on.{self.stage}.memory ({limit})" if limit else "the machine has"
            raise RunnerError(f"{what} was killed for needing more memory than {allowed}.")
        if error:
            url, secrets = self._run.url, self._secrets
            raise error.reworded(lambda cause: sanitize(cause, secrets).replace(RUN_MOUNT, url))
        how = "was killed (status 137)" if killed else f"exited with status {status}"
        output = "".join(f"\n  {line}" for line in last_lines)
        raise RunnerError(f"the container of {what}, from {self._image}, {how}.{output}")

    def _follow(self, check: Check) -> tuple[dict[str, Any], list[str]]:
        """Log its stderr until the step or the container ends. Returns its reply and last lines."""
        output, partial, last_lines, logged, over = b"", b"", [], False, False
        while not (over or (logged and _reply(output))):
            check()
            try:
                frame = self._frames.get(timeout=0.2)
            except queue.Empty:
                continue
            stream, data = frame or (None, b"\n")
            over = frame is None
            if stream == STDOUT:
                output = (output + data)[-(1 << 24) :]
                continue
            *lines, partial = (partial + data).split(b"\n")
            for line in map(os.fsdecode, filter(None, lines)):
                if line == END_OF_STEP:
                    logged = True
                else:
                    last_lines = [*last_lines[-4:], sanitize(line, self._secrets)]
                    _log(last_lines[-1])
        return _reply(output), last_lines


@contextlib.contextmanager
def engine_failures(what: str) -> Iterator[None]:
    try:
        yield
    except TimeoutError:  # the stage's own time limit
        raise
    except ENGINE_FAILURES as error:
        cause = error.explanation if isinstance(error, APIError) else error
        raise RunnerError(f"the container engine failed in {what}: {cause}") from error


def remove(container: Any) -> None:
    with contextlib.suppress(*ENGINE_FAILURES):
        container.kill()  # Podman's forced removal would first wait ten seconds
    with contextlib.suppress(*ENGINE_FAILURES):
        container.remove(force=True)


def _reply(output: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(output.splitlines()[-1]))
    except (IndexError, TypeError, ValueError):
        return {}


def _log(line: str) -> None:
    source, _, text = line.partition(": ")
    if source == "warning":
        logging.getLogger("tqcflow.stage").warning("%s", text)
    elif source == "simulator":
        logging.getLogger("tqcflow.simulator").info("%s", text)
    else:
        logging.getLogger("tqcflow.stage").info("%s", line)

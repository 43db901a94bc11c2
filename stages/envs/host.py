"""What a worker process keeps between calls: its simulators."""

import contextlib
import pickle
import time
from collections.abc import Mapping
from typing import Any

from ..config.model import Config
from .heartbeat import Heartbeat
from .simulator import Description, Feedback, GymSimulator, Simulator
from .workers import Worker


class Host:
    def __init__(self, heartbeat: Heartbeat) -> None:
        self.heartbeat = heartbeat
        self.instances: list[Simulator] = []
        self._made_from: object = None

    def simulators(self, config: Config, count: int) -> list[Simulator]:
        """The same instances as last time, unless their settings have changed."""
        if self._made_from != (config.env, config.imports, config.seed):
            self.close()
            self._made_from = (config.env, config.imports, config.seed)
        while len(self.instances) < count:
            self.heartbeat.enter()
            self.instances.append(Isolated(config) if config.env.isolate else GymSimulator(config))
            self.heartbeat.leave()
        return self.instances[:count]

    def close(self) -> None:
        while self.instances:
            with contextlib.suppress(Exception):  # its work is done, whatever it thinks of closing
                self.instances.pop().close()


class Isolated:
    """A simulator in a worker of its own. The worker that owns it keeps the time."""

    def __init__(self, config: Config) -> None:
        self._worker = Worker(capture=False)
        inner = config.model_copy(update={"env": config.env.model_copy(update={"isolate": False})})
        self._worker.send(_make, inner)
        self.description: Description = self._worker.receive()

    def reset(self, seed: int) -> Feedback:
        self._worker.send(_reset, seed)
        return self._worker.receive()

    def start_step(self, actions: Mapping[str, Any]) -> None:
        self._worker.send(_step, actions)

    def finish_step(self) -> Feedback:
        return self._worker.receive()

    def close(self) -> None:
        self._worker.close(time.monotonic() + 1)


def _make(host: Host, config: Config) -> Description:
    host.instances.append(GymSimulator(config))
    return host.instances[0].description


def _reset(host: Host, seed: int) -> Feedback:
    return _sendable(host.instances[0].reset(seed))


def _step(host: Host, actions: Mapping[str, Any]) -> Feedback:
    host.instances[0].start_step(actions)
    return _sendable(host.instances[0].finish_step())


def _sendable(feedback: Feedback) -> Feedback:
    """Without the handles and the like that a simulator may put in its info."""
    infos = {
        agent: {key: value for key, value in (info or {}).items() if _picklable(value)}
        for agent, info in feedback.infos.items()
    }
    return feedback._replace(infos=infos)


def _picklable(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except Exception:
        return False
    return True

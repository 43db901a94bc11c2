"""What a worker process keeps between calls."""

import contextlib
import pickle
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from ... import notebook_code
from ...config.model import Config
from ...config.secrets import secret_names
from ...workers.heartbeat import Heartbeat
from ...workers.process import Worker
from ..adapters.time_step import Description, GoalSimulator, RenderingSimulator, Simulator, TimeStep

if TYPE_CHECKING:
    from ..adapters.vector import VectorSimulator


class SimulatorProcess:
    def __init__(self, heartbeat: Heartbeat) -> None:
        self.heartbeat = heartbeat
        self.instances: list[Simulator] = []
        self._vector: VectorSimulator | None = None
        self._made_from: object = None

    def simulator(self, config: Config) -> Simulator:
        return self.simulators(config, 1)[0]

    def simulators(self, config: Config, count: int) -> list[Simulator]:
        """The same instances as last time, unless their settings have changed."""
        settings = (config.env, config.imports, config.seed, config.policy.encoder)
        if self._made_from != settings:
            self.close()
            self._made_from = settings
        while len(self.instances) < count:
            self.instances.append(self._make(config))
        return self.instances[:count]

    def vector(self, config: Config) -> "VectorSimulator":
        """All of a shard's simulators, for `env.vector`."""
        from ..adapters.make import make_vector

        self.simulators(config, 0)
        if self._vector and self._vector.count != config.rollout.num_envs:
            self.close()
        self.heartbeat.enter()
        self._vector = self._vector or make_vector(config)
        self.heartbeat.leave()
        return self._vector

    def close(self) -> None:
        simulators = [*self.instances, *filter(None, [self._vector])]
        self.instances, self._vector = [], None
        for simulator in simulators:
            self.heartbeat.enter_close()
            with contextlib.suppress(Exception):  # its work is done, whatever it thinks of closing
                simulator.close()
            self.heartbeat.leave()

    def _make(self, config: Config) -> Simulator:
        self.heartbeat.enter()
        simulator = Isolated(config) if config.env.isolate else _make_here(config)
        self.heartbeat.leave()
        return simulator


class Isolated:
    """A simulator in a worker of its own. The worker that owns it keeps the time."""

    def __init__(self, config: Config) -> None:
        self._worker = Worker(SimulatorProcess, capture=False)
        self._secrets = secret_names(config)
        inner = config.model_copy(update={"env": config.env.model_copy(update={"isolate": False})})
        self._worker.send(notebook_code.receive, notebook_code.pickled("", config.env.id))
        self._receive()
        self._worker.send(_make, inner)
        self.description: Description = self._receive()

    def reset(self, seed: int) -> TimeStep:
        self._worker.send(_reset, seed)
        return self._receive()

    def start_step(self, actions: Mapping[str, Any]) -> None:
        self._worker.send(_step, actions)

    def finish_step(self) -> TimeStep:
        return self._receive()

    def judge_goals(self, cases: Sequence[Any]) -> Any:
        self._worker.send(_judge_goals, cases)
        return self._receive()

    def render(self) -> Any:
        self._worker.send(_render)
        return self._receive()

    def close(self) -> None:
        self._worker.close(time.monotonic() + 1)

    def _receive(self) -> Any:
        return self._worker.receive(secrets=self._secrets)


def _make_here(config: Config) -> Simulator:
    from ..adapters.make import make_simulator  # the train stage's image has no Gymnasium

    return make_simulator(config)


def _make(process: SimulatorProcess, config: Config) -> Description:
    process.instances.append(_make_here(config))
    return process.instances[0].description


def _reset(process: SimulatorProcess, seed: int) -> TimeStep:
    return _sendable(process.instances[0].reset(seed))


def _step(process: SimulatorProcess, actions: Mapping[str, Any]) -> TimeStep:
    process.instances[0].start_step(actions)
    return _sendable(process.instances[0].finish_step())


def _judge_goals(process: SimulatorProcess, cases: Sequence[Any]) -> Any:
    return cast(GoalSimulator, process.instances[0]).judge_goals(cases)


def _render(process: SimulatorProcess) -> Any:
    return cast(RenderingSimulator, process.instances[0]).render()


def _sendable(time_step: TimeStep) -> TimeStep:
    """Without the handles and the like that a simulator may put in its info."""
    time_step.infos = {
        agent: {key: value for key, value in info.items() if _picklable(value)}
        for agent, info in time_step.infos.items()
    }
    return time_step


def _picklable(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except Exception:
        return False
    return True

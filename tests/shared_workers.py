"""Worker processes that pass from test to test, since starting one takes most of a short test."""

import importlib
import os
import sys

from tqcflow.stages.envs.processes.worker_pool import Workers
from tqcflow.stages.workers.process import close_all

SPARE = []


class SharedWorkers(Workers):
    def _lease(self):
        with self._lock:
            if SPARE:
                self._idle.append(worker := SPARE.pop())
                worker.send(move, os.getcwd(), dict(os.environ))
                worker.receive()
        return super()._lease()

    def close(self):
        with self._lock:
            idle, self._idle = self._idle, []
        for worker in idle:
            reusable = worker.alive and len(SPARE) < 4
            if reusable:
                worker.send(forget)
            SPARE.append(worker) if reusable and worker.receive() else close_all([worker])
        super().close()


def forget(host):
    """Close the simulators, and say whether no module of the test's own folder was imported."""
    host.close()
    files = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    return not any(str(file).startswith(os.getcwd()) for file in files)


def move(host, folder, environment):
    os.chdir(folder)
    os.environ.update(environment)
    sys.path.append(folder)
    importlib.invalidate_caches()

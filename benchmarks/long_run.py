"""Whether a run slows down, or leaks, over 2,100 small rounds under Prefect. It needs Linux."""

import gc
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from machine import describe_machine, memory_mib
from servers import prefect_server, serving

WINDOWS = (100, 200), (1000, 1100), (2000, 2100)
OPEN = """import sys, timeit; from tqcflow.stages.store.run import Run
print(timeit.timeit(lambda: Run.existing(sys.argv[1]), number=1))"""
SMALL = {
    "env.max_episode_steps": 10,
    "rollout.steps": 10,
    "policy.hidden": [16],
    "train.critic_hidden": [16],
    "train.updates": 5,
    "train.replay_capacity": 1000,
    "evaluate.episodes": 2,
}


class Watcher(logging.Handler):
    """Counts the store's requests, and takes readings when a window's edge is reported."""

    def __init__(self, run: str) -> None:
        from tqcflow.stages.store.files import DiskStore

        super().__init__()
        self.run, self.requests, self.readings = run, 0, {}
        for name in "_read", "_write", "_names", "_delete":
            setattr(DiskStore, name, self._counted(getattr(DiskStore, name)))

    def _counted(self, method: Any) -> Any:
        def counted(*args: Any, **kwargs: Any) -> Any:
            self.requests += 1
            return method(*args, **kwargs)

        return counted

    def emit(self, record: logging.LogRecord) -> None:
        number = getattr(getattr(record, "progress", None), "round", None)
        if any(number in window for window in WINDOWS):
            arrived = time.perf_counter()
            gc.collect()
            held = memory_mib("VmRSS"), len(os.listdir("/proc/self/fd"))
            # In another process, or its second copy of the state would count as our memory.
            cold = float(subprocess.check_output([sys.executable, "-c", OPEN, self.run]))
            self.readings[number] = arrived, time.perf_counter(), self.requests, *held, cold


def main() -> None:
    with tempfile.TemporaryDirectory() as name, serving(Path(name), PREFECT_API_URL=prefect_server):
        from tqcflow.flows import training_flow
        from tqcflow.flows.server.embedded import flush_clients

        watcher = Watcher(f"{name}/run")
        logging.getLogger("tqcflow").addHandler(watcher)
        training_flow("Pendulum-v1", watcher.run, rounds=WINDOWS[-1][1], overrides=SMALL)
        flush_clients()

    print(f"On {describe_machine()}:\n")
    print("| rounds | ms a round | requests a round | MiB | open files | to open it cold |")
    print("|---" * 6 + "|")
    costs = []
    for first, last in WINDOWS:
        (_, began, before, *_), (ended, _, after, mib, files, cold) = map(
            watcher.readings.get, (first, last)
        )
        costs.append([1000 * (ended - began) / (last - first), (after - before) / (last - first)])
        cells = f"{costs[-1][0]:.0f} | {costs[-1][1]:.1f} | {mib:.0f} | {files}"
        print(f"| {first + 1:,} to {last:,} | {cells} | {1000 * cold:.0f} ms |")
    if any(late > 1.2 * early for early, late in zip(costs[0], costs[-1], strict=True)):
        sys.exit("late rounds cost more than 1.2 times early ones")


if __name__ == "__main__":
    main()

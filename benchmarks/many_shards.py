"""What each further shard costs the flow and the log, on MinIO, and where that would saturate."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from machine import describe_machine
from servers import minio_server, new_bucket, prefect_server, serving

TASKS, REQUESTS = 200, 100


def median_seconds(action: Callable[[int], object]) -> float:
    times = []
    for number in range(REQUESTS):
        began = time.perf_counter()
        action(number)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def task_seconds() -> float:
    """Of the flow's own task for a shard, with a runner that does nothing."""
    from types import SimpleNamespace

    from prefect import flow

    from tqcflow.flows.execution.driver import FLOW_OPTIONS
    from tqcflow.flows.execution.tasks import run_steps
    from tqcflow.flows.server.embedded import flush_clients
    from tqcflow.stages.config.model import RunOn
    from tqcflow.stages.store.steps import Outcome, Step

    idle = SimpleNamespace(
        run=SimpleNamespace(url="run"), at_once=1000, execute=lambda step: Outcome.COMMITTED
    )

    @flow(**FLOW_OPTIONS)
    def stage() -> float:
        began = time.perf_counter()
        run_steps(idle, RunOn(), [Step("rollout", 1, shard) for shard in range(TASKS)])
        return (time.perf_counter() - began) / TASKS

    seconds = stage()
    flush_clients()
    return seconds


def main() -> None:
    servers = {"AWS_ENDPOINT_URL": minio_server, "PREFECT_API_URL": prefect_server}
    with tempfile.TemporaryDirectory() as name, serving(Path(name), **servers):
        from tqcflow.stages.store.files import open_store

        store = open_store(f"{new_bucket()}/run")
        put = median_seconds(lambda n: store.create(f"log/{n}", bytes(2000)))
        get = median_seconds(lambda n: store.read(f"log/{n}"))
        task = task_seconds()
    print(f"On {describe_machine()}: a task takes {1000 * task:.0f} ms, a read of an entry")
    print(f"{1000 * get:.1f} ms and a commit {1000 * put:.1f} ms. So, for each stage:\n")
    print("| shards | starting tasks | committing in turn | reads of the log |\n|---|---|---|---|")
    for shards in 100, 1000:
        cells = f"{shards * task:.0f} s | {shards * (put + 2 * get):.0f} s | {shards**2 // 2:,}"
        print(f"| {shards:,} | {cells} |")


if __name__ == "__main__":
    main()

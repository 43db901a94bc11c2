"""A steady round's time on each runner, and what `rollout.lag` saves with a slow simulator.

It starts a Prefect server, and a process pool whose worker has Prefect's default settings. For
containers it needs `make images` and DOCKER_HOST. Run it on a quiet machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import gymnasium
from machine import describe_machine
from servers import prefect_server, running, serving

from tqcflow.stages.store.run import Run

TOOLS, HERE = Path(sys.executable).parent, Path(__file__).parent
STAGES = ("rollout", "train", "evaluate")


class Slow(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, seconds: float) -> None:
        super().__init__(env)
        self.seconds, self.owed = seconds, 0.0

    def step(self, action: Any) -> Any:
        began, self.owed = time.perf_counter(), self.owed + self.seconds
        time.sleep(max(self.owed, 0))
        self.owed -= time.perf_counter() - began  # a sleep always takes a little too long
        return self.env.step(action)


def steady(run: Path, rounds: int, *flags: str) -> tuple[float, list[Any]]:
    """The median time between the ends of two trainings, after the first, and their manifests."""
    command = [TOOLS / "tqcflow", "train", "Pendulum-v1", "--run", run, f"--rounds={rounds + 2}"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, cwd=HERE)
    if done.returncode:
        sys.exit(done.stderr)
    trained = [each.train for each in Run.existing(run).state.rounds]
    ends = [datetime.fromisoformat(each.time) for each in trained[1:]]
    return statistics.median((b - a).total_seconds() for a, b in pairwise(ends)), trained


def compare_runners(folder: Path, runners: list[str], rounds: int) -> None:
    pool, found = [f"--set=run_on.{stage}.work_pool=overhead" for stage in STAGES], {}
    for runner in runners:
        log, command = folder / "worker.log", [TOOLS / "prefect", "worker", "start"]
        worker = (
            [*command, "--pool=overhead", "--type=process"] if runner == "pool" else ["sleep", "1d"]
        )
        with running(worker, log, lambda: runner != "pool" or "started!" in log.read_text()):  # noqa: B023
            found[runner] = steady(folder / runner, rounds, f"--runner={runner}", *pool)
    first, expected = found[runners[0]]
    print(f"| runner | seconds a round | times {runners[0]}'s | same digests |\n|---|---|---|---|")
    for runner, (seconds, trained) in found.items():
        same = [each.digest for each in trained] == [each.digest for each in expected]
        print(f"| {runner} | {seconds:.2f} | {seconds / first:.2f} | {same} |")


def compare_lag(folder: Path, rounds: int, threads: int) -> None:
    """Scored every tenth round, since a slow simulator slows the scores as much."""
    rare = "--set=evaluate.every=10", "--set=evaluate.episodes=1", f"--set=train.threads={threads}"
    training = statistics.median(x.seconds["total"] for x in steady(folder / "fast", 2, *rare)[1])
    wrapper = {"id": "round_overhead:Slow", "kwargs": {"seconds": training / 1000}}
    slow = f"--set=env.wrappers=[{json.dumps(wrapper)}]"
    plain, lagging = (
        steady(folder / f"lag-{lag}", rounds, slow, *rare, f"--set=rollout.lag={lag}")[0]
        for lag in (0, 1)
    )
    print(f"| {threads} | {training:.1f} | {plain:.2f} | {lagging:.2f} | {plain / lagging:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runners", nargs="+", default=["local", "container", "pool"])
    parser.add_argument("--rounds", type=int, default=5)
    given, engine = parser.parse_args(), os.environ.get("DOCKER_HOST", "")
    with tempfile.TemporaryDirectory() as name, serving(Path(name), PREFECT_API_URL=prefect_server):
        os.environ["DOCKER_HOST"] = engine
        print(f"On {describe_machine()}:\n")
        compare_runners(Path(name), given.runners, given.rounds)
        print("\n| train.threads | the simulator waits, s | lag 0, s | lag 1, s | times as fast |")
        print("|---" * 5 + "|")
        for threads in 2, 1:
            compare_lag(Path(name, f"threads-{threads}"), given.rounds, threads)


if __name__ == "__main__":
    main()

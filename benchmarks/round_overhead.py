"""What a round costs on each runner, when it has next to nothing to do.

It needs PREFECT_API_URL, and for containers `make images` and DOCKER_HOST. The pool runner gets a
process pool of its own, with a worker at Prefect's default settings.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from machine import describe_machine

TRIVIAL = ["env.max_episode_steps=1", "rollout.steps=1", "train.updates=1", "evaluate.episodes=1"]


def round_seconds(runner: str, rounds: int) -> list[float]:
    tool = Path(sys.executable).parent
    with ExitStack() as stack:
        run, settings = stack.enter_context(tempfile.TemporaryDirectory()), list(TRIVIAL)
        if runner == "pool":
            pool, quiet = f"overhead-{uuid.uuid4().hex[:6]}", {"stdout": subprocess.DEVNULL}
            subprocess.run(
                [tool / "prefect", "work-pool", "create", pool, "-t", "process"], **quiet
            )
            stack.callback(
                subprocess.run,
                [tool / "prefect", "--no-prompt", "work-pool", "delete", pool],
                **quiet,
            )
            command = [tool / "prefect", "worker", "start", "--pool", pool]
            stack.callback(subprocess.Popen(command, stderr=subprocess.DEVNULL, **quiet).kill)
            settings += [f"run_on.{s}.work_pool={pool}" for s in ("rollout", "train", "evaluate")]
        command = [tool / "tqcflow", "train", "Pendulum-v1", "--run", run, f"--runner={runner}"]
        command += [f"--rounds={rounds + 1}", *(f"--set={setting}" for setting in settings)]
        subprocess.run(command, check=True, capture_output=True)
        entries = [json.loads(path.read_text()) for path in sorted(Path(run, "log").iterdir())]
    ends = [
        datetime.fromisoformat(entry["time"]) for entry in entries if entry["kind"] == "evaluate"
    ]
    return [(later - earlier).total_seconds() for earlier, later in pairwise(ends)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runners", nargs="+", default=["local", "container", "pool"])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(f"On {describe_machine()}:\n\n| runner | median seconds a round |\n|---|---|")
    for runner in arguments.runners:
        print(
            f"| {runner} | {statistics.median(round_seconds(runner, arguments.rounds)):.2g} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""Time the whole `tqcflow train Pendulum-v1` on seeds 0 to 4, and score what it promotes.

Seed 0 is a first use: Prefect's database and the compiled kernels do not exist yet.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
from machine import describe_machine
from scoring import fresh_scores

from tqcflow.stages import load_policy

GOAL = -200


def main() -> None:
    print(f"On {describe_machine()}:\n\n| seed | seconds | mean return |\n|---|---|---|")
    means = []
    with tempfile.TemporaryDirectory() as folder:
        fresh = {"PREFECT_HOME": f"{folder}/prefect", "NUMBA_CACHE_DIR": f"{folder}/kernels"}
        environment = os.environ | fresh | {"PREFECT_API_URL": ""}
        for seed in range(5):
            run, start = f"{folder}/{seed}", time.perf_counter()
            command = [Path(sys.executable).with_name("tqcflow"), "train", "Pendulum-v1"]
            command += ["--run", run, "--set", f"seed={seed}"]
            subprocess.run(command, env=environment, check=True, capture_output=True)
            seconds = time.perf_counter() - start
            means.append(fresh_scores(load_policy(run), gymnasium.make("Pendulum-v1")).mean())
            print(f"| {seed} | {seconds:.1f} | {means[-1]:.1f} |", flush=True)
    if min(means) < GOAL:
        sys.exit(f"a seed scored below {GOAL}")


if __name__ == "__main__":
    main()
